"""Distributed training with two and three ranks, on loopback."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch

from embedlab import EmbeddingTable
from embedlab.kge import evaluate, load, read_graph, train
from embedlab.training.distributed.launch import ranks
from tests.kge.graphs import write_shop
from tests.kge.training import on_ranks


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    graph = read_graph(write_shop(folder / "shop.tsv", people=121))
    with ranks(3, "cpu", partial(on_ranks.everything, folder)) as group:
        on_ranks.everything(folder, group)
    return folder, graph, [torch.load(folder / f"rank{rank}.pt") for rank in range(3)]


def check_steps(found):
    steps, table = [on_ranks.step_of(rank) for rank in range(3)], EmbeddingTable(on_ranks.start())
    table.update(
        [torch.from_numpy(ids) for ids, _ in steps], [gradient for _, gradient in steps], 0.5
    )
    for rank, (ids, _) in enumerate(steps):
        assert torch.equal(found[rank]["fetched"], on_ranks.start()[torch.from_numpy(ids)])
        torch.testing.assert_close(found[rank]["shard"], table.weights[rank::3])
        torch.testing.assert_close(found[rank]["copy"], table.weights)


def check_model(model, graph, found):
    for rank, own in enumerate(found):
        assert torch.equal(own["entities"], model.weights.entities[rank::3])
        assert torch.equal(own["relations"], model.weights.relations)
        assert torch.equal(own["scale"], model.weights.scale)
    alone = evaluate(model, graph).metrics | evaluate(model, graph, sample_candidates=50).metrics
    for name in ("test/mrr", "valid/mean_rank", "test/sampled_candidates.50/mrr"):
        assert found[0]["metrics"][name] == found[2]["metrics"][name] == pytest.approx(alone[name])
    assert alone["test/mrr"] > 0.2  # chance is .04


def test_three_ranks_act_as_one(three, caplog):
    """This is a single test, so that the ranks start only once when tests run in parallel."""
    folder, graph, found = three
    check_steps(found)
    for name in on_ranks.SETTINGS:
        check_model(load(folder / name), graph, [own[name] for own in found])
    for own in found:
        assert torch.equal(own["resumed"]["entities"], own["complex"]["entities"])
    assert found[0]["complex"]["metrics"]["train/sent_bytes_per_triple"] > 0

    # A step does not depend on the number of ranks, so only rounding tells the models apart.
    # pRotatE's gradient jumps, which makes rounding errors grow.
    for name in on_ranks.SETTINGS.keys() - {"protate"}:
        assert_alike(train(graph, on_ranks.settings_of(name)), load(folder / name))
    with caplog.at_level("INFO", "embedlab"):
        resumed = train(
            graph, on_ranks.settings_of("complex"), checkpoints=folder / "complex_state"
        )
    assert "Resuming within epoch 4" in caplog.text
    assert_alike(resumed, load(folder / "complex"))


def assert_alike(model, other):
    difference = model.weights.entities - other.weights.entities
    assert difference.norm() < 0.02 * other.weights.entities.norm()


def started(function, *arguments):
    paths = os.pathsep.join([str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH", "")])
    return psutil.Popen(
        [
            sys.executable,
            "-c",
            f"from tests.kge.training import on_ranks; on_ranks.{function}()",
            *arguments,
        ],
        env=os.environ | {"PYTHONPATH": paths},
        stderr=subprocess.PIPE,
        text=True,
    )


def test_a_rank_dies_under_torchrun_and_three_resume(embedlab, workdir, client):
    write_shop(workdir / "shop.tsv", people=600)
    command = "kge train shop.tsv --out m --dim 16 --epochs 12 -S checkpoint_seconds=0 --json"
    command += " --batch-size 128 -S patience=99"
    launcher = started("torchrun", "--nproc-per-node=2", "-m", "embedlab_cli", *command.split())
    try:
        while not list(workdir.glob(".embedlab/checkpoints/*/state.safetensors")):
            assert launcher.poll() is None, launcher.stderr.read()
            time.sleep(0.005)
        workers = {child.environ()["RANK"]: child for child in launcher.children()}
        workers["1"].kill()
        launcher.communicate(timeout=60)
    finally:
        if launcher.poll() is None:
            launcher.terminate()
    assert launcher.returncode != 0
    assert not workers["0"].is_running()
    assert not (workdir / "m").exists()

    outcome = embedlab(command, "--ranks", 3)
    assert "Resuming after epoch" in outcome.err
    (run,) = client.search_runs([client.get_experiment_by_name("kge train").experiment_id])
    assert (run.info.run_id, run.info.status) == (outcome.json["run_id"], "FINISHED")
    assert run.data.tags["embedlab.ranks"] == "3"
    alone = embedlab("kge evaluate m shop.tsv --json").json["metrics"]
    assert alone["test/mrr"] == pytest.approx(outcome.json["metrics"]["test/mrr"])


def test_a_rank_that_falls_silent_ends_the_others():
    leader = started("wait_for_a_frozen_rank")
    assert "another rank has stopped" in leader.communicate(timeout=120)[1]
    assert leader.returncode == 1
