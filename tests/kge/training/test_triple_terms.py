"""Test relation prediction and DURA against their formulas, in complex arithmetic."""

import pytest
import torch

from embedlab import EmbedlabError, kge
from embedlab.kge.models.base import Side
from embedlab.kge.training.triple_terms import add_terms
from tests.kge.engines.test_engines import GRAPH, gradients_of, trainers


def as_numbers(table, model):
    return torch.complex(*table.chunk(2, dim=-1)) if model == "complex" else table


def table_gradients(trainer, batch, gradients):
    entities = trainer.entities.sum_gradients(batch.entity_ids, gradients.entities, 90)
    rows = len(trainer.weights.relations)
    return entities, trainer.relations.sum_gradients([batch.relations], [gradients.relations], rows)


@pytest.mark.parametrize("model", ["complex", "distmult"])
@pytest.mark.parametrize(("reciprocal", "weight"), [(True, 2.0), (False, 0.5), (True, None)])
def test_a_step_has_the_gradient_of_the_formulas(model, reciprocal, weight):
    shared = {"model": model, "reciprocal": reciprocal}
    plain, _, batches = trainers(**shared, regularisation=0)
    *both, _ = trainers(
        **shared, regulariser="dura", regularisation=0.3, relation_prediction=weight
    )
    for batch in batches:
        tables = [t.clone().requires_grad_() for t in plain.weights.tensors().values()][:2]
        entities, relations = (as_numbers(table, model) for table in tables)
        h, r, t = entities[batch.anchors], relations[batch.relations], entities[batch.answers]
        if batch.side is Side.HEAD:
            h, t = t, h
        losses = 0.3 * sum((x.abs() ** 2).sum(-1) for x in (h, t, h * r, t * r))
        scores = torch.einsum("cnd,rd,cnd->cnr", h, relations, t.conj()).real
        true_scores = (h * r * t.conj()).sum(-1).real
        losses = losses + (weight or 0) * (scores.logsumexp(-1) - true_scores)
        added = (torch.from_numpy(batch.weights) * losses).sum()
        without = gradients_of(plain, batch)
        parts = table_gradients(plain, batch, without), torch.autograd.grad(added, tables)
        expected = [first + second for first, second in zip(*parts, strict=True)]
        for trainer in both:
            own, table = gradients_of(trainer, batch), trainer.weights.entities
            listed, found = add_terms(trainer.engine, trainer.settings, batch, table, own)
            assert found.loss == pytest.approx(without.loss + added.item(), rel=1e-4)
            ours = table_gradients(trainer, listed, found)
            torch.testing.assert_close(list(ours), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{"model": "rescal", "relation_prediction": 1}, {"model": "transe", "regulariser": "dura"}],
)
def test_a_model_without_such_a_term_is_refused(settings):
    with pytest.raises(EmbedlabError, match="works only with complex"):
        kge.train(GRAPH, kge.TrainSettings(**settings))
