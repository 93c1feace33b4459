"""Test that runs follow MLflow 3's conventions, by reading them back with MLflow's own API."""

from pathlib import Path

import mlflow
import pytest

from embedlab import EmbedlabError, kge, run_job
from embedlab.jobs.runtime.recovery import open_spool
from embedlab.tracking.history import History
from embedlab.tracking.run import Run
from embedlab.tracking.store.client import Store
from tests.jobs.watching import contents, runs, wait_until
from tests.kge.graphs import write_shop

PARENT = "mlflow.parentRunId"


@pytest.fixture(autouse=True)
def shop(workdir):
    return write_shop(workdir / "shop.tsv", people=30)


def test_a_model_is_a_logged_model_with_scores_and_tables(embedlab, client, workdir):
    notes = ("--run-tag", "team=search", "--run-description", "A *first* try.")
    result = embedlab("kge train shop.tsv --dim 8 --epochs 1 --out m --json", *notes).json
    run = client.get_run(result["run_id"])
    assert run.data.tags["team"] == "search"
    assert run.data.tags["mlflow.note.content"].startswith("A *first* try.")

    (model,) = client.search_logged_models([run.info.experiment_id])
    assert (model.status, model.source_run_id) == ("READY", run.info.run_id)
    assert model.params["dim"] == "8"
    datasets = {each.dataset.name: each.dataset.digest for each in run.inputs.dataset_inputs}
    scores = {metric.key: metric for metric in model.metrics}
    valid, test = scores["valid/mrr"], scores["test/mrr"]
    assert test.value == result["metrics"]["test/mrr"]
    assert datasets[test.dataset_name] == test.dataset_digest != valid.dataset_digest
    assert len(client.get_metric_history(run.info.run_id, "test/mrr")) == 1

    table = client.load_table(run.info.experiment_id, "tables/by_relation.json")
    whole = table.query("split == 'test' and direction == 'both' and relation.isna()")
    assert list(whole["mrr"]) == pytest.approx([test.value])
    asked = embedlab(f"kge predict models:/{model.model_id} --head Person::1 --relation buys")
    assert asked.out == embedlab("kge predict m --head Person::1 --relation buys").out != ""

    # The fast reader of the project's own database agrees with MLflow's client.
    history = History(Store(workdir, workdir, None))
    assert history.runs() == [history.run(run.info.run_id)]


def test_a_project_names_its_experiment_and_the_environment_overrides_it(
    embedlab, client, monkeypatch
):
    def experiment():
        run = client.get_run(embedlab("kge prepare shop.tsv --out g --json").json["run_id"])
        assert run.data.tags["team"] == "search"
        return client.get_experiment(run.info.experiment_id).name

    Path("params.yaml").write_text("embedlab: {experiment: shop, run_tags: {team: search}}")
    assert experiment() == "shop"
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    assert experiment() == "mine"
    Path("params.yaml").write_text("embedlab:\n  experimnt: shop\n")
    assert "params.yaml:2: embedlab:" in embedlab("kge prepare shop.tsv --out g").err


def test_a_job_under_mlflow_run_is_nested_in_the_outer_run(embedlab, client, monkeypatch):
    # These are the variables that `mlflow.projects.utils.get_run_env_vars` passes on.
    outer = client.create_run(client.create_experiment("outer")).info
    monkeypatch.setenv("MLFLOW_RUN_ID", outer.run_id)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", outer.experiment_id)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    run = client.get_run(embedlab("kge prepare shop.tsv --out g --json").json["run_id"])
    assert (run.data.tags[PARENT], run.info.experiment_id) == (outer.run_id, outer.experiment_id)
    assert client.get_run(outer.run_id).info.status == "RUNNING"


def test_python_records_the_commands_run_inside_the_users_own(embedlab, client, workdir):
    command = embedlab("kge train shop.tsv --dim 8 --epochs 1 --out a --json").json
    mlflow.set_tracking_uri(client.tracking_uri)
    try:
        with mlflow.start_run(experiment_id=client.create_experiment("notebook")) as mine:
            result = run_job("kge train", kge.read_graph("shop.tsv"), out="b", dim=8, epochs=1)
            assert mlflow.active_run().info.run_id == mine.info.run_id
    finally:
        mlflow.set_tracking_uri(None)
    run, commands_run = client.get_run(result.run_id), client.get_run(command["run_id"])
    assert run.data.tags[PARENT] == mine.info.run_id
    assert run.info.experiment_id == mine.info.experiment_id
    assert run.data.metrics["test/mrr"] == commands_run.data.metrics["test/mrr"]
    assert contents(workdir / "a") == contents(workdir / "b")
    with pytest.raises(EmbedlabError, match="Did you mean 'epochs'"):
        run_job("kge train", "shop.tsv", out="c", epoch=1)


def test_a_long_job_logs_system_metrics(client, monkeypatch):
    monkeypatch.setenv("MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL", "0.05")
    run = Run(open_spool())
    run.start("kge train", "m", "key")
    name = "system/system_memory_usage_percentage"
    wait_until(lambda: any(name in each.data.metrics for each in runs(client)))
    assert 0 < client.get_run(run.end("FINISHED")).data.metrics[name] <= 100
