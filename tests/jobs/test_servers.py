"""Real MLflow servers, on loopback."""

import json
import subprocess
import urllib.request

import psutil
from mlflow import MlflowClient

from jobs.watching import free_port
from kge.graphs import write_shop


def test_ui_shows_the_runs_and_stops_whole(embedlab, workdir):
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
        finally:
            ui.terminate()
    assert servers
    assert psutil.wait_procs(servers, timeout=20)[1] == []
