"""Decodes the network's outputs into a dependency tree: a head and a relation for each word."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from embedlab.jit.compiler import Floats, Ids
from embedlab.tagger.data.example import Example, Heads
from embedlab.tagger.decoding.tags import LAST_RESORT, Prediction
from embedlab.tagger.model.tree_kernels import (
    BiaffineArrays,
    arc_scores,
    best_tree,
    relation_scores,
    views_of,
)

MAX_PARSED_WORDS = 500
"""A longer sentence is parsed in parts, because a parse costs the square of its length."""
ROOT, UNSPECIFIED = "root", "dep"


def relation_labels(examples: Iterable[Example]) -> list[str]:
    """Return the relations to learn, with those of roots first.

    Roots and other words each get a default label if the corpus names no relation for them.
    """
    arcs = {
        (label, head == 0)
        for example in examples
        for label, head in zip(example.layer("deprel"), example.layer("head"), strict=True)
        if label
    }
    labels = {label for label, _ in arcs}
    roots = {label for label in labels if _is_root(label)}
    if not roots and not any(on_root for _, on_root in arcs):
        roots = {ROOT}
    return sorted(roots) + sorted(labels - roots or {UNSPECIFIED})


def roots_first(relations: Iterable[str]) -> list[str]:
    """Return the relations in the order that `Parser` needs."""
    return sorted(relations, key=lambda label: not _is_root(label))


def given_heads(gold: Mapping[str, Sequence[Any]]) -> Heads | None:
    """Return the gold heads, if any. A word labelled `root` gets head 0 if its head is blank."""
    labels = gold.get("deprel")
    if not labels:
        return gold.get("head")
    pairs = zip(gold.get("head") or [None] * len(labels), labels, strict=True)
    return [0 if head is None and label and _is_root(label) else head for head, label in pairs]


class Parser:
    """Finds the best tree of a sentence, and then the best relation for each arc.

    Roots, and only roots, get the label `root`. In a scheme without that label, such as Prague's,
    any word may get any relation.
    """

    def __init__(self, arrays: BiaffineArrays, labels: Sequence[str]) -> None:
        self._arrays, self._labels = arrays, labels
        is_root_label = np.array([_is_root(label) for label in labels])
        # Row 0 is added to the relation scores of a root, and row 1 to those of other words.
        self._penalties = np.zeros((2, len(labels)), np.float32)
        if is_root_label.any():
            self._penalties[0, ~is_root_label] = LAST_RESORT
            self._penalties[1, is_root_label] = LAST_RESORT

    def parse(self, outputs: Floats, gold: Heads | None = None) -> dict[str, Prediction]:
        """Return the `head` and `deprel` layers for one sentence's `outputs` [words, outputs].

        Any heads in `gold` are kept.
        """
        count = len(outputs)
        views = views_of(outputs, self._arrays.root)
        if 0 < count <= MAX_PARSED_WORDS:
            scores = self._arc_scores(views, count, gold or (), 0)
            heads = columns = best_tree(scores)
        else:
            heads, columns, scores = self._parse_in_parts(outputs, gold or ())
        if gold and any(head is not None for head in gold):
            heads = _keep_gold_heads(heads, gold)
        relations = relation_scores(views, heads, self._arrays.relation)[:, : len(self._labels)]
        relations = relations + self._penalties[np.minimum(heads, 1)]
        best = relations.argmax(axis=1)
        return {
            "head": Prediction(heads.tolist(), columns, scores),
            "deprel": Prediction([self._labels[i] for i in best.tolist()], best, relations),
        }

    def _arc_scores(self, views: Floats, count: int, gold: Heads, start: int) -> Floats:
        """Score the arcs among the `count` words from `start`. A gold head outweighs all others."""
        scores = arc_scores(views, count, self._arrays.query)
        for index, head in enumerate(gold[start : start + count]):
            if head == 0:
                scores[index, 0] -= LAST_RESORT
            elif head is not None and start < head <= start + count:
                scores[index, head - start] -= LAST_RESORT
        return scores

    def _parse_in_parts(self, outputs: Floats, gold: Heads) -> tuple[Ids, Ids, Floats]:
        """Parse equal parts of a long sentence, and attach their roots to the first part's root.

        Return the heads [words], their columns [words] in the scores, and the scores.
        """
        count = len(outputs)
        heads, columns = np.zeros(count, np.int64), np.zeros(count, np.int64)
        scores = np.full((count, MAX_PARSED_WORDS + 1), -np.inf, np.float32)
        parts, root = math.ceil(count / MAX_PARSED_WORDS), 0
        for start, stop in pairwise(np.linspace(0, count, parts + 1, dtype=int).tolist()):
            views = views_of(outputs[start:stop], self._arrays.root)
            part = self._arc_scores(views, stop - start, gold, start)
            scores[start:stop, : part.shape[1]] = part
            tree = columns[start:stop] = best_tree(part)
            heads[start:stop] = np.where(tree > 0, tree + start, root)
            root = root or int(tree.argmin()) + 1
        return heads, columns, scores


def _keep_gold_heads(heads: Ids, gold: Heads) -> Ids:
    """Return `gold`, with its blanks filled from `heads` wherever that closes no cycle.

    The decoder alone cannot always respect `gold`, which may have several roots, or an arc between
    two parts of a long sentence.
    """
    # This is a union-find forest over the arcs that have been accepted so far.
    ancestors = list(range(len(gold) + 1))

    def topmost(word: int) -> int:
        while ancestors[word] != word:
            ancestors[word] = ancestors[ancestors[word]]
            word = ancestors[word]
        return word

    completed = heads.copy()
    root = gold.index(0) + 1 if 0 in gold else 0
    gold_first = sorted(range(len(gold)), key=lambda index: gold[index] is None)
    for index in gold_first:
        head = gold[index]
        if head is None:
            fits = heads[index] and topmost(heads[index]) != index + 1
            head = int(heads[index]) if fits else root
            if head == 0:
                root = index + 1
        completed[index] = ancestors[index + 1] = head
    return completed


def _is_root(label: str) -> bool:
    return label.lower() == ROOT
