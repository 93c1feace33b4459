"""Filtered ranking: where the true answer comes among its rivals."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from embedlab.core.errors import EmbedlabError
from embedlab.core.jit import Ids
from embedlab.core.reporter import SILENT, Metrics, Reporter
from embedlab.kge.answers import KnownAnswers, ends
from embedlab.kge.graph import Triples
from embedlab.kge.model import Side
from embedlab.kge.scoring import Scorer


@dataclass(frozen=True)
class Ranks:
    """One entry for each query."""

    ranks: NDArray[np.float64]
    relations: Ids
    sides: NDArray[np.str_]

    def metrics(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> Metrics:
        ranks = self.ranks[chosen]
        hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)}
        return {"mrr": float(np.mean(1 / ranks)), **hits, "mean_rank": float(ranks.mean())}


class Ranker:
    """Ranks heads and tails. The other answers among `facts`, distinct triples, are no rivals."""

    def __init__(self, facts: Triples) -> None:
        self._known = {side: KnownAnswers(*ends(facts, side)) for side in Side}

    def rank(
        self,
        scorer: Scorer,
        triples: Triples,
        among: Ids | None = None,
        reporter: Reporter = SILENT,
    ) -> Ranks:
        """Ties get their mean rank. With `among`, only queries answered by those entities count."""
        entities = len(scorer.engine.weights.entities)
        places = np.full(entities, -1)
        places[slice(None) if among is None else among] = np.arange(
            entities if among is None else len(among)
        )
        asked = {side: triples[places[ends(triples, side)[2]] >= 0] for side in Side}
        sides = np.repeat(list(asked), [len(chosen) for chosen in asked.values()])
        ranks, start, done = np.empty(len(sides)), 0, 0
        for side, chosen in asked.items():
            anchors, relations, answers = ends(chosen, side)
            for block, values in scorer.candidates(anchors, relations, side, among):
                queries, known = self._known[side].pairs(anchors[block], relations[block])
                rivals = (known != answers[block][queries]) & (places[known] >= 0)
                ranks[start + block] = _ranks(
                    scorer, values, places[answers[block]], places[known[rivals]], queries[rivals]
                )
                done += len(block)
                reporter.progress("ranking", done, len(ranks))
            start += len(chosen)
        relations = np.concatenate([chosen[:, 1] for chosen in asked.values()]).astype(np.int64)
        return Ranks(ranks, relations, sides)


def _ranks(
    scorer: Scorer, values: torch.Tensor, answers: Ids, known: Ids, known_for: Ids
) -> NDArray[np.float64]:
    """`values` is [candidates, queries]. Each `known[i]` is no rival in query `known_for[i]`."""
    queries = len(answers)
    # The truth is read from the same matrix as its rivals, so that rounding cannot hide a tie.
    truths = values[torch.from_numpy(answers), torch.arange(queries)]
    above, equal, below = scorer.engine.count(values, truths).cpu().numpy()
    if (above + equal + below != len(values)).any() or not truths.isfinite().all():
        raise EmbedlabError(
            "the model gives scores that are not finite, so nothing can be ranked. "
            "Train it with a lower `learning_rate`."
        )
    leads = values[torch.from_numpy(known), torch.from_numpy(known_for)] - truths[known_for]
    filtered = np.bincount(known_for, (leads.sign().cpu().numpy() + 1) / 2, minlength=queries)
    ranks: NDArray[np.float64] = 1 + above + (equal - 1) / 2 - filtered
    return ranks
