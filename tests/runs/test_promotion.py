"""Test `runs promote`, and the registry's URIs, with a real MLflow registry."""

import contextlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from embedlab import kge, tagger
from embedlab.jobs.promotion.decision import Decision
from embedlab.kge.evaluation.head_to_head import head_to_head
from embedlab.kge.settings import SampleSettings
from embedlab.reporter import SILENT
from tests.kge.graphs import facts, write_shop
from tests.tagger.corpora import toy_corpus, write_splits


def holder(client, name):
    return str(client.get_model_version_by_alias(name, "champion").version)


def test_the_alias_moves_only_to_a_model_that_is_not_worse(embedlab, client, workdir):
    write_shop(workdir / "shop.tsv", people=60)
    train = "kge train shop.tsv --dim 16 -S split_seed=1 --json --out"
    weak = embedlab(f"{train} weak --epochs 1 --learning-rate 0.001").json["metrics"]
    good = embedlab(f"{train} good --epochs 20").json["metrics"]
    assert good["test/mrr"] > weak["test/mrr"]
    promote = "runs promote --to shop@champion"
    assert embedlab(f"{promote} weak --json").json["verdict"] == "promoted"
    assert "would move" in embedlab(f"{promote} good --dry-run").out
    assert len(client.search_model_versions()) == 1

    # From another folder of the project, a copy of the data is split as the training split it.
    (workdir / ".dvc").mkdir()
    (workdir / "sub").mkdir()
    with contextlib.chdir("sub"):
        shutil.copy("../shop.tsv", "copy.tsv")
        score, *_ = embedlab(f"{promote} ../good --data copy.tsv --json").json["scores"]
        assert embedlab(f"{promote} ../weak --dry-run").out.endswith("is refused.\n")
    (workdir / ".dvc").rmdir()
    assert "did you mean" in embedlab("runs promote weak --to shop@Champion").err
    assert score["candidate"] == pytest.approx(good["test/mrr"])
    assert score["holder"] == pytest.approx(weak["test/mrr"])
    assert holder(client, "shop") == "2"
    assert embedlab(f"{promote} good --json").json["verdict"] == "unchanged"

    refused = embedlab(f"{promote} models:/shop/1 --format markdown")
    assert (refused.status, holder(client, "shop")) == (1, "2")
    assert f"| `mrr` | {weak['test/mrr']:.4f} | {good['test/mrr']:.4f} |" in refused.out
    tags = client.get_model_version("shop", "1").tags
    assert tags["embedlab.promotion.champion.decision"] == "refused"
    assert tags["embedlab.promotion.champion.against"] == "2"

    query = "--head Person::1 --relation buys"
    for uri, folder in (("models:/shop@champion", "good"), ("models:/shop/1", "weak")):
        answers = embedlab(f"kge predict {uri} {query}").out
        assert answers == embedlab(f"kge predict {folder} {query}").out != ""
    assert "champion" in embedlab(f"kge predict models:/shop@champ {query}").err

    assert embedlab(f"{promote} weak --force").status == 0
    assert holder(client, "shop") == "1"


def test_what_either_model_learnt_is_left_out(tmp_path):
    path = write_shop(tmp_path / "shop.tsv", people=30)
    graphs = [kge.read_graph(path, kge.PrepareSettings(split_seed=seed)) for seed in (1, 2)]
    old, new = (kge.train(graph, kge.TrainSettings(dim=8, epochs=2)) for graph in graphs)
    # The second graph's test split mostly holds facts that the first model was trained on.
    graph = replace(graphs[1], test=np.concatenate([graphs[1].test, graphs[0].test]))
    found = head_to_head(old, new, graph, SampleSettings(), SILENT)
    ranked = facts(replace(graphs[0], test=found.triples), "test")
    assert ranked == facts(graph, "test") - facts(graphs[0], "train") - facts(graphs[1], "train")
    assert found.trained == len(graph.test) - len(found.triples) > 0


def test_a_tagger_gains_nothing_by_learning_the_test_set(embedlab, client, workdir):
    corpus = toy_corpus()
    write_splits(workdir / "raw", corpus)
    settings = tagger.TrainSettings(layers=["xpos"], dim=16, epochs=2)
    leaked = corpus.test[:5]
    tagger.train(corpus, settings).save("honest")
    tagger.train(replace(corpus, train=[*corpus.train, *leaked], test=()), settings).save("leaky")
    promote = "runs promote --to words@champion"
    assert embedlab(f"{promote} honest").status == 0
    assert "Give it as --data" in embedlab(f"{promote} leaky").err
    decision = json.loads(embedlab(f"{promote} leaky --data raw --tolerance 1 --json").out)
    seen = {example.words for example in [*corpus.train, *leaked]}
    left_out = sum(example.words in seen for example in corpus.test)
    assert client.get_run(decision["run_id"]).data.metrics["left_out"] == left_out >= 5
    assert holder(client, "words") == "2"


def test_markdown_shows_a_users_names_as_text():
    versions = {"candidate_version": "2", "holder_version": "1", "dry_run": False}
    decision = Decision(verdict="refused", reason="<b>[a](b)_", name="_x_", alias="y", **versions)
    headline, _, reason = decision.markdown().splitlines()
    assert "`_x_@y`" in headline
    assert not set("<[(_") & set(reason)
