"""Find the facts that a graph most probably lacks.

`predict` assumes that its query has a missing answer. Here nobody has chosen the queries, and most
have none. So the probabilities are calibrated afresh, over all the queries that are searched.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.triples import Triples, distinct_rows, in_one_direction
from embedlab.kge.engines import engine_for
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.restrictions import Restrictions
from embedlab.kge.prediction.scoring import PASS_QUERIES, Scorer, split_into_blocks
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.prediction.shortlists import EMPTY, EntityQueries, Shortlists
from embedlab.kge.probabilities.calibrate import calibrate_search, query_budget
from embedlab.kge.probabilities.calibration import Calibration
from embedlab.kge.rules.reasons import Reason, Similar
from embedlab.kge.trained import TrainedModel
from embedlab.numeric.logistic import Doubles
from embedlab.reporter import SILENT, Reporter

log = logging.getLogger(__name__)

_MAX_QUERIES, _MAX_SCORES = 200_000, 2 * 10**10
_FINALISTS_PER_FACT, _MIN_FINALISTS = 3, 1000
"""This many of the facts that are most probable from one end are also judged from the other."""


@dataclass(frozen=True)
class Discovery:
    """A fact that the graph probably lacks."""

    head: str
    """The label of the head."""
    relation: str
    """The label of the relation."""
    tail: str
    """The label of the tail."""
    head_name: str | None
    """The name of the head, if the graph gives it one."""
    tail_name: str | None
    """The name of the tail, if the graph gives it one."""
    probability: float
    """The probability that the fact is missing, if the graph lacks as many as it held out."""
    reasons: list[Reason]
    """The best rules that derive the fact. The list is empty if none does."""
    similar: list[Similar]
    """With no reasons, the entities that are most like one end and are linked to the other."""


def discover(
    model: TrainedModel,
    *,
    relations: Sequence[str] | None = None,
    top: int = 100,
    max_queries: int | None = None,
    reporter: Reporter = SILENT,
) -> list[Discovery]:
    """Return the `top` most probable new facts of `relations`, or of the whole graph.

    Each entity is asked for more answers to each relation that it already has. In a large graph,
    only the `max_queries` queries with the most known answers are asked.
    """
    if top < 1:
        raise EmbedlabError("`top` must be at least 1.")
    if not len(model.held_out):
        raise EmbedlabError("this model's graph has no held-out facts to calibrate a search on.")
    labels = model.labels
    relations = [relations] if isinstance(relations, str) else relations
    wanted = np.arange(len(labels.relations))
    if relations:
        wanted = np.unique([labels.relation(name) for name in relations])
    max_queries = max_queries or min(_MAX_QUERIES, _MAX_SCORES // len(labels.entities))
    scorer = Scorer(engine_for(model.weights, None))
    rehearsal = _Rehearsal(model, scorer, wanted, max_queries)

    queries, total = _open_queries(model.known, wanted, max_queries)
    if total > queries.size:
        log.info(
            f"Asking the {queries.size:,} of {total:,} queries that have the most known answers. "
            "To ask more, raise `max_queries`."
        )
    search = _Search(model, scorer, rehearsal, wanted, queries)
    finalists = search.finalists(max(_FINALISTS_PER_FACT * top, _MIN_FINALISTS), reporter)
    return _explained(model, search.from_both_ends(finalists).best(top))


class _Found(NamedTuple):
    """Candidate facts, each as the answer to the query that found it."""

    rows: Ids
    """An anchor, a directed relation and an answer for each fact, [facts, 3]."""
    probabilities: Doubles

    def take(self, positions: Ids) -> "_Found":
        return _Found(self.rows[positions], self.probabilities[positions])

    def joined(self, more: "_Found") -> "_Found":
        rows = np.concatenate([self.rows, more.rows])
        return _Found(rows, np.concatenate([self.probabilities, more.probabilities]))

    def best(self, count: int) -> "_Found":
        """Return the `count` most probable facts, in order."""
        return self.take(np.argsort(-self.probabilities, kind="stable")[:count])

    def triples(self) -> Triples:
        return EntityQueries(self.rows[:, 0], self.rows[:, 1]).triples(self.rows[:, 2:])[:, 0]


class _Search:
    """The search of `queries`, which ask for more answers to `relations` in the whole graph."""

    def __init__(
        self,
        model: TrainedModel,
        scorer: Scorer,
        rehearsal: "_Rehearsal",
        relations: Ids,
        queries: EntityQueries,
    ) -> None:
        self.rehearsal, self.queries = rehearsal, queries
        self.shortlister = Shortlister(scorer, model.known, model.reranker)
        self.symmetric = model.schema.symmetric(relations)
        self.restrictions = Restrictions(
            model.labels, model.facts, model.ruled_out, model.schema, self.symmetric
        )

    def finalists(self, count: int, reporter: Reporter) -> _Found:
        """Return the `count` new facts that are most probable from either of their ends."""
        found = _Found(np.empty((0, 3), np.int64), np.empty(0))
        for part in split_into_blocks(np.arange(self.queries.size), PASS_QUERIES):
            least = found.probabilities[-1] if len(found.rows) == count else 0
            found = found.joined(self._answers(self.queries.take(part), least))
            # A fact may be found from both of its ends, and a symmetric one in both directions.
            triples = in_one_direction(found.triples(), self.symmetric)
            distinct = distinct_rows(triples, found.probabilities.astype(np.float32))
            found = found.take(distinct).best(count)
            reporter.progress("searching", int(part[-1]) + 1, self.queries.size)
        return found

    def from_both_ends(self, found: _Found) -> _Found:
        """Return `found` with the geometric mean of each fact's probabilities from its two ends.

        A parent may well have a further child, and that child have no room for a further parent.
        The other end has a say only if its query was searched, since others were not calibrated.
        """
        anchors, relations, answers = found.rows.T
        others, probabilities = EntityQueries(answers, relations ^ 1), found.probabilities.copy()
        searched = np.flatnonzero(np.isin(others.keys, self.queries.keys))
        for part in split_into_blocks(searched, PASS_QUERIES):
            asked_for = anchors[part, None]
            lists, scores = self.shortlister.rate(others.take(part), asked_for)
            from_other_end = self.rehearsal.probabilities(lists, asked_for, scores)[:, 0]
            probabilities[part] = np.sqrt(probabilities[part] * from_other_end)
        return _Found(found.rows, probabilities)

    def _answers(self, queries: EntityQueries, least: float) -> _Found:
        """Return the new answers to `queries` that the graph allows, if likelier than `least`."""
        lists = self.shortlister.lists(queries)
        probabilities = self.rehearsal.probabilities(lists, lists.candidates, lists.scores)
        answers = np.where(probabilities > least, lists.candidates, EMPTY)
        rows, places = np.nonzero(self.restrictions.check(lists.queries, answers)[0])
        new = np.column_stack([*lists.queries.take(rows), answers[rows, places]])
        return _Found(new, probabilities[rows, places])


def _explained(model: TrainedModel, found: _Found) -> list[Discovery]:
    """Return each fact with its labels and its reasons."""
    labels, explainer = model.labels, model.explainer(np.unique(found.rows[:, 1] // 2))
    facts = zip(found.rows.tolist(), found.triples().tolist(), found.probabilities, strict=True)
    discoveries = []
    for (anchor, directed, answer), (head, relation, tail), probability in facts:
        fact = labels.entities[head], labels.relations[relation], labels.entities[tail]
        (why,) = explainer.explain(anchor, directed, [answer])
        names = labels.names[head], labels.names[tail]
        discoveries.append(Discovery(*fact, *names, float(f"{probability:.4g}"), *why))
    return discoveries


def _open_queries(known: KnownFacts, relations: Ids, count: int) -> tuple[EntityQueries, int]:
    """Return the `count` queries of `relations` with the most known answers, and their total."""
    graph = known.adjacency
    groups = graph.real_groups[np.isin(graph.relations[graph.real_groups] // 2, relations)]
    chosen = np.sort(groups[np.argsort(-graph.sizes(groups), kind="stable")[:count]])
    ids = (array[chosen].astype(np.int64) for array in (graph.owners, graph.relations))
    return EntityQueries(*ids), len(groups)


class _Rehearsal:
    """The search on the training facts alone, which shows how often it finds a held-out fact."""

    def __init__(self, model: TrainedModel, scorer: Scorer, relations: Ids, count: int) -> None:
        known = model.knowing(model.learnt)
        self.shortlister, self.held_out = Shortlister(scorer, known, model.reranker), model.held_out
        self.answered = EntityQueries.answered_by(model.held_out).keys
        self.calibration = self._calibrate(_open_queries(known, relations, count)[0])

    def probabilities(self, lists: Shortlists, answers: Ids, scores: Floats) -> Doubles:
        """Return the probability that each of `answers` [queries, n] completes a missing fact.

        Once a query's held-out answers are known, its other candidates move up, and look surer for
        no good reason. So a candidate gets no more than it would have got in the rehearsal.
        """
        found = self.calibration.probabilities(lists, answers, scores)
        rows = np.flatnonzero(np.isin(lists.queries.keys, self.answered))
        if len(rows):
            queries = lists.queries.take(rows)
            before, old_scores = self.shortlister.rate(queries, answers[rows], self.held_out)
            rehearsed = self.calibration.probabilities(before, answers[rows], old_scores)
            found[rows] = np.minimum(found[rows], rehearsed)
        return np.maximum(found, lists.least_probabilities(answers))

    def _calibrate(self, queries: EntityQueries) -> Calibration:
        """Fit the probabilities on a sample of `queries`.

        Few queries have a held-out answer, so those that do and those that do not are sampled
        separately, and weighted back to their real numbers.
        """
        known, has_answer = self.shortlister.known, np.isin(queries.keys, self.answered)
        if not has_answer.any():
            raise EmbedlabError(
                "no held-out fact has these relations, so a search of them cannot be calibrated. "
                "Prepare the graph without `holdout_relations`, or with larger shares."
            )
        samples, weights = [], []
        for kind in (queries.take(has_answer), queries.take(~has_answer)):
            samples.append(kind.sample(query_budget(len(known.labels.entities))))
            weights.append(np.full(samples[-1].size, kind.size / max(samples[-1].size, 1)))
        sample = EntityQueries(*map(np.concatenate, zip(*samples, strict=True)))
        lists = self.shortlister.lists(sample, scored=self.held_out)
        return calibrate_search(lists, self.held_out, known, np.concatenate(weights))
