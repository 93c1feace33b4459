"""Explain an answer by the rules that derive it, and the facts that satisfy them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from embedlab.jit.compiler import Floats, Ids, kernel
from embedlab.kge.data.labels import Labels
from embedlab.kge.rules.adjacency import Adjacency
from embedlab.kge.rules.evidence import answer_constant_rules, query_constant_rules
from embedlab.kge.rules.path_rules import MAX_LENGTH
from embedlab.kge.rules.rule_set import RuleSet
from embedlab.kge.rules.walks import Guide, Paths, walk
from embedlab.kge.rules.wording import constant_rule_text, path_rule_text
from embedlab.kge.text.entity_texts import entity_text
from embedlab.kge.text.vectors import TextVectors

MAX_REASONS = 3
_MIN_CONFIDENCE = 0.01
_MIN_VAGUE_CONFIDENCE = 0.5
"""Below this, a rule about "something" says only that the answer is popular."""
_MAX_PEERS = 2000


@dataclass(frozen=True)
class Reason:
    """A rule that derives an answer."""

    rule: str
    """The rule as a sentence with display names. X is the answer's head, and Y is its tail."""
    confidence: float
    """The share of the rule's conclusions that are facts of the training split."""
    support: int
    """The number of those facts."""
    facts: list[list[str]]
    """The facts that satisfy the rule here, each as the labels [head, relation, tail]."""


@dataclass(frozen=True)
class Similar:
    """An entity that resembles the query's own, and that is known to have the answer."""

    label: str
    """The entity's label."""
    name: str | None
    """The entity's name, if the graph gives it one."""
    similarity: float
    """The cosine between its embedding and that of the query's entity, or between their texts."""
    description: str | None = None
    """The entity's text, if the similarity is that of the texts."""


class Explanation(NamedTuple):
    """The best reasons for an answer or, if there are none, the most similar entities."""

    reasons: list[Reason]
    similar: list[Similar]


class Explainer:
    """Explains answers from the facts in `graph`. `vectors` are the entity embeddings."""

    def __init__(
        self,
        labels: Labels,
        graph: Adjacency,
        rules: RuleSet,
        vectors: Floats,
        texts: TextVectors | None,
    ) -> None:
        self._labels, self._graph, self._rules = labels, graph, rules
        self._vectors, self._texts = vectors, texts

    def explain(self, anchor: int, relation: int, answers: list[int]) -> list[Explanation]:
        """Explain each of the `answers` to the query of `anchor` and a directed `relation`."""
        graph, rules = self._graph, self._rules
        paths = Paths.allocate(rules.budget)
        count = _walk(graph, rules.paths.guide, relation, anchor, paths)
        index = rules.constants.index
        by_query = query_constant_rules(graph, index, anchor, relation, 4 * rules.budget)
        by_answer = answer_constant_rules(graph, index, anchor, relation)
        bodies, explanations = index.rows[by_answer, :2].astype(np.int64), []
        for answer in answers:
            holds = graph.has_edges(bodies[:, 0], bodies[:, 1], np.array(answer))
            found = [
                *self._path_reasons(paths, count, answer),
                *self._constant_reasons(by_query[index.rows[by_query, 2] == answer], anchor),
                *self._constant_reasons(by_answer[holds], answer),
            ]
            reasons: list[Reason] = []
            for reason in sorted(found, key=lambda reason: -reason.confidence):
                is_new = all(reason.facts != other.facts for other in reasons)
                if is_new and reason.confidence >= _MIN_CONFIDENCE:
                    reasons.append(reason)
            similar = [] if reasons else self._similar(anchor, relation, answer)
            explanations.append(Explanation(reasons[:MAX_REASONS], similar))
        return explanations

    def _path_reasons(self, paths: Paths, count: int, answer: int) -> Iterator[Reason]:
        rules = self._rules.paths
        found = np.flatnonzero((paths.ends[:count] == answer) & paths.is_first[:count])
        found = found[found > 0]
        confidences = rules.weights[paths.sequences[found], 0]
        for path in found[np.argsort(-confidences, kind="stable")[:MAX_REASONS]]:
            node, facts = int(paths.sequences[path]), []
            relations = rules.relations_of(node)
            for relation in reversed(relations[1:]):
                parent = paths.parents[path]
                facts.append(self._fact(paths.ends[parent], relation, paths.ends[path]))
                path = parent
            yield Reason(
                path_rule_text(self._labels, relations),
                round(float(rules.weights[node, 0]), 4),
                int(rules.hits[node]),
                facts if relations[0] % 2 else facts[::-1],  # They read from the head on.
            )

    def _constant_reasons(self, fired: Ids, member: int) -> Iterator[Reason]:
        """Yield the best of the rules `fired`, whose bodies hold for the entity `member`."""
        rules = self._rules.constants
        is_vague = rules.rows[fired, 0] == self._graph.anything
        fired = fired[~is_vague | (rules.confidences[fired] >= _MIN_VAGUE_CONFIDENCE)]
        for rule in fired[np.argsort(-rules.confidences[fired], kind="stable")[:MAX_REASONS]]:
            row = rules.rows[rule].tolist()
            constant, relation = row[:2]
            if constant == self._graph.anything:
                constant = self._graph.answers(member, relation ^ 1)[0]
            yield Reason(
                constant_rule_text(self._labels, row),
                round(float(rules.confidences[rule]), 4),
                row[4],
                [self._fact(constant, relation, member)],
            )

    def _fact(self, start: int, relation: int, end: int) -> list[str]:
        head, tail = (end, start) if relation % 2 else (start, end)
        entities = self._labels.entities
        return [entities[int(head)], self._labels.relations[relation // 2], entities[int(tail)]]

    def _similar(self, anchor: int, relation: int, answer: int) -> list[Similar]:
        peers = self._graph.answers(answer, relation ^ 1)
        peers = peers[peers != anchor][:: 1 + len(peers) // _MAX_PEERS]
        labels, texts, vectors = self._labels, self._texts, self._vectors
        by_text = False
        if texts and texts.has_text[anchor] and texts.has_text[peers].any():
            by_text, vectors, peers = True, texts.matrix, peers[texts.has_text[peers]]
        rows, own = vectors[peers], vectors[anchor]
        cosines = rows @ own / (np.linalg.norm(rows, axis=1) * np.linalg.norm(own)).clip(min=1e-30)
        best = np.argsort(-cosines, kind="stable")[:MAX_REASONS]
        return [
            Similar(
                labels.entities[peer],
                labels.names[peer],
                round(cosine, 4),
                entity_text(labels, peer) if by_text else None,
            )
            for peer, cosine in zip(peers[best].tolist(), cosines[best].tolist(), strict=True)
        ]


@kernel
def _walk(graph: Adjacency, guide: Guide, relation: int, anchor: int, paths: Paths) -> int:
    """Call `walk`, which is compiled only into other kernels."""
    return walk(graph, guide, relation, anchor, MAX_LENGTH, paths)
