"""The job behind `seedot fix`, which updates a SeeDot program from a model and its data."""

import shutil
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from embedlab.arrays import in_place, normalising
from embedlab.arrays.data.dataset import Dataset, leakage_flags
from embedlab.arrays.normalising import Statistics
from embedlab.arrays.seedot.fix import Fix, fix_program, match_training_scale
from embedlab.arrays.seedot.program import read_program
from embedlab.arrays.settings import SeedotSettings
from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import atomic_file
from embedlab.artifacts.manifest import write_manifest
from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import all_on_disk, is_mlflow_uri
from embedlab.jobs.runtime.job import Job, running

PROGRAM = "input.sd"


@dataclass(frozen=True)
class _Plan:
    """Everything that will be written. It is computed first, so an error changes no file."""

    fix: Fix
    data: Dataset
    statistics: Statistics | None

    def report(self, result: Result) -> Result:
        """Add the counts and the table of changes to `result`, and return it."""
        result.metrics.update(declarations=len(self.fix.ranges), stale=len(self.fix.changes))
        result.tables["changes"] = self.fix.changes
        return result


def fix(
    inputs: Mapping[str, Path], out: Path | None, settings: SeedotSettings, call: Call
) -> Result:
    """Write the updated program to `out` or, if that is None, into the model's folder.

    `inputs` has the keys `seedot_file`, `model_dir` and `dataset_dir`.
    """
    written = ["model_dir", "dataset_dir"] if settings.normalise_data else ["model_dir"]
    if not out and any(is_mlflow_uri(inputs[role]) for role in written):
        raise EmbedlabError("a run's files cannot be changed. Give --out DIR.")
    with running("seedot fix", settings, call, inputs=inputs, out=out, writes=kinds.SEEDOT) as job:
        folder = job.inputs["dataset_dir"]
        rewriting = settings.normalise_data and not out and folder.is_dir()
        with in_place.lock_folder(folder) if rewriting else nullcontext():
            plan = _plan(job.inputs, settings, call)
            if out:
                _write_output(job, plan)
            else:
                _write_in_place(job, plan)
        (job.attachments / PROGRAM).write_bytes(plan.fix.content)
        if plan.statistics:
            plan.statistics.save(job.attachments)
        job.ranges.update(plan.fix.ranges)
        job.result.outputs["program"] = str((out or inputs["model_dir"]) / PROGRAM)
        plan.report(job.result)
    return job.result


def check(inputs: Mapping[str, Path], settings: SeedotSettings, call: Call) -> Result:
    """Report what `fix` would change, without writing any file or starting a run."""
    with all_on_disk(inputs) as local:
        return _plan(local, settings, call).report(Result())


def _plan(inputs: Mapping[str, Path], settings: SeedotSettings, call: Call) -> _Plan:
    for role in ("model_dir", "dataset_dir"):
        if not inputs[role].is_dir():
            raise EmbedlabError(f"expected a folder as `{role}`.", inputs[role])
    program = read_program(inputs["seedot_file"], settings.encoding)
    statistics = None
    if settings.normalise_data:
        data = in_place.raw_data(inputs["dataset_dir"], settings.outputs)
        statistics = match_training_scale(Statistics.of(data, call.reporter), inputs["model_dir"])
        data_range = normalising.normalised_range(data, statistics)
    else:
        data = Dataset.open(inputs["dataset_dir"], outputs=settings.outputs)
        data_range = data.feature_range()
    fixed = fix_program(program, inputs["model_dir"], data, data_range, settings)
    return _Plan(fixed, data, statistics)


def _write_output(job: Job, plan: _Plan) -> None:
    """Write the program, weights and any normalised data as one folder for the compiler."""
    (job.folder / PROGRAM).write_bytes(plan.fix.content)
    if plan.statistics:
        normalising.write_arrays(plan.data, job.folder, plan.statistics, job.reporter)
    for path in plan.fix.weights:
        if (job.folder / path.name).exists():
            message = "the normalised data needs this name. Run `embedlab arrays normalise` first."
            raise EmbedlabError(message, path)
        shutil.copyfile(path, job.folder / path.name)
    details = {}
    if plan.statistics:
        details = {"outputs": plan.data.outputs, "normalised": True}
        details |= leakage_flags(job.inputs["dataset_dir"])
    write_manifest(job.folder, kinds.SEEDOT, **details)


def _write_in_place(job: Job, plan: _Plan) -> None:
    """Write the program into the model's folder, and normalise the data where it is."""
    with atomic_file(job.inputs["model_dir"] / PROGRAM) as path:
        # This comes first, so that a read-only model folder fails before the data is changed.
        path.write_bytes(plan.fix.content)
        if plan.statistics:
            folder = job.inputs["dataset_dir"]
            in_place.normalise_in_place(folder, plan.data, plan.statistics, job.reporter)
            job.result.outputs["data"] = str(folder)
