"""The `kge import` job: convert a DGL-KE checkpoint to a model."""

from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.jobs.kge.common import read_job_graph
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.job import running
from embedlab.kge import dglke
from embedlab.kge.data.settings import PrepareSettings


def import_dglke(
    checkpoint: Path, graph: Path, out: Path, settings: PrepareSettings, call: Call
) -> Result:
    """Save `checkpoint` as a model in `out`. `graph` supplies the labels and the known facts."""
    inputs = {"checkpoint": checkpoint, "graph": graph}
    with running(
        "kge import", settings, call, inputs=inputs, out=out, writes=kinds.GRAPH_MODEL
    ) as job:
        data = read_job_graph(job, settings)
        model = dglke.import_dglke(job.inputs["checkpoint"], data)
        job.run.settings(model.settings)
        model.save(job.folder)
        job.result.metrics.update(
            entities=len(data.labels.entities), relations=len(data.labels.relations)
        )
    return job.result
