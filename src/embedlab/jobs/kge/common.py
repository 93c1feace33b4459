"""What the jobs that train, evaluate and import graph models have in common."""

from collections.abc import Mapping
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import kind_of
from embedlab.artifacts.paired_scores import paired_tags
from embedlab.jobs.kge.report import write_report
from embedlab.jobs.runtime.job import Job
from embedlab.kge.data.graph import Graph
from embedlab.kge.data.prepare import read_graph
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.splits.hashing import leakage
from embedlab.kge.evaluation.evaluate import Evaluation
from embedlab.kge.evaluation.plots import draw_by_relation, draw_reliability
from embedlab.kge.trained import TrainedModel

RANKING_SETTINGS = {"device", "engine", "sample_candidates", "sample_queries"}
"""The settings that are passed on to `kge.evaluate`."""


def read_job_graph(job: Job, settings: PrepareSettings) -> Graph:
    """Read the job's `graph` input, which may be a prepared graph or raw files."""
    graph = read_graph(job.inputs["graph"], settings)
    job.record_profile(graph.profile)
    if kind_of(job.inputs["graph"]) != kinds.GRAPH:
        leakage(graph)  # warns about test leakage, as `prepare` would have
    return graph


def unused_settings(graph: Path) -> set[str]:
    """Return the settings that must not be logged: those of `prepare`, for a prepared graph."""
    return set(PrepareSettings.model_fields) if kind_of(graph) == kinds.GRAPH else set()


def record_evaluation(
    job: Job,
    evaluation: Evaluation,
    model: TrainedModel,
    importances: Mapping[str, float] | None = None,
) -> None:
    """Add the metrics to the job's result, and attach the tables, the plots and the report."""
    job.result.metrics.update(evaluation.metrics)
    job.record_scored("graph", evaluation.fingerprints)
    job.run.tag(paired_tags(evaluation.buckets))
    for name in ("by_relation", "by_degree", "reliability"):
        job.save_table(name, getattr(evaluation, name))
    if evaluation.reliability:
        draw_reliability(evaluation.reliability, job.attachments / "reliability.png")
    if evaluation.by_relation:
        write_report(job.attachments, evaluation, model, importances or {})
        draw_by_relation(evaluation.by_relation, job.attachments / "by_relation.png")
