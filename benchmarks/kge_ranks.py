"""Two single-threaded ranks against one, on WN18RR with the default recipe.

python benchmarks/kge_ranks.py [EPOCHS]
"""

import sys
from functools import partial

import torch

from embedlab import kge
from embedlab.core.launching import ranks
from harness import header, reference_data, row


def measure(epochs, group):
    torch.set_num_threads(1)
    graph = kge.read_graph(reference_data("graphs", "wn18rr"))
    model = kge.train(graph, kge.TrainSettings(epochs=epochs, validate_every=epochs), group=group)
    share = len(model.weights.entities) / len(graph.labels.entities)
    scores = kge.evaluate(model, graph, splits=["test"]).metrics
    return model.metrics | scores | {"share": share, "dim": model.settings["dim"]}


if __name__ == "__main__":
    work = partial(measure, int(sys.argv[1]) if sys.argv[1:] else 12)
    header("Ranks", "Test MRR", "Triples a second", "× one", "Of the table", "Bytes sent a triple")
    speeds = []
    for count in (1, 2):
        with ranks(count, "cpu", work) as group:
            found = work(group)
        speeds.append(found["train/triples_per_second"])
        row(
            count,
            f"{found['test/mrr']:.3f}".lstrip("0"),
            f"{speeds[-1]:,.0f}",
            f"{speeds[-1] / speeds[0]:.2f}",
            f"{found['share']:.0%}",
            f"{found.get('train/sent_bytes_per_triple', 0):,.0f} ({found['dim']} reals)",
        )
