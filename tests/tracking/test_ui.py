"""Test `embedlab ui`, and the pages that its links and those of `runs compare` open."""

import json
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from tests.browser import browsing
from tests.jobs.watching import all_gone, free_port, wait_until
from tests.kge.graphs import write_shop

# The table of metrics has cells but no rows.
TEXTS_LEVEL_WITH = """link => {
    const { top, height } = link.getBoundingClientRect(), y = top + height / 2;
    return [...document.querySelectorAll("[role=grid] *")]
        .filter(cell => !cell.children.length && cell.textContent)
        .filter(cell => (box => box.top < y && y < box.bottom)(cell.getBoundingClientRect()))
        .map(cell => cell.textContent);
}"""


def find_the_models_in_order(page, link, runs):
    page.set_viewport_size({"width": 1920, "height": 1000})
    page.goto(link)
    heights = []
    for run in sorted(runs, key=lambda run: -run["metrics"]["valid/mrr"]):
        model = run["outputs"]["out"]
        name = page.get_by_role("link", name=f"{model} on shop", exact=True)
        texts = name.evaluate(TEXTS_LEVEL_WITH)
        assert model in texts
        for score in ("valid/mrr", "test/mrr"):
            assert any(text.startswith(str(run["metrics"][score])[:5]) for text in texts)
        assert name.evaluate("link => link.scrollWidth <= link.parentElement.clientWidth")
        heights.append(name.bounding_box()["y"])
    assert heights == sorted(heights)


def find_metrics_and_artifacts(page, link, runs, prepared):
    page.goto(link)
    row = page.get_by_role("link", name="test/mrr", exact=True).evaluate(TEXTS_LEVEL_WITH)
    shown = [float(text) for text in row if text != "test/mrr"]
    assert shown == pytest.approx([run["metrics"]["test/mrr"] for run in runs], abs=1e-3)

    page.get_by_role("link", name=runs[1]["run_id"]).first.click()
    producer = page.get_by_role("link", name="shop: shop.tsv")
    assert f"/runs/{prepared}" in producer.get_attribute("href")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("ranges.json", exact=True).first.click()
    ranges = json.loads(Path(runs[1]["outputs"]["out"], "ranges.json").read_text())
    page.get_by_text(str(ranges["entities"][0])).first.wait_for()


def test_the_ui_shows_the_runs_to_a_browser_and_stops_whole(embedlab, workdir):
    write_shop(workdir / "shop.tsv")
    prepared = embedlab("kge prepare shop.tsv --out shop --json").json["run_id"]
    train = "kge train shop --epochs 2 --dim 8 --json"
    runs = [embedlab(f"{train} --out {name} --model {name}").json for name in ("complex", "transe")]
    port, chromium = free_port(), shutil.which("chromium")
    link = embedlab("runs compare complex transe --json --port", port).json["outputs"]["link"]
    command = ["embedlab", "ui", "--port", str(port)]
    no_nohup = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=no_nohup) as ui:
        try:
            printed, address = ui.stdout.readline(), f"http://127.0.0.1:{port}"
            servers = psutil.Process(ui.pid).children(recursive=True)
            experiment = MlflowClient(address).get_run(runs[0]["run_id"]).info.experiment_id
            assert printed.startswith(f"Training runs: {address}/#/experiments/{experiment}/runs?")
            assert "in use" in embedlab("ui --port", port).err
            if chromium:
                with browsing(chromium) as page:
                    find_the_models_in_order(page, printed.split()[-1], runs)
                    find_metrics_and_artifacts(page, link, runs, prepared)
        finally:
            ui.send_signal(signal.SIGHUP)  # as when its terminal is closed
    assert servers
    wait_until(lambda: all_gone(servers))
    if not chromium:
        pytest.skip("the pages need `chromium` on PATH. On Debian: apt-get install chromium")
