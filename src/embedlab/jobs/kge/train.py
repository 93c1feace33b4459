"""The `kge train` job: train a graph model, evaluate it, save it and log the run."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.errors import EmbedlabError
from embedlab.jobs.kge.common import (
    read_job_graph,
    record_evaluation,
    unused_settings,
)
from embedlab.jobs.kge.settings import KgeTrainSettings
from embedlab.jobs.kge.task import GraphTask
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import all_on_disk
from embedlab.jobs.runtime.job import running
from embedlab.jobs.training.plan import train_as_asked
from embedlab.kge.data.prepare import read_graph
from embedlab.kge.evaluation.evaluate import Evaluation, restriction_name
from embedlab.kge.trained import TrainedModel, load
from embedlab.project.root import state_folder
from embedlab.reporter import SILENT, Metrics
from embedlab.training.distributed.group import Group
from embedlab.training.distributed.launch import ranks

MAX_RELATION_METRICS = 100
"""With more relations than this, the MRR of each is not logged as a metric."""


def train(graph: Path, out: Path, settings: KgeTrainSettings, call: Call) -> Result | None:
    """Run the job. With several ranks, only rank 0 logs a run, writes `out` and has a result."""
    run_other_rank = partial(_run_other_rank, graph, out, settings)
    is_several = settings.searches or (settings.seeds or 1) > 1
    with ranks(settings.ranks, settings.device, run_other_rank) as group:
        if is_several and group.size > 1:
            raise EmbedlabError("a search or several `seeds` need a single rank.")
        if group.leads:
            return _run_rank_zero(graph, out, settings, call, group)
        run_other_rank(group)
        return None


def tune(graph: Path, out: Path, settings: KgeTrainSettings, call: Call) -> Result | None:
    """Run the job as a search, even if the settings ask for none."""
    return train(graph, out, settings.for_search(), call)


def _run_rank_zero(
    graph: Path, out: Path, settings: KgeTrainSettings, call: Call, group: Group
) -> Result:
    """Train as the only rank, or as the one that tracks the run and writes the output."""
    with running(
        "kge train",
        settings,
        call,
        inputs={"graph": graph},
        out=out,
        writes=kinds.GRAPH_MODEL,
        unlogged={"model", *unused_settings(graph), *settings.undecided},
    ) as job:
        data, earlier = read_job_graph(job, settings), _load_warm_start(job.inputs, settings)
        unlogged = unused_settings(graph)
        task = GraphTask(data, settings, earlier, group, unlogged, job.display, job.checkpoints)
        job.require_space(4 * (len(data.labels.entities) * task.resolve({}).dim + data.train.size))
        job.run.tag({"embedlab.ranks": str(group.size), "embedlab.table": settings.table})
        model = train_as_asked(job, task)
        evaluation = task.evaluation(model, job.reporter)
        model.save(job.folder)
        job.result.metrics.update(model.metrics)
        record_evaluation(job, evaluation, model)
        if len(data.labels.relations) <= MAX_RELATION_METRICS:
            job.run.results(_mrr_by_relation(evaluation))
    return job.result


def _run_other_rank(graph: Path, out: Path, settings: KgeTrainSettings, group: Group) -> None:
    """Take part in training, evaluating and saving, without writing or logging anything."""
    with all_on_disk({"graph": graph, **settings.files()}) as inputs:
        data, earlier = read_graph(inputs["graph"], settings), _load_warm_start(inputs, settings)
        task = GraphTask(data, settings, earlier, group, set())
        model = task.train({}, SILENT, state_folder())
        task.evaluation(model)
        model.save(out)


def _load_warm_start(inputs: Mapping[str, Path], settings: KgeTrainSettings) -> TrainedModel | None:
    """Load the model that `init_from` names, if there is one."""
    if not settings.init_from:
        return None
    model_class = settings.model if "model_code" in inputs else None
    return load(inputs["init_from"], model_class=model_class, frozen=True)


def _mrr_by_relation(evaluation: Evaluation) -> Metrics:
    """Return each relation's MRR, under the metric name that `evaluate --relations` gives it.

    Training runs can then be sorted by those metrics too.
    """
    return {
        f"{row['split']}{restriction_name(None, [row['relation']])}/mrr": row["mrr"]
        for row in evaluation.by_relation
        if row["relation"] is not None and row["direction"] == "both"
    }
