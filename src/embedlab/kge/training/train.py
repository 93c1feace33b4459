"""Setting up the training of a graph model, and running it to the end."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

import torch

from embedlab.artifacts.atomic import atomic_file, scratch_folder
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json, write_json
from embedlab.jit.compiler import Floats
from embedlab.kge.data.graph import Graph
from embedlab.kge.engines import engine_for
from embedlab.kge.models.base import Model
from embedlab.kge.models.builtin import build, check_trainable
from embedlab.kge.models.weights import Weights
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.probabilities.calibrate import calibrate
from embedlab.kge.settings import ResolvedSettings, TrainSettings
from embedlab.kge.trained import TrainedModel
from embedlab.kge.training import warm_start
from embedlab.kge.training.distributed import DistributedTrainer
from embedlab.kge.training.hogwild import Workers, start_workers
from embedlab.kge.training.memory_plan import choose_placement
from embedlab.kge.training.pilots import run_pilots
from embedlab.kge.training.recipes import Choices, cold_start_learning_rates, resolve_settings
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.step import GroupTrainer, Trainer, initial_state
from embedlab.kge.training.trainee import SHARDED, GraphTrainee
from embedlab.kge.training.triple_terms import check_terms
from embedlab.numeric.memmap import row_blocks
from embedlab.numeric.precision import float32_by_default
from embedlab.reporter import SILENT, Reporter
from embedlab.training.devices import find_device
from embedlab.training.distributed.group import ALONE, Group
from embedlab.training.loop import fit


def train(
    graph: Graph,
    settings: TrainSettings | None = None,
    *,
    init_from: TrainedModel | None = None,
    reporter: Reporter = SILENT,
    checkpoints: str | os.PathLike[str] | None = None,
) -> TrainedModel:
    """Train until the validation MRR stops rising, and return the model with the best weights.

    `init_from` gives a warm start: labels that it knows start from its embeddings, and new labels
    are always trained. Its names and descriptions are kept where the graph has none.

    `checkpoints` is a folder for this training alone. An interrupted training resumes from it, and
    the temporary files of large tables are stored there too.
    """
    folder = None if checkpoints is None else Path(checkpoints)
    settings = settings or TrainSettings()
    pilots = partial(pilot_on_ranks, ALONE, graph, settings, reporter, folder)
    resolved = resolve_settings(settings, graph, init_from, pilots)
    return train_on_ranks(ALONE, graph, resolved, init_from, reporter, folder)


def pilot_on_ranks(
    group: Group,
    graph: Graph,
    settings: TrainSettings,
    reporter: Reporter = SILENT,
    checkpoints: Path | None = None,
) -> Choices:
    """Return the choices of pilot trainings, which rank 0 runs for every rank of `group`.

    They are kept in `checkpoints`. Rounding could tip a close choice if training resumes with other
    threads, and the checkpoint would then no longer fit.
    """
    _checked_model(graph, resolve_settings(settings, graph), group)  # A mistake is told at once.
    if not group.leads:
        return group.leaders({})
    path = checkpoints / f"pilots-{_digest(graph)[:16]}.json" if checkpoints else None
    if path and path.exists():
        saved: Choices = read_json(path, Choices)
        return group.leaders(saved)

    def train_pilot(graph: Graph, settings: ResolvedSettings, reporter: Reporter) -> None:
        with scratch_folder(checkpoints) as folder:  # It takes the files of large tables.
            train_on_ranks(ALONE, graph, settings, None, reporter, folder, calibrated=False)

    choices = run_pilots(graph, settings, train_pilot, reporter)
    if path:
        # Like a checkpoint that cannot be saved, this must not end the training.
        with suppress(EmbedlabError, OSError), atomic_file(path) as unfinished:
            write_json(unfinished, choices)
    return group.leaders(choices)


@float32_by_default()
def train_on_ranks(
    group: Group,
    graph: Graph,
    settings: ResolvedSettings,
    init_from: TrainedModel | None = None,
    reporter: Reporter = SILENT,
    checkpoints: Path | None = None,
    *,
    calibrated: bool = True,
) -> TrainedModel:
    """Train as one rank of `group`, which may be a single process.

    Every rank makes the same call, and gets a model with its own shard of the entities. A model
    that only has to rank, as in a search's trial, need not be `calibrated`.
    """
    device, folder = find_device(settings.device), checkpoints or Path(tempfile.gettempdir())
    model = _checked_model(graph, settings, group)
    placement = choose_placement(graph, model, settings, device, group, folder)
    file_in = folder if placement == "file" else None
    sampler = Sampler(graph, settings, by_relation=model.by_relation)
    weights = Weights.initial(
        model,
        len(graph.labels.entities),
        len(graph.labels.relations),
        reciprocal=settings.reciprocal,
        seed=settings.seed,
        group=group,
        file_in=file_in,
    )

    learnt, held_out, valid = [graph.train], graph.held_out(), graph.valid
    rate_factors, retracted = {}, graph.train[:0]
    if init_from is not None:
        warm_start.copy_embeddings(weights, graph.labels, init_from)
        rate_factors = warm_start.new_row_rate_factors(
            weights, graph.labels, init_from, settings, cold_start_learning_rates(settings)
        )
        # Triples that the earlier model was trained on no longer count as held out.
        leaked = warm_start.learnt_by(init_from, held_out, graph.labels)
        learnt, held_out = [graph.train, held_out[leaked]], held_out[~leaked]
        valid = valid[~warm_start.learnt_by(init_from, valid, graph.labels)]
        retracted = warm_start.retracted(init_from, graph)
    weights = weights.to(device) if placement == "device" else weights.computed_on(device)

    with _start_trainer(weights, sampler, settings, rate_factors, file_in) as trainer:
        del weights  # Hogwild workers share a copy, so the original can be freed
        trainee = GraphTrainee(trainer, sampler, graph, valid, retracted, settings, folder)
        metrics = fit(
            trainee,
            settings,
            reporter,
            checkpoints,
            validate_every=settings.validate_every,
            # Validation may not cover new data, so the initial weights may only win without any.
            validate_start=init_from is not None and not warm_start.has_new_data(graph, init_from),
            group=group,
            sharded=SHARDED,
            data=_digest(graph) if checkpoints and group.leads else "",
        )
    if group.size > 1:
        sent_bytes, examples = group.total(trainee.sent_bytes, trainee.trained_examples)
        metrics["train/sent_bytes_per_triple"] = sent_bytes / examples
    result = trainee.result.to(torch.device("cpu"))
    calibration = None
    if calibrated:
        scorer = Scorer(engine_for(result.computed_on(device), settings.engine))
        shortlister = Shortlister(scorer, KnownFacts(graph.labels, learnt, [retracted]))
        calibration = calibrate(shortlister, valid, graph.false_facts)
    recorded = settings.model_dump(mode="json", include=set(TrainSettings.model_fields))
    labels = graph.labels if init_from is None else graph.labels.with_texts_of(init_from.labels)
    return TrainedModel(
        result,
        labels,
        learnt,
        held_out,
        recorded,
        metrics,
        graph.false_facts,
        retracted,
        calibration,
        symmetric=graph.symmetric,
    )


def _checked_model(graph: Graph, settings: ResolvedSettings, group: Group) -> Model:
    """Build the model, and raise an error if it cannot be trained with these settings."""
    _check_parallelism(graph, settings, find_device(settings.device), group)
    model = build(settings.model, settings.dim, norm=settings.norm or 2, margin=settings.margin)
    check_trainable(model, settings.model)
    check_terms(model, settings)
    return model


def _start_trainer(
    weights: Weights,
    sampler: Sampler,
    settings: ResolvedSettings,
    rate_factors: Mapping[str, Floats],
    file_in: Path | None,
) -> AbstractContextManager[Trainer | Workers]:
    """Return what takes the steps: Hogwild workers, one of several ranks, or this process alone."""
    if settings.workers > 1:
        return start_workers(weights, sampler, settings, rate_factors, file_in)
    trainer_class = DistributedTrainer if weights.group.size > 1 else GroupTrainer
    state = initial_state(weights, settings, file_in)
    trainer = trainer_class(weights, sampler, settings, rate_factors, state)
    trainer.load_kernels()
    return nullcontext(trainer)


def _digest(graph: Graph) -> str:
    """Hash the training data, so that another graph of the same size cannot use its checkpoint."""
    digest = hashlib.sha256()
    for array in (graph.train, graph.valid, graph.triple_weights):
        if array is not None:
            for _, block in row_blocks(array):
                digest.update(block.tobytes())
    return digest.hexdigest()


def _check_parallelism(
    graph: Graph, settings: ResolvedSettings, device: torch.device, group: Group
) -> None:
    """Raise an error if the workers, the device and the ranks cannot train together."""
    if settings.workers > 1 and (device.type != "cpu" or group.size > 1):
        raise EmbedlabError(
            "`workers` share one table on the CPU. With a GPU or several ranks, leave it at 1."
        )
    entities = len(graph.labels.entities)
    if entities < group.size:
        raise EmbedlabError(
            f"{group.size} ranks cannot share {entities} entities. Use fewer ranks."
        )
    if group.size > 1:
        sample = graph.train[:: 1 + len(graph.train) // 100].tolist()
        summary = [settings.model_dump(), entities, len(graph.train), len(graph.valid), sample]
        if group.any(group.leaders(summary) != summary):
            raise EmbedlabError(
                "the ranks differ in their graph or settings. Give every rank the same ones."
            )
