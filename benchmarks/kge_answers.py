"""Reranking, calibration, classification, discovery and audits, beside the plain embedding.

python benchmarks/kge_answers.py --cache FOLDER [PART…]

The parts are the graphs' names, `classification`, `audit` and `scale`. The folder keeps the trained
embeddings, so that a second run only reranks.
"""

import argparse
import multiprocessing
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML
from sklearn.metrics import roc_auc_score

import kge_scale
from embedlab import kge
from embedlab.project.samples import SAMPLES
from harness import header, reference_data, row, seconds

GRAPHS = ("wn18rr", "fb15k-237", "codex-s", "umls", "ilpc-small", "hpo")
CHECKOUT = Path(__file__).parents[1]


def trained(name, cache):
    """Return a graph and its embedding: the default one, or for HPO that of the pipeline."""
    yaml = YAML(typ="safe")
    source, reading, settings = reference_data("graphs", name), {}, {}
    if name == "hpo":
        params = yaml.load(CHECKOUT / "params.yaml")
        reading, settings = params["graphs"]["hpo"], params["kge"]["complex"]
        source = cache / "hpo" / Path(reading.pop("path")).name
        source.parent.mkdir(exist_ok=True)
        SAMPLES["hpo"](source.parent)
        del settings["graph"]
    graph = kge.read_graph(source, kge.PrepareSettings(**reading))
    if not (folder := cache / f"{name}.model").exists():
        kge.train(graph, kge.TrainSettings(**settings)).save(folder)
    return graph, kge.load(folder)


def labelled(graph, triples):
    entities, relations = graph.labels.entities, graph.labels.relations
    return [(entities[h], relations[r], entities[t]) for h, r, t in triples.tolist()]


def reranking(name, cache):
    """Print one graph's row. The time is that of the whole `kge rerank` command."""
    graph, plain = trained(name, cache)
    before = kge.evaluate(plain, graph, splits=["test"]).metrics
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        graph.save(Path(folder, "graph"))
        command = "rerank", cache / f"{name}.model", "graph", "--out", "reranked"
        after, spent, _ = kge_scale.run(folder, *command)
        model = kge.load(Path(folder, "reranked"))
        queries = iter(labelled(graph, graph.test[:: len(graph.test) // 32]))

        def explained_query():
            head, relation, _ = next(queries)
            model.predict(head=head, relation=relation, explain=True)

        explained_query()  # The first one loads the kernels, and indexes the facts.
        latency = seconds(explained_query, repeats=31)
    row(
        name,
        *(f"{after['test/baseline/popularity/mrr']:.3f}", f"{before['test/mrr']:.3f}"),
        f"{after['test/mrr']:.3f}" + ("" if after["rerank/ranker_kept"] else " (order kept)"),
        f"{spent:.0f} s",
        *(
            " / ".join(f"{metrics[f'test/top_{top}_calibration_error']:.3f}" for top in (10, 1))
            for metrics in (before, after)
        ),
        f"{1000 * latency:.0f} ms",
    )


def classification(cache):
    """Classify CoDEx-S's test triples against its hard negatives."""
    files = sorted(reference_data("graph-extras").glob("codex-s_*_negatives.tsv"))
    settings = kge.PrepareSettings(false_facts=files)
    graph = kge.read_graph(reference_data("graphs", "codex-s"), settings)
    metrics = kge.evaluate(kge.rerank(trained("codex-s", cache)[1], graph), graph).metrics
    for name in ("accuracy", "auroc", "auprc", "calibration_error"):
        row(f"CoDEx-S classification, {name}", f"{metrics[f'test/{name}']:.3f}")


def discovery(cache):
    """Count CoDEx-S's test facts among the discoveries of a model that was never told them."""
    graph, plain = trained("codex-s", cache)
    model = kge.rerank(replace(plain, held_out=graph.valid), replace(graph, test=graph.test[:0]))
    start, test = time.perf_counter(), set(labelled(graph, graph.test))
    found = kge.discover(model, top=100)
    right = sum((each.head, each.relation, each.tail) in test for each in found)
    expected = sum(each.probability for each in found)
    spent = time.perf_counter() - start
    row(
        "CoDEx-S, test facts in 100 discoveries",
        f"{right}, for {expected:.0f} expected, in {spent:.0f} s",
    )


def audit():
    """Replace an end of 2% of CoDEx-S's facts by an entity that the relation has at that end."""
    graph, rng = kge.read_graph(reference_data("graphs", "codex-s")), np.random.default_rng(0)
    true = graph.facts()
    known = set(map(tuple, true.tolist()))
    for name, pool_of in (("evenly", np.unique), ("by frequency", np.asarray)):
        facts, replaced = true.copy(), []
        for index in rng.permutation(len(true)):
            end, fact = rng.choice([0, 2]), true[index].copy()
            fact[end] = rng.choice(pool_of(true[true[:, 1] == fact[1], end]))
            if tuple(fact.tolist()) not in known:
                facts[index] = fact
                replaced.append(index)
            if len(replaced) == len(true) // 50:
                break
        start, false = time.perf_counter(), set(labelled(graph, facts[replaced]))
        suspects = kge.audit(
            replace(graph, train=facts, valid=true[:0], test=true[:0]), top=len(true)
        )
        is_false = [(each.head, each.relation, each.tail) in false for each in suspects]
        auroc = roc_auc_score(is_false, [each.probability_wrong for each in suspects])
        spent = time.perf_counter() - start
        row(
            f"Audit, drawn {name}",
            f"AUROC {auroc:.3f}; {sum(is_false[:100])} of the first 100; {spent:.0f} s",
        )


def scale(cache):
    """Rerank the generated graph of five million triples."""
    if not (source := cache / "skewed_5m.tsv").exists():
        child = multiprocessing.Process(target=kge_scale.generate, args=(source, 5 * 10**6))
        child.start()
        child.join()
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        kge_scale.run(folder, "prepare", source, "--out", "graph")
        kge_scale.run(
            folder, "train", "graph", "--out", "model", *kge_scale.SETTINGS, "--max-seconds", 15
        )
        _, spent, peak = kge_scale.run(folder, "rerank", "model", "graph", "--out", "reranked")
    row("Reranking 5 million triples", f"{spent:.0f} s, {kge_scale.megabytes(peak)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=lambda name: Path(name).resolve(), required=True)
    parser.add_argument("parts", nargs="*", default=[*GRAPHS, "classification", "audit", "scale"])
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    # Compile the kernels, if that has not been done yet, before anything is timed.
    kge.rerank(*reversed(trained("umls", options.cache)))
    header(
        "Graph", "Popularity", "Embedding", "Reranked", "Time", "ECE before", "ECE after", "A query"
    )
    for name in GRAPHS:
        if name in options.parts:
            reranking(name, options.cache)
    header("Measure", "Result")
    if "classification" in options.parts:
        classification(options.cache)
        discovery(options.cache)
    if "audit" in options.parts:
        audit()
    if "scale" in options.parts:
        scale(options.cache)
