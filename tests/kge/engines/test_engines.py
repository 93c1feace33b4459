"""The compiled engine must give the same results as plain autograd."""

import numpy as np
import pytest
import torch

from embedlab.kge.models.base import Side
from embedlab.kge.models.builtin import model_class
from embedlab.kge.models.weights import Weights
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.settings import TrainSettings
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.step import GroupTrainer
from tests.kge.graphs import VARIANTS, random_graph

pytestmark = pytest.mark.usefixtures("two_threads")

GRAPH = random_graph(entities=90, relations=4, triples=400, weighted=True)


def trainers(**chosen):
    """Return a trainer for each engine, with equal weights, and some batches."""
    values = {
        "dim": 44,
        "batch_size": 45,
        "chunk_size": 15,
        "negatives": 21,
        "margin": 3,
        "seed": 3,
    }
    norm = chosen.pop("norm", 2)
    settings = resolve_settings(TrainSettings(**values | {"learning_rate": 0.05} | chosen), GRAPH)
    model = model_class(settings.model)(settings.dim, norm=norm, margin=settings.margin)
    weights = Weights.initial(model, 90, 4, reciprocal=settings.reciprocal, seed=1)
    generator = torch.Generator().manual_seed(2)
    for table in (weights.entities, weights.relations):
        table.uniform_(-0.5, 0.5, generator=generator)
    sampler = Sampler(GRAPH, settings, by_relation=model.by_relation)
    pair = [
        GroupTrainer(
            weights.with_tensors(*map(torch.clone, weights.tensors().values())),
            sampler,
            settings.model_copy(update={"engine": engine}),
        )
        for engine in ("compiled", "reference")
    ]
    batches = list(sampler.draw(1, 0).batches())
    return *pair, [*batches[:2], batches[-1]]


def gradients_of(trainer, batch):
    return trainer.engine.gradients(batch, trainer.weights.entities, trainer.objective)


def assert_same_steps(compiled, reference, batches):
    for batch in batches:
        ours, theirs = gradients_of(compiled, batch), gradients_of(reference, batch)
        assert ours.loss == pytest.approx(theirs.loss, rel=1e-4)
        assert ours.scale == pytest.approx(theirs.scale, rel=1e-3, abs=1e-2)
        for found, expected in zip(ours[1:-1], theirs[1:-1], strict=True):
            size = max(expected.abs().max().item(), 1)
            torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-4 * size)
    before = reference.weights.entities.clone()
    for trainer in (compiled, reference):
        # Adagrad's first step would blow rounding errors in tiny gradients up to full size.
        for sums in trainer.state.values():
            sums.fill_(0.01)
        trainer.step(batches[0], trainer.weights.entities)
    assert not torch.equal(before, reference.weights.entities)
    torch.testing.assert_close(
        compiled.weights.tensors(), reference.weights.tensors(), rtol=0, atol=1e-4
    )
    torch.testing.assert_close(compiled.state, reference.state, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("loss", ["softmax", "adversarial", "logistic", "margin"])
@pytest.mark.parametrize(("model", "norm"), VARIANTS)
def test_gradients_and_updates_agree(model, norm, loss):
    assert_same_steps(*trainers(model=model, norm=norm, loss=loss, regularisation=0, dropout=0))


@pytest.mark.parametrize("regulariser", ["n3", "l1", "l2", "l3"])
@pytest.mark.parametrize("model", ["complex", "transe", "rotate", "rescal", "transh", "protate"])
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_regularised_steps_agree(model, regulariser, dropout):
    chosen = {"regulariser": regulariser, "regularisation": 0.2, "dropout": dropout}
    assert_same_steps(*trainers(model=model, reciprocal=False, **chosen))


@pytest.mark.parametrize("model", ["complex", "distmult", "transe"])
@pytest.mark.parametrize(
    "chosen",
    [
        {"regularisation": 0.1, "dropout": 0.2},
        {"reciprocal": False, "negatives": 90},
        {"loss": "adversarial", "dropout": 0.2, "optimiser": "adagrad"},
        {"batch_size": 700, "negatives": 5},  # This has two chunks, each with its own softmax.
        # These sizes span several blocks of each matrix product, and leave a short last batch.
        {"dim": 530, "batch_size": 600, "negatives": 300, "loss": "logistic", "chunk_size": 300},
    ],
)
def test_a_compiled_group_takes_the_reference_engines_steps(model, chosen):
    assert_same_groups(*trainers(model=model, **chosen)[:2])


@pytest.mark.parametrize("model", ["complex", "distmult"])
@pytest.mark.parametrize(
    "chosen",
    [
        {"regularisation": 0.1, "dropout": 0.2, "optimiser": "adagrad"},
        {"reciprocal": False, "loss": "adversarial", "negatives": 2},
        {"batch_size": 700, "answer_weighting": 0.5},
    ],
)
def test_a_compiled_group_predicts_relations_as_autograd_does(model, chosen):
    assert_same_groups(*trainers(model=model, relation_prediction=0.7, **chosen)[:2])


def assert_same_groups(compiled, reference):
    results = []
    for trainer in (compiled, reference):
        for sums in trainer.state.values():
            sums.fill_(0.01)
        results.append([work for epoch in (1, 2) for work in trainer.train(epoch, [0])])
    np.testing.assert_allclose(*results, rtol=1e-4)
    torch.testing.assert_close(
        compiled.weights.tensors(), reference.weights.tensors(), rtol=0, atol=1e-4
    )


@pytest.mark.parametrize(("model", "norm"), VARIANTS)
def test_scores_agree(model, norm):
    *pair, _ = trainers(model=model, norm=norm)
    anchors, relations = np.arange(40), np.arange(40) % 4
    for side in Side:
        ours, theirs = (
            torch.cat(
                [
                    values.clone()
                    for _, values in Scorer(trainer.engine)
                    .ask(anchors, relations, side)
                    .against(trainer.weights.entities)
                ],
                1,
            )
            for trainer in pair
        )
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
