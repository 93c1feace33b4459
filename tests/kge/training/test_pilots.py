"""Pilot trainings, the recipe that goes with them, and the running average of the weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from embedlab import EmbedlabError
from embedlab.kge import TrainSettings, train
from embedlab.kge.training import pilots
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.step import GroupTrainer
from embedlab.kge.training.train import pilot_on_ranks
from embedlab.reporter import SILENT
from embedlab.training.distributed.group import ALONE
from tests.kge.graphs import random_graph

SPARSE = random_graph(entities=300, relations=3, triples=1200)
GRAPH = replace(SPARSE, train=SPARSE.train[200:], valid=SPARSE.train[:200])
CHOICES = {"regularisation": 0.06, "answer_weighting": 0.5}


@pytest.mark.parametrize("peak", [pilots.FIRST, *pilots.STRONGER, *pilots.WEAKER])
@pytest.mark.parametrize(("gain", "weighting"), [(0.1, {"answer_weighting": 0.5}), (-0.1, {})])
def test_the_best_pilot_is_chosen_without_the_test_split(gain, weighting, peak):
    tried = []

    def train_pilot(graph, settings, reporter):
        assert len(GRAPH.test) and not len(graph.test)
        assert (settings.table, settings.memory_gb) == ("file", 9)
        score = 0.5 - abs(settings.regularisation - peak) + gain * bool(settings.answer_weighting)
        tried.append(settings)
        reporter.metrics({"train/loss": 9.0, "valid_sample/mrr": score}, 1)

    chosen = pilots.run_pilots(GRAPH, TrainSettings(table="file", memory_gb=9), train_pilot, SILENT)
    assert chosen == {"regularisation": peak} | weighting
    assert len(tried) <= 5


@pytest.mark.parametrize(
    ("given", "piloted"),
    [
        ({}, True),
        ({"dim": 16, "epochs": 32}, True),
        ({"epochs": 31}, False),
        ({"max_seconds": 60}, True),  # A resumed training may change its time limit.
        ({"regularisation": 0.01}, False),
        ({"model": "transe"}, False),
        ({"loss": "margin"}, False),
        ({"regulariser": "l2"}, False),
        ({"optimiser": "row_adagrad"}, False),
    ],
)
def test_pilots_run_only_where_they_repay(given, piloted):
    resolved = resolve_settings(TrainSettings(**given), GRAPH, pilots=lambda: CHOICES)
    assert (resolved.model_dump(include=set(CHOICES)) == CHOICES) == piloted


def test_only_a_training_with_pilots_gets_the_larger_model():
    wide = random_graph(entities=1000, relations=2, triples=1000)
    wide = replace(wide, train=wide.train[200:], valid=wide.train[:200])
    for epochs, expected in [(None, (512, "adagrad", 0.15)), (3, (256, None, 0.9))]:
        resolved = resolve_settings(TrainSettings(epochs=epochs), wide, pilots=lambda: CHOICES)
        assert (resolved.dim, resolved.optimiser, resolved.relation_learning_rate) == expected


def test_a_few_validation_triples_choose_nothing():
    graph = replace(GRAPH, valid=GRAPH.valid[:199])
    assert resolve_settings(TrainSettings(), graph, pilots=pytest.fail).answer_weighting is None


def test_a_wrong_setting_is_refused_before_the_pilots(tmp_path):
    with pytest.raises(EmbedlabError, match="must be even"):
        train(GRAPH, TrainSettings(dim=33), checkpoints=tmp_path)
    assert not list(tmp_path.iterdir())


def test_resuming_and_warm_starts_keep_the_choice(tmp_path, monkeypatch):
    model = train(GRAPH, TrainSettings(dim=8, epochs=32), checkpoints=tmp_path)
    used = {key: model.settings[key] for key in CHOICES if model.settings[key]}
    assert used["regularisation"] in (pilots.FIRST, *pilots.STRONGER, *pilots.WEAKER)

    monkeypatch.setattr(pilots, "_climb", lambda score: 0.123)
    saved = pilot_on_ranks(ALONE, GRAPH, TrainSettings(), checkpoints=tmp_path)
    assert saved == used
    warm = resolve_settings(TrainSettings(), GRAPH, model, pilots=pytest.fail)
    assert warm.model_dump(include=set(CHOICES), exclude_none=True) == used
    assert warm.optimiser == model.settings["optimiser"] == "adagrad"
    row_wise = resolve_settings(TrainSettings(optimiser="row_adagrad"), GRAPH, model)
    assert (row_wise.optimiser, row_wise.regularisation) == ("row_adagrad", used["regularisation"])
    other = replace(GRAPH, train=GRAPH.train[1:])
    chosen = pilot_on_ranks(ALONE, other, TrainSettings(), checkpoints=tmp_path)
    assert chosen["regularisation"] == 0.123


def test_an_example_is_weighted_by_its_answers_triples():
    settings = resolve_settings(TrainSettings(answer_weighting=0.5, batch_size=4096), GRAPH)
    group = Sampler(GRAPH, settings, by_relation=False).draw(1, 0)
    is_real = group.weights > 0
    degrees = [np.count_nonzero(GRAPH.train[:, ::2] == each) for each in group.answers[is_real]]
    expected = np.sqrt(np.add(degrees, 1))
    np.testing.assert_allclose(group.weights[is_real], expected / expected.mean(), rtol=1e-2)


def test_the_model_is_the_mean_of_the_weights_within_epochs(monkeypatch):
    snapshots, train_group = [], GroupTrainer.train_group

    def watch(trainer, group):
        work = train_group(trainer, group)
        if work.examples:
            snapshots.append(trainer.weights.entities.clone())
        return work

    monkeypatch.setattr(GroupTrainer, "train_group", watch)
    settings = TrainSettings(dim=8, epochs=2, batch_size=32, averaging=1, validate_every=2)
    model = train(GRAPH, settings)
    assert len(snapshots) > 4
    torch.testing.assert_close(model.weights.entities, torch.stack(snapshots).mean(0))
