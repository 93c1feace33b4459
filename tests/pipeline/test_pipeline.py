"""Test the project's own dvc.yaml by running the real DVC on a small graph."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from embedlab import vectors
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.pipeline.sections import SECTIONS
from tests.arrays.folders import blobs, logged
from tests.kge.graphs import write_shop
from tests.pipeline.projects import dvc, write_params

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def project(workdir):
    for name in ("dvc.yaml", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
        (workdir / name).parent.mkdir(exist_ok=True)
        shutil.copy(CHECKOUT / name, workdir / name)
    shutil.copytree(CHECKOUT / "src", workdir / "src", ignore=shutil.ignore_patterns("__pycache__"))
    write_shop(workdir / "shop.tsv")
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "."], check=True)
    return workdir


@pytest.fixture
def stages_run(run_stages):
    return lambda: re.findall(r"Running stage '(.+)'", run_stages("repro"))


def test_repro_runs_what_changed_and_mlflow_has_dvcs_hashes(project, stages_run, client):
    graphs = {"shop": {"path": "shop.tsv"}}
    kge = {name: {"graph": "shop", "model": name, "epochs": 2} for name in ("complex", "transe")}
    predictions = {"ask": {"model": "complex", "head": "Person::1", "relation": "buys"}}
    write_params(graphs=graphs, kge=kge, predictions=predictions)
    assert stages_run() == ["graphs@shop", "kge@complex", "kge@transe", "predictions@ask"]
    assert stages_run() == []
    untracked = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert untracked.split() == ["dvc.lock", "params.yaml"]

    shown = json.loads(dvc("metrics", "show", "--json"))[""]["data"]
    lock = YAML().load(Path("dvc.lock"))["stages"]
    experiment = client.get_experiment_by_name("kge train").experiment_id
    for name in kge:
        (run,) = client.search_runs([experiment], f"tags.`dvc.stage` = 'kge@{name}'")
        assert (
            shown[f"reports/kge/{name}/metrics.json"]["data"]["test/mrr"]
            == run.data.metrics["test/mrr"]
        )
        stage = lock[f"kge@{name}"]
        hashes = {entry["path"]: entry["md5"] for entry in stage["deps"] + stage["outs"]}
        assert run.data.tags["input.graph.hash"] == hashes["data/graphs/shop"]
        assert run.data.tags["output.hash"] == hashes[f"models/kge/{name}"]

    kge["transe"]["dim"] = 8
    write_params(graphs=graphs, kge=kge, predictions=predictions)
    assert stages_run() == ["kge@transe"]


def test_the_default_stages_go_from_vectors_to_a_seedot_program(
    project, stages_run, embedlab, client
):
    rows, words = blobs(60), [f"word {i}" for i in range(60)]
    vectors.write(Vectors(words, rows[:, 1:]), "words.npy")
    assert embedlab("vectors extract words.npy --out mine").status == 0
    (table,) = json.loads(Path("mine/manifest.json").read_text())["tables"]
    tags = "".join(f"{word}\t{'NVA'[int(row[0])]}\n" for word, row in zip(words, rows, strict=True))
    Path(f"mine/{table}.labels.tsv").write_text("label\tclass\n" + tags)
    default = YAML().load(CHECKOUT / "params.yaml")
    write_params(
        vectors={"words": {"path": "mine"}},
        quantised={"words": {"vectors": "words"}},
        **{section: default[section] for section in ("arrays", "normalised", "probes", "seedot")},
    )
    assert len(stages_run()) == 6
    assert json.loads(dvc("status", "--json")) == {}
    assert json.loads(Path("reports/probes/words/metrics.json").read_text())["test/accuracy"] == 1
    assert Path(f"exports/quantised/words/{table}.npy").exists()
    untracked = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard", "data"])
    assert not untracked

    (run,) = client.search_runs([client.get_experiment_by_name("seedot fix").experiment_id])
    program = Path("exports/seedot/words/input.sd").read_text()
    assert logged(client, run.info.run_id, "input.sd") == program
    for name, (low, high) in logged(client, run.info.run_id).items():
        assert re.search(rf"let {name} = .* in {re.escape(f'[{low}, {high}]')} in", program)


def test_files_that_dvc_would_miss_are_pointed_out(project, run_stages):
    shutil.copy("shop.tsv", "my shop.tsv")
    (project / "types.tsv").write_text("Club::1\tclub\n")
    write_params(graphs={"shop": {"path": "my shop.tsv", "types": "types.tsv"}})
    assert "Run: dvc add 'my shop.tsv'" in run_stages("repro")
    assert "types.tsv" in Path("dvc.yaml").read_text()


def test_the_default_graph(embedlab, workdir):
    shutil.copy(CHECKOUT / "params.yaml", workdir)
    assert set(YAML().load(CHECKOUT / "params.yaml")) == set(SECTIONS)
    assert embedlab("samples hpo --out data/samples/hpo").status == 0
    metrics = embedlab("kge prepare --params graphs.hpo --out g --json").json["metrics"]
    assert (metrics["entities"], metrics["relations"], metrics["triples"]) == (24_233, 3, 480_276)


def test_shards_are_built_and_inspected(project, stages_run):
    (project / "text").mkdir()
    (project / "text/train.src").write_text("good morning\nthanks\n")
    (project / "text/train.tgt").write_text("guten Morgen\ndanke\n")
    inspections = {"pairs": {"path": "data/records/pairs", "print_targets": True}}
    write_params(records={"pairs": {"path": "text"}}, inspections=inspections)
    assert stages_run() == ["records@pairs", "inspections@pairs"]
    assert stages_run() == []
    text = Path("exports/inspections/pairs/inspection.txt").read_text()
    assert text.startswith("TARGETS:\nguten Morgen<EOS>\nTARGETS:\ndanke<EOS>\n")
    metrics = json.loads(Path("reports/inspections/pairs/metrics.json").read_text())
    assert metrics["total_sequences"] == 2
