"""The reference engine, which the compiled engine is tested against."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from embedlab.kge.engines.base import Engine, Gradients, Queries
from embedlab.kge.models.losses import EXCLUDED, Objective, loss_of_rows, penalty_of_rows
from embedlab.kge.training.batches import Batch


class ReferenceEngine(Engine):
    """Computes everything with plain PyTorch autograd, on any device."""

    name = "reference"

    def look_up(self, name: str, table: Tensor, ids: NDArray[Any]) -> Tensor:
        rows = torch.nn.functional.embedding(torch.from_numpy(ids).to(table.device), table)
        return rows.to(self.device).requires_grad_()

    def loss_and_gradients(
        self, batch: Batch, queries: Queries, entity_table: Tensor, objective: Objective
    ) -> Gradients:
        model, anchors, relations = self.model, queries.anchors, queries.relations
        answers = self.look_up("answers", entity_table, batch.answers)
        negatives = self.look_up("negatives", entity_table, batch.negatives)
        scale = self.weights.scale.clone().requires_grad_()

        # Scores: [chunks, n] for the true answers, and [chunks, n, m] for the negatives.
        positive = model.comparator.pairs(queries.vectors, model.targets(answers, relations))
        negative = model.comparator.matrix(queries.vectors, model.targets(negatives, relations))
        positive = model.offset + scale * positive
        negative = self._apply_logq_correction(model.offset + scale * negative, batch)

        # The loss of each example, with the regulariser on its three embeddings.
        losses = loss_of_rows(objective.loss, positive, negative)
        for penalty, rows in (
            (objective.entity_penalty, anchors),
            (objective.entity_penalty, answers),
            (objective.relation_penalty, relations),
        ):
            if penalty.strength:
                losses = losses + penalty_of_rows(penalty, rows)
        loss = (self.tensor(batch.weights) * losses).sum()

        leaves = (anchors, answers, negatives, relations, scale)
        anchor_grads, answer_grads, negative_grads, relation_grads, scale_grad = (
            torch.autograd.grad(loss, leaves, materialize_grads=True)
        )
        return Gradients(
            loss.item(),
            anchor_grads,
            answer_grads,
            negative_grads,
            relation_grads,
            scale_grad.item(),
        )

    def similarities(self, candidates: Tensor, queries: Tensor) -> Tensor:
        return self.model.comparator.matrix(queries, candidates).T

    def count(self, scores: Tensor, true_scores: Tensor) -> Tensor:
        comparisons = (torch.gt, torch.eq, torch.lt)
        return torch.stack([compare(scores, true_scores).sum(0) for compare in comparisons])

    def _apply_logq_correction(self, logits: Tensor, batch: Batch) -> Tensor:
        """Correct the negatives' logits [chunks, n, m] for sampling, and mask the true answers."""
        if batch.corrections is None or batch.query_columns is None:
            return logits
        columns = torch.arange(logits.shape[-1], device=logits.device)
        is_anchor, is_answer = (self.tensor(batch.query_columns)[..., None] == columns).unbind(-2)
        logits = logits + self.tensor(batch.corrections)[:, None] * ~is_anchor
        return logits.masked_fill(is_answer, EXCLUDED)
