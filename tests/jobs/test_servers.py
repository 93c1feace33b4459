"""Real MLflow servers, on loopback."""

import json
import socket
import subprocess
import urllib.request

import psutil
from mlflow import MlflowClient

from kge.graphs import write_shop


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_ui_shows_the_runs_takes_new_ones_and_stops_whole(embedlab, workdir, monkeypatch):
    write_shop(workdir / "shop.tsv")
    run_id = embedlab("kge train shop.tsv --out m --epochs 2 --json").json["run_id"]
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        ["embedlab", "ui", "--port", str(port)], stdout=subprocess.PIPE, text=True
    ) as ui:
        try:
            link = ui.stdout.readline()
            servers = psutil.Process(ui.pid).children(recursive=True)
            server = MlflowClient(address)
            experiment = server.get_run(run_id).info.experiment_id
            page = f"/#/experiments/{experiment}/runs?workflowType=machine_learning"
            assert link == f"Training runs: {address}{page}\n"
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"{address}/get-artifact?run_uuid={run_id}&path=ranges.json") as reply:
                assert json.load(reply) == json.loads((workdir / "m/ranges.json").read_text())
            assert "in use" in embedlab("ui --port", port).err

            (elsewhere := workdir / "elsewhere").mkdir()
            monkeypatch.chdir(elsewhere)
            monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
            remote = embedlab("kge prepare ../shop.tsv --out g --json").json["run_id"]
            assert server.get_run(remote).data.metrics["entities"] == 186
            assert [artifact.path for artifact in server.list_artifacts(remote)] == ["ranges.json"]
            assert not (elsewhere / "mlflow.db").exists()
        finally:
            ui.terminate()
    assert servers
    assert psutil.wait_procs(servers, timeout=20)[1] == []


def test_a_server_that_is_down_is_named_without_its_password(embedlab, workdir, monkeypatch):
    write_shop(workdir / "shop.tsv")
    with socket.socket() as deaf:  # bound, so that nothing else answers there, but not listening
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}"
        )
        outcome = embedlab("kge prepare shop.tsv --out g")
    assert outcome.status == 1
    assert "Check MLFLOW_TRACKING_URI" in outcome.err
    assert "secret" not in outcome.err
