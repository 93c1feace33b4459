"""Speed and memory of the graph engine, beside plain autograd, PyKEEN and the matrix product.

python benchmarks/kge_speed.py [training] [softmax] [others] [ranking] [footprint]
"""

import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from embedlab import kge
from embedlab.kge.engines import engine_for
from embedlab.kge.evaluation.ranking import Ranker
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.training.recipes import resolve_settings
from embedlab.kge.training.sampling import Sampler
from harness import header, reference_data, row, run_embedlab, seconds

DIM, BATCH, NEGATIVES = 200, 1024, 64
PLAIN = {"dim": DIM, "regularisation": 0, "dropout": 0, "averaging": 0, "learning_rate": 0.1}
STANDARD = PLAIN | {
    "loss": "adversarial",
    "batch_size": BATCH,
    "negatives": NEGATIVES,
    "chunk_size": 64,
}
ROUNDS = 3

GRAPH = kge.read_graph(reference_data("graphs", "wn18rr"))
UNVALIDATED = replace(GRAPH, valid=GRAPH.valid[:0])


def product_seconds(rows, inner, columns, repeats):
    """Return the time of a float32 matrix product, in the faster of NumPy and PyTorch."""
    a, b, out = torch.randn(rows, inner), torch.randn(columns, inner), torch.zeros(rows, columns)
    by_torch = seconds(lambda: torch.mm(a, b.T, out=out), repeats)
    by_numpy = seconds(lambda: np.dot(a.numpy(), b.numpy().T, out=out.numpy()), repeats)
    time.sleep(0.3)  # BLAS threads spin for a while
    return min(by_torch, by_numpy)


def product_rate():
    """Return this machine's FLOP/s on a large matrix product, which limits training speed."""
    return 2 * 2048**3 / product_seconds(2048, 2048, 2048, repeats=3)


def positives_per_second(duration=1.5, **settings):
    chosen = kge.TrainSettings(**settings, epochs=10**6, validate_every=10**6, max_seconds=duration)
    return kge.train(UNVALIDATED, chosen).metrics["train/triples_per_second"]


def side_by_side(*measures):
    """Return the median of each measure. They run in turns, so that all meet the same noise."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(values) for values in zip(*rounds, strict=True)]


def engines(settings):
    """Return functions that measure the compiled and the reference engine with `settings`."""
    return (
        lambda: positives_per_second(**settings),
        lambda: positives_per_second(0.7, **settings, engine="reference"),
    )


def pykeen_model(name, norm, triples):
    """Build PyKEEN's model of the same size, without the constraints and penalties it adds."""
    from pykeen import losses, models
    from pykeen.triples import CoreTriplesFactory

    for name_of_logger in ("pykeen", "torch_max_mem"):
        logging.getLogger(name_of_logger).setLevel(logging.ERROR)
    sizes = len(GRAPH.labels.entities), len(GRAPH.labels.relations)
    factory = CoreTriplesFactory.create(torch.from_numpy(triples).long(), *sizes)
    options = {
        "distmult": {"embedding_dim": DIM, "regularizer": None, "entity_constrainer": None},
        "complex": {"embedding_dim": DIM // 2, "regularizer": None},
        "transe": {"embedding_dim": DIM, "scoring_fct_norm": norm, "entity_constrainer": None},
        "rotate": {"embedding_dim": DIM // 2},
    }[name]
    common = {"triples_factory": factory, "loss": losses.NSSALoss(), "random_seed": 0}
    return models.model_resolver.make(name, options | common), factory


def pykeen_positives_per_second(name, norm):
    from pykeen.training import SLCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback

    class Clock(TrainingCallback):
        def post_batch(self, *_, **__):
            ends.append(time.perf_counter())

    ends = []
    model, factory = pykeen_model(
        name, norm, np.random.default_rng(0).permutation(GRAPH.train)[: 9 * BATCH]
    )
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=factory,
        optimizer="adagrad",
        negative_sampler_kwargs={"num_negs_per_pos": NEGATIVES},
        automatic_memory_optimization=False,
    )
    loop.train(factory, num_epochs=1, batch_size=BATCH, use_tqdm=False, callbacks=Clock())
    return BATCH / statistics.median(np.diff(ends))


def pykeen_ranking_seconds(name, sample=24):
    """Time PyKEEN's ranking on a sample of the test set, and scale that to all of it."""
    from pykeen.evaluation import RankBasedEvaluator

    model, _ = pykeen_model(name, 2, GRAPH.train)
    test, known = (torch.from_numpy(t).long() for t in (GRAPH.test[:sample], GRAPH.facts()))
    options = {"additional_filter_triples": [known], "batch_size": 8, "use_tqdm": False}
    spent = seconds(lambda: RankBasedEvaluator().evaluate(model, test, **options))
    return spent * len(GRAPH.test) / sample


def label(name, norm):
    return f"{name} L{norm}" if name.startswith("trans") else name


def training():
    """Print the training speed of the common models with the adversarial loss, beside PyKEEN."""
    rows = []
    header("Model", "Compiled", "`workers: 2`", "Reference", "PyKEEN", "Limit")
    for name, norm in [
        ("distmult", None),
        ("complex", None),
        ("transe", 2),
        ("transe", 1),
        ("rotate", None),
    ]:
        settings = STANDARD | {"model": name, "norm": norm}
        hogwild = partial(positives_per_second, **settings, workers=2)
        ours, plain, both, rate = side_by_side(*engines(settings), hogwild, product_rate)
        peer, limit = pykeen_positives_per_second(name, norm), rate / (6 * DIM * NEGATIVES)
        row(label(name, norm), *(f"{speed:,.0f}" for speed in (ours, both, plain, peer, limit)))
        shares = f"{ours / limit:.0%}", f"{both / limit:.0%}"
        rows.append((label(name, norm), *shares, f"{ours / plain:.1f}", f"{ours / peer:.0f}"))
    header("Model", "Of the limit", "With `workers: 2`", "× reference", "× PyKEEN")
    for cells in rows:
        row(*cells)


def softmax():
    """Print the training speed with the default loss, a sampled softmax."""
    settings = PLAIN | {"loss": "softmax", "batch_size": 512, "negatives": 256}
    sampler = Sampler(
        GRAPH, resolve_settings(kge.TrainSettings(**settings), GRAPH), by_relation=False
    )
    candidates = statistics.mean(batch.negatives.shape[1] for batch in sampler.draw(1, 0).batches())
    ours, plain, rate = side_by_side(*engines(settings), product_rate)
    limit = rate / (6 * DIM * candidates)
    header("Model", "Candidates", "Compiled", "Reference", "Limit", "Of the limit", "GFLOP/s")
    figures = (f"{figure:,.0f}" for figure in (candidates, ours, plain, limit))
    row("complex", *figures, f"{ours / limit:.0%}", f"{rate / 1e9:.0f}")


def others():
    """Print the training speed of the remaining models, on both engines."""
    header("Model", "Compiled", "Reference", "× reference")
    projecting = [(name, norm) for name in ("transh", "transr", "transd") for norm in (2, 1)]
    for name, norm in [("protate", None), ("rescal", None), *projecting]:
        ours, plain = side_by_side(*engines(STANDARD | {"model": name, "norm": norm}))
        row(label(name, norm), f"{ours:,.0f}", f"{plain:,.0f}", f"{ours / plain:.1f}")


def ranking():
    """Print the time to rank the test set, beside a bare matrix product and PyKEEN.

    `evaluate` ranks too, and adds the intervals, the baseline and the fingerprints.
    """
    queries, entities = 2 * len(GRAPH.test), len(GRAPH.labels.entities)
    header("Model", "Bare product", "Ranking", "`evaluate`", "PyKEEN", "PyKEEN ÷ `evaluate`")
    for name in ("distmult", "complex", "transe", "rotate"):
        model = kge.train(UNVALIDATED, kge.TrainSettings(**STANDARD, model=name, epochs=1))
        ranker = Ranker(Scorer(engine_for(model.weights, None)), [GRAPH.facts()])
        bare, ranked, evaluated = side_by_side(
            lambda: product_seconds(queries // 4, DIM, entities, repeats=1) * 4,
            partial(seconds, partial(ranker.rank, GRAPH.test)),
            partial(seconds, partial(kge.evaluate, model, GRAPH, splits=["test"])),
        )
        peer = pykeen_ranking_seconds(name)
        ours = (f"{each:.2f} s: {each / bare:.1f}×" for each in (ranked, evaluated))
        row(label(name, 2), f"{bare:.2f} s", *ours, f"{peer:.0f} s", f"{peer / evaluated:.0f}")


def command_seconds(folder, *arguments, repeats=1, **variables):
    """Return the time of a whole command, run in `folder` with these environment `variables`."""
    command = [sys.executable, "-m", "embedlab_cli", *map(str, arguments)]
    options = {"cwd": folder, "env": os.environ | variables, "capture_output": True}
    return seconds(lambda: subprocess.run(command, check=True, **options), repeats)


def torch_import_seconds():
    """Return the time of a process that imports PyTorch, with no garbage collection or clean-up."""
    program = "import gc, os; gc.disable(); import torch; os._exit(0)"
    return seconds(lambda: subprocess.run([sys.executable, "-c", program], check=True))


def footprint():
    """Print the peak memory of `kge train`, and the start-up times of the command line."""
    graph = reference_data("graphs", "wn18rr")
    train = ["kge", "train", graph, "--out", "m", "--epochs", 3, "-S", "checkpoint_seconds=0"]
    with tempfile.TemporaryDirectory() as folder:
        command = partial(command_seconds, folder)
        brief = "kge", "train", reference_data("graphs", "umls"), "--out", "m", "--epochs", 1
        query = "kge", "predict", "m", "--head", "virus", "--relation", "causes"
        command(*brief)  # This makes the MLflow store.
        compiling = command(*brief, NUMBA_CACHE_DIR=f"{folder}/kernels") - command(*brief)
        start_up, predicting, importing = side_by_side(
            partial(command, "--help"), partial(command, *query), torch_import_seconds
        )
    header("Measure", "Result")
    row("Peak memory of `kge train` on WN18RR", f"{run_embedlab(*train) / 1e6:.0f} MB")
    row("`embedlab --help`", f"{start_up:.2f} s")
    row("`kge predict` for one query on UMLS, the whole command", f"{predicting:.1f} s")
    row("Importing PyTorch, and nothing else", f"{importing:.1f} s")
    row("Compiling, in the first `kge train`", f"{compiling:.0f} s")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="pykeen|torch")
    parts = {part.__name__: part for part in (training, softmax, others, ranking, footprint)}
    for name in sys.argv[1:] or parts:
        parts[name]()
