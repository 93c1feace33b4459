"""Search all candidates for those that the embedding scores highest, within the restrictions."""

import numpy as np
import torch

from embedlab.kge.data.triples import Triples, is_among
from embedlab.kge.models.base import Side
from embedlab.kge.prediction.known_answers import KnownAnswers, split_queries
from embedlab.kge.prediction.queries import ASKED
from embedlab.kge.prediction.restrictions import Restrictions
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.top_answers import Answers, TopAnswers

_OTHER_SIDE = {Side.HEAD: Side.TAIL, Side.TAIL: Side.HEAD}


def best_entities(
    scorer: Scorer, queries: Triples, side: Side, top: int, restrictions: Restrictions
) -> Answers:
    """Find the `top` entities for `queries` [n, 3], which all ask for `side`."""
    anchors, relations, _ = split_queries(queries, side)
    among = restrictions.entities
    facts = KnownAnswers(restrictions.facts, anchors, relations, side, among)
    ruled_out = KnownAnswers(restrictions.ruled_out, anchors, relations, side, among)
    is_symmetric = restrictions.symmetric[relations]
    # A symmetric relation's known answers are also those to the query for the other side.
    reverse_facts = KnownAnswers(
        restrictions.facts if is_symmetric.any() else [],
        np.where(is_symmetric, anchors, ASKED),
        relations,
        _OTHER_SIDE[side],
        among,
    )
    choices = len(restrictions.labels.entities if among is None else among)
    best = TopAnswers(len(queries), min(top, max(choices, 1)))
    encoded = scorer.ask(anchors, relations, side)
    buffer = torch.empty(0, dtype=torch.float32)
    for ids, rows in scorer.candidates(among):
        type_mask = np.ones(len(ids), bool)
        mask_relation = None  # This is the relation that the type mask was last computed for.
        for block, values in encoded.against(rows):
            buffer.resize_(len(block), len(ids)).copy_(values.T)
            scores = scorer.as_scores(buffer).numpy()
            known = np.zeros(scores.shape, bool)
            known.T[facts.cells(ids, block)] = True
            known.T[reverse_facts.cells(ids, block)] = True
            allowed = ~known | restrictions.include_known
            allowed.T[ruled_out.cells(ids, block)] = False
            for row, query in enumerate(block):
                relation = relations[query]
                if restrictions.by_type and relation != mask_relation:
                    type_mask = restrictions.type_mask(ids, relation, side)
                    mask_relation = relation
                eligible = type_mask & allowed[row]
                if not restrictions.allows_loops(relation):
                    eligible &= ids != anchors[query]
                best.merge(query, ids, scores[row], known[row], eligible)
    return best.answers()


def best_relations(
    scorer: Scorer, queries: Triples, top: int, restrictions: Restrictions
) -> Answers:
    """Find the `top` relations for `queries` [n, 3], which all ask for the relation."""
    labels, ids = restrictions.labels, restrictions.relations
    ids = np.arange(len(labels.relations)) if ids is None else ids
    triples = np.repeat(queries, len(ids), axis=0)
    triples[:, 1] = np.tile(ids, len(queries))
    scores = scorer.triples(triples).reshape(len(queries), -1)
    known = restrictions.is_known(triples).reshape(len(queries), -1)
    eligible = ~known | restrictions.include_known
    eligible &= ~is_among(triples, *restrictions.ruled_out).reshape(len(queries), -1)
    heads, _, tails = split_queries(queries, Side.TAIL)
    eligible[heads == tails] &= np.array([restrictions.allows_loops(r) for r in ids])
    if labels.types and restrictions.relations is None and not restrictions.unrestricted:
        for column, relation in enumerate(ids):
            eligible[:, column] &= restrictions.type_mask(heads, relation, Side.HEAD)
            eligible[:, column] &= restrictions.type_mask(tails, relation, Side.TAIL)
    best = TopAnswers(len(queries), min(top, len(ids)))
    for query in range(len(queries)):
        best.merge(query, ids, scores[query], known[query], eligible[query])
    return best.answers()
