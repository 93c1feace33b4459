"""The job behind `embedlab samples`."""

from pathlib import Path

from embedlab.core import kinds
from embedlab.core.manifest import write_manifest
from embedlab.core.settings import Settings
from embedlab.jobs.call import Call, Result
from embedlab.jobs.job import running
from embedlab.project.samples import write_sample


def samples(name: str, out: Path, call: Call) -> Result:
    with running("samples", Settings(), call, inputs={}, out=out, writes=kinds.SAMPLE) as job:
        job.run.settings({"name": name})
        write_sample(name, job.folder)
        write_manifest(job.folder, kinds.SAMPLE, name=name)
    return job.result
