"""Descriptions as evidence: in a graph whose facts only its texts can predict."""

import json
import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from embedlab import EmbedlabError, kge
from embedlab.kge.rules.adjacency import Adjacency
from embedlab.kge.text.entity_texts import readable
from embedlab.kge.text.neighbourhoods import Neighbourhoods
from tests.kge.graphs import random_graph

KINDS = ["bird", "fish", "tree", "boat", "song", "cheese", "hammer", "shirt", "river", "planet"]
LOOKS = ["small", "large", "red", "old", "rare", "pale", "heavy", "cheap", "quiet", "wild"]
PLACES = ["north", "south", "east"]


@pytest.fixture(scope="module")
def described(minilm, tmp_path_factory):
    """Return a graph in which a thing's kind is in its description, and its two models."""
    path = tmp_path_factory.mktemp("texts") / "descriptions.tsv"
    facts, texts = [], {f"K{number}": kind for number, kind in enumerate(KINDS)}
    for number, (kind, look, place) in enumerate(product(range(10), LOOKS, PLACES)):
        facts += [(f"T{number}", "is a", f"K{kind}"), (f"T{number}", "sold by", f"S{number % 7}")]
        if number % 20:  # Some things, and all the shops, have no text.
            texts[f"T{number}"] = f"a {look} {KINDS[kind]} from the {place}"
    path.write_text("".join(f"{label}\t{text}\n" for label, text in texts.items()))
    reading = kge.PrepareSettings(descriptions=path, valid_share=0.15, test_share=0.15)
    graph = kge.read_graph(facts, reading)
    plain = kge.train(graph, kge.TrainSettings(dim=16, epochs=10))
    return graph, plain, kge.rerank(plain, graph, kge.RerankSettings(encoder=minilm, budget=500))


def test_texts_answer_what_the_facts_cannot(described):
    graph, plain, model = described
    kinds = {"relations": ["is a"], "candidates": [f"K{n}" for n in range(10)], "splits": ["test"]}

    def mrr(model):
        metrics = kge.evaluate(model, graph, **kinds).metrics
        return next(value for name, value in metrics.items() if name.endswith("/mrr"))

    assert mrr(plain) < 0.45 < 0.85 < mrr(model)
    assert model.metrics["rerank/texts"] == 295
    assert len(model.predict(head="T0", relation="sold by", top=3, explain=True)) == 3


def test_held_out_facts_do_not_reach_the_head(described, minilm):
    graph, plain, model = described
    other = replace(graph, test=graph.test[:0])
    again = kge.rerank(plain, other, kge.RerankSettings(encoder=minilm, budget=500))
    assert (
        kge.evaluate(again, graph).metrics["test/mrr"]
        == kge.evaluate(model, graph).metrics["test/mrr"]
    )


def test_other_users_may_read_the_weights_if_they_may_read_the_rest(described, tmp_path):
    described[2].save(tmp_path / "model")
    modes = {path.name: path.stat().st_mode for path in tmp_path.glob("model/**/*.*")}
    assert {"ranker.safetensors", "text_head.safetensors", "model.safetensors"} <= modes.keys()
    assert set(modes.values()) == {modes["manifest.json"]}


def test_a_saved_model_adds_a_described_entity_offline(described, tmp_path, monkeypatch):
    _, _, model = described
    model.save(tmp_path / "model")
    manifest = json.loads((tmp_path / "model/manifest.json").read_text())
    assert len(manifest["encoder_revision"]) == 40
    monkeypatch.setattr("embedlab.encoders.files._download", None)
    loaded = kge.load(tmp_path / "model")
    query = {"head": "T41", "relation": "is a", "explain": True}
    assert loaded.predict(**query) == model.predict(**query)
    assert pickle.loads(pickle.dumps(loaded)).predict(**query) == model.predict(**query)

    new = tmp_path / "new.csv"
    new.write_text("id,description\nN1,a noisy bird of prey\nN2,a sailing boat\nT41,changed\n")
    kge.extend(loaded, settings=kge.ExtendSettings(descriptions=new)).save(tmp_path / "more")
    extended = kge.load(tmp_path / "more")
    assert extended.labels.entities[-3:] == [model.labels.entities[-1], "N1", "N2"]
    assert extended.labels.descriptions[extended.labels.entity("T41")] != "changed"
    for label, kind in (("N1", "bird"), ("N2", "boat")):
        (answer,) = extended.predict(head=label, relation="is a", top=1, explain=True)
        assert answer.label == f"K{KINDS.index(kind)}"
        assert kind in answer.similar[0].description


def test_a_graph_without_text_is_refused(minilm):
    graph = random_graph(entities=30, relations=2, triples=200)
    model = kge.train(graph, kge.TrainSettings(dim=4, epochs=1))
    with pytest.raises(EmbedlabError, match="no descriptions, names or readable labels"):
        kge.rerank(model, graph, kge.RerankSettings(encoder=minilm))


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("http://dbpedia.org/resource/S%C3%A3o_Paulo", "São Paulo"),
        ("schema:birthPlace", "birth Place"),
        ("Disease::Marfan syndrome", "Marfan syndrome"),
        ("Type 2: adult onset", "Type 2: adult onset"),
        ("AC/DC and friends", "AC/DC and friends"),
        ("東京", "東京"),
        *((label, None) for label in ("Q42", "/m/0gkydb", "OMIM:154700", "user::7", "00590383")),
    ],
)
def test_readable_labels(label, words):
    assert readable(label) == words


@pytest.mark.parametrize("generator", [None, np.random.default_rng(0)])
def test_a_neighbourhood_holds_distinct_edges_of_its_own_entity(generator):
    graph = random_graph(entities=40, relations=3, triples=200)
    edges = {(h, 2 * r, t) for h, r, t in graph.train.tolist()}
    edges |= {(t, r + 1, h) for h, r, t in edges}
    entities, hidden = np.arange(40)[::-1].copy(), np.arange(40)
    around = Neighbourhoods.of(Adjacency.of([graph.train], 40, 3), entities, generator)
    around = around.without(hidden)
    found = list(zip(entities[around.owners], around.relations, around.neighbours, strict=True))
    assert len(set(found) & edges) == len(found) > 200
    assert all(start + end != 39 for start, _, end in found)
    alike = [sum(edge[:2] == other[:2] for other in found) for edge in found]
    assert around.counts()[0].tolist() == alike
