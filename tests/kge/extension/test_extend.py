"""New entities get useful embeddings, and nothing that the model had changes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from embedlab import EmbedlabError, kge
from tests.kge.graphs import VARIANTS, facts, families, random_graph, random_model, write_shop
from tests.pipeline.projects import commit, write_params

NEWCOMER = [("Person::new", "buys", f"Good::3{good}") for good in range(4)]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    graph = kge.read_graph(write_shop(tmp_path_factory.mktemp("shop") / "shop.tsv"))
    return graph, kge.train(graph, kge.TrainSettings(dim=16, epochs=30))


def test_a_new_entity_is_answered_like_its_peers(shop):
    graph, model = shop
    extended = kge.extend(model, [*NEWCOMER, *(("Person::7", "buys", "Good::new"),)])
    assert extended.predict(head="Person::new", relation="joins")[0].label == "Club::3"
    goods = {each.label for each in extended.predict(head="Person::new", relation="buys", top=6)}
    assert goods == {f"Good::3{good}" for good in range(4, 10)}
    before, after = (kge.evaluate(each, graph).metrics["test/mrr"] for each in (model, extended))
    assert after > before - 0.03


@pytest.mark.parametrize(("name", "norm"), VARIANTS)
def test_old_weights_keep_their_bytes(name, norm, tmp_path):
    graph = random_graph(entities=30, relations=3, triples=200)
    model = random_model(graph, name, norm=norm, reciprocal=name < "r")
    model.weights.entities[::2, 0] = -0.0
    model.save(tmp_path / "old")
    new = [("new", "r0", "e1"), ("e2", "r1", "new"), ("e3", "r2", "e4")]
    kge.extend(model, new, kge.ExtendSettings(epochs=2)).save(tmp_path / "new")
    old, grown = (np.load(tmp_path / folder / "entities.npy") for folder in ("old", "new"))
    assert grown[:30].tobytes() == old.tobytes()
    assert np.isfinite(grown[30:]).all() and len(grown) == 31
    for file in (tmp_path / "old").glob("*relations.npy"):
        assert (tmp_path / "new" / file.name).read_bytes() == file.read_bytes()


def test_rules_apply_to_the_new_facts_at_once(reranked):
    family = [("ann", "raised", "bob"), ("bob", "raised", "cat"), ("ann", "lives in", "town 2")]
    extended = kge.extend(reranked, family)
    (answer,) = extended.predict(head="ann", relation="spoils", top=1, explain=True)
    assert (answer.label, answer.reasons[0].facts) == ("cat", [list(fact) for fact in family[:2]])
    assert extended.predict(head="bob", relation="lives in")[0].label == "town 2"
    # The rules about "anything" must not now be about the first new entity.
    query = {"head": "parent 3.0", "relation": "lives in", "include_known": True, "top": 1}
    explained = (model.predict(**query, explain=True)[0] for model in (reranked, extended))
    assert len({str(answer.reasons) for answer in explained}) == 1
    constants = (model.reranker.rules.constants.rows[:, 0] for model in (reranked, extended))
    sizes = (len(model.labels.entities) for model in (reranked, extended))
    assert np.array_equal(*(ids == size for ids, size in zip(constants, sizes, strict=True)))


def test_the_whole_updated_file_gives_what_its_new_rows_do(shop):
    graph, model = shop
    whole, part = (kge.extend(model, rows) for rows in ([*facts(graph), *NEWCOMER], NEWCOMER))
    assert np.array_equal(whole.vector("Person::new"), part.vector("Person::new"))
    assert np.array_equal(whole.held_out, model.held_out)
    assert whole.metrics["extend/facts"] == len(NEWCOMER)


@pytest.mark.parametrize("heavy", [1, 3])
def test_a_new_entity_follows_its_heavier_facts(shop, heavy):
    rows = [
        ("Person::new", "buys", f"Good::{club}{good}", 1e-15 * (100 if club == heavy else 1))
        for club in (1, 3)
        for good in range(4)
    ]
    extended = kge.extend(shop[1], rows)
    assert extended.predict(head="Person::new", relation="joins")[0].label == f"Club::{heavy}"


def test_a_given_test_split_stays_held_out(shop):
    splits = {"train": NEWCOMER, "test": [("Person::new", "joins", "Club::3")]}
    extended = kge.extend(shop[1], splits)
    assert np.array_equal(
        extended.vector("Person::new"), kge.extend(shop[1], NEWCOMER).vector("Person::new")
    )
    assert kge.evaluate(extended, kge.read_graph(splits)).metrics["test/queries"] == 2


def test_numbered_users_and_items_stay_apart():
    pairs = [{"head": "user", "relation": "likes", "tail": "item"}]
    old = pd.DataFrame(
        [(u, i) for u in range(1, 10) for i in range(1, 6)], columns=["user", "item"]
    )
    graph = kge.read_graph(old, kge.PrepareSettings(pairs=pairs, separate_types=True))
    model = kge.train(graph, kge.TrainSettings(dim=4, epochs=1))
    new = pd.DataFrame([(2, 9), (20, 2)], columns=["user", "item"])
    extended = kge.extend(model, new, kge.ExtendSettings(pairs=pairs, separate_types=True))
    assert set(extended.labels.entities) - set(model.labels.entities) == {"item::9", "20"}
    for head, tail in (("2", "9"), ("20", "2")):
        assert extended.predict(head=head, relation="likes", tail=tail)[0].known
    assert not extended.predict(head="9", relation="likes", tail="9")[0].known
    with pytest.raises(EmbedlabError, match="need those types too"):
        kge.extend(model, [("2", "likes", "9")])


def test_symmetry_is_kept_and_other_spellings_are_pointed_out(tmp_path, caplog):
    graph = kge.read_graph(families(5), kge.PrepareSettings(symmetric=["spoils"]))
    kge.train(graph, kge.TrainSettings(dim=4, epochs=1)).save(tmp_path / "model")
    extended = kge.extend(kge.load(tmp_path / "model"), [("Elder_1", "spoils", "ann")])
    assert extended.metrics["extend/facts"] == 2
    assert "'Elder_1' was added beside 'elder 1'" in caplog.text


def test_what_is_refused(tmp_path):
    (names := tmp_path / "names.tsv").write_text("elder 1\tEve\nelder 2\tAbe\n")
    graph = kge.read_graph(families(5), kge.PrepareSettings(names=names))
    model = random_model(graph, "distmult")
    with pytest.raises(EmbedlabError, match=r"no relation 'raisd'\. Did you mean 'raised'"):
        kge.extend(model, [("a", "raisd", "elder 1")])
    with pytest.raises(EmbedlabError, match="'Eve' is not a label of the model"):
        kge.extend(model, [("Eve", "raised", "new")])
    with pytest.raises(EmbedlabError, match="reranked with an `encoder`"):
        kge.extend(model, settings=kge.ExtendSettings(descriptions=names))


def test_the_stage(embedlab, run_stages, workdir):
    embedlab("init --empty")
    write_shop(workdir / "shop.tsv")
    Path("new.tsv").write_text("".join("\t".join(fact) + "\n" for fact in NEWCOMER))
    write_params(
        graphs={"shop": {"path": "shop.tsv", "type_separator": "::"}},
        kge={"plain": {"graph": "shop", "dim": 16, "epochs": 30}},
        extensions={"more": {"model": "plain", "path": "new.tsv", "type_separator": "::"}},
        predictions={"club": {"model": "more", "head": "Person::new", "relation": "joins"}},
    )
    commit("Start")
    run_stages("repro")
    assert pd.read_csv("exports/predictions/club/predictions.csv").label[0] == "Club::3"
    assert len(kge.load("models/kge/more").labels.types["Person"]) == 121
    assert "have no type" in embedlab("kge extend models/kge/plain new.tsv --out untyped").err
