"""Probabilities come true as often as they say."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from embedlab import kge
from embedlab.kge.engines import engine_for
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.queries import ASKED, Query
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlists import SHORTLIST, EntityQueries, find_shortlists
from embedlab.kge.probabilities.calibrate import labelled_share
from embedlab.kge.probabilities.reliability import calibration_error
from embedlab.numeric.logistic import fit_logistic
from tests.kge.graphs import random_graph, random_model, write_shop


def test_the_regression_agrees_with_scikit_learn_and_undoes_missing_labels():
    rng = np.random.default_rng(0)
    design, true = rng.normal(size=(20_000, 3)), np.array([2.0, -1.0, 0.5])
    labels = rng.random(len(design)) < 1 / (1 + np.exp(-design @ true))
    ones, free = np.ones(len(design)), (np.zeros(3), np.ones(3), np.full(3, -np.inf))
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(design, labels).coef_[0]
    assert fit_logistic(design, labels, ones, ones, *free) == pytest.approx(expected, abs=5e-3)
    halved = labels & (rng.random(len(design)) < 0.5)
    assert fit_logistic(design, halved, ones, ones / 2, *free) == pytest.approx(true, abs=0.2)


@pytest.mark.parametrize("mean", [0.1, 0.5, 3])
@pytest.mark.parametrize("share", [0.05, 0.5, 1])
def test_the_labelled_share_is_that_of_simulated_splits(mean, share):
    rng = np.random.default_rng(0)
    valid, test = rng.poisson(mean, (2, 10**6))
    valid, test = valid[valid > 0], test[valid > 0]
    is_true = rng.binomial(valid + test, share) > 0
    expected = (valid / (valid + test))[is_true].mean()
    assert labelled_share(np.array(mean), np.array(share)) == pytest.approx(expected, abs=0.005)


def test_the_calibration_error_is_the_weighted_gap_of_the_bins():
    probabilities, is_right = np.array([0.11, 0.19, 0.15, 1.0]), np.array([0, 1, 0, 1], bool)
    assert calibration_error(probabilities, is_right, "")[0] == pytest.approx(0.75 * (1 / 3 - 0.15))


@pytest.mark.parametrize("entities", [20, 2500])
def test_a_shortlist_holds_the_best_new_answers(entities):
    graph = random_graph(entities=entities, relations=2, triples=300)
    graph = replace(graph, train=graph.train[graph.train[:, 0] != graph.train[:, 2]])
    model = random_model(graph, "distmult")
    queries = EntityQueries.answered_by(graph.train[:10])
    known = KnownFacts(graph.labels, [graph.train])
    lists = find_shortlists(Scorer(engine_for(model.weights, None)), known, queries)
    vectors, relations = model.weights.entities.numpy(), model.weights.relations.numpy()
    everyone = np.tile(np.arange(entities), (queries.size, 1))
    scores = vectors[queries.anchors] * relations[queries.relations // 2] @ vectors.T
    barred = queries.are_among(everyone, [graph.train]) | (everyone == queries.anchors[:, None])
    for found, row, is_barred in zip(lists.candidates, scores, barred, strict=True):
        expected = [entity for entity in np.argsort(-row) if not is_barred[entity]][:SHORTLIST]
        assert found[found >= 0].tolist() == expected


@pytest.mark.parametrize("reranks", [False, True])
def test_answers_are_right_as_often_as_they_say(tmp_path, reranks):
    graph = kge.read_graph(write_shop(tmp_path / "shop.tsv", people=900))
    model = kge.train(graph, kge.TrainSettings(dim=16, epochs=6))
    if reranks:
        model = kge.rerank(model, graph, kge.RerankSettings(budget=500))
    # A user's model has never been told the facts that it is asked to find.
    unaware, labels = replace(model, held_out=graph.valid), graph.labels
    queries = sorted({Query(head, relation, ASKED) for head, relation, _ in graph.test.tolist()})
    answers = unaware.predictor(queries=len(queries)).predict(queries, top=10)
    test = {(labels.entities[h], labels.relations[r], labels.entities[t]) for h, r, t in graph.test}
    is_right = np.array([(a.head, a.relation, a.label) in test for a in answers])
    probabilities = np.array([answer.probability for answer in answers])
    assert (np.diff(probabilities.reshape(-1, 10)) <= 0).all()
    assert probabilities.sum() == pytest.approx(is_right.sum(), rel=0.2)
    assert calibration_error(probabilities, is_right, "")[0] < 0.04
    assert roc_auc_score(is_right, probabilities) > 0.8


def test_false_facts_calibrate_and_are_classified_and_are_no_answers(tmp_path):
    false = [(f"Person::{n}", "buys", f"Good::{(n + 1) % 6}{n % 10}") for n in range(300)]
    (tmp_path / "false.tsv").write_text("\n".join(map("\t".join, false)))
    settings = kge.PrepareSettings(false_facts=tmp_path / "false.tsv", test_share=0.2)
    graph = kge.read_graph(write_shop(tmp_path / "shop.tsv", people=300), settings)
    model = kge.train(graph, kge.TrainSettings(dim=16, epochs=10))
    metrics = kge.evaluate(model, graph).metrics

    triples = np.concatenate([graph.test, graph.false_facts["test"]])
    unaware = replace(model, held_out=graph.test[:0]).predictor(queries=len(triples))
    found = np.array([a.probability for a in unaware.predict(triples.tolist(), top=1)])
    is_true = np.arange(len(triples)) < len(graph.test)
    assert metrics["test/accuracy"] == pytest.approx(np.mean((found >= 0.5) == is_true), abs=0.005)
    assert metrics["test/auroc"] == pytest.approx(roc_auc_score(is_true, found), abs=0.005)
    assert metrics["test/auprc"] == pytest.approx(
        average_precision_score(is_true, found), abs=0.005
    )
    assert metrics["test/accuracy"] > 0.85

    head, relation, tail = false[0]
    for unrestricted in (False, True):
        answers = model.predict(head=head, relation=relation, top=999, unrestricted=unrestricted)
        assert (tail in [answer.label for answer in answers]) == unrestricted
    assert model.predict(head=head, relation=relation, tail=tail)[0].probability == 0
