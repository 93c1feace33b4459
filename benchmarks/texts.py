"""Encoding beside sentence-transformers, the memory of `vectors embed`, and reranking with text.

python benchmarks/texts.py --cache FOLDER [encoding] [memory] [rerank]

Each part starts with an empty cache of vectors. The folder keeps WN18RR's trained embedding.
"""

import argparse
import gzip
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import kge_answers
import kge_scale
from embedlab import Encoder, kge
from harness import ENCODER, header, reference_data, row, run_embedlab


@contextmanager
def empty_folder():
    """Yield a temporary folder, which is also the cache of vectors."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["EMBEDLAB_CACHE"] = folder
        yield Path(folder)


def encoding(descriptions):
    from sentence_transformers import SentenceTransformer

    with gzip.open(descriptions, "rt") as file:
        texts = [line.rstrip("\n").split("\t")[1] for line in file]
    theirs, ours = SentenceTransformer(ENCODER, device="cpu"), Encoder.open(ENCODER)
    theirs.encode(texts[:1000])
    ours.encode(texts[:1000], cache=False)
    with empty_folder():
        start = time.perf_counter()
        expected = theirs.encode(texts)
        middle = time.perf_counter()
        found = ours.encode(texts).vectors
        end = time.perf_counter()
        ours.encode(texts)
        cached = time.perf_counter() - end
    baseline, own = middle - start, end - middle
    row(
        f"Encoding {len(texts):,} texts",
        f"{own:.0f} s against {baseline:.0f} s: {baseline / own:.2f}×",
    )
    row("The least cosine to their vectors", f"{(found * expected).sum(axis=1).min():.6f}")
    row("Again, from the cache", f"{cached:.1f} s")


def memory():
    words = ["late", "lost", "wrong", "broken", "double", "missing", "free", "slow", "old", "new"]
    for count in (20_000, 200_000):
        with empty_folder() as folder:
            # Six digits in words keep the texts short, distinct and of one length.
            texts = (" ".join(words[int(digit)] for digit in f"{n:06}") for n in range(count))
            rows = (f"t{n},{words[n % 7]},{text}\n" for n, text in enumerate(texts))
            (folder / "texts.csv").write_text("id,label,text\n" + "".join(rows))
            peak = run_embedlab("vectors", "embed", folder / "texts.csv", "--out", "vectors")
        row(f"Peak memory of `vectors embed`, {count:,} texts", kge_scale.megabytes(peak))


def rerank(descriptions, cache):
    kge_answers.trained("wn18rr", cache)
    with empty_folder() as folder:
        settings = kge.PrepareSettings(descriptions=descriptions)
        kge.read_graph(reference_data("graphs", "wn18rr"), settings).save(folder / "graph")
        command = "rerank", cache / "wn18rr.model", "graph", "--encoder", ENCODER, "--out", "text"
        metrics, spent, peak = kge_scale.run(folder, *command)
    scores = (
        f"{name} {metrics[f'test/{name}']:.3f}" for name in ("mrr", "hits_at_1", "hits_at_10")
    )
    errors = (f"{metrics[f'test/top_{top}_calibration_error']:.3f}" for top in (10, 1))
    row("WN18RR with descriptions", ", ".join(scores))
    row("Its calibration errors", " / ".join(errors))
    row("The whole command", f"{spent:.0f} s, {kge_scale.megabytes(peak)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=lambda name: Path(name).resolve(), required=True)
    parser.add_argument("parts", nargs="*", default=["encoding", "memory", "rerank"])
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    wordnet = reference_data("graph-extras", "wn18rr_descriptions.tsv.gz")
    header("Measure", "Result")
    if "encoding" in options.parts:
        encoding(wordnet)
    if "memory" in options.parts:
        memory()
    if "rerank" in options.parts:
        rerank(wordnet, options.cache)
