"""Scoring a trained model on a graph's splits."""

import hashlib
import json
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from embedlab.core.devices import find_device
from embedlab.core.errors import EmbedlabError
from embedlab.core.fingerprints import fingerprint
from embedlab.core.reporter import SILENT, Metrics, Reporter, metric_word, prefixed
from embedlab.kge.engines import engine_for
from embedlab.kge.graph import Graph, Labels, Triples, distinct_rows, is_among
from embedlab.kge.model import Side
from embedlab.kge.ranking import Ranker, Ranks
from embedlab.kge.scoring import Scorer
from embedlab.kge.splitting import unseen_in
from embedlab.kge.trained import TrainedModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    by_relation: list[dict[str, Any]]
    """A row for each split, relation and direction. A relation of None stands for all."""
    fingerprints: dict[str, str]
    """Of the triples that were ranked, under the prefix of their metrics."""


def evaluate(
    model: TrainedModel,
    graph: Graph,
    *,
    splits: Sequence[str] = ("valid", "test"),
    candidates: str | list[str] | None = None,
    relations: Sequence[str] | None = None,
    device: str = "cpu",
    engine: str | None = None,
    reporter: Reporter = SILENT,
) -> Evaluation:
    """Rank both ends of each triple against all entities, filtered by all known facts.

    `candidates`, a type or a list of entities, keeps to the queries that those entities answer,
    and to them as rivals. `relations` keeps to the triples of those. Either changes the metrics'
    names, so that they are never mistaken for the full figures.
    """
    labels = model.labels.with_types_of(graph.labels)
    weights = model.weights.to(find_device(device))
    scorer = Scorer(engine_for(weights, engine))
    facts = np.concatenate([model.facts, labels.translated(graph.facts, graph.labels)])
    facts = facts[(facts >= 0).all(axis=1)]
    ranker = Ranker(facts[distinct_rows(facts)])
    learnt, train = model.facts[model.learnt], labels.translated(graph.train, graph.labels)
    if graph.drawn and is_among(train, learnt).mean() < 0.5:
        log.info("The model was not trained on this data, so all of it is ranked, as `test`.")
        graph, splits = replace(graph, train=train[:0], test=graph.facts), ["test"]
        train = graph.train
    among = None if candidates is None else labels.among(candidates)
    kept = None if relations is None else [labels.relation(name) for name in relations]
    restriction = restriction_name(candidates, relations)

    metrics: Metrics = {}
    rows, fingerprints = [], {}
    for split in splits:
        start = time.perf_counter()
        own = graph.split(split)
        triples = labels.translated(own, graph.labels)
        chosen = np.ones(len(own), bool) if kept is None else np.isin(triples[:, 1], kept)
        _refuse_unknown(own[chosen], triples[chosen], graph.labels, split)
        # The graph's own leaks are reported with it, and stay, so that its figures compare.
        met = chosen & is_among(triples, learnt) & ~is_among(triples, train)
        if met.any():
            log.warning(f"{met.sum():,} {split} triples are left out: the model learnt them.")
        chosen &= ~met
        ranks = ranker.rank(scorer, triples[chosen], among, reporter)
        if not len(ranks.ranks):
            log.warning("The %s split has nothing to rank, so it is skipped.", split)
            continue
        found = ranks.metrics() | {
            "queries": len(ranks.ranks),
            "unseen_triples": int(unseen_in(learnt, triples[chosen], labels).sum()),
            "seconds": time.perf_counter() - start,
        }
        metrics |= prefixed(split + restriction, found)
        fingerprints[split + restriction] = fingerprint(
            (labels.entities[h], labels.relations[r], labels.entities[t])
            for h, r, t in triples[chosen].tolist()
        )
        rows += [{"split": split} | row for row in _breakdown(ranks, labels)]
    return Evaluation(metrics, rows, fingerprints)


def _refuse_unknown(own: Triples, translated: Triples, labels: Labels, split: str) -> None:
    rows, parts = np.nonzero(translated < 0)
    if len(rows):
        label = (labels.relations if parts[0] == 1 else labels.entities)[own[rows[0], parts[0]]]
        raise EmbedlabError(
            f"{len(set(rows)):,} {split} triples have a label that the model lacks, such as "
            f"{label!r}. Train on this graph first; `init_from` keeps what the model has learnt."
        )


def restriction_name(candidates: str | list[str] | None, relations: Sequence[str] | None) -> str:
    """Such as `/relations.treats/candidates.Compound`, in characters that MLflow accepts."""
    parts = {} if relations is None else {"relations": sorted(set(relations))}
    if isinstance(candidates, str):
        parts["candidates"] = [candidates]
    elif candidates is not None:
        digest = hashlib.sha256(json.dumps(sorted(set(candidates))).encode()).hexdigest()
        parts["candidates"] = [f"list-{digest[:6]}"]
    return "".join(f"/{key}.{metric_word('.'.join(names))}" for key, names in parts.items())


def _breakdown(ranks: Ranks, labels: Labels) -> Iterator[dict[str, Any]]:
    for relation in [None, *np.unique(ranks.relations)]:
        of_relation = (
            np.ones(len(ranks.ranks), bool) if relation is None else ranks.relations == relation
        )
        name = None if relation is None else labels.relations[relation]
        for direction in ("both", *(side.value for side in Side)):
            chosen = (
                of_relation if direction == "both" else of_relation & (ranks.sides == direction)
            )
            if count := int(chosen.sum()):
                yield {"relation": name, "direction": direction, "queries": count} | ranks.metrics(
                    chosen
                )
