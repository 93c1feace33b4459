"""Starting from an earlier model."""

import logging

import numpy as np
import torch

from embedlab.core.blocks import row_blocks
from embedlab.core.errors import EmbedlabError
from embedlab.core.group import ALONE
from embedlab.core.shards import fetch
from embedlab.kge.labels import Labels
from embedlab.kge.trained import TrainedModel
from embedlab.kge.triples import Mask, Triples, is_among
from embedlab.kge.weights import Weights

log = logging.getLogger(__name__)


def inherit(weights: Weights, labels: Labels, earlier: TrainedModel) -> None:
    """Overwrite the rows, on the CPU, of the labels that `earlier` knows."""
    entities = earlier.labels.entities.ids(labels.entities)
    relations = earlier.labels.relations.ids(labels.relations)
    if not (kept := int((entities >= 0).sum())):
        raise EmbedlabError("the model of `init_from` knows none of this graph's entities.")
    log.info(f"{kept:,} of {len(entities):,} entities start from the earlier model.")
    if weights.reciprocal:
        reverse = np.where(relations >= 0, relations + len(earlier.labels.relations), -1)
        relations = np.concatenate([relations, reverse])
    own = entities[weights.group.rank :: weights.group.size]
    for name, sources in (("entities", own), ("relations", relations), ("scale", np.zeros(1))):
        for start, block in row_blocks(sources.astype(np.int64)):
            known = np.flatnonzero(block >= 0)
            rows = fetch(earlier.weights.tensors()[name], block[known], ALONE)
            weights.tensors()[name][torch.from_numpy(start + known)] = rows.cpu()


def learnt_by(earlier: TrainedModel, triples: Triples, labels: Labels) -> Mask:
    return is_among(earlier.labels.translated(triples, labels), *earlier.learnt)
