"""The default trainings on a GPU.

python benchmarks/gpu.py [--encoder NAME] [PART…]     a part is a graph's name, or `tagger`
"""

import argparse
import time

from embedlab import kge, tagger
from harness import ENCODER, header, reference_data, row

PARTS = ("codex-s", "wn18rr", "fb15k-237", "tagger")


def train_graph(name):
    graph = kge.read_graph(reference_data("graphs", name))
    start = time.perf_counter()
    model = kge.train(graph, kge.TrainSettings(device="cuda"))
    spent = time.perf_counter() - start
    mrr = kge.evaluate(model, graph, splits=["test"], device="cuda").metrics["test/mrr"]
    rate = model.metrics["train/triples_per_second"]
    row(name, f"MRR {mrr:.3f}", f"{spent:.0f} s", f"{rate:,.0f} triples")


def train_tagger(encoder):
    corpus = tagger.read_corpus(reference_data("corpora", "wnut17"))
    start = time.perf_counter()
    model = tagger.train(corpus, tagger.TrainSettings(encoder=encoder, device="cuda"))
    spent = time.perf_counter() - start
    f1 = tagger.evaluate(model, corpus.test).metrics()["ents_f"]
    rate = model.metrics["train/words_per_second"]
    row(f"wnut17, encoder {encoder}", f"F1 {f1:.3f}", f"{spent:.0f} s", f"{rate:,.0f} words")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default=ENCODER)
    parser.add_argument("parts", nargs="*", default=PARTS)
    options = parser.parse_args()
    # Start CUDA, and compile the kernels that the pilots use, before anything is timed.
    umls = kge.read_graph(reference_data("graphs", "umls"))
    for device in ("cpu", "cuda"):
        kge.train(umls, kge.TrainSettings(epochs=1, device=device))
    header("Data", "Test score", "Training", "Each second")
    for part in options.parts:
        if part == "tagger":
            train_tagger(options.encoder)
            train_tagger(None)
        else:
            train_graph(part)
