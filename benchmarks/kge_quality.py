"""Test MRR on the public graphs, beside the published figures. The rows are in kge_recipes.yaml.

python benchmarks/kge_quality.py [--cache FOLDER] [ROW…]

A row may be a pattern, such as 'codex-s/*'. The folder keeps the default models for kge_answers.py.
"""

import argparse
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

from ruamel.yaml import YAML

from embedlab import kge
from graph_shapes import SHAPES
from harness import header, reference_data, row


def measure(name, entry, cache):
    """Train with the settings of one entry of kge_recipes.yaml, and print its row."""
    source = name.partition("/")[0]
    graph = kge.read_graph(
        SHAPES[source]() if source in SHAPES else reference_data("graphs", source)
    )
    start = time.perf_counter()
    model = kge.train(graph, kge.TrainSettings(**entry["settings"]))
    spent = time.perf_counter() - start
    if cache and not entry["settings"]:
        model.save(cache / f"{source}.model")
    scores = kge.evaluate(model, graph, splits=["test"]).metrics
    found = (f"{scores[f'test/{key}']:.3f}".lstrip("0") for key in ("mrr", "hits_at_10"))
    row(
        f"`{name}`",
        " / ".join(found),
        f"{spent:.0f} s",
        model.settings["regularisation"],
        entry.get("target", ""),
        entry.get("published", ""),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("rows", nargs="*", default=["*"])
    options = parser.parse_args()
    rows = YAML(typ="safe").load(Path(__file__).with_name("kge_recipes.yaml"))
    chosen = [name for name in rows if any(fnmatch(name, p) for p in options.rows)]
    if not chosen:
        sys.exit(f"No such row. The rows are: {', '.join(rows)}")
    # Compile the kernels, if that has not been done yet, before anything is timed.
    kge.train(kge.read_graph(reference_data("graphs", "umls")), kge.TrainSettings(epochs=1))
    header("Row", "MRR / Hits@10", "Training", "`regularisation`", "Target", "Published")
    for name in chosen:
        measure(name, rows[name], options.cache)
