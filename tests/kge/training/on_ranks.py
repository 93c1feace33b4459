"""What each rank runs in `test_ranks`. It is a separate module so that the ranks can import it."""

import os
import signal
import socket
import sys
from unittest.mock import patch

import numpy as np
import torch

from embedlab.kge import TrainSettings, evaluate, read_graph
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.train import train_on_ranks
from embedlab.numeric import tensors
from embedlab.training import loop
from embedlab.training.distributed import launch, sharded_tables
from embedlab.training.embedding_table import EmbeddingTable

ROWS, DIM = 50, 4
SETTINGS = {
    "complex": {
        "model": "complex",
        "checkpoint_seconds": 0,
        "batch_size": 32,
        "epochs": 4,
        "optimiser": "adagrad",
    },
    "transh": {"model": "transh", "table": "file"},
    "distmult": {"model": "distmult", "loss": "logistic", "chunk_size": 8, "dropout": 0.1},
    "protate": {"model": "protate", "loss": "adversarial"},
}


def settings_of(name, **more):
    return TrainSettings(**{"dim": 32, "epochs": 8, "patience": 9} | SETTINGS[name] | more)


def step_of(rank):
    rng = np.random.default_rng(rank)
    ids = rng.integers(ROWS, size=(2, 5 + rank))
    return ids, torch.from_numpy(rng.normal(size=(*ids.shape, DIM))).float()


def start():
    return torch.arange(float(ROWS * DIM)).reshape(ROWS, DIM)


def everything(folder, group):
    """Take single steps and train whole models, and save this rank's results in `folder`."""
    with (
        patch.object(loop, "LONG_EPOCH_SECONDS", 0),
        patch.object(tensors, "PIECE_BYTES", 2000),
        patch.object(sharded_tables, "_SENT_WHOLE_BYTES", 600),
        patch("embedlab.training.distributed.group._SHORT_BYTES", 2000),
    ):
        torch.save(_steps(group) | _trainings(folder, group), folder / f"rank{group.rank}.pt")


def _steps(group):
    ids, gradients = step_of(group.rank)
    shard, copy = start()[group.rank :: group.size].clone(), start()
    sharded = sharded_tables.ShardedTable(EmbeddingTable(shard), group)
    _, (rows, positions) = sharded.lookups([[ids[0] // 2], [ids]])
    fetched = rows[torch.from_numpy(positions[0])]
    sharded.send_gradients(positions, [gradients])
    sharded.apply_gradients(0.5)
    replicated = sharded_tables.ReplicatedTable(EmbeddingTable(copy), group)
    replicated.send_gradients(ids, gradients)
    replicated.apply_gradients(0.5)
    return {"fetched": fetched, "shard": shard, "copy": copy}


def _trainings(folder, group):
    graph, found = read_graph(folder / "shop.tsv"), {}
    for name in SETTINGS:
        settings = resolve_settings(settings_of(name), graph)
        model = train_on_ranks(group, graph, settings, checkpoints=folder / f"{name}_state")
        model.save(folder / name)
        metrics = evaluate(model, graph).metrics | model.metrics
        sampled = evaluate(model, graph, sample_candidates=50).metrics
        found[name] = model.weights.tensors() | {"metrics": metrics | sampled}
    settings = resolve_settings(settings_of("complex"), graph)
    again = train_on_ranks(group, graph, settings, checkpoints=folder / "complex_state")
    return found | {"resumed": again.weights.tensors()}


def freeze(group):
    os.kill(os.getpid(), signal.SIGSTOP)


def wait_for_a_frozen_rank():
    launch.SILENCE_SECONDS = 1.0
    with launch.ranks(2, "cpu", freeze) as group:
        group.barrier()


def torchrun():
    """Run the real torchrun, with a store on loopback so that it listens on nothing else."""
    from torch.distributed import TCPStore, run

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    options = {"is_master": True, "multi_tenant": True, "wait_for_workers": False}
    store = TCPStore("127.0.0.1", port, master_listen_fd=listener.detach(), **options)
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    run.main(["--master-addr=127.0.0.1", f"--master-port={store.port}", *sys.argv[1:]])
