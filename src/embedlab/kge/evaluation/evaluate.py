"""Evaluate a trained model on the splits of a graph, and name the resulting metrics."""

import hashlib
import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from embedlab.artifacts.fingerprints import fingerprint
from embedlab.artifacts.paired_scores import bucket_shares
from embedlab.errors import EmbedlabError, suggest
from embedlab.kge.data.graph import SPLITS, Graph
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import (
    Triples,
    has_unseen_id,
    is_among,
    reverse_triples,
)
from embedlab.kge.engines import engine_for
from embedlab.kge.evaluation.breakdowns import by_degree, by_relation
from embedlab.kge.evaluation.popularity import popularity_ranks
from embedlab.kge.evaluation.ranking import Ranker, Ranks, draw_candidates, draw_triples
from embedlab.kge.evaluation.reranked import reranked_ranks
from embedlab.kge.evaluation.uncertainty import intervals
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.probabilities.reliability import answer_reliability, classification
from embedlab.kge.trained import TrainedModel
from embedlab.reporter import SILENT, Metrics, Reporter, metric_word, prefixed
from embedlab.training.devices import find_device

log = logging.getLogger(__name__)

_SLOW_SCORES = 10**10
"""Computing this many scores takes a minute or more on a few cores."""


@dataclass(frozen=True)
class Evaluation:
    """The results that `evaluate` returns."""

    metrics: Metrics = field(default_factory=dict)
    """The overall metrics by name, such as `test/mrr`."""
    by_relation: list[dict[str, Any]] = field(default_factory=list)
    """The metrics for each `split`, `relation` and `direction`. A relation of None means all."""
    by_degree: list[dict[str, Any]] = field(default_factory=list)
    """The metrics for each `split` and range of the true answer's `degree` in training."""
    reliability: list[dict[str, Any]] = field(default_factory=list)
    """The mean `probability` and the `share_right` of the test answers, in bins of probability."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """A hash of the triples that were ranked, for each metric prefix, such as `test`."""
    buckets: dict[str, list[float]] = field(default_factory=dict)
    """Each MRR in parts, for a paired test against another evaluation of the same triples."""


def evaluate(
    model: TrainedModel,
    graph: Graph,
    *,
    splits: Sequence[str] = ("valid", "test"),
    candidates: str | list[str] | None = None,
    relations: Sequence[str] | None = None,
    sample_candidates: int | None = None,
    sample_queries: int | None = None,
    device: str = "cpu",
    engine: str | None = None,
    reporter: Reporter = SILENT,
) -> Evaluation:
    """Rank the head and the tail of each triple against all entities, filtered by all known facts.

    Triples that the model was trained on are left out of `valid` and `test`, and are counted.
    A reranker sees only the training facts, and scores its own validation triples out of fold.

    With `candidates`, a type or a list of entities, evaluate only the queries whose answer is a
    candidate, and rank against the candidates alone. With `relations`, evaluate only the triples of
    those relations. `sample_candidates` and `sample_queries` use fixed samples of that size, which
    is quicker. Each of these options changes the metrics' names, so that they are never mistaken
    for the full figures.
    """
    splits = [splits] if isinstance(splits, str) else splits
    relations = [relations] if isinstance(relations, str) else relations
    unknown = [name for name in splits if name not in SPLITS]
    if unknown:
        raise EmbedlabError(f"unknown split {unknown[0]!r}.{suggest(unknown[0], SPLITS)}")
    labels = model.labels.with_types_of(graph.labels)
    scorer = Scorer(engine_for(model.weights.computed_on(find_device(device)), engine))

    # The filter holds the facts of both the model and the graph, all in the model's ids.
    train, valid, test = (
        model.labels.translated(graph.split(name), graph.labels) for name in SPLITS
    )
    symmetric_ids = (labels.relations.find(name) for name in graph.symmetric)
    symmetric = [relation for relation in symmetric_ids if relation is not None]
    learnt = [*model.trained_on, reverse_triples(model.trained_on, symmetric)]
    facts = [part for part in model.facts if part is not train]
    facts += [reverse_triples(model.facts, symmetric), train, valid, test]
    facts.append(model.retracted)  # No user is given these, so they compete with no answer.
    # A file of new triples was split on reading, but only so that it could be trained on.
    if graph.drawn and share_learnt(train, learnt) < 0.5:
        log.info("The model was not trained on this data, so all of it is ranked, as `test`.")
        graph = replace(graph, train=train[:0], valid=train[:0], test=graph.facts())
        false = np.concatenate([train[:0], *graph.false_facts.values()])
        graph, splits = replace(graph, false_facts={"test": false}), ["test"]
    candidate_ids = None if candidates is None else labels.among(candidates)
    relation_ids = None if relations is None else [labels.relation(name) for name in relations]
    sampled_ids, candidates_suffix = draw_candidates(
        len(labels.entities), candidate_ids, sample_candidates
    )
    ranker = Ranker(scorer, facts, sampled_ids)

    shortlister = Shortlister(scorer, model.knowing(model.learnt), model.reranker)

    result = Evaluation()
    metrics = result.metrics
    for split in splits:
        start = time.perf_counter()
        original = graph.split(split)
        triples = model.labels.translated(original, graph.labels)
        chosen = np.ones(len(original), bool)
        if relation_ids is not None:
            chosen = np.isin(triples[:, 1], relation_ids)
        refuse_unknown(original[chosen], triples[chosen], graph.labels, split)
        leaked = np.zeros(len(original), bool)
        if split != "train":
            leaked = chosen & is_among(triples, *learnt)
        if leaked.any():
            log.warning(f"{leaked.sum():,} {split} triples are left out: the model learnt them.")
        triples = triples[chosen & ~leaked]
        suffix = candidates_suffix
        if sample_queries is not None and sample_queries < 2 * len(triples):
            triples = draw_triples(triples, sample_queries // 2)  # Each triple gives two queries.
            suffix += f"/sampled_queries.{sample_queries}"
        name = split + suffix + restriction_name(candidates, relations)
        if sampled_ids is None and 2 * len(triples) * len(labels.entities) > _SLOW_SCORES:
            log.info(
                f"Ranking all of {split} will take a while. To make it quicker, set "
                "`sample_candidates` or `sample_queries`."
            )
        ranks = ranker.rank(triples, candidate_ids, reporter)
        left_out = {f"{name}/trained_triples": int(leaked.sum())}
        if split in graph.repeated:
            left_out[f"{split}/repeated"] = graph.repeated[split]
        if not len(ranks.ranks):
            metrics |= {key: count for key, count in left_out.items() if count}
            log.warning("The %s split has nothing to rank, so it is skipped.", split)
            continue
        baselines = {}
        if shortlister.reorders and split == "train":
            log.info("A ranker orders only new answers, so `train` has the embedding's scores.")
        elif shortlister.reorders:
            baselines["embedding"] = ranks
            found = reranked_ranks(shortlister, ranks, facts, sampled_ids, reporter)
            ranks = replace(ranks, ranks=found)
        seconds = time.perf_counter() - start
        found = popularity_ranks(ranks, model.learnt, facts, sampled_ids, len(labels.entities))
        baselines["popularity"] = replace(ranks, ranks=found)
        counts = {
            "queries": len(ranks.ranks),
            "unseen_triples": int(has_unseen_id(model.learnt, triples).sum()),
            "seconds": seconds,
        }
        metrics |= prefixed(name, ranks.metrics() | intervals(ranks) | counts)
        if split != "train":
            metrics |= left_out
        for baseline, its_ranks in baselines.items():
            scores = {key: its_ranks.metrics()[key] for key in ("mrr", "hits_at_10")}
            metrics |= prefixed(f"{name}/baseline/{baseline}", scores)
        _add_hashes(result, name, ranks, triples, labels)
        row = {"split": split + suffix}
        result.by_relation.extend(row | each for each in by_relation(ranks, labels))
        degrees = by_degree(ranks, baselines["popularity"], model.learnt, len(labels.entities))
        result.by_degree.extend(row | each for each in degrees)
        # The calibration was fitted on the validation split, so only the test split can judge it.
        if split == "test" and candidates is None and relations is None:
            _add_probabilities(result, model, shortlister, graph, triples, valid)
    return result


def validation_mrr(
    model: TrainedModel,
    graph: Graph,
    *,
    sample_candidates: int | None = None,
    sample_queries: int | None = None,
    device: str = "cpu",
    engine: str | None = None,
) -> float | None:
    """Return `evaluate`'s validation MRR alone, for a plain model on the graph that it learnt."""
    triples = graph.valid[~is_among(graph.valid, *model.trained_on)]
    if not len(triples):
        return None
    if sample_queries is not None and sample_queries < 2 * len(triples):
        triples = draw_triples(triples, sample_queries // 2)
    candidates, _ = draw_candidates(len(graph.labels.entities), None, sample_candidates)
    scorer = Scorer(engine_for(model.weights.computed_on(find_device(device)), engine))
    ranker = Ranker(scorer, [graph.train, graph.valid, graph.test, model.retracted], candidates)
    return ranker.rank(triples).metrics()["mrr"]


def _add_hashes(
    result: Evaluation, name: str, ranks: Ranks, triples: Triples, labels: Labels
) -> None:
    """Record what lets another run tell that it ranked the same triples, and compare with it."""
    examples = [
        (labels.entities[head], labels.relations[relation], labels.entities[tail])
        for head, relation, tail in triples.tolist()
    ]
    result.fingerprints[name] = fingerprint(examples)
    shares = np.bincount(ranks.triples, 1 / ranks.ranks, len(triples)) / len(ranks.ranks)
    result.buckets[f"{name}/mrr"] = bucket_shares(examples, shares.tolist())


def _add_probabilities(
    result: Evaluation,
    model: TrainedModel,
    shortlister: Shortlister,
    graph: Graph,
    test: Triples,
    valid: Triples,
) -> None:
    """Measure the model's probabilities on the `test` triples, and on any false ones."""
    calibration, labels, measured = model.calibration, model.labels, []
    if calibration is None:
        return
    if calibration.basis == "held-out facts":
        # A user is never offered a known fact, so the validation facts are no answers here either.
        valid = valid[(valid >= 0).all(axis=1) & ~is_among(valid, test, *model.learnt)]
        known = model.knowing([*model.learnt, valid])
        as_used = Shortlister(shortlister.scorer, known, model.reranker)
        measured.append(answer_reliability(as_used, calibration, test))
    false = labels.translated(graph.false_facts.get("test", test[:0]), graph.labels)
    if len(false := false[(false >= 0).all(axis=1)]):
        measured.append(classification(shortlister, calibration, test, false))
    for metrics, bins in measured:
        result.metrics.update(prefixed("test", metrics))
        result.reliability.extend(bins)


def share_learnt(triples: Triples, learnt: Sequence[Triples]) -> float:
    """Estimate the share of `triples` that are in `learnt`, from at most 100,000 of them."""
    step = 1 + len(triples) // 10**5
    return float(is_among(triples[::step], *learnt).mean())


def refuse_unknown(original: Triples, translated: Triples, labels: Labels, split: str) -> None:
    """Raise an error if a triple has an entity or a relation that the model does not know.

    `original` holds the triples in the graph's ids, and `translated` the same in the model's.
    """
    rows, parts = np.nonzero(translated < 0)
    if len(rows):
        row, column = rows[0], parts[0]
        names = labels.relations if column == 1 else labels.entities
        label = names[original[row, column]]
        raise EmbedlabError(
            f"the model lacks a label, such as {label!r}, in {len(set(rows)):,} of the {split} "
            "triples. Train on this graph first. To warm-start from this model, set `init_from`."
        )


def restriction_name(candidates: str | list[str] | None, relations: Sequence[str] | None) -> str:
    """Return the suffix for the names of metrics that were restricted to these arguments.

    An example is `/relations.treats/candidates.Compound`. It uses only characters that MLflow
    accepts.
    """
    parts = {} if relations is None else {"relations": sorted(set(relations))}
    if isinstance(candidates, str):
        parts["candidates"] = [candidates]
    elif candidates is not None:
        digest = hashlib.sha256(json.dumps(sorted(set(candidates))).encode()).hexdigest()
        parts["candidates"] = [f"list-{digest[:6]}"]
    return "".join(f"/{key}.{metric_word('.'.join(names))}" for key, names in parts.items())
