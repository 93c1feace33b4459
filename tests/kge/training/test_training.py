"""Whole trainings: learning, reproducibility, early stopping, resuming and Hogwild."""

import multiprocessing
import os
import re
import signal
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

from embedlab import EmbedlabError
from embedlab.kge import TrainSettings, evaluate, read_graph, train
from embedlab.kge.settings import MODEL_NAMES
from embedlab.kge.training import hogwild
from embedlab.training import loop
from tests.kge.graphs import write_shop

QUICK = {"dim": 32, "epochs": 12, "batch_size": 64, "validate_every": 1}
CHANCE = 0.04  # the mean of 1/rank among 186 entities


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return read_graph(write_shop(tmp_path_factory.mktemp("shop") / "shop.tsv"))


def fit(graph, *, reporter=None, checkpoints=None, init_from=None, **settings):
    options = {"reporter": reporter or Curves(), "checkpoints": checkpoints, "init_from": init_from}
    return train(graph, TrainSettings(**QUICK | settings), **options)


def mrr(model, graph, split="test"):
    return evaluate(model, graph, splits=[split]).metrics[f"{split}/mrr"]


def same_bytes(a, b):
    pairs = zip(a.weights.tensors().values(), b.weights.tensors().values(), strict=True)
    return all(x.numpy().tobytes() == y.numpy().tobytes() for x, y in pairs)


class Curves:
    def __init__(self, at_epoch=None, action=None):
        self.points, self.at_epoch, self.action = [], at_epoch, action

    def progress(self, task, done, total):
        pass

    def metrics(self, values, step):
        self.points.append(dict(values))
        if step == self.at_epoch:
            self.action()


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_each_default_recipe_learns_a_new_graph(graph, model):
    assert mrr(train(graph, TrainSettings(model=model)), graph) > 8 * CHANCE


@pytest.mark.parametrize("loss", ["adversarial", "logistic", "margin"])
@pytest.mark.parametrize("model", ["complex", "transe", "rotate"])
def test_each_loss_learns(graph, model, loss):
    assert mrr(train(graph, TrainSettings(model=model, loss=loss)), graph) > 5 * CHANCE


def test_the_reference_engine_learns(graph):
    assert mrr(fit(graph, engine="reference"), graph) > 8 * CHANCE


@pytest.mark.parametrize(
    "settings", [{}, {"model": "transh"}, {"model": "rotate", "loss": "adversarial"}]
)
def test_a_seed_repeats_bit_for_bit(graph, settings, two_threads):
    first = fit(graph, epochs=3, **settings)
    assert same_bytes(first, fit(graph, epochs=3, **settings))
    assert not same_bytes(first, fit(graph, epochs=3, seed=1, **settings))


def test_early_stopping_keeps_the_best_weights(graph):
    curves = Curves()
    model = fit(graph, reporter=curves, epochs=500, patience=3, regularisation=0, averaging=0)
    scores = [point["valid_sample/mrr"] for point in curves.points]
    assert len(scores) == np.argmax(scores) + 1 + 3 == model.metrics["train/epochs"]
    assert mrr(model, graph, "valid") == pytest.approx(max(scores))
    assert scores[-1] < max(scores)


def test_without_validation_data_all_epochs_run(graph):
    model = fit(replace(graph, valid=graph.valid[:0]), patience=1)
    assert model.metrics["train/best_epoch"] == 12


def test_max_seconds_stops_training(graph):
    assert fit(graph, epochs=10_000, patience=10_000, max_seconds=1e-9).metrics["train/epochs"] == 1


def test_a_heavier_triple_wins(tmp_path):
    for heavy, light in ("bc", "cb"):
        (tmp_path / "g.csv").write_text(
            f"head,relation,tail,weight\na,r,{heavy},9\na,r,{light},1\n"
        )
        model = fit(read_graph(tmp_path / "g.csv"), epochs=60)
        assert model.predict(head="a", relation="r", include_known=True)[0].label == heavy


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.parametrize("loss", ["softmax", "adversarial", "margin"])
def test_divergence_stops_with_advice(graph, engine, loss):
    with pytest.raises(EmbedlabError, match=r"diverged.*lower `learning_rate`"):
        fit(graph, learning_rate=1e20, engine=engine, loss=loss)


@pytest.mark.parametrize(
    "settings", [{"averaging": 0.3, "dropout": 0.1}, {"model": "protate", "averaging": 0}]
)
def test_a_stopped_training_ends_as_an_unbroken_one(graph, tmp_path, settings, caplog):
    def stop():
        raise KeyboardInterrupt

    options = {"checkpoints": tmp_path, "checkpoint_seconds": 0, "patience": 99, **settings}
    with pytest.raises(KeyboardInterrupt):
        fit(graph, reporter=Curves(5, stop), **options)
    resumed, unbroken = Curves(), Curves()
    with caplog.at_level("INFO", "embedlab"):
        model = fit(graph, reporter=resumed, **options)
    assert "Resuming after epoch 4" in caplog.text
    assert same_bytes(model, fit(graph, reporter=unbroken, patience=99, **settings))
    assert resumed.points == unbroken.points


@pytest.mark.parametrize("chosen", [{"averaging": 0}, {"optimiser": "adagrad"}])
def test_a_long_epoch_resumes_from_within(graph, tmp_path, monkeypatch, caplog, chosen):
    class Stopping(Curves):
        def progress(self, task, done, total):
            if done > total / 4:
                raise KeyboardInterrupt

    monkeypatch.setattr(loop, "LONG_EPOCH_SECONDS", 0)
    options = {"epochs": 2, "batch_size": 16, "checkpoint_seconds": 0, **chosen}
    options["init_from"] = fit(graph, epochs=1)
    with pytest.raises(KeyboardInterrupt):
        fit(graph, reporter=Stopping(), checkpoints=tmp_path, **options)
    resumed, unbroken = Curves(), Curves()
    with caplog.at_level("INFO", "embedlab"):
        model = fit(graph, reporter=resumed, checkpoints=tmp_path, **options)
    assert "Resuming within epoch 1" in caplog.text
    assert same_bytes(model, fit(graph, reporter=unbroken, **options))
    assert resumed.points == unbroken.points


def test_another_trainings_checkpoint_is_refused(graph, tmp_path):
    fit(graph, checkpoints=tmp_path, epochs=2, checkpoint_seconds=0)
    fit(graph, checkpoints=tmp_path, epochs=2, max_seconds=1000)
    for other in ({"learning_rate": 0.01}, {"dim": 8}, {"epochs": 1}):
        with pytest.raises(EmbedlabError, match="other data or settings"):
            fit(graph, checkpoints=tmp_path, **{"epochs": 2} | other)
    reversed_facts = replace(graph, train=graph.train[:, ::-1].copy())
    with pytest.raises(EmbedlabError, match="other data or settings"):
        fit(reversed_facts, checkpoints=tmp_path, epochs=2)


def test_init_from_keeps_the_vectors_of_known_labels(graph, tmp_path):
    earlier = fit(graph, model="transe")
    path = write_shop(tmp_path / "grown.tsv", people=150)
    path.write_text("Admin\tadmires\tPerson::3\n" + path.read_text())
    settings = TrainSettings(epochs=1, learning_rate=1e-12)
    grown = train(read_graph(path), settings, init_from=earlier)
    assert grown.settings["model"] == "transe"
    for label in graph.labels.entities:
        np.testing.assert_allclose(grown.vector(label), earlier.vector(label), atol=1e-6)
    # `admires` sorts first, so each old row, and each reciprocal row, has moved.
    torch.testing.assert_close(grown.weights.relations[[1, 2, 4, 5]], earlier.weights.relations)
    with pytest.raises(EmbedlabError, match="`dim: 32`, so it cannot be 64"):
        fit(graph, init_from=earlier, model="transe", dim=64)


def test_hogwild_learns_in_the_given_folder_and_not_in_shared_memory(graph, monkeypatch, tmp_path):
    def look():
        maps.append(psutil.Process().memory_maps())

    maps = []
    monkeypatch.setattr(hogwild, "WINDOW_BYTES", 1000)  # so the triples are shared as a file
    settings = {"workers": 2, "optimiser": "adagrad", "table": "file"}
    model = fit(graph, **settings, reporter=Curves(2, look), checkpoints=tmp_path)
    assert [entry for entry in maps[0] if re.match(f"{tmp_path}/.*/entities.npy", entry.path)]
    assert mrr(model, graph) > 8 * CHANCE
    assert not [
        entry.path for entry in maps[0] if entry.path.startswith("/dev/shm") and entry.size > 4096
    ]
    assert not multiprocessing.active_children()


def test_a_dead_worker_ends_the_training(graph):
    def kill_one():
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGKILL)

    with pytest.raises(EmbedlabError, match="a worker process died"):
        fit(graph, workers=2, batch_size=16, reporter=Curves(1, kill_one))
    assert not multiprocessing.active_children()


def test_a_missing_device_is_named(graph):
    with pytest.raises(EmbedlabError, match="no device 'cuda:63'"):
        fit(graph, device="cuda:63")
