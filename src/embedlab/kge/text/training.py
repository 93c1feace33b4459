"""Train the text head on the training facts, with a sampled softmax."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.rules.adjacency import Adjacency
from embedlab.kge.text.head import SCALE, TextHead
from embedlab.kge.text.neighbourhoods import Neighbourhoods
from embedlab.reporter import Reporter

_EPOCHS, _MIN_STEPS, _MAX_STEPS = 4, 60, 1000
_BATCH, _NEGATIVES = 512, 512
_LEARNING_RATE, _WEIGHT_DECAY = 0.008, 1.0
_LINKED_SHARE = 0.2
"""A fact whose entities another fact also links is used in this share of the epochs.

Rules already find most of these, so the head's time is better spent on the others.
"""


def train_head(vectors: Floats, graph: Adjacency, reporter: Reporter) -> TextHead:
    """Return a head that tells each fact's answer from other entities, by their `vectors`."""
    generator, table = np.random.default_rng(0), torch.from_numpy(vectors)
    examples = _examples(graph, generator)
    size, negatives = min(_BATCH, len(examples)), min(_NEGATIVES, len(vectors))
    steps = int(np.clip(_EPOCHS * len(examples) // size, _MIN_STEPS, _MAX_STEPS))
    shares = np.where(graph.are_linked(*examples.T), _LINKED_SHARE, 1.0)
    # The logQ correction: how often each entity is expected among a batch's candidates.
    as_answer = np.bincount(examples[:, 2], shares, len(vectors)) / shares.sum()
    corrections = torch.from_numpy(np.log(size * as_answer + negatives / len(vectors))).float()

    head = TextHead(vectors.shape[1], graph.directed_relations)
    optimiser = _optimiser(head)
    batches = _batches(shares, size, generator)
    for step in range(steps):
        anchors, relations, answers = examples[next(batches)].T
        candidates = np.append(answers, generator.integers(len(vectors), size=negatives))
        # Each end of a fact must not see the other, as it will not when the fact is missing.
        around_anchors = Neighbourhoods.of(graph, anchors, generator).without(answers)
        hidden = np.append(anchors, np.full(negatives, -1))
        around_candidates = Neighbourhoods.of(graph, candidates, generator).without(hidden)
        with torch.enable_grad():
            queries = head.queries(table, around_anchors, torch.from_numpy(relations))
            logits = SCALE * queries @ head.candidates(table, around_candidates).T
            loss = functional.cross_entropy(logits - corrections[candidates], torch.arange(size))
            loss.backward()
        done = (step + 0.5) / steps
        for group in optimiser.param_groups:
            group["lr"] = _LEARNING_RATE * min(done / 0.05, 1 - done)
        optimiser.step()
        optimiser.zero_grad()
        reporter.progress("training the text head", step + 1, steps)
    return head


def _examples(graph: Adjacency, generator: np.random.Generator) -> Ids:
    """Return the edges as rows of anchor, directed relation and answer, or as many as are used."""
    count = graph.first_edge[len(graph.real_groups)]
    edges = np.sort(generator.choice(count, min(count, 2 * _MAX_STEPS * _BATCH), replace=False))
    groups = graph.first_edge.searchsorted(edges, "right") - 1
    columns = graph.owners[groups], graph.relations[groups], graph.neighbours[edges]
    return np.stack(columns, axis=1).astype(np.int64)


def _batches(shares: Floats, size: int, generator: np.random.Generator) -> Iterator[Ids]:
    """Yield batches of positions without end. An example is in its share of the epochs."""
    waiting = np.empty(0, np.int64)
    while True:
        epoch = generator.permutation(np.flatnonzero(generator.random(len(shares)) < shares))
        waiting = np.append(waiting, epoch)
        while len(waiting) >= size:
            yield waiting[:size]
            waiting = waiting[size:]


def _optimiser(head: TextHead) -> torch.optim.Optimizer:
    """Return AdamW, with weight decay on the shared matrices alone."""
    weights = dict(head.named_parameters())
    matrices = [weights.pop(name) for name in list(weights) if name.endswith(".weight")]
    optimiser = torch.optim.AdamW(matrices, weight_decay=_WEIGHT_DECAY, fused=True)
    optimiser.add_param_group({"params": list(weights.values()), "weight_decay": 0.0})
    return optimiser
