"""Facts that were removed are discovered, and facts that were planted are found out."""

from dataclasses import replace

import numpy as np
import pytest

from embedlab import EmbedlabError, kge
from embedlab.kge.curation import discover
from tests.kge.graphs import facts, families


@pytest.fixture(scope="module")
def gaps():
    # The test split is removed, so the graph lacks as many facts as it holds out, and facts of the
    # same kind. That is what the probabilities assume.
    whole = kge.read_graph(families(300), kge.PrepareSettings(valid_share=0.1, test_share=0.1))
    graph, removed = replace(whole, test=whole.test[:0]), facts(whole, "test")
    model = kge.train(graph, kge.TrainSettings(dim=16, epochs=5))
    return kge.rerank(model, graph, kge.RerankSettings(budget=1000)), removed


def as_triples(found):
    return [(each.head, each.relation, each.tail) for each in found]


def test_removed_facts_are_discovered_once_each(gaps, monkeypatch):
    model, removed = gaps
    found = kge.discover(model, top=40)
    assert len(set(as_triples(found))) == 40
    assert len(removed & set(as_triples(found))) >= 36
    assert all(each.reasons for each in found)
    probabilities = [each.probability for each in found]
    assert probabilities == sorted(probabilities, reverse=True)
    monkeypatch.setattr(discover, "PASS_QUERIES", 97)
    assert set(as_triples(kge.discover(model, top=40))) == set(as_triples(found))
    assert {each.relation for each in kge.discover(model, relations=["spoils"], top=5)} == {
        "spoils"
    }


def test_the_probabilities_add_up_to_the_number_of_true_discoveries(gaps):
    model, removed = gaps
    found = kge.discover(model, top=300)
    expected = sum(each.probability for each in found)
    assert expected == pytest.approx(len(removed & set(as_triples(found))), rel=0.3)


@pytest.mark.parametrize("seed", [0, 6])
def test_a_graph_that_lacks_nothing_has_no_probable_discovery(seed):
    graph = kge.read_graph(families(seed=seed), kge.PrepareSettings(split_seed=seed))
    model = kge.train(graph, kge.TrainSettings(dim=16, epochs=5))
    model = kge.rerank(model, graph, kge.RerankSettings(budget=1000))
    assert kge.discover(model, top=1)[0].probability < 0.3


def test_a_graph_without_patterns_has_no_probable_discovery():
    ends = np.random.default_rng(0).integers(300, size=(3000, 2))
    graph = kge.read_graph([(f"from {head}", "links", f"to {tail}") for head, tail in ends])
    model = kge.train(graph, kge.TrainSettings(dim=16, epochs=5))
    assert kge.discover(model, top=1)[0].probability < 0.1


def test_planted_facts_are_suspects_even_if_they_are_stored_both_ways():
    triples = families()
    triples += [(f"parent {n}.0", "knows", f"parent {n}.1") for n in range(150)]
    planted = {(f"elder {n}", "spoils", f"child {n + 70}.0.1") for n in range(8)}
    planted |= {(f"parent {n}.0", "knows", f"parent {n + 50}.1") for n in range(20, 24)}
    graph = kge.read_graph([*triples, *planted], kge.PrepareSettings(symmetric=["knows"]))
    suspects = kge.audit(graph, top=10**6)
    listed = [(min(h, t), r, max(h, t)) for h, r, t in as_triples(suspects)]
    assert len(listed) == len(set(listed)) == len(triples) + len(planted)
    places = [listed.index((min(h, t), r, max(h, t))) for h, r, t in planted]
    assert max(places) < 0.1 * len(suspects)
    assert suspects[len(suspects) // 2].probability_wrong < 0.01


def test_a_tiny_graph_is_refused():
    with pytest.raises(EmbedlabError, match="an audit needs 100 facts"):
        kge.audit(kge.read_graph(families(2)))
