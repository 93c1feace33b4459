"""The time to a peer's best validation MRR: PyTorch-BigGraph's ComplEx, and GRAPE's TransE.

python benchmarks/kge_peers.py [--biggraph PYTHON] [--grape PYTHON] [GRAPH…]

Each PYTHON is the interpreter of an environment that has the peer. embedlab ranks for all of them.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from embedlab import kge
from embedlab.kge.engines import engine_for
from embedlab.kge.evaluation.ranking import Ranker
from embedlab.kge.models.builtin import build
from embedlab.kge.models.weights import Weights
from embedlab.kge.prediction.scoring import Scorer
from harness import header, reference_data, row

PEERS = {"biggraph": ("biggraph.py", "complex"), "grape": ("ensmallen_transe.py", "transe")}
PATIENCE = 4
"""A peer is stopped when this many of its results in a row are below its best."""
LENGTHS = [
    *({"epochs": 1, "max_seconds": limit} for limit in (0.05, 0.1, 0.25, 0.5, 1)),
    *({"epochs": epochs} for epochs in (1, 2, 3, 4, 5, 6, 8, 12, 16, 24)),
]


def validation_mrr(weights, graph):
    ranker = Ranker(Scorer(engine_for(weights, None)), [graph.facts()])
    return ranker.rank(graph.valid).metrics()["mrr"]


def peer_weights(saved, model, graph):
    """Put a peer's tables in the order of our ids. An entity that it never saw stays at zero."""
    tables, _, dim = saved["relations"].shape
    entities = torch.zeros(len(graph.labels.entities), dim)
    relations = torch.zeros(tables, len(graph.labels.relations), dim)
    entities[saved["entity_ids"]] = torch.from_numpy(saved["entities"])
    relations[:, saved["relation_ids"]] = torch.from_numpy(saved["relations"])
    return Weights(
        build(model, dim), entities, relations.flatten(0, 1), torch.ones(1, 1), tables == 2
    )


def peers_best(peer, python, graph):
    """Return the peer's best validation MRR, and the seconds that it had trained by then."""
    script, model = PEERS[peer]
    command, curve = [python, Path(__file__).resolve().with_name("peers") / script], []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "train.tsv"), graph.train, "%d", "\t")
        with subprocess.Popen(command, cwd=folder, **pipes) as process:
            for line in process.stdout:
                if line.startswith("seconds "):
                    weights = peer_weights(np.load(Path(folder, "embeddings.npz")), model, graph)
                    mrr, seconds = validation_mrr(weights, graph), float(line.split()[1])
                    print(f"{peer}: {mrr:.3f} at {seconds:.1f} s", flush=True)
                    curve.append((mrr, seconds))
                    rising = max(curve) in curve[-PATIENCE:]
                    print("more" if rising else "stop", file=process.stdin, flush=True)
    if not curve:
        sys.exit(f"{peer} did not train. Its own error is above.")
    return max(curve)


def our_time_to(mrr, model, graph):
    """Train with default settings for ever longer, and return the first result to reach `mrr`."""
    kge.train(graph, kge.TrainSettings(model=model, **LENGTHS[0]))  # This loads the kernels.
    for length in LENGTHS:
        start = time.perf_counter()
        trained = kge.train(graph, kge.TrainSettings(model=model, **length))
        seconds = time.perf_counter() - start
        if (reached := validation_mrr(trained.weights, graph)) >= mrr:
            break
    return reached, seconds, ", ".join(f"{key}: {value}" for key, value in length.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["wn18rr", "fb15k-237"])
    for peer in PEERS:
        parser.add_argument(f"--{peer}", metavar="PYTHON")
    arguments = vars(parser.parse_args())
    rows = []
    for name in arguments["graphs"]:
        graph = kge.read_graph(reference_data("graphs", name))
        for peer in filter(arguments.get, PEERS):
            best, theirs = peers_best(peer, arguments[peer], graph)
            reached, ours, length = our_time_to(best, PEERS[peer][1], graph)
            figures = f"{best:.3f}", f"{theirs:.1f} s", f"{reached:.3f}", f"{ours:.1f} s", length
            rows.append((name, peer, *figures, f"{theirs / ours:.1f}×"))
    header("Graph", "Peer", "Its best MRR", "Its time", "Our MRR", "Our time", "Length", "Faster")
    for cells in rows:
        row(*cells)
