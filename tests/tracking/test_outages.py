"""Test delivery to a real `mlflow server`, behind a proxy that injects failures."""

import contextlib
import shutil
import socket
from pathlib import Path

import mlflow
import pytest
from mlflow import MlflowClient

from embedlab.tracking import run as tracking_run
from embedlab.tracking.store.addresses import redacted_address, server_of, without_credentials
from tests.jobs.watching import Relay, contents, free_port, mlflow_serving, runs, steps
from tests.kge.graphs import write_shop

PASSWORD = "s3cret%21word"
TRAIN = "kge train shop.tsv --dim 16 --epochs 5 -S patience=999 -S register_as=shop --json"


def test_every_run_reaches_the_server_whole_and_once(embedlab, workdir, monkeypatch):
    write_shop(workdir / "shop.tsv")
    (workdir / "mlflow.db").rename(workdir / "server.db")
    port, said = free_port(), []
    monkeypatch.setitem(tracking_run.SERVER_TIMEOUT_SECONDS, "FINISHED", 600)  # for a busy machine
    wrong_port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{PASSWORD}@127.0.0.1:{wrong_port}")

    def command(words):
        said.append(outcome := embedlab(words))
        return outcome

    down = command(f"{TRAIN} --out m")
    assert down.json["run_id"] is None
    assert f"http://127.0.0.1:{wrong_port}: Connection refused" in down.err
    assert "embedlab runs sync" in down.err
    kept, first = contents(workdir / ".embedlab"), contents(workdir / "m")
    (workdir / "m/entities.npy").write_bytes(b"the output may change before its run is delivered")
    refused = command("runs sync")
    assert refused.status == 1
    assert "1 of 1 runs could not be delivered" in refused.err

    serving = mlflow_serving("server", "--backend-store-uri=sqlite:///server.db")
    with serving as server_port, Relay(port, server_port) as relay:
        server = MlflowClient(f"http://127.0.0.1:{server_port}")
        server.search_experiments()

        def assert_whole(run_id, result, files):
            run = server.get_run(run_id)
            assert run.info.status == "FINISHED"
            assert result["metrics"].items() <= run.data.metrics.items()
            assert run.data.params["dim"] == "16"
            assert len(run.inputs.dataset_inputs) == 3  # the graph, and its two scored sets
            assert len(run.outputs.model_outputs) == 1
            assert steps(server, run_id) == list(range(1, 6))
            model = mlflow.artifacts.download_artifacts(f"runs:/{run_id}/model", dst_path=run_id)
            assert contents(Path(model)).items() >= files.items()
            assert len(server.search_model_versions(f"run_id = '{run_id}'")) == 1

        # The server handles the request but its response is lost, so the sender retries.
        losses = {"runs/create", "mlflow/logged-models", "model-versions/create"}

        def lose_once(path):
            if lost := next((end for end in losses if path.endswith(end)), None):
                losses.remove(lost)
                return "lose the answer"
            return None

        relay.fault = lose_once
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{PASSWORD}@127.0.0.1:{port}")
        synced = command("runs sync --json")
        (delivered,) = synced.json["runs"]
        assert f":{wrong_port} will go to {delivered['store']}," in synced.err
        assert delivered["store"] == f"http://127.0.0.1:{port}"
        assert not losses
        assert_whole(delivered["run_id"], down.json, first)
        assert command("runs sync").out == "No run is waiting.\n"

        # The server hangs midway, once the run has begun to arrive.
        relay.fault = lambda path: "hang" if path.endswith("log-inputs") else None
        with monkeypatch.context() as impatient:
            impatient.setitem(tracking_run.SERVER_TIMEOUT_SECONDS, "FINISHED", 4)
            hung = command(f"{TRAIN} --out second --seed 2")
        assert "kept it waiting for 4 s" in hung.err
        assert [run.info.status for run in runs(server)].count("FINISHED") == 1

        # Once the server has recovered, the next job delivers that run, and then its own.
        relay.fault = lambda path: None
        scored = command("kge evaluate second shop.tsv --json").json
        second = server.get_run(scored["run_id"]).data.tags["input.model.run"]
        assert hung.json["run_id"] in (second, None)
        assert_whole(second, hung.json, contents(workdir / "second"))
        assert len(runs(server)) == 3
        fetched = command(f"kge predict runs:/{second}/model --queries shop.tsv")
        assert fetched.out == command("kge predict second --queries shop.tsv").out != ""
        model = mlflow.pyfunc.load_model("models:/shop/2")
        assert len(model.predict(model.input_example)) == 10
        assert "Basic bWU6czNjcmV0IXdvcmQ=" in relay.logins

    assert not (workdir / "mlflow.db").exists()
    assert not list(workdir.glob(".embedlab/runs/*"))
    written = [*kept.values(), *contents(workdir).values(), repr(said).encode()]
    assert not any(b"s3cret" in data for data in written)


def test_a_job_outlasts_a_server_that_never_answers(embedlab, workdir, monkeypatch):
    write_shop(workdir / "shop.tsv")
    monkeypatch.setitem(tracking_run.SERVER_TIMEOUT_SECONDS, "FINISHED", 1)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        outcome = embedlab("kge prepare shop.tsv --out g --json")
    assert (outcome.json["run_id"], (workdir / "g/train.npy").exists()) == (None, True)
    assert "kept it waiting for 1 s. Deliver it later with: embedlab runs sync" in outcome.err


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:s3cret@127.0.0.1:{port}",
        "http://me:s3cret@word@127.0.0.1:{port}",
        "http://s3cret@127.0.0.1:{port}",
        "http://127.0.0.1:{port}/?token=s3cret",
        "http://127.0.0.1:{port}/?user=me@example.com&token=s3cret",
        "postgresql://me:s3cret@127.0.0.1:{port}/runs",
        "htp://me:s3cret@127.0.0.1:{port}",
    ],
)
def test_no_message_quotes_a_credential(embedlab, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(port=free_port()))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    outcome = embedlab("vectors similar runs:/abc/vectors/a.vec a")
    assert outcome.err.startswith("error: cannot")
    assert "s3cret" not in outcome.err + outcome.out


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("https://me:s3@cret@host:1/path?token=s3cret", "https://host:1/path"),
        ("me:s3cret@host", "host"),
        ("https://host/?user=me@example.com&token=s3cret", "https://***"),
        ("https://me:s3/cret@host", "https://***"),
        ("postgresql://me:s3?cret@host/runs", "postgresql://***"),
        ("sqlite:////home/me@work/runs.db", "sqlite:////home/me@work/runs.db"),
    ],
)
def test_an_address_is_shown_only_as_far_as_is_safe(uri, shown):
    assert redacted_address(uri) == shown


def test_a_token_that_breaks_its_header_is_hidden(embedlab, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "s3cret\n")
    assert "Bearer ***" in embedlab("runs list").err


def test_a_relative_store_is_the_real_projects_in_an_experiment(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    for name, server in (("mlflow.db", None), ("team.db", f"sqlite:///{tmp_path}/team.db")):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{name}")
        assert server_of(tmp_path) == server


def test_a_database_keeps_an_experiments_artifacts(embedlab, client, workdir, monkeypatch):
    # Like PostgreSQL's, this URI names a driver and no folder that embedlab knows.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite+pysqlite:///{workdir}/mlflow.db")
    monkeypatch.setenv("DVC_ROOT", str(workdir))
    monkeypatch.setitem(tracking_run.SERVER_TIMEOUT_SECONDS, "FINISHED", 600)  # for a busy machine
    (copy := workdir / "copy").mkdir()
    with contextlib.chdir(copy):
        write_shop(copy / "shop.tsv")
        run_id = embedlab("kge prepare shop.tsv --out g --json").json["run_id"]
    shutil.rmtree(copy)
    assert "ranges.json" in [file.path for file in client.list_artifacts(run_id)]


def test_a_failed_fetch_gives_its_cause(embedlab, client, monkeypatch):
    def fetching(experiment):
        run_id = client.create_run(experiment).info.run_id
        return embedlab(f"kge predict runs:/{run_id}/model --head a --relation r").err

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    down = f"http://127.0.0.1:{free_port()}/api/2.0/mlflow-artifacts/artifacts"
    assert "Connection refused" in fetching(client.create_experiment("down", down))
    assert "no such artifact" in fetching(client.create_experiment("empty"))


def test_a_password_that_breaks_the_uri_is_hidden_piece_by_piece(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:open/sesame#42@127.0.0.1")
    hidden = without_credentials("Port could not be cast to integer value as 'open', at /sesame")
    assert hidden == "Port could not be cast to integer value as '***', at /***"
