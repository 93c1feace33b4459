"""Trace a file's lineage by content hash, from the run that produced it back to the raw inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from embedlab.artifacts.manifest import MANIFEST
from embedlab.artifacts.ownership import written_names
from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.inputs import is_mlflow_uri, on_disk
from embedlab.jobs.runtime.store import has_store, open_history
from embedlab.project.git import first_commit_with
from embedlab.project.hashes import dvc_hash, output_hash
from embedlab.project.lock import LOCK_FILE, LockedStage, locked_stages
from embedlab.project.root import project_root
from embedlab.tracking.records import RunRecord


@dataclass(frozen=True, kw_only=True)
class Producer:
    """The run that produced a file, or its stage in `dvc.lock` if the store lacks that run."""

    run_id: str | None = None
    name: str | None = None
    kind: str | None = None
    started: str | None = None
    stage: str | None
    output: str | None
    commit: str | None
    settings: dict[str, Any]


@dataclass(frozen=True)
class Step:
    """One file or folder in a lineage tree."""

    path: str
    hash: str
    role: str | None = None
    """The role in which the next job read it, such as `graph`."""
    depth: int = 0
    """The number of jobs between this step and the traced path."""
    made_by: Producer | None = None
    """What produced it, or None if it is a raw input."""
    repeated: bool = False
    """Whether an earlier step has the same producer, whose inputs are then not listed again."""


def trace(path: Path) -> list[Step]:
    """Return the lineage tree of `path` in depth-first order, with each step before its inputs."""
    if is_mlflow_uri(path):
        with on_disk(path) as local:
            first, *earlier = trace(local)
        return [replace(first, path=str(path)), *earlier]
    if not (path.is_file() or path.is_dir()):
        raise EmbedlabError("no such file or folder. `dvc pull` fetches what DVC tracks.", path)
    tracer = _Tracer()
    start = Step(str(path), dvc_hash(path))
    # Several outputs may contain an identical file, so try the enclosing output's hash first.
    enclosing = (folder for folder in path.absolute().parents if (folder / MANIFEST).is_file())
    output = next(enclosing, None)
    digests = [dvc_hash(output)] if output else []
    if output and path.absolute().relative_to(output).as_posix() in written_names(output):
        digests.append(output_hash(output))
    digests.append(start.hash)
    if path.is_dir():
        digests.append(output_hash(path))
    for digest in dict.fromkeys(digests):
        if found := tracer.producer(digest):
            return list(tracer.steps(start, found))
    if has_store():
        problem = f"no run in the store made this content ({start.hash})."
    else:
        problem = f"there is no store of runs here that records this content ({start.hash})."
    raise EmbedlabError(
        f"{problem} It is a raw input, it has changed since it was written, or its run is in "
        "another store, which MLFLOW_TRACKING_URI can name.",
        path,
    )


_Provenance = tuple[Producer, list[tuple[Step, str | None]]]
"""A producer and its inputs. Each input comes with the id of the run it was linked to, if any."""


class _Tracer:
    """A search for producers, first in the MLflow store and then in `dvc.lock`."""

    def __init__(self) -> None:
        self._history = open_history() if has_store() else None
        self._shown: list[Producer] = []

    def steps(self, step: Step, found: _Provenance | None) -> Iterator[Step]:
        """Yield `step` with its producer filled in, then the steps of its inputs, recursively."""
        producer, inputs = found or (None, [])
        repeated = producer in self._shown
        yield replace(step, made_by=producer, repeated=repeated)
        if producer and not repeated:
            self._shown.append(producer)
            for run_input, run_id in inputs:
                earlier = self.producer(run_input.hash, run_id, run_input.path)
                yield from self.steps(replace(run_input, depth=step.depth + 1), earlier)

    def producer(
        self, digest: str, run_id: str | None = None, path: str = ""
    ) -> _Provenance | None:
        """Find what produced the content with this hash, trying the run `run_id` first."""
        if self._history:
            linked = self._history.run(run_id) if run_id else None
            if linked and _original_producers([linked], digest):
                return _provenance_of_run(linked)
            candidates = _original_producers(self._history.find_producers(digest), digest)
            if candidates:
                return _provenance_of_run(candidates[0])
        return self._provenance_from_lock(digest, path)

    def _provenance_from_lock(self, digest: str, path: str) -> _Provenance | None:
        # dvc.lock records the hash of a file inside an output only if some stage depends on it.
        current = any(stage.inputs.get(path) == digest for stage in self._stages)
        for stage in self._stages:
            for output, output_digest in stage.outputs.items():
                if output_digest == digest or (current and Path(output) in Path(path).parents):
                    commit = first_commit_with(output_digest, project_root() / LOCK_FILE)
                    producer = Producer(
                        stage=stage.name, output=output, commit=commit, settings=stage.settings
                    )
                    return producer, [
                        (Step(input_path, input_digest, "input"), None)
                        for input_path, input_digest in stage.inputs.items()
                    ]
        return None

    @cached_property
    def _stages(self) -> list[LockedStage]:
        return locked_stages(project_root())


def _original_producers(runs: list[RunRecord], digest: str) -> list[RunRecord]:
    """Drop the runs that only copied the content, as a model copies its graph's labels."""
    sources = {digest, *(run.tags.get("output.hash") for run in runs)}
    return [
        run
        for run in runs
        if not any(run_input.hash in sources for run_input in run.inputs.values())
    ]


def _provenance_of_run(run: RunRecord) -> _Provenance:
    producer = Producer(
        run_id=run.id,
        name=run.name,
        kind=run.kind,
        started=run.started,
        stage=run.tags.get("dvc.stage"),
        output=run.tags.get("output.path"),
        commit=run.commit,
        settings=run.settings,
    )
    return producer, [
        (Step(run_input.path, run_input.hash, role), run_input.run_id)
        for role, run_input in run.inputs.items()
    ]
