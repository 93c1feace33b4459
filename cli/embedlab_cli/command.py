"""The decorator that turns a function into a job command.

It generates flags from the job's settings class, and adds the options that all jobs share. Later
sources override earlier ones: defaults, `params.yaml`, flags, then `--set`.
"""

import inspect
import os
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

import typer

from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.call import Call, Result
from embedlab.project.run_settings import RunSettings
from embedlab.settings import Settings
from embedlab_cli.output import RowStyle, print_result, print_rows
from embedlab_cli.progress import progress_display

if TYPE_CHECKING:
    from embedlab.pipeline.params import Entry

S = TypeVar("S", bound=Settings)

MODEL_HELP = "A model's folder, runs:/RUN_ID/model, models:/NAME/VERSION or models:/NAME@ALIAS."
Out = Annotated[Path, typer.Option(metavar="DIR", help="Write the output to this folder.")]
CsvOut = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write a CSV file to this folder, and record a run."),
]
Style = Annotated[RowStyle, typer.Option("--format", help="Print the rows in this format.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
_Params = Annotated[
    str | None,
    typer.Option(metavar="SECTION.NAME", help="Take inputs and settings from params.yaml."),
]
_Set = Annotated[
    list[str] | None,
    typer.Option("--set", "-S", metavar="KEY=VALUE", help="Set any setting to a YAML value."),
]
_Report = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write metrics and curves for DVC to this folder."),
]
_RunTags = Annotated[
    list[str] | None,
    typer.Option("--run-tag", metavar="KEY=VALUE", help="Tag the MLflow run. May be repeated."),
]
_RunDescription = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Describe the MLflow run, in Markdown.")
]
_METAVARS = {bool: None, int: "N", float: "NUMBER", Path: "PATH"}


@dataclass(frozen=True)
class Request(Generic[S]):
    """A parsed command line, with defaults, the `params.yaml` entry and flags merged."""

    settings: S
    call: Call
    entry_inputs: dict[str, list[Path]]
    """The input paths from the `params.yaml` entry that `--params` names, if any."""
    as_json: bool

    def input(self, key: str, given: Path | None) -> Path:
        """Return the path that was given on the command line, or else the entry's input `key`."""
        (path,) = self.inputs(key, [given] if given else None)
        return path

    def inputs(self, key: str, given: list[Path] | None) -> list[Path]:
        """Return the paths of an input that may have several, from the same places as `input`."""
        paths = given or self.entry_inputs.get(key)
        if not paths:
            raise typer.BadParameter("an input is missing. Give its path, or --params.")
        return paths

    def answer(
        self,
        name: str,
        out: Path | None,
        style: RowStyle,
        *,
        rows: Callable[[S], list[dict[str, Any]]],
        job: Callable[[Path, S, Call], Result],
    ) -> Result | None:
        """Run a query command, whose answers are either saved or printed.

        With `out`, `job` writes them to that folder and records a run. Otherwise `rows` computes
        them, and no run is recorded. They are then printed in `style`, or returned as the table
        `name` for `--json`.
        """
        if out:
            if style != "table":
                raise typer.BadParameter("--out writes CSV, so it takes no --format.")
            return job(out, self.settings, self.call)
        if self.call.report:
            raise typer.BadParameter("--report describes a run, so it needs --out.")
        found = rows(self.settings)
        if self.as_json:
            return Result({name: len(found)}, tables={name: found})
        print_rows(found, style)
        return None


def job_command(
    app: typer.Typer,
    schema: type[Settings],
    *,
    section: str | None,
    flags: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> Callable[[Callable[..., Result | None]], None]:
    """Return a decorator that adds a function to `app` as a command.

    The function's first argument is a `Request`, and its other arguments are ordinary Typer
    parameters. Each setting of `schema` that is listed in `flags` gets its own flag, and the others
    are reached with `--set`. `--params` accepts the entries of `section`. `aliases` gives a flag
    extra spellings, such as those of the tool that the command replaces.
    """

    def register(function: Callable[..., Result | None]) -> None:
        def command(
            *,
            overrides: _Set = None,
            params: _Params = None,
            report: _Report = None,
            run_tags: _RunTags = None,
            run_description: _RunDescription = None,
            as_json: AsJson = False,
            **arguments: Any,
        ) -> None:
            entry = _read_params_entry(params, section) if params else None
            name = params.partition(".")[2] if params else None
            inputs, values = (entry.inputs, dict(entry.settings)) if entry else ({}, {})
            of_run = _run_settings(entry, run_tags or [], run_description)
            for key in flags:
                value = arguments.pop(key)
                if value is not None:
                    values[key] = value
            settings = schema.parse(values | _parse_overrides(overrides or []))
            with _prestarted_sender(arguments.get("out")), progress_display() as reporter:
                call = Call(name=name, report=report, reporter=reporter, run_settings=of_run)
                result = function(Request(settings, call, inputs, as_json), **arguments)
            if result is not None:
                print_result(result, as_json=as_json)

        # Typer reads a command's options from its signature, so build one from all three sources.
        own = list(inspect.signature(function).parameters.values())[1:]  # Skip the `Request`.
        options = [_option_for_setting(schema, key, (aliases or {}).get(key, ())) for key in flags]
        shared = list(inspect.signature(command).parameters.values())[:-1]  # Skip `**arguments`.
        if not section:
            shared = [parameter for parameter in shared if parameter.name != "params"]
        parameters = [*own, *options, *shared]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        others = [key for key in schema.model_fields if key not in flags]
        epilog = f"More settings for --set: {', '.join(others)}." if others else None
        app.command(function.__name__.rstrip("_"), help=function.__doc__, epilog=epilog)(command)

    return register


def _prestarted_sender(out: Path | None) -> AbstractContextManager[None]:
    """Start the run's sender early if the command will record a run.

    A command with an output does, except on torchrun's ranks other than 0.
    """
    if out is None or os.environ.get("RANK", "0") != "0":
        return nullcontext()
    from embedlab.project.root import project_root, state_folder
    from embedlab.tracking.delivery.sender import prestart_sender
    from embedlab.tracking.journal import Spool

    return prestart_sender(Spool(project_root(), state_folder()))


def _option_for_setting(
    schema: type[Settings], key: str, aliases: Sequence[str]
) -> inspect.Parameter:
    """Build the Typer option for a setting.

    Its value is passed on as text, so that pydantic validates flags and `params.yaml` alike.
    """
    field = schema.model_fields[key]
    accepted = [
        typing.get_args(kind)[0] if typing.get_origin(kind) is Annotated else kind
        for kind in (field.annotation, *typing.get_args(field.annotation))
    ]
    name = key.replace("_", "-")
    declaration = f"--{name}"
    help_text = f"{field.description}"
    option_type: Any = str
    if bool in accepted:
        option_type = bool
        declaration += f"/--no-{name}"
    elif any(typing.get_origin(kind) is list for kind in accepted):
        option_type = list[str]
        help_text += " May be repeated."
    elif field.default not in (None, ""):
        help_text += f" Default: {field.default}."
    metavar = next((word for kind, word in _METAVARS.items() if kind in accepted), "TEXT")
    option = typer.Option(
        declaration, *aliases, help=help_text, metavar=metavar, rich_help_panel="Settings"
    )
    annotation = Annotated[option_type | None, option]
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _read_params_entry(address: str, section: str | None) -> "Entry":
    """Return the `params.yaml` entry at `SECTION.NAME`."""
    from embedlab.pipeline.params import Params

    if not address.startswith(f"{section}."):
        raise typer.BadParameter(f"this command takes {section}.NAME.", param_hint="--params")
    return Params().entry(address)


def _run_settings(entry: "Entry | None", tags: list[str], description: str | None) -> RunSettings:
    """Return the entry's tags and description, with those of the command line added."""
    settings = entry.run_settings if entry else RunSettings()
    pairs = dict(_split_pair(pair, "--run-tag") for pair in tags)
    text = settings.run_description if description is None else description
    return RunSettings.parse({"run_tags": settings.run_tags | pairs, "run_description": text})


def _split_pair(pair: str, option: str) -> tuple[str, str]:
    key, equals, text = pair.partition("=")
    if not equals:
        raise typer.BadParameter(f"write KEY=VALUE, not {pair!r}.", param_hint=option)
    return key.strip(), text


def _parse_overrides(pairs: list[str]) -> dict[str, Any]:
    """Parse the `KEY=VALUE` pairs of `--set`, reading each value as YAML."""
    from embedlab.project.yaml_text import parse_value

    values = {}
    for pair in pairs:
        key, text = _split_pair(pair, "--set")
        try:
            values[key] = parse_value(text)
        except EmbedlabError as error:
            raise typer.BadParameter(f"{pair}: {error}", param_hint="--set") from None
    return values
