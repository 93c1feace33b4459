"""Test a store in which the user deletes runs or adds experiments, or to which they link."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow.entities import ViewType

from embedlab.jobs.runtime.recovery import open_spool
from embedlab.tracking.history import History
from embedlab.tracking.run import Run
from embedlab.tracking.store import searching
from embedlab.tracking.store.client import Store
from tests.jobs.watching import runs, steps, wait_until
from tests.kge.graphs import write_shop


@pytest.fixture
def prepare(embedlab, workdir):
    write_shop(workdir / "shop.tsv")
    return lambda out: embedlab(f"kge prepare {workdir}/shop.tsv --json --out", out).json["run_id"]


def listed(embedlab):
    return {run["run_id"]: run["kind"] for run in embedlab("runs list --json").json["runs"]}


def experiment_of(client, run_id):
    return client.get_experiment(client.get_run(run_id).info.experiment_id)


def test_a_deleted_experiment_and_its_runs_stay_deleted(embedlab, client, prepare):
    for name in ("kge prepare", "kge prepare (2)"):
        experiment = experiment_of(client, prepare("g"))
        assert experiment.name == name
        client.delete_experiment(experiment.experiment_id)
    kept = prepare("g")
    assert listed(embedlab) == {kept: "kge prepare"}
    assert len(client.search_experiments(ViewType.DELETED_ONLY)) == 2


@pytest.mark.parametrize("with_experiment", [False, True])
def test_a_run_deleted_in_progress_stays_deleted(client, workdir, caplog, with_experiment):
    def train():
        run = Run(open_spool())
        run.start("kge train", "m", "the same checkpoint")
        run.metrics({"train/loss": 1}, 1)
        run.tag({"epoch": "1"})
        return run

    first = train()
    wait_until(lambda: any("epoch" in run.data.tags for run in runs(client)))
    info = runs(client)[0].info
    if with_experiment:
        client.delete_experiment(info.experiment_id)
    else:
        client.delete_run(info.run_id)
    first.metrics({"train/loss": 1}, 2)
    (workdir / "m").mkdir()
    first.attach_model([workdir / "m"], "model", "graph model", "shop")
    first.end("KILLED")
    assert (runs(client), client.search_registered_models()) == ([], [])
    assert not list(workdir.glob(".embedlab/runs/*"))
    assert "was deleted" in caplog.text and "refused" not in caplog.text

    # A job that resumes from its checkpoint is new work, which must not vanish with the old.
    second = train().end("FINISHED")
    assert [run.info.run_id for run in runs(client)] == [second] != [info.run_id]
    assert steps(client, second) == [1]


def test_a_deleted_run_is_not_traced(embedlab, client, prepare, workdir):
    client.delete_run(run_id := prepare("g"))
    assert History(Store(workdir, workdir, None)).run(run_id) is None


@pytest.mark.parametrize("variable", ["MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"])
def test_runs_in_a_chosen_experiment_are_found(
    embedlab, client, prepare, workdir, monkeypatch, variable
):
    usual = prepare("usual")
    name = "team's / work"
    is_name = variable.endswith("NAME")
    value = name if is_name else client.create_experiment(name, str(workdir / "theirs"))
    with monkeypatch.context() as patch:
        patch.setenv(variable, value)
        chosen = embedlab("kge prepare shop.tsv --out g -S split_seed=1 --json").json["run_id"]
        (training := Run(open_spool())).start("kge train", "m", "key")
        trained = training.end("FINISHED")
    assert experiment_of(client, chosen).name == name
    assert listed(embedlab) == {usual: "kge prepare", chosen: "kge prepare"}
    assert [r["run_id"] for r in embedlab("runs compare usual g --json").json["runs"]] == [
        usual,
        chosen,
    ]
    assert embedlab("runs trace g --json").json["trace"][0]["made_by"]["kind"] == "kge prepare"
    assert History(Store(workdir, workdir, None)).latest_trainings(None, 1)[0].id == trained


def test_runs_are_found_behind_newer_experiments(embedlab, client, prepare, workdir, monkeypatch):
    first = prepare("g")
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        connection.executemany(
            "INSERT INTO experiments (name, lifecycle_stage, creation_time) "
            "VALUES (?, 'active', 9000000000000)",
            [(f"{number} train",) for number in range(1001)],
        )
    assert embedlab("runs trace g --json").json["run_id"] == first
    (reader := Run(open_spool())).start("kge train", "m", "key")
    reader.inputs([("graph", "g", client.get_run(first).data.tags["output.hash"])])
    second = reader.end("FINISHED")
    assert client.get_run(second).data.tags["input.graph.run"] == first
    assert History(Store(workdir, workdir, None)).latest_trainings(None, 1)[0].id == second


def test_runs_of_several_pages_come_newest_first(client, monkeypatch):
    experiments = [client.create_experiment(name) for name in "abc"]
    for time in (5, 1, 9, 3, 7, 2, 8):
        client.create_run(experiments[time % 3], time)
    monkeypatch.setattr(searching, "PAGE_SIZE", 2)
    for limit, times in ((None, [9, 8, 7, 5, 3, 2, 1]), (2, [9, 8])):
        found = searching.find_runs(client, searching.experiment_names(client), limit=limit)
        assert [run.info.start_time for run in found] == times


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_link_to_another_projects_store_leaves_it_alone(
    embedlab, prepare, workdir, monkeypatch, link
):
    run_id = prepare("g")
    before = Path("mlflow.db").read_bytes()
    (other := workdir / "other").mkdir()
    link(other / "mlflow.db", workdir / "mlflow.db")
    monkeypatch.chdir(other)
    assert list(listed(embedlab)) == [run_id]
    assert (workdir / "mlflow.db").read_bytes() == before


def test_locations_that_point_at_a_linking_project_are_repaired(client, prepare, workdir):
    run_id = prepare("g")
    location = client.get_run(run_id).info.artifact_uri
    (other := workdir / "other").mkdir()
    (other / "mlflow.db").symlink_to("../mlflow.db")
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        for table, column in (("runs", "artifact_uri"), ("experiment_tags", "value")):
            update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
            connection.execute(update, (str(workdir), str(other)))
    Store(workdir, workdir, None)
    assert client.get_run(run_id).info.artifact_uri == location


def test_a_job_through_a_link_keeps_its_artifacts_with_the_store(
    client, prepare, workdir, monkeypatch
):
    (other := workdir / "other").mkdir()
    (other / "mlflow.db").symlink_to("../mlflow.db")
    monkeypatch.chdir(other)
    run_id = prepare("g")
    monkeypatch.chdir(workdir)
    shutil.rmtree(other)
    assert "ranges.json" in [file.path for file in client.list_artifacts(run_id)]


def test_a_project_whose_store_is_on_another_disk_can_move(client, prepare, workdir, monkeypatch):
    (old := workdir / "old").mkdir()
    shutil.copy("mlflow.db", old)
    monkeypatch.chdir(old)
    run_id = prepare("g")
    shutil.copy("mlflow.db", workdir)
    Path("mlflow.db").unlink()
    Path("mlflow.db").symlink_to(workdir / "mlflow.db")
    new = old.rename(workdir / "new")
    Store(new, new, None)
    assert client.get_run(run_id).info.artifact_uri.startswith(f"{new.as_uri()}/mlartifacts/")
