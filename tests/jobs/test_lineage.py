"""What a run says of itself, and of the runs before it."""

from embedlab.project.hashes import dvc_hash
from embedlab.tracking.lineage import makers
from kge.graphs import write_shop


def test_runs_are_named_and_linked_to_the_makers_of_their_inputs(
    embedlab, client, workdir, monkeypatch
):
    write_shop(workdir / "shop.tsv")
    graph = client.get_run(embedlab("kge prepare shop.tsv --out [g] --json").json["run_id"]).info
    monkeypatch.setenv("DVC_EXP_NAME", "wide")
    trained = embedlab("kge train [g] --model transe --epochs 1 --out m --json").json
    model = client.get_run(trained["run_id"])
    assert (graph.run_name, model.info.run_name) == ("[g]: shop.tsv", "wide m: transe on [g]")
    assert model.data.tags["input.graph.run"] == graph.run_id
    page = f"#/experiments/{graph.experiment_id}/runs/{graph.run_id}"
    assert f"made by [&#91;g&#93;&#58; shop.tsv]({page})" in model.data.tags["mlflow.note.content"]
    for path in ("m", "m/entities.npy"):
        found = makers(client, dvc_hash(workdir / path))
        assert [run.info.run_id for run in found] == [trained["run_id"]]
    assert makers(client, dvc_hash(workdir / "shop.tsv")) == []
