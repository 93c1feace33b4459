"""The GPU code path, tested on a simulated second device, and also on CUDA if there is any."""

from contextlib import nullcontext

import pytest
import torch

from embedlab import EmbedlabError
from embedlab.kge import L1, Modulus, TrainSettings, evaluate, train
from embedlab.kge.models import comparators
from embedlab.kge.prediction import scoring
from embedlab.kge.prediction.queries import ASKED, Query
from embedlab.kge.training import memory_plan
from embedlab.numeric import tensors
from embedlab.training.devices import find_device
from tests.kge.graphs import VARIANTS, random_graph, random_model
from tests.kge.training import second_device

GRAPH = random_graph(entities=40, relations=3, triples=160, weighted=True)
BRIEF = {"dim": 8, "epochs": 2, "batch_size": 128, "negatives": 10, "dropout": 0.1}
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=[second_device.NAME, pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    with second_device.SecondDevice() if request.param != "cuda" else nullcontext():
        yield request.param


def test_the_stand_in_refuses_what_a_gpu_would():
    with second_device.SecondDevice():
        there = torch.ones(2).to(second_device.NAME)
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(2)
        with pytest.raises((RuntimeError, TypeError)):
            there.numpy()


def test_auto_picks_what_is_there():
    assert find_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize(
    ("table", "chosen"),
    [
        ("device", {"model": "complex", "optimiser": "adagrad"}),
        ("device", {"model": "protate", "loss": "adversarial", "averaging": 0}),
        ("device", {"model": "transr", "norm": 1}),
        ("memory", {"model": "rotate"}),
        ("file", {"model": "transh", "loss": "logistic", "optimiser": "adagrad"}),
    ],
)
@pytest.mark.parametrize("spare_bytes", [0, 2**26])
def test_training_agrees_with_the_cpu(device, table, chosen, spare_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "SPARE_BYTES", spare_bytes)
    expected = train(GRAPH, TrainSettings(**BRIEF, **chosen, engine="reference"))
    settings = TrainSettings(**BRIEF, **chosen, device=device, table=table, checkpoint_seconds=0)
    for _ in ("afresh", "from the first epoch's checkpoint"):
        model = train(GRAPH, settings, checkpoints=tmp_path)
        torch.testing.assert_close(
            model.weights.tensors(), expected.weights.tensors(), rtol=0, atol=5e-3
        )


@pytest.mark.parametrize(("name", "norm"), VARIANTS)
def test_ranks_and_predictions_agree_with_the_cpu(device, name, norm):
    model = random_model(GRAPH, name, norm=norm, reciprocal=True)
    queries = [Query(1, 2, ASKED), Query(1, ASKED, 3), Query(1, 2, 3)]
    found = []
    for where in ("cpu", device):
        options = {"device": where, "engine": "reference"}
        ranked = evaluate(model, GRAPH, splits=["test"], sample_candidates=30, **options)
        predictions = model.predictor(queries=3, **options).predict(queries, top=3)
        found.append((ranked.by_relation, [p.label for p in predictions]))
    assert found[0] == found[1]


@pytest.mark.parametrize(
    "comparator", [L1(), Modulus(), comparators.Phase(1.0)], ids=["l1", "modulus", "phase"]
)
@pytest.mark.parametrize("chunks", [1, 3])
def test_comparators_never_hold_every_term(comparator, chunks, monkeypatch):
    monkeypatch.setattr(comparators, "GPU_BLOCK_VALUES", 4 * 3 * 5 * 16)
    generator = torch.Generator().manual_seed(0)
    queries, candidates, score_grads = (
        torch.randn(shape, generator=generator)
        for shape in [(3, 5, 16), (chunks, 30, 16), (3, 5, 30)]
    )

    def with_gradients(compare, device):
        leaves = [
            rows.to(device).requires_grad_() for rows in (queries.clone(), candidates.clone())
        ]
        scores = compare(*leaves)
        return [
            t.cpu() for t in (scores, *torch.autograd.grad(scores, leaves, score_grads.to(device)))
        ]

    with second_device.SecondDevice() as stand_in:
        found = with_gradients(comparator.matrix, second_device.NAME)
    whole = with_gradients(lambda a, b: comparator.pairs(a[:, :, None], b[:, None]), "cpu")
    torch.testing.assert_close(found, whole)
    assert stand_in.largest <= 3 * 30 * 16 < 3 * 5 * 30 * 16


def test_a_table_too_large_for_the_gpu_stays_in_host_memory(monkeypatch, caplog):
    graph = random_graph(entities=50_000, relations=2, triples=100)
    settings = TrainSettings(dim=64, epochs=1, device=second_device.NAME, sample_candidates=9)
    monkeypatch.setattr(memory_plan, "free_gpu_memory", lambda device: 150e6)
    monkeypatch.setattr(scoring, "MAX_BLOCK_CANDIDATES", 500)  # Calibration scores every entity.
    with second_device.SecondDevice() as stand_in, caplog.at_level("INFO", "embedlab"):
        train(graph, settings)
        with pytest.raises(EmbedlabError, match=r"of GPU memory.*`table: memory`"):
            train(graph, settings.model_copy(update={"table": "device"}))
    assert "stays in host memory" in caplog.text
    assert stand_in.largest < 50_000
