"""The embeddings favour a fact that was deleted before a warm start. The answers must not."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from embedlab import kge
from embedlab.kge.evaluation.evaluate import validation_mrr
from embedlab.kge.evaluation.head_to_head import head_to_head
from embedlab.kge.prediction.shortlists import EMPTY, SHORTLIST, EntityQueries
from embedlab.kge.settings import SampleSettings
from embedlab.kge.training.trainee import validation_score
from embedlab.reporter import SILENT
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
    if request.param == "plain":
        return plain
    reranked = kge.rerank(plain, cleaned)
    assert reranked.metrics["rerank/ranker_kept"]
    return reranked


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
    denied = replace(plain, false_facts={"train": graph.train[:1]})
    if command == "rerank":
        restored = kge.rerank(denied, graph)
    else:
        restored = kge.extend(denied, [(*query.values(), tail), ("newborn", "lives in", "town 1")])
    answers = restored.predict(**query, top=1000, include_known=True)
    (fact,) = (answer for answer in answers if answer.label == tail)
    assert fact.known
    assert fact.probability > 0


def test_a_deleted_fact_is_filtered_as_if_it_were_still_in_the_graph(graph, cleaned, model):
    def mrr(model, graph):
        return kge.evaluate(model, graph, splits=["test"]).metrics["test/mrr"]

    assert mrr(model, cleaned) == mrr(model, graph)
    ranks = head_to_head(model, model, cleaned, SampleSettings(), SILENT).candidate
    assert np.mean(1 / ranks) == pytest.approx(mrr(model, graph))


def test_validation_filters_the_deleted_facts_too(cleaned, plain):
    # With a new triple, the model is that of the trained epoch, whose score is logged.
    grown = replace(
        cleaned, train=np.vstack([cleaned.train, cleaned.test[:1]]), test=cleaned.test[1:]
    )

    def mrr(model):
        return kge.evaluate(model, grown, splits=["valid"]).metrics["valid/mrr"]

    logged = []
    reporter = SimpleNamespace(
        progress=SILENT.progress, metrics=lambda values, step: logged.append(values)
    )
    model = kge.train(grown, kge.TrainSettings(epochs=1), init_from=plain, reporter=reporter)
    assert mrr(model) > mrr(replace(model, retracted=model.retracted[:0]))
    assert validation_mrr(model, grown) == pytest.approx(mrr(model))
    assert validation_score(logged[-1]) == pytest.approx(mrr(model))


def test_a_symmetric_fact_is_not_deleted_with_one_of_its_directions():
    pairs = [(f"person {n}", f"person {(n + step) % 40}") for n in range(40) for step in (1, 2, 3)]
    graph = kge.read_graph([(a, "knows", b) for pair in pairs for a, b in (pair, pair[::-1])])
    stored = graph.train.tolist()
    row = next(row for row, triple in enumerate(stored) if triple[::-1] in stored)
    earlier = kge.train(graph, kge.TrainSettings(dim=16, epochs=10))
    cleaned = replace(graph, train=np.delete(graph.train, row, axis=0))
    model = kge.train(cleaned, kge.TrainSettings(epochs=1), init_from=earlier)
    head, tail = (graph.labels.entities[entity] for entity in stored[row][::2])
    (fact,) = model.predict(head=head, relation="knows", tail=tail)
    assert fact.known
    assert fact.probability > 0
