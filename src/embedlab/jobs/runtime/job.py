"""The context manager that wraps the body of every job.

Before the body, it resolves and hashes the inputs, and starts or resumes an MLflow run. After the
body, it completes the output, moves it into place atomically, and logs the results.
"""

import logging
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from embedlab.artifacts.atomic import (
    atomic_folder,
    require_writable,
    scratch_folder,
    watching_temporary_paths,
    without_additions,
)
from embedlab.artifacts.fingerprints import as_tags
from embedlab.artifacts.kinds import ARTIFACTS
from embedlab.artifacts.manifest import kind_of, write_manifest
from embedlab.artifacts.ranges import Ranges, folder_ranges
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import write_json
from embedlab.io.profile import Profile
from embedlab.io.spreadsheets import write_csv
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import all_on_disk, is_mlflow_uri
from embedlab.jobs.runtime.naming import provenance_tags, run_title, short_name
from embedlab.jobs.runtime.profile_text import profile_text
from embedlab.jobs.runtime.publishing import output_tags, publish
from embedlab.jobs.runtime.recovery import close_killed_runs, open_spool
from embedlab.jobs.runtime.report import Report
from embedlab.jobs.runtime.resuming import checkpoint_folder, resumable_run_key
from embedlab.jobs.runtime.store import current_project
from embedlab.jobs.runtime.tables import table_tags, write_table
from embedlab.project.hashes import input_hash, unversioned_hashes
from embedlab.project.root import is_inside, portable_path
from embedlab.project.stage import check_stage
from embedlab.reporter import Reporter, Reporters
from embedlab.settings import Settings
from embedlab.tracking.journal import PROJECT_TAG, TEMPORARY_PATH_ENTRY
from embedlab.tracking.run import Run

log = logging.getLogger(__name__)

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Job:
    """The paths and loggers that the body of a job works with."""

    name: str
    """The name of the job's entry or output."""
    sources: Mapping[str, Path]
    """The path or URI of each main input, as the user gave it."""
    inputs: Mapping[str, Path]
    """The local path of each input, and of each file that a setting names."""
    folder: Path
    """The temporary folder to write in. It becomes the output if the job succeeds."""
    attachments: Path
    """A folder for files that are logged as run artifacts but are not part of the output."""
    checkpoints: Path
    """The folder for training checkpoints. Rerunning the same job gives the same folder."""
    out: Path | None
    """The final path of the output, or None if the job has no output folder."""
    reporter: Reporter
    """Sends progress and metrics to the terminal, the MLflow run and the DVC report."""
    display: Reporter
    """Sends them to the terminal alone."""
    run: Run
    result: Result
    """The job's return value, in which the body fills in the final metrics."""
    ranges: Ranges = field(default_factory=dict)
    """Extra value ranges for `ranges.json`. The output's own arrays are added automatically."""

    def local(self, settings: S) -> S:
        """Return a copy of `settings` in which each file is replaced by its local path."""
        return settings.model_copy(update={key: self.inputs[key] for key in settings.files()})

    def require_space(self, size: int) -> None:
        """Fail before the work starts if the disk has no room for an output of `size` bytes."""
        require_writable(self.folder, size, shown=self.out)

    def save_table(
        self,
        name: str,
        rows: Sequence[Mapping[str, Any]],
        columns: Sequence[str] | None = None,
        *,
        in_output: bool = False,
    ) -> None:
        """Write `NAME.csv` among the attachments or `in_output`, and log it as an MLflow table.

        The `columns` are by default those of the first row. With neither, nothing is written.
        """
        if columns := columns or list(rows[0] if rows else ()):
            folder = self.folder if in_output else self.attachments
            write_csv(folder / f"{name}.csv", columns, rows)
            write_table(self.attachments, name, columns, rows)

    def record_scored(self, role: str, fingerprints: Mapping[str, str]) -> None:
        """Record which examples of the input `role` are behind each prefix of the metrics."""
        self.run.tag(as_tags(fingerprints))
        for prefix, fingerprint in fingerprints.items():
            name = f"{short_name(self.sources[role])} {prefix}".strip()
            self.run.scored_set(prefix, name[-250:], fingerprint)

    def record_profile(self, profile: Profile, *, with_result: bool = False) -> None:
        """Log to the run how the user's files were read, and show it.

        It is shown at once, so that a training on misread files can be stopped early. A job that
        only reads passes `with_result`, to have it printed above the metrics instead.
        """
        if profile.is_empty():
            return
        text = profile_text(profile)
        write_json(self.attachments / "profile.json", profile.as_json())
        (self.attachments / "profile.txt").write_text(f"{text}\n", encoding="utf-8")
        self.result.profile = profile
        if with_result:
            self.result.preface = text
        else:
            log.info("%s\n", text)


@contextmanager
def running(
    kind: str,
    settings: Settings,
    call: Call,
    *,
    inputs: Mapping[str, Path],
    out: Path | None = None,
    writes: str | None = None,
    unlogged: Iterable[str] = (),
) -> Iterator[Job]:
    """Run the block as a job, with an MLflow run and an atomic output folder.

    Args:
        kind: The command, such as `kge train`. By default, it names the MLflow experiment.
        settings: The job's settings, which are logged as the run's parameters.
        call: The run's name, and where to report progress and metrics.
        inputs: The path or MLflow URI of each input, by its role.
        out: The output folder. It is replaced only if the block succeeds.
        writes: The kind of output. If the block writes no manifest, one is written for it.
        unlogged: Settings not to log. Those that are None are not logged either. A job that
            resolves such settings later logs them with `job.run.settings`.
    """
    all_inputs = {**inputs, **settings.files()}
    if out:
        _refuse_overlap(out, all_inputs.values())
        if call.report:
            _refuse_overlap(out, [call.report])
    result, project = Result(), current_project()
    with _recorded_run(result) as run, ExitStack() as stack:
        local = stack.enter_context(all_on_disk(all_inputs))
        check_stage([path for path in all_inputs.values() if not is_mlflow_uri(path)])
        if call.report:
            require_writable(call.report)
        attachments = stack.enter_context(scratch_folder())
        output = stack.enter_context(ExitStack())
        building = atomic_folder(out, writes) if out else scratch_folder()
        folder = output.enter_context(building)

        hashes = {role: input_hash(path) for role, path in local.items()}
        # A file that `.dvcignore` hides from those hashes may still be trained on.
        checkpoints = checkpoint_folder(kind, settings, hashes | unversioned_hashes(local), out)
        run.note("checkpoints", portable_path(checkpoints))
        run_key = stack.enter_context(resumable_run_key(checkpoints)) if out else uuid.uuid4().hex

        name = call.name or short_name(out or next(iter(all_inputs.values())))
        title = run_title(name, getattr(settings, "model", None), inputs)
        run.start(kind, title, run_key, project.experiment)
        run.tag(project.run_tags | call.run_settings.run_tags)
        run.tag({"embedlab.name": name} | provenance_tags())
        if project.experiment:
            run.tag({PROJECT_TAG: project.experiment})
        hashed = [(role, str(path), hashes[role]) for role, path in all_inputs.items()]
        run.inputs(hashed, call.run_settings.run_description)
        run.settings(settings.model_dump(mode="json", exclude_none=True, exclude=set(unlogged)))

        report = Report()
        job = Job(
            name=name,
            sources=inputs,
            inputs=local,
            folder=folder,
            attachments=attachments,
            checkpoints=checkpoints,
            out=out,
            reporter=Reporters(call.reporter, run, report),
            display=call.reporter,
            run=run,
            result=result,
        )
        yield job

        if writes and not kind_of(folder):
            write_manifest(folder, writes, settings=settings.portable())
        ranges = folder_ranges(folder, skip=job.ranges) | job.ranges
        if ranges:
            write_json(attachments / "ranges.json", ranges)
            write_json(folder / "ranges.json", ranges)
        if out:
            result.outputs["out"] = str(out)
            output.close()  # This moves the finished folder into place.
            # The user's own files in the output are no part of the run, and are never uploaded.
            folder = stack.enter_context(without_additions(out))

        run.tag(output_tags(folder, result.outputs) | table_tags(attachments))
        # After a warm start, the `model` setting is known only now, so name the run again.
        run.tag({"mlflow.runName": run_title(name, run.params.get("model"), inputs)})
        run.results(result.metrics)
        run.attach(attachments)
        if out and writes in ARTIFACTS:
            publish(run, folder, ARTIFACTS[writes], getattr(settings, "register_as", None))
        if call.report:
            report.write(call.report, result.metrics)
            result.outputs["report"] = str(call.report)


@contextmanager
def _recorded_run(result: Result) -> Iterator[Run]:
    """Yield a run that ends as FINISHED, FAILED or KILLED, depending on how the block exits.

    Temporary paths are recorded in its journal, so that the next command can delete them if this
    process is killed.
    """
    spool = open_spool()
    close_killed_runs(spool)
    run = Run(spool)
    try:
        with watching_temporary_paths(
            lambda path: run.note(TEMPORARY_PATH_ENTRY, portable_path(path))
        ):
            yield run
    except Exception as error:
        run.end("FAILED", reason=str(error))
        raise
    except BaseException:
        run.end("KILLED")
        raise
    result.run_id = run.end("FINISHED")


def _refuse_overlap(out: Path, others: Iterable[Path]) -> None:
    """Raise an error if replacing the output folder would delete a path that the job needs."""
    for path in others:
        if is_inside(path, out):
            message = (
                f"the job needs {path}, which is in this output. Choose another output folder."
            )
            raise EmbedlabError(message, out)
