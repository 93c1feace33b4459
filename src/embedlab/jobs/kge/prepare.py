"""The `kge prepare` job. It has a module of its own so that it runs without importing PyTorch."""

from collections.abc import Sequence
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.job import running
from embedlab.kge.data.graph import SPLITS
from embedlab.kge.data.prepare import read_graph
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.splits.hashing import leakage


def prepare(sources: Sequence[Path], out: Path, settings: PrepareSettings, call: Call) -> Result:
    """Read the graph in `sources`, save it to `out`, and record its profile, sizes and leakage."""
    inputs = numbered("source", sources)
    with running("kge prepare", settings, call, inputs=inputs, out=out, writes=kinds.GRAPH) as job:
        graph = read_graph([job.inputs[role] for role in inputs], settings)
        job.record_profile(graph.profile, with_result=True)
        graph.save(job.folder, settings=settings.portable())
        sizes = {f"{name}/triples": len(graph.split(name)) for name in SPLITS}
        job.result.metrics.update(
            entities=len(graph.labels.entities),
            relations=len(graph.labels.relations),
            triples=sum(sizes.values()),
            **sizes,
            **leakage(graph),
        )
    return job.result
