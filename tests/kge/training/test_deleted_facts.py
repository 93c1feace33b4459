"""The embeddings favour a fact that was deleted before a warm start. The answers must not."""

from dataclasses import replace

import numpy as np
import pytest

from embedlab import kge
from embedlab.kge.prediction.shortlists import EMPTY, SHORTLIST, EntityQueries
from tests.kge.graphs import families


@pytest.fixture(scope="module")
def graph():
    return kge.read_graph(families(60))


@pytest.fixture(scope="module")
def cleaned(graph):
    return replace(graph, train=np.delete(graph.train, np.s_[::10], axis=0))


@pytest.fixture(scope="module")
def plain(graph, cleaned):
    earlier = kge.train(graph, kge.TrainSettings(dim=16, epochs=30))
    return kge.train(cleaned, kge.TrainSettings(epochs=1), init_from=earlier)


@pytest.fixture(scope="module", params=["plain", "reranked"])
def model(request, plain, cleaned):
    return plain if request.param == "plain" else kge.rerank(plain, cleaned)


def a_deleted_fact(graph):
    head, relation, tail = graph.train[0].tolist()
    labels = graph.labels
    query = {"head": labels.entities[head], "relation": labels.relations[relation]}
    return query, labels.entities[tail]


def test_a_deleted_fact_is_no_answer_and_has_no_probability(graph, model):
    query, tail = a_deleted_fact(graph)
    for unrestricted in (False, True):
        answers = model.predict(**query, top=1000, unrestricted=unrestricted)
        found = [answer.probability for answer in answers if answer.label == tail]
        assert found == ([0] if unrestricted else [])
    assert model.predict(**query, tail=tail)[0].probability == 0


def test_a_deleted_fact_takes_no_place_on_a_shortlist(graph, model):
    deleted = graph.train[::10]
    queries = EntityQueries.answered_by(deleted)
    lists = model.predictor(queries=1).shortlister.lists(queries)
    assert not queries.are_among(lists.candidates, [deleted]).any()
    assert (lists.candidates[:, :SHORTLIST] != EMPTY).all()


def test_the_score_of_a_deleted_fact_leaves_the_other_probabilities_alone(graph, plain):
    query, tail = a_deleted_fact(graph)
    weights = plain.weights
    entities = weights.entities.clone()
    entities[graph.labels.entity(tail)] *= 10
    surer = replace(plain, weights=weights.with_tensors(entities, weights.relations, weights.scale))
    assert surer.predict(**query) == plain.predict(**query)


def test_a_deleted_fact_is_not_proposed_again(graph, plain):
    entities, relations = graph.labels.entities, graph.labels.relations
    deleted = {(entities[h], relations[r], entities[t]) for h, r, t in graph.train[::10].tolist()}

    def proposed(model):
        return {(each.head, each.relation, each.tail) for each in kge.discover(model)}

    assert not deleted & proposed(plain)
    assert deleted & proposed(replace(plain, retracted=plain.retracted[:0]))


@pytest.mark.parametrize("command", ["rerank", "extend"])
def test_a_deleted_fact_can_be_put_back(graph, plain, command):
    query, tail = a_deleted_fact(graph)
    if command == "rerank":
        restored = kge.rerank(plain, graph)
    else:
        restored = kge.extend(plain, [(*query.values(), tail), ("newborn", "lives in", "town 1")])
    answers = restored.predict(**query, top=1000, include_known=True)
    (fact,) = (answer for answer in answers if answer.label == tail)
    assert fact.known
    assert fact.probability > 0
