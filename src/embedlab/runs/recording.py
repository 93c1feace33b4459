"""Run a command's job from Python, so that a notebook records the same runs as the command line."""

import importlib
import inspect
import os
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from embedlab.artifacts.atomic import scratch_folder
from embedlab.errors import EmbedlabError, suggest
from embedlab.jobs.runtime.call import Call, Result
from embedlab.project.run_settings import RunSettings
from embedlab.reporter import SILENT, Reporter
from embedlab.tracking.delivery.routes import following_active_run

COMMANDS = {
    "kge prepare": "kge.prepare:prepare",
    "kge train": "kge.train:train",
    "kge tune": "kge.train:tune",
    "kge rerank": "kge.rerank:rerank",
    "kge extend": "kge.extend:extend",
    "kge evaluate": "kge.evaluate:evaluate",
    "kge predict": "kge.predict:predict",
    "kge discover": "kge.curate:discover",
    "kge audit": "kge.curate:audit",
    "tagger prepare": "tagger.prepare:prepare",
    "tagger train": "tagger.train:train",
    "tagger tune": "tagger.train:tune",
    "tagger distil": "tagger.distil:distil",
    "tagger evaluate": "tagger.evaluate:evaluate",
    "tagger tag": "tagger.tag:tag",
    "tagger suggest": "tagger.suggest:suggest",
    "vectors extract": "vectors.extract:extract",
    "vectors embed": "vectors.embed:embed",
    "vectors quantise": "vectors.quantise:quantise",
    "arrays build": "arrays.build:build",
    "arrays normalise": "arrays.normalise:normalise",
    "arrays probe": "arrays.probe:probe",
    "arrays predict": "arrays.predict:predict",
}
"""Each command's job in `embedlab.jobs`. A job takes its inputs, `out`, `settings` and `call`."""


def run_job(
    command: str,
    /,
    *inputs: Any,
    out: str | os.PathLike[str] | None = None,
    run_name: str | None = None,
    run_tags: Mapping[str, str] | None = None,
    run_description: str = "",
    reporter: Reporter = SILENT,
    **settings: Any,
) -> Result:
    """Do what a command such as `kge train` does, and record the same MLflow run.

    The `inputs` are the command's arguments, in their order. Each is a path, an MLflow URI, a list
    where the command takes several, or a graph, corpus or model that is in memory. The further
    keywords are the command's settings. If you have an active MLflow run, the new one is nested
    in it.
    """
    if command not in COMMANDS:
        raise EmbedlabError(f"{command!r} cannot be run from Python.{suggest(command, COMMANDS)}")
    module, _, name = COMMANDS[command].partition(":")
    job: Callable[..., Result] = getattr(importlib.import_module(f"embedlab.jobs.{module}"), name)
    types = typing.get_type_hints(job)
    roles = [
        key for key in inspect.signature(job).parameters if key not in ("out", "settings", "call")
    ]
    if len(inputs) != len(roles):
        raise EmbedlabError(f"`{command}` takes {len(roles)} input(s): {', '.join(roles)}.")
    if out is not None and "out" not in types:
        raise EmbedlabError(f"`{command}` writes no output, so it takes no `out`.")
    if out is None and types.get("out") is Path:
        raise EmbedlabError(f"`{command}` needs `out`, the folder to write.")
    notes = RunSettings.parse({"run_tags": run_tags or {}, "run_description": run_description})
    with ExitStack() as stack:
        arguments: dict[str, Any] = {
            "call": Call(name=run_name, reporter=reporter, run_settings=notes)
        }
        for role, given in zip(roles, inputs, strict=True):
            if typing.get_origin(types[role]) is Sequence:
                several = given if isinstance(given, list | tuple) else [given]
                arguments[role] = [_as_path(each, stack) for each in several]
            else:
                is_omitted = given is None and types[role] is not Path
                arguments[role] = None if is_omitted else _as_path(given, stack)
        if "out" in types:
            arguments["out"] = None if out is None else Path(out)
        saved = {key: _as_path(v, stack) for key, v in settings.items() if _can_be_saved(v)}
        stack.enter_context(following_active_run())
        return job(**arguments, settings=types["settings"].parse(settings | saved))


def _can_be_saved(value: Any) -> bool:
    return type(value).__module__.startswith("embedlab.") and hasattr(value, "save")


def _as_path(given: Any, stack: ExitStack) -> Path:
    """Return a path as it is. An object is saved to a temporary folder, which gives it its hash."""
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if not _can_be_saved(given):
        raise EmbedlabError(
            f"expected a path, a graph, a corpus or a model, and not a {type(given).__name__}. "
            "To turn a table into a graph, call `kge.read_graph`."
        )
    folder = stack.enter_context(scratch_folder()) / type(given).__name__.lower()
    given.save(folder)
    return folder
