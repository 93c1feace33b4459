"""Adding entities with `extend`, beside training the whole graph again.

python benchmarks/kge_extend.py --cache FOLDER [GRAPH…]

5% of the entities are held out. Half of their facts are given, and the other half are ranked. The
folder keeps the model that was trained without them.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from embedlab import kge
from embedlab.io.profile import Profile
from embedlab.kge.data.details.text_files import with_text_files
from harness import ENCODER, header, reference_data, row


def held_out_entities(name, seed):
    """Return the graph without the held-out entities, and the whole one with half their facts."""
    graph, generator = kge.read_graph(reference_data("graphs", name)), np.random.default_rng(seed)
    entities, relations = graph.labels.entities, graph.labels.relations
    is_new = generator.random(len(entities)) < 0.05

    def has_new(triples):
        return is_new[triples[:, ::2]].any(axis=1)

    def labelled(triples):
        return [(entities[h], relations[r], entities[t]) for h, r, t in triples.tolist()]

    old = {name: graph.split(name) for name in ("train", "valid", "test")}
    old = {name: triples[~has_new(triples)] for name, triples in old.items()}
    theirs = generator.permutation(graph.facts()[has_new(graph.facts())])
    theirs = theirs[np.isin(theirs[:, 1], old["train"][:, 1])]
    given, ranked = np.array_split(theirs, 2)
    # An entity that is in no given fact cannot be asked about, after either method.
    known = np.concatenate([old["train"], given])[:, ::2]
    ranked = ranked[np.isin(ranked[:, ::2], known).all(axis=1)]
    old = {name: labelled(triples) for name, triples in old.items()}
    whole = old | {"train": old["train"] + labelled(given), "test": old["test"] + labelled(ranked)}
    return kge.read_graph(old), labelled(given), kge.read_graph(whole)


def scores(model, old, whole):
    """Return the MRR on the new entities' other facts, and that on the old test split."""
    old_test = whole.labels.translated(old.test, old.labels)
    is_old = (whole.test[:, None] == old_test).all(axis=2).any(axis=1)
    # Every test fact is known to the filter, whichever part is ranked.
    facts = model.labels.translated(whole.test, whole.labels)
    model = replace(model, held_out=np.unique(np.concatenate([model.held_out, facts]), axis=0))
    parts = (replace(whole, test=whole.test[chosen]) for chosen in (~is_old, is_old))
    return [kge.evaluate(model, part, splits=["test"]).metrics["test/mrr"] for part in parts]


def timed(action):
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def compare(name, cache, seed):
    old, given, whole = held_out_entities(name, seed)
    if not (folder := cache / f"{name}.without_new.{seed}").exists():
        kge.train(old).save(folder)
    model = kge.load(folder)
    kge.extend(model, given[:100])  # This loads the kernels, for both methods.
    extended, extending = timed(lambda: kge.extend(model, given))
    retrained, retraining = timed(lambda: kge.train(whole))
    (new, kept), (best, best_kept) = (scores(each, old, whole) for each in (extended, retrained))
    row(
        name,
        f"{new:.3f} / {best:.3f} ({new / best:.0%})",
        f"{extending:.2f} s / {retraining:.1f} s (1/{retraining / extending:.0f})",
        f"{kept:.3f} / {best_kept:.3f}",
    )


def by_description(cache, seed):
    """Add WN18RR's entities to a model with text, with their facts and without."""
    old, given, whole = held_out_entities("wn18rr", seed)
    descriptions = reference_data("graph-extras", "wn18rr_descriptions.tsv.gz")
    settings = kge.ExtendSettings(descriptions=descriptions)
    if not (folder := cache / f"wn18rr.without_new.{seed}.text").exists():
        labels = with_text_files(old.labels, settings, Profile())
        plain = kge.load(cache / f"wn18rr.without_new.{seed}")
        model = kge.rerank(plain, replace(old, labels=labels), kge.RerankSettings(encoder=ENCODER))
        model.save(folder)
    for name, facts in (("facts and descriptions", given), ("descriptions alone", None)):
        extended = kge.extend(kge.load(folder), facts, settings)
        new, kept = scores(extended, old, whole)
        row(f"wn18rr with text, from {name}", f"{new:.3f}", "", f"{kept:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0, help="1 was used to choose the settings")
    parser.add_argument("graphs", nargs="*", default=["codex-s", "wn18rr"])
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    header("Graph", "New entities' MRR, extended / retrained", "Time", "Old test split's MRR")
    for name in options.graphs:
        compare(name, options.cache, options.seed)
    if "wn18rr" in options.graphs:
        by_description(options.cache, options.seed)
