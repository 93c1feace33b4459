"""The sampler's batches: every example once, with the right negatives and logQ corrections."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.stats import gmean

from embedlab.kge import Side, TrainSettings
from embedlab.kge.training import sampling
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.sampling import Sampler
from tests.kge.graphs import random_graph

GRAPH = random_graph(entities=50, relations=5, triples=700, weighted=True)
WEIGHTS = np.float32(GRAPH.triple_weights / gmean(np.float64(GRAPH.triple_weights)))


def batches(epochs, by_relation=False, **settings):
    resolved = resolve_settings(
        TrainSettings(dim=2, batch_size=16, chunk_size=4, **settings), GRAPH
    )
    sampler = Sampler(GRAPH, resolved, by_relation=by_relation)
    groups = product(epochs, range(sampler.batch_groups))
    return [batch for epoch, group in groups for batch in sampler.draw(epoch, group).batches()]


@pytest.mark.parametrize("by_relation", [False, True])
@pytest.mark.parametrize("reciprocal", [False, True])
@pytest.mark.parametrize("loss", ["softmax", "adversarial"])
def test_an_epoch_holds_each_example_once_with_its_weight(by_relation, reciprocal, loss):
    seen = Counter()
    for batch in batches([1], by_relation, reciprocal=reciprocal, loss=loss):
        ends = (batch.anchors, batch.answers)[:: 1 if batch.side is Side.TAIL else -1]
        columns = np.broadcast_arrays(ends[0], batch.relations, ends[1], batch.weights)
        seen.update(
            row for row in zip(*(c.ravel().tolist() for c in columns), strict=True) if row[3]
        )
    expected = [
        (*triple, w) for triple, w in zip(GRAPH.train.tolist(), WEIGHTS.tolist(), strict=True)
    ]
    if reciprocal:
        expected += [(t, r + 5, h, w) for h, r, t, w in expected]
    assert seen == Counter(expected)


@pytest.mark.parametrize(("by_relation", "chunk"), [(False, 16), (False, 8), (True, 16)])
def test_corrections_are_the_chance_of_being_a_candidate(by_relation, chunk, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SOFTMAX_CHUNK", chunk)
    drawn = batches(range(1, 31), by_relation, negatives=10)
    counts, chances = np.zeros(50), np.zeros(50)
    for batch in drawn:
        real = batch.corrections >= 0
        np.add.at(counts, batch.negatives[real], 1)
        chances[batch.negatives[real]] = np.exp(-batch.corrections[real])
    np.testing.assert_allclose(counts / sum(len(b.negatives) for b in drawn), chances, atol=0.04)


def test_each_query_finds_its_own_entities_among_the_candidates():
    for batch in batches([1], negatives=10):
        real = batch.negatives[batch.corrections >= 0]
        columns = {entity: column for column, entity in enumerate(real)}
        rows = zip(batch.anchors[0], batch.answers[0], strict=True)
        assert batch.query_columns[0].tolist() == [
            [columns[h], columns.get(t, -1)] for h, t in rows
        ]
