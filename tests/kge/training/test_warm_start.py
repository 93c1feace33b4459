"""Warm starts learn what is new in a graph, at a learning rate that suits how much is new."""

from dataclasses import replace

import numpy as np
import pytest

from embedlab.kge import TrainSettings, evaluate, extend, load, read_graph, train
from tests.kge.graphs import write_shop


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shop")


@pytest.fixture(scope="module")
def graph(folder):
    return read_graph(write_shop(folder / "shop.tsv"))


@pytest.fixture(scope="module")
def earlier(graph):
    return train(graph, TrainSettings(dim=16, epochs=20, batch_size=64))


def grown(graph, facts):
    """Return `graph` with more training triples, which the validation split does not cover."""
    entities = [*dict.fromkeys([*graph.labels.entities, *(e for f in facts for e in f[::2])])]
    relations = [*dict.fromkeys([*graph.labels.relations, *(f[1] for f in facts)])]
    added = [(entities.index(h), relations.index(r), entities.index(t)) for h, r, t in facts]
    labels = replace(graph.labels, entities=entities, relations=relations)
    return replace(graph, labels=labels, train=np.vstack([graph.train, np.int32(added)]))


@pytest.mark.parametrize(
    "settings", [{}, {"learning_rate": 1e-9}, {"engine": "reference"}, {"workers": 2}]
)
def test_new_entities_and_relations_are_learnt(graph, earlier, settings):
    facts = [("Newcomer", "buys", f"Good::2{good}") for good in range(8)]
    facts += [(f"Person::{person}", "founded", "Club::4") for person in (4, 10, 16, 22)]
    settings = TrainSettings(epochs=4, batch_size=64, **settings)
    model = train(grown(graph, facts), settings, init_from=earlier)
    assert model.metrics["train/best_epoch"] > 0
    assert model.predict(head="Newcomer", relation="joins")[0].label == "Club::2"
    (best,) = model.predict(head="Person::4", relation="founded", top=1, include_known=True)
    assert best.label == "Club::4"


def test_the_start_is_not_kept_if_a_triple_is_new(graph, earlier):
    changed = grown(replace(graph, train=graph.train[1:]), [("Person::0", "joins", "Club::1")])
    model = train(changed, TrainSettings(epochs=1, learning_rate=30), init_from=earlier)
    assert model.metrics["train/best_epoch"] == 1


def test_the_learning_rate_follows_the_share_of_new_triples(graph, earlier):
    def rate(graph, **settings):
        model = train(graph, TrainSettings(epochs=1, **settings), init_from=earlier)
        return model.settings["learning_rate"]

    doubled = grown(graph, [(f"New::{n}", "joins", "Club::1") for n in range(len(graph.train))])
    assert rate(graph) < rate(doubled) == earlier.settings["learning_rate"]
    assert rate(graph, learning_rate=0.5) == 0.5


def test_the_facts_that_extend_added_are_still_new(graph, earlier, tmp_path):
    facts = [(f"New::{n}", "joins", "Club::1") for n in range(len(graph.train))]
    extend(earlier, facts).save(tmp_path / "extended")
    doubled, extended = grown(graph, facts), load(tmp_path / "extended")
    model = train(doubled, TrainSettings(epochs=1), init_from=extended)
    assert model.settings["learning_rate"] == earlier.settings["learning_rate"]
    ruined = train(doubled, TrainSettings(epochs=1, learning_rate=30), init_from=extended)
    assert ruined.metrics["train/best_epoch"] == 1


def test_triples_that_only_an_earlier_model_learnt_are_never_scored(graph, earlier, tmp_path):
    smaller = replace(graph, train=graph.train[20:])
    model = earlier
    for name in ("second", "third"):
        train(smaller, TrainSettings(epochs=1), init_from=model).save(tmp_path / name)
        model = load(tmp_path / name)
    tested = replace(smaller, test=np.concatenate([graph.test, graph.train[:20]]), drawn=False)
    metrics = evaluate(model, tested, splits=["test"]).metrics
    assert (metrics["test/trained_triples"], metrics["test/queries"]) == (20, 2 * len(graph.test))
