"""Generated graphs of three shapes that the public benchmarks lack, each with a pattern to learn.

Each function returns a list of labelled triples, and always the same one.
"""

import numpy as np


def zipf(count, exponent=1.0):
    """Return `count` probabilities that fall with their rank."""
    weights = np.arange(1, count + 1) ** -exponent
    return weights / weights.sum()


def bipartite(users=5000, items=2000):
    """Users view and buy items, by their hidden tastes and by the items' popularity."""
    rng = np.random.default_rng(0)
    tastes, traits = rng.normal(size=(users, 12)), rng.normal(size=(items, 12))
    logits = 0.8 * tastes @ traits.T + np.log(zipf(items, 0.8))
    triples = []
    for relation, sharpness, mean in [("viewed", 1.0, 14), ("bought", 1.5, 4)]:
        # Sorting by a logit plus Gumbel noise samples from the softmax without replacement.
        favourites = np.argsort(-sharpness * logits - rng.gumbel(size=logits.shape))
        for user, count in enumerate(rng.geometric(1 / mean, users)):
            triples += [(f"user{user}", relation, f"item{i}") for i in favourites[user, :count]]
    return triples


def hierarchical(nodes=12_000, traits=400):
    """A taxonomy. Each node names its parent, some higher ancestors, and inherited traits."""
    rng = np.random.default_rng(0)
    ancestors, inherited, triples = [[]], [[]], []
    for node in range(1, nodes):
        parent = int(rng.integers(node // 8, node // 3 + 1))
        ancestors.append([parent, *ancestors[parent]])
        inherited.append([rng.integers(traits), *inherited[parent][:3]])
        name = f"node{node}"
        triples += [(name, "parent", f"node{parent}")]
        triples += [(name, "below", f"node{a}") for a in ancestors[node][1:4] if rng.random() < 0.6]
        triples += [(name, "has", f"trait{t}") for t in inherited[node] if rng.random() < 0.5]
    return triples


def hubs(things=15_000, kinds=300):
    """Things of hidden kinds. Most facts point at a few values, as with a country or a language."""
    rng = np.random.default_rng(0)
    kind_of, triples = rng.choice(kinds, things, p=zipf(kinds, 0.7)), []
    for field, values in enumerate([3, 8, 20, 50, 50, 200, 200, 600]):
        usual = rng.choice(values, kinds, p=zipf(values))
        at_random = rng.choice(values, things, p=zipf(values))
        chosen = np.where(rng.random(things) < 0.7, usual[kind_of], at_random)
        for thing in np.flatnonzero(rng.random(things) < 0.6):
            triples.append((f"thing{thing}", f"field{field}", f"value{field}.{chosen[thing]}"))
    for kind in range(kinds):
        members = np.flatnonzero(kind_of == kind)
        cited = rng.choice(members, len(members), p=zipf(len(members)))
        triples += [
            (f"thing{a}", "cites", f"thing{b}") for a, b in zip(members, cited, strict=True)
        ]
    return [triple for triple in triples if triple[0] != triple[2]]


SHAPES = {shape.__name__: shape for shape in (bipartite, hierarchical, hubs)}
