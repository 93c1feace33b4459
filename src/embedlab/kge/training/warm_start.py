"""Warm starts: training on from the embeddings of an earlier model, given as `init_from`."""

import logging

import numpy as np
import torch

from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Floats
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Mask, Triples, blocks_of, distinct, is_among
from embedlab.kge.models.weights import Weights
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.trained import TrainedModel
from embedlab.numeric.memmap import row_blocks
from embedlab.training.distributed.group import ALONE
from embedlab.training.distributed.sharded_tables import fetch

log = logging.getLogger(__name__)

MIN_RATE_FACTOR = 1 / 3
"""The factor on the default learning rate when the graph has hardly changed."""
_BLOCK_VALUES = 3 * 2**22
"""Each block of this many ids costs one pass over the earlier model's triples."""


def copy_embeddings(weights: Weights, labels: Labels, earlier: TrainedModel) -> None:
    """Copy `earlier`'s embeddings into `weights`, on the CPU, for the labels that it knows."""
    entities = earlier.labels.entity_ids(labels)
    relations = earlier.labels.relations.ids(labels.relations)
    kept = int((entities >= 0).sum())
    if not kept:
        raise EmbedlabError("the model of `init_from` knows none of this graph's entities.")
    log.info(f"{kept:,} of {len(entities):,} entities start from the earlier model.")
    if weights.reciprocal:
        reverse = np.where(relations >= 0, relations + len(earlier.labels.relations), -1)
        relations = np.concatenate([relations, reverse])
    own_entities = entities[weights.group.rank :: weights.group.size]
    for name, sources in (
        ("entities", own_entities),
        ("relations", relations),
        ("scale", np.zeros(1)),
    ):
        for start, block in row_blocks(sources.astype(np.int64)):
            known = np.flatnonzero(block >= 0)
            rows = fetch(earlier.weights.tensors()[name], block[known], ALONE)
            weights.tensors()[name][torch.from_numpy(start + known)] = rows.cpu().float()


def learnt_by(earlier: TrainedModel, triples: Triples, labels: Labels) -> Mask:
    """Return a mask [n] of the `triples`, numbered by `labels`, that `earlier` was trained on."""
    return is_among(earlier.labels.translated(triples, labels), *earlier.trained_on)


def retracted(earlier: TrainedModel, graph: Graph) -> Triples:
    """Return the triples among `graph`'s labels that `earlier` learnt, and that `graph` lacks."""
    found = [graph.train[:0]]
    for part in earlier.trained_on:
        for _, block in row_blocks(part, _BLOCK_VALUES):
            triples = graph.labels.translated(block, earlier.labels)
            triples = triples[(triples >= 0).all(axis=1)]
            found.append(triples[~is_among(triples, graph.train, graph.valid, graph.test)])
    deleted = distinct(np.concatenate(found))
    if len(deleted):
        log.info(
            f"The graph no longer has {len(deleted):,} of the facts that the earlier model learnt. "
            "A deleted fact is not given as an answer."
        )
    return deleted


def has_new_data(graph: Graph, earlier: TrainedModel) -> bool:
    """Return whether `graph` has a label or a training triple that is new to `earlier`.

    The facts that `extend` added count as new, since the earlier embeddings never learnt them.
    """
    labels = graph.labels
    return bool(
        earlier.extended_facts
        or (earlier.labels.entity_ids(labels) < 0).any()
        or (earlier.labels.relations.ids(labels.relations) < 0).any()
        or len(graph.train) > sum(map(len, earlier.learnt))
        or any(
            not learnt_by(earlier, block, labels).all()
            for _, block in row_blocks(graph.train, _BLOCK_VALUES)
        )
    )


def learning_rate_factor(graph: Graph, earlier: TrainedModel) -> float:
    """Return the factor on the default learning rate that suits already trained embeddings.

    Adagrad's state starts from zero, so its first steps at the default rate are as large as a
    trained embedding. That only pays if much is new, so the factor reaches 1 when half of the
    triples are.
    """
    sample = graph.train[:: 1 + len(graph.train) // 10**5]
    new_fraction = 1 - float(learnt_by(earlier, sample, graph.labels).mean())
    new_fraction += earlier.extended_facts / len(graph.train)
    return min(max(2 * new_fraction, MIN_RATE_FACTOR), 1.0)


def new_row_rate_factors(
    weights: Weights,
    labels: Labels,
    earlier: TrainedModel,
    settings: ResolvedSettings,
    cold_start_rates: tuple[float, float],
) -> dict[str, Floats]:
    """Return multipliers [rows] of the learning rate, for this rank's entities and relations.

    An embedding that `earlier` never trained has everything to learn, so its multiplier raises its
    rate to the one in `cold_start_rates`, for entities or relations. The others have a multiplier
    of 1.
    """
    # The extra last element is for the id -1, which stands for a label that `earlier` lacks.
    entities = np.zeros(len(earlier.labels.entities) + 1, bool)
    relations = np.zeros(len(earlier.labels.relations) + 1, bool)
    for block in blocks_of(earlier.learnt):
        entities[block[:, ::2]] = True  # heads and tails
        relations[block[:, 1]] = True
    entities = entities[earlier.labels.entity_ids(labels)]
    relations = relations[earlier.labels.relations.ids(labels.relations)]

    def factors(trained: Mask, ratio: float) -> Floats:
        return np.where(trained, np.float32(1), np.float32(min(max(ratio, 1), 1e38)))

    entity_rate, relation_rate = cold_start_rates
    return {
        "entities": factors(
            entities[weights.group.rank :: weights.group.size],
            entity_rate / settings.learning_rate,
        ),
        "relations": factors(
            np.tile(relations, 2 if weights.reciprocal else 1),
            relation_rate / settings.relation_learning_rate,
        ),
    }
