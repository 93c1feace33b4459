"""One, two and four ranks of one thread each, training ComplEx on CoDEx-S.

python benchmarks/kge_ranks.py [EPOCHS…]
"""

import sys
from functools import partial

import torch

from embedlab import kge
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.train import train_on_ranks
from embedlab.training.distributed.launch import ranks
from harness import header, reference_data, row

SETTINGS = {"dim": 256, "regularisation": 0.005, "validate_every": 10**6}


def measure(lengths, group):
    """Train for each number of epochs as one rank of `group`, and return the metrics of each."""
    torch.set_num_threads(1)
    graph, results = kge.read_graph(reference_data("graphs", "codex-s")), []
    for epochs in lengths:
        settings = resolve_settings(kge.TrainSettings(**SETTINGS, epochs=epochs), graph)
        model = train_on_ranks(group, graph, settings, calibrated=False)
        results.append(model.metrics | kge.evaluate(model, graph, splits=["test"]).metrics)
    return results


if __name__ == "__main__":
    lengths = [int(word) for word in sys.argv[1:]] or [3, 15, 46]
    work = partial(measure, lengths)
    scores = (f"Test MRR, {epochs} epochs" for epochs in lengths)
    header("Ranks", *scores, "Triples a second", "Bytes sent a triple")
    for count in (1, 2, 4):
        with ranks(count, "cpu", work) as group:
            results = work(group)
        row(
            count,
            *(f"{found['test/mrr']:.4f}".lstrip("0") for found in results),
            f"{results[-1]['train/triples_per_second']:,.0f}",
            f"{results[-1].get('train/sent_bytes_per_triple', 0):,.0f}",
        )
