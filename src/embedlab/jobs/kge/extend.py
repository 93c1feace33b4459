"""The `kge extend` job: add new entities to a model, save it and log the run."""

import time
from collections.abc import Sequence
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.io.profile import Profile
from embedlab.jobs.kge.settings import KgeExtendSettings
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.job import running
from embedlab.kge.extension import extend as extension
from embedlab.kge.trained import load


def extend(
    model: Path, facts: Sequence[Path], out: Path, settings: KgeExtendSettings, call: Call
) -> Result:
    """Write the model with the new entities to the folder `out`. `facts` may be empty."""
    sources = numbered("facts", facts)
    with running(
        "kge extend",
        settings,
        call,
        inputs={"model": model, **sources},
        out=out,
        writes=kinds.GRAPH_MODEL,
    ) as job:
        earlier = load(job.inputs["model"], model_class=settings.model_class, frozen=True)
        start, profile = time.perf_counter(), Profile()
        paths = [job.inputs[role] for role in sources]
        extended = extension.extend(
            earlier, paths or None, settings, reporter=job.reporter, profile=profile
        )
        job.result.metrics.update(extended.metrics)
        job.result.metrics["extend/seconds"] = time.perf_counter() - start
        job.record_profile(profile, with_result=True)
        job.run.settings(extended.provenance)
        extended.save(job.folder)
    return job.result
