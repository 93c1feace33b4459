"""Small graphs for tests."""

import numpy as np

from embedlab.kge.graph import Graph, Labels
from embedlab.kge.settings import MODEL_NAMES

VARIANTS = [(name, norm) for name in MODEL_NAMES for norm in ((1, 2) if "trans" in name else (2,))]


def random_graph(*, entities, relations, triples, weighted=False, seed=0):
    rng = np.random.default_rng(seed)
    drawn = rng.integers([entities, relations, entities], size=(triples, 3)).astype(np.int32)
    test, valid, train = np.split(rng.permutation(np.unique(drawn, axis=0)), [20, 40])
    labels = Labels([f"e{i}" for i in range(entities)], [f"r{i}" for i in range(relations)])
    weights = rng.uniform(0.5, 2, len(train)).astype(np.float32) if weighted else None
    return Graph(labels, train, valid, test, weights)


def write_shop(path, *, people=120, seed=0):
    """A graph that can be learnt: each person buys most goods of one of six clubs, and no others."""
    rng = np.random.default_rng(seed)
    lines = []
    for person in range(people):
        club = person % 6
        lines.append(f"Person::{person}\tjoins\tClub::{club}\n")
        for good in rng.choice(10, size=7, replace=False):
            lines.append(f"Person::{person}\tbuys\tGood::{club}{good}\n")
    path.write_text("".join(lines))
    return path
