"""Test the job runtime through the command line and a real MLflow store."""

import json
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
from dvc.repo import Repo

from embedlab.project.hashes import dvc_hash
from tests.jobs.watching import contents, runs
from tests.kge.graphs import write_shop

TRAIN = "kge train shop.tsv --dim 16 --epochs 4 -S validate_every=1 -S patience=999"


@pytest.fixture(autouse=True)
def shop(workdir):
    return write_shop(workdir / "shop.tsv")


def test_a_run_holds_everything(embedlab, client, workdir):
    subprocess.run(["git", "init", "-q"], check=True)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, "commit", "-qm", "start", "--allow-empty"], check=True)
    result = embedlab(f"{TRAIN} --out m --report r --json").json
    assert list(result) == ["metrics", "outputs", "run_id", "profile"]
    run = client.get_run(result["run_id"])
    assert run.info.status == "FINISHED"
    assert {"test/mrr", "valid/hits_at_10", "train/triples_per_second"} <= set(result["metrics"])
    assert result["metrics"].items() <= run.data.metrics.items()
    assert [m.step for m in client.get_metric_history(run.info.run_id, "train/loss")] == [
        1,
        2,
        3,
        4,
    ]

    settings = json.loads((workdir / "m/manifest.json").read_text())["settings"]
    assert run.data.params["dim"] == "16"
    assert float(run.data.params["learning_rate"]) == settings["learning_rate"]
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert run.data.tags["mlflow.source.git.commit"] == commit
    assert run.data.tags["output.hash"] == dvc_hash(workdir / "m")
    assert dvc_hash(workdir / "shop.tsv") in [i.dataset.digest for i in run.inputs.dataset_inputs]

    client.download_artifacts(run.info.run_id, "", str(artifacts := workdir / "artifacts"))
    client.download_artifacts(run.info.run_id, "model", str(artifacts))
    assert contents(artifacts / "model").items() >= contents(workdir / "m").items()
    assert (artifacts / "by_relation.png").read_bytes().startswith(b"\x89PNG")
    assert "test,buys,head," in (artifacts / "by_relation.csv").read_text()
    arrays = {path.stem: np.load(path) for path in (workdir / "m").glob("*.npy")}
    assert json.loads((artifacts / "ranges.json").read_text()) == {
        name: [array.min().item(), array.max().item()] for name, array in arrays.items()
    }


def test_outputs_and_reports_repeat_byte_for_byte(embedlab, workdir):
    for name in "ab":
        assert embedlab(f"{TRAIN} --out {name}/model --report {name}/report").status == 0
    assert contents(workdir / "a") == contents(workdir / "b")
    assert len((workdir / "a/report/curves/train_loss.csv").read_text().splitlines()) == 1 + 4


def test_a_failure_is_recorded_and_leaves_the_earlier_output(embedlab, client, workdir):
    embedlab(f"{TRAIN} --out out/m")
    before = contents(workdir / "out")
    outcome = embedlab(f"{TRAIN} --out out/m --learning-rate 1e20 --json")
    assert (outcome.status, outcome.out) == (1, "")
    assert outcome.err.splitlines()[-1].startswith("error: training diverged")
    assert contents(workdir / "out") == before
    assert [run.info.status for run in runs(client)] == ["FAILED", "FINISHED"]


def test_out_never_replaces_users_files_or_an_input(embedlab, workdir):
    (workdir / "mine").mkdir()
    (workdir / "mine/manifest.json").write_text('{"name": "my app"}')
    assert "not an output of embedlab's" in embedlab("kge prepare shop.tsv --out mine").err
    embedlab("kge prepare shop.tsv --out g")
    assert "needs g, which is in this output" in embedlab("kge train g --out g").err
    assert "of kind 'graph', not 'graph model'" in embedlab("kge train shop.tsv --out g").err
    assert "not 'normalised arrays'" in embedlab("arrays normalise shop.tsv --out g").err
    assert (workdir / "mine/manifest.json").exists()
    assert (workdir / "g/train.npy").exists()


def test_a_folders_hash_is_dvcs_and_leaves_out_the_runs(embedlab, workdir):
    for name in ("data/a.tsv", "data/.hidden", "data/.git/index", "data/more/.git"):
        (workdir / name).parent.mkdir(parents=True, exist_ok=True)
        (workdir / name).write_text("a\tr\tb\n")
    with Repo.init(workdir, no_scm=True) as repo:
        (stage,) = repo.add("data")
    assert dvc_hash(workdir / "data") == stage.outs[0].hash_info.value
    hashes = set()
    for _ in range(2):
        assert embedlab("kge prepare data --out g").status == 0
        hashes.add(dvc_hash(workdir))
    assert len(hashes) == 1  # Otherwise `kge train .` could never resume.


def test_an_empty_split_is_skipped_with_a_warning(embedlab, workdir):
    (workdir / "sparse.tsv").write_text("a\tr\tb\nc\tr\td\n")
    outcome = embedlab("kge train sparse.tsv --out m --epochs 2 --json")
    assert "test/mrr" not in outcome.json["metrics"]
    assert "warning: The test split has nothing to rank" in outcome.err


def test_a_runs_uri_stands_for_a_model(embedlab, client):
    first = embedlab(f"{TRAIN} --out m --json").json
    uri = f"runs:/{first['run_id']}/model"
    scored = embedlab(f"kge evaluate {uri} shop.tsv --json").json
    assert scored["metrics"]["test/mrr"] == first["metrics"]["test/mrr"]
    second = embedlab(f"{TRAIN} --out next --init-from {uri} --json")
    assert "186 of 186 entities start from the earlier model" in second.err
    tags = [client.get_run(result["run_id"]).data.tags for result in (first, second.json)]
    assert tags[1]["input.init_from.hash"] == tags[0]["output.hash"]
    assert "cannot fetch runs:/nothing" in embedlab("kge evaluate runs:/nothing shop.tsv").err


def test_restricted_metrics_reach_mlflow_whatever_the_label(embedlab, client, shop):
    shop.write_text(shop.read_text().replace("buys", "buys @ $5/../x$"))
    embedlab(f"{TRAIN} --out m -S type_separator='::'")
    outcome = embedlab(
        "kge evaluate m shop.tsv --json --candidates Good --relations", "buys @ $5/../x$"
    )
    logged = client.get_run(outcome.json["run_id"]).data.metrics
    assert logged == outcome.json["metrics"]
    assert any(
        name.startswith("test/relations.buys_") and name.endswith(".Good/mrr") for name in logged
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("shop.tsv --out m -S lerning_rate=1", 1, "Did you mean 'learning_rate'?"),
        ("shop.tsv --out m --model rotat", 1, "Did you mean 'rotate'?"),
        ("shop.tsv --out m --dim 0", 1, "dim: Input should be greater than or equal to 1"),
        ("shop.tsv --out m --dim 7", 1, "`dim` must be even"),
        ("shop.tsv --out m -S dim", 2, "write KEY=VALUE"),
        ("absent.tsv --out m", 1, "absent.tsv: no such file"),
        ("\x1b[2J.tsv --out m", 1, r"\x1b[2J.tsv: no such file"),
        ("shop.tsv --out m --separator ;", 1, "expected at least two columns"),
        ("--out m", 2, "an input is missing"),
        ("--out m --params kge.x", 1, "params.yaml: no such file"),
    ],
)
def test_mistakes_get_one_message(embedlab, arguments, status, message):
    outcome = embedlab(f"kge train {arguments}")
    assert outcome.status == status
    assert message in outcome.err


def test_lists_take_commas(embedlab, shop):
    assert embedlab(f"{TRAIN} --out m --columns [tail,relation,head] --separator \\t").status == 0
    asked = embedlab("kge predict m --head Club::1 --relation joins --tail Person::1 --json")
    assert asked.json["predictions"][0]["known"]
    scores = embedlab(
        "kge evaluate m shop.tsv --columns tail,relation,head --splits train,test --json"
    )
    assert {name.split("/")[0] for name in scores.json["metrics"]} == {"train", "test"}


def test_the_version(embedlab):
    assert embedlab("--version").out == f"embedlab {metadata.version('embedlab')}\n"


def test_help_and_light_jobs_load_no_heavy_library():
    def loaded(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "embedlab_cli", *arguments]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    assert not loaded("kge", "train", "--help") & {"torch", "numba", "numpy", "mlflow", "dvc"}
    assert not loaded("kge", "prepare", "shop.tsv", "--out", "g") & {"torch", "mlflow"}


def test_a_closed_pipe_ends_quietly(embedlab):
    embedlab(f"{TRAIN} --out m")
    command = ["embedlab", "kge", "predict", "m", "--queries", "shop.tsv", "--format", "tsv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
        assert process.wait() == 0
