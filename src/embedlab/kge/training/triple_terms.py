"""Terms of the loss that need no negative entities: relation prediction and DURA.

They are computed by autograd, on either engine, and added to the engine's gradients. The compiled
loop over a group of batches has its own relation prediction, in `engines/kernels/groups.py`.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from embedlab.errors import EmbedlabError
from embedlab.kge.engines.base import Engine, Gradients
from embedlab.kge.models.base import Model, Side, overrides
from embedlab.kge.models.comparators import Dot
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.training.batches import Batch


def check_terms(model: Model, settings: ResolvedSettings) -> None:
    """Raise an error if the settings ask for a term that the model does not have."""
    if settings.relation_prediction and not overrides(model, Model.relation_query):
        raise EmbedlabError("`relation_prediction` works only with complex and distmult.")
    if settings.regulariser == "dura" and (model.projects or not isinstance(model.comparator, Dot)):
        raise EmbedlabError("`regulariser: dura` works only with complex, distmult and rescal.")


def dura_weight(settings: ResolvedSettings) -> float:
    """Return the weight of DURA's terms, which is 0 with any other regulariser."""
    return settings.regularisation if settings.regulariser == "dura" else 0.0


def add_terms(
    engine: Engine, settings: ResolvedSettings, batch: Batch, table: Tensor, gradients: Gradients
) -> tuple[Batch, Gradients]:
    """Return `gradients` with the terms that the settings ask for, and the batch that has its ids.

    Relation prediction gives every relation a gradient, so the batch then lists them all.
    """
    dura, relation_prediction = dura_weight(settings), settings.relation_prediction
    if not dura and not relation_prediction:
        return batch, gradients
    model, ids = engine.model, engine.tensor(batch.relations)
    anchors = engine.look_up("anchors", table, batch.anchors)
    answers = engine.look_up("answers", table, batch.answers)
    relations = engine.look_up("relations", engine.weights.relations, batch.relations)
    all_relations = engine.weights.relations.detach().requires_grad_()
    heads, tails = (anchors, answers) if batch.side is Side.TAIL else (answers, anchors)

    losses = anchors.new_zeros(())
    if dura:
        losses = losses + dura * query_norms(model, heads, relations, tails)
    if relation_prediction:
        relation_losses = relation_loss(model, heads, all_relations, tails, ids)
        losses = losses + relation_prediction * relation_losses
    loss = (engine.tensor(batch.weights) * losses).sum()

    anchor_grads, answer_grads, relation_grads, table_grads = torch.autograd.grad(
        loss, [anchors, answers, relations, all_relations], allow_unused=True
    )
    relation_grads = gradients.relations + (relation_grads if dura else 0)
    if relation_prediction:
        relation_grads = table_grads.index_add_(0, ids.flatten(), relation_grads.flatten(0, 1))
        batch = replace(batch, relations=np.arange(len(all_relations)))
    return batch, gradients._replace(
        loss=gradients.loss + loss.item(),
        anchors=gradients.anchors + anchor_grads,
        answers=gradients.answers + answer_grads,
        relations=relation_grads,
    )


def query_norms(model: Model, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
    """Return ‖hR‖² + ‖Rt‖² [chunks, n]. With the L2 penalty on entities, this is DURA.

    Zhang et al., 2020, "Duality-Induced Regularizer for Tensor Factorization Based Knowledge Graph
    Completion".
    """
    for_tails = model.query(heads, relations, Side.TAIL)
    for_heads = model.query(tails, relations, Side.HEAD)
    return (for_tails * for_tails + for_heads * for_heads).sum(-1)


def relation_loss(
    model: Model, heads: Tensor, all_relations: Tensor, tails: Tensor, true_ids: Tensor
) -> Tensor:
    """Return the cross-entropy [chunks, n] of each triple's relation, given its two entities.

    Chen et al., 2021, "Relation Prediction as an Auxiliary Training Objective for Improving
    Multi-Relational Graph Representations".
    """
    logits = model.relation_query(heads, tails).flatten(0, 1) @ all_relations.T
    return cross_entropy(logits, true_ids.flatten(), reduction="none").view_as(true_ids)
