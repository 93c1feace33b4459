"""The wrapper that gives every job its run, its atomic output, its ranges and its result."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from embedlab.core.atomic import atomic_folder
from embedlab.core.errors import EmbedlabError
from embedlab.core.manifest import write_json
from embedlab.core.ranges import Ranges, folder_ranges
from embedlab.core.reporter import Reporter, Reporters
from embedlab.core.settings import Settings
from embedlab.jobs.call import Call, Result
from embedlab.jobs.inputs import all_on_disk, is_run_uri, open_store
from embedlab.jobs.report import Report
from embedlab.project.git import current_commit
from embedlab.project.hashes import dvc_hash, file_hashes, folder_hash
from embedlab.project.root import state_folder
from embedlab.project.stage import check_stage, stage_tags
from embedlab.tracking.lineage import file_tags

if TYPE_CHECKING:
    from embedlab.tracking.run import Run

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Job:
    """What the body of a job works with."""

    inputs: Mapping[str, Path]
    """Each input, and each file that a setting names, as a path on disk."""
    folder: Path
    """Becomes the output when the job succeeds."""
    attachments: Path
    """Files put here become artifacts of the run, and are no part of the output."""
    checkpoints: Path
    """Where a training keeps its state. It is there again when the same job is rerun."""
    reporter: Reporter
    run: "Run"
    result: Result
    """The body fills in the metrics."""
    ranges: Ranges = field(default_factory=dict)
    """What the body adds to `ranges.json`, which has the output's own arrays anyway."""

    def local(self, settings: S) -> S:
        """`settings`, with each file that it names as a path on disk."""
        return settings.model_copy(update={key: self.inputs[key] for key in settings.files()})


@contextmanager
def running(
    kind: str,
    settings: Settings,
    call: Call,
    *,
    inputs: Mapping[str, Path],
    out: Path | None = None,
    publish_as: str | None = None,
    unlogged: Iterable[str] = (),
) -> Iterator[Job]:
    """Run the block as a job of `kind`, such as `kge train`, which names its MLflow experiment.

    `publish_as` copies the output to the run's artifacts under that name. Settings that are None
    or `unlogged` are not logged: a job that works them out logs them with `job.run.settings`.
    """
    named = {**inputs, **settings.files()}
    _refuse_overlap(out, [*named.values(), *filter(None, [call.report])])
    with ExitStack() as stack:
        local = stack.enter_context(all_on_disk(named))
        check_stage([path for path in named.values() if not is_run_uri(path)])
        if call.report:
            call.report.mkdir(parents=True, exist_ok=True)
        attachments = stack.enter_context(_scratch_folder())
        output = stack.enter_context(ExitStack())
        folder = output.enter_context(atomic_folder(out) if out else _scratch_folder())
        hashes = {role: dvc_hash(path) for role, path in local.items()}
        checkpoints = state_folder() / "checkpoints" / _key(kind, settings, hashes, out)
        name = call.name or (out or next(iter(named.values()))).name
        title = _title(name, getattr(settings, "model", None), inputs)
        run = stack.enter_context(_recorded(kind, title, checkpoints if out else None))
        run.tag({"embedlab.name": name})
        run.settings(settings.model_dump(mode="json", exclude_none=True, exclude=set(unlogged)))
        for role, path in named.items():
            run.input(role, path, hashes[role])
        run.link([(role, str(path), hashes[role]) for role, path in named.items()])

        report, result = Report(), Result(run_id=run.id)
        reporter = Reporters(call.reporter, run, report)
        job = Job(local, folder, attachments, checkpoints, reporter, run, result)
        yield job

        if ranges := folder_ranges(folder, skip=job.ranges) | job.ranges:
            write_json(folder / "ranges.json", ranges)
            write_json(attachments / "ranges.json", ranges)
        output.close()
        if out:
            result.outputs["out"] = str(out)
            files = file_hashes(out)
            run.tag({"output.path": str(out), "output.hash": folder_hash(files)} | file_tags(files))
            if publish_as:
                run.attach(out, publish_as)
        run.attach(attachments)
        run.results(result.metrics)
        if call.report:
            report.write(call.report, result.metrics)
            result.outputs["report"] = str(call.report)


@contextmanager
def _recorded(kind: str, name: str, checkpoints: Path | None) -> Iterator["Run"]:
    """A run that ends with its true status. A job that left a checkpoint carries on in its run."""
    from embedlab.tracking.run import Run  # importing MLflow takes seconds

    def resumable() -> bool:
        return checkpoints is not None and any(checkpoints.glob("*.safetensors"))

    id_file = checkpoints and checkpoints / "run_id"
    earlier = id_file.read_text() if id_file and id_file.exists() and resumable() else None
    run = Run(open_store(), kind, name, resume=earlier)
    finished = False
    try:
        if id_file:
            id_file.parent.mkdir(parents=True, exist_ok=True)
            id_file.write_text(run.id)
        run.tag(_provenance())
        yield run
    except Exception as error:
        run.end("FAILED", reason=str(error))
        raise
    except BaseException:
        run.end("KILLED")
        raise
    else:
        finished = True
        run.end("FINISHED")
    finally:
        if checkpoints and (finished or not resumable()):
            shutil.rmtree(checkpoints, ignore_errors=True)


def _title(name: str, model: str | None, inputs: Mapping[str, Path]) -> str:
    """Such as `small: rotate on hpo`, after the name of the DVC experiment if there is one."""
    first, *others = [Path(path).name for role, path in inputs.items() if "_" not in role] or [""]
    parts = [model, first] if model else [first, *others[:1]]
    what = " on ".join(part for part in parts if part)
    if name == first:
        name, what = what, ""
    title = f"{name}: {what}" if what else name
    return " ".join(filter(None, [stage_tags().get("dvc.exp_name"), title]))


def _provenance() -> dict[str, str]:
    tags = {"embedlab.version": metadata.version("embedlab"), "mlflow.source.name": "embedlab"}
    if commit := current_commit():
        tags["mlflow.source.git.commit"] = commit
    return tags | stage_tags()


def _key(kind: str, settings: Settings, hashes: Mapping[str, str], out: Path | None) -> str:
    """Equal for two jobs only if one can carry on from the other's checkpoint."""
    job = [kind, settings.model_dump(mode="json"), hashes, str(out and out.resolve())]
    digest = hashlib.sha256(json.dumps(job, sort_keys=True).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _refuse_overlap(out: Path | None, others: list[Path]) -> None:
    for path in others:
        if out and path.resolve().is_relative_to(out.resolve()):
            message = f"replacing this output would delete {path}. Choose another output folder."
            raise EmbedlabError(message, out)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="embedlab-") as folder:
        yield Path(folder)
