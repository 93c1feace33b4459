"""The `embedlab runs` commands, which list, compare, trace and deliver recorded runs."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.call import Result
from embedlab.runs.fields import as_text, fields, over_seeds, overall_metrics, run_metadata
from embedlab.runs.leaderboard import Condition, Leaderboard, leaderboards
from embedlab.tracking.records import RunRecord
from embedlab_cli.command import AsJson, Style
from embedlab_cli.output import Spread, print_line, print_result, print_rows, print_table

if TYPE_CHECKING:
    from embedlab.runs.trace import Step

app = typer.Typer(
    help="List, compare and trace runs, and promote their models.", no_args_is_help=True
)


@app.command("list")
def list_(
    kind: Annotated[
        list[str] | None,
        typer.Argument(help="List only the runs of this command, such as `kge train`."),
    ] = None,
    filters: Annotated[
        list[str] | None,
        typer.Option(
            "--filter",
            metavar="CONDITION",
            help="Keep only the runs that meet a condition, such as model=rotate or 'dim>=128'. "
            "The operators are =, !=, <, <=, >, >= and ~ (contains).",
        ),
    ] = None,
    sort: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="Sort by a metric (best first), or by a setting or `started` (ascending).",
        ),
    ] = None,
    reverse: Annotated[bool, typer.Option("--reverse", help="Reverse the order.")] = False,
    top: Annotated[
        int | None, typer.Option(min=1, help="Show at most this many runs in each leaderboard.")
    ] = None,
    show: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Add this field as a column. May be repeated."),
    ] = None,
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="On a server, list other projects' runs too.")
    ] = False,
    style: Style = "table",
    as_json: AsJson = False,
) -> None:
    """Show a leaderboard for each command. Models are ranked by their validation score.

    Example: embedlab runs list kge train --filter 'dim>=128' --top 5
    """
    try:
        conditions = [Condition.parse(text) for text in filters or ()]
    except EmbedlabError as error:
        raise typer.BadParameter(str(error), param_hint="--filter") from None
    boards = leaderboards(
        " ".join(kind or ()),
        conditions,
        sort=sort,
        reverse=reverse,
        top=top,
        show=show or (),
        all_projects=all_projects,
    )
    runs = [run for board in boards for run in board.runs]
    if as_json:
        print_result(
            Result({"runs": len(runs)}, tables={"runs": _as_json_rows(runs)}), as_json=True
        )
    elif style == "json":
        print(json.dumps(_as_json_rows(runs)))
    elif not runs:
        print("No run matches." if conditions else "There are no runs yet.", file=sys.stderr)
    elif style != "table":
        print_rows([fields(run) for run in runs], style)
    else:
        for board in boards:
            _print_board(board, gap=board is not boards[0])


@app.command()
def compare(
    runs: Annotated[
        list[str],
        typer.Argument(
            help="Give each run by its id or a prefix of it, its name, its DVC experiment, "
            "its output folder or its model's URI."
        ),
    ],
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port of `embedlab ui`, for the link.")
    ] = 5000,
    as_json: AsJson = False,
) -> None:
    """Show the settings that differ between runs, their metrics, and a paired test of each MRR.

    Example: embedlab runs compare models/kge/complex models/kge/transe
    """
    from embedlab.runs.comparison import compare

    comparison = compare(runs, port)
    if as_json:
        tables: dict[str, list[Any]] = {"runs": _as_json_rows(comparison.runs)}
        tables["differences"] = [
            {"name": name, "values": values}
            for name, values in (comparison.origins | comparison.settings).items()
        ]
        tables["unequal_splits"] = comparison.unequal_splits
        tables["paired_tests"] = comparison.paired_tests
        tables["seed_tests"] = comparison.seed_tests
        print_result(Result(outputs={"link": comparison.link}, tables=tables), as_json=True)
        return
    # A score for each relation or label would bury the overall ones.
    scores = {
        name: [_score(run, name) for run in comparison.runs]
        for name in overall_metrics(comparison.metrics, comparison.runs)
        if not name.endswith(("_mean", "_std"))
    }
    settings = {
        name: list(map(_setting_text, values)) for name, values in comparison.settings.items()
    }
    lines: list[tuple[str, list[Any]]] = [("name", [run.name for run in comparison.runs])]
    for block in (comparison.origins | settings, scores or comparison.metrics):
        if block:
            lines.append(("", [None] * len(comparison.runs)))  # A blank row separates the blocks.
            lines.extend(block.items())
    header = ["run", *(run.id[:8] for run in comparison.runs)]
    print_table([dict(zip(header, [name, *row], strict=True)) for name, row in lines], absent="")
    if tests := [*comparison.paired_tests, *comparison.seed_tests]:
        print()
        print_table(tests)
    condition = ", while `embedlab ui` runs" if comparison.needs_ui else ""
    print(f"\nIn MLflow{condition}: {comparison.link}")


@app.command()
def trace(
    path: Annotated[
        Path, typer.Argument(help="An output folder, one of its files, a copy of either, or a URI.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show the run, data, settings and commit that produced a file, back to the raw input.

    Example: embedlab runs trace exports/vectors/entities/entities.npy
    """
    from embedlab.runs.trace import trace

    steps = trace(path)
    if as_json:
        producer = steps[0].made_by
        tables = {"trace": list(map(asdict, steps))}
        print_result(
            Result(run_id=producer.run_id if producer else None, tables=tables), as_json=True
        )
    else:
        for step in steps:
            _print_step(step)


@app.command()
def sync(
    workspace: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Deliver the runs to this MLflow workspace instead of their job's. "
            "Pass '' for no workspace.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Deliver the runs that were kept while the tracking server was down. Each arrives once.

    They go to the server that MLFLOW_TRACKING_URI names, or else to the one they were meant for.
    """
    from embedlab.jobs.runtime.recovery import sync

    result = sync(workspace)
    if as_json:
        print_result(result, as_json=True)
    elif runs := result.tables["runs"]:
        print_table(runs)
    else:
        print("No run is waiting.")


def _as_json_rows(runs: list[RunRecord]) -> list[dict[str, Any]]:
    """Return each run's metadata, with its settings and metrics as nested objects."""
    return [run_metadata(run) | {"settings": run.settings, "metrics": run.metrics} for run in runs]


def _setting_text(setting: Any) -> Any:
    """Format a setting exactly, so that a value such as 1e-05 is not rounded as scores are."""
    return None if setting is None else as_text(setting)


def _score(run: RunRecord, metric: str) -> Any:
    """Return a metric's value, or its mean and standard deviation if the run has several seeds."""
    spread = over_seeds(run, metric)
    return Spread(*spread) if spread else run.metrics.get(metric)


def _print_board(board: Leaderboard, *, gap: bool) -> None:
    if gap:
        print()
    title = [board.kind]
    if board.protocol:
        title.append(board.protocol)
    if board.ranked_by:
        title.append(f"by {board.ranked_by}")
    print_line(", ".join(title))
    rows = []
    for run in board.runs:
        values = board.rows[run.id]
        values = {key: values.get(key) for key in (*board.columns, "data_hash")}
        for key in board.columns:
            if key in run.metrics:
                values[key] = _score(run, key)
            elif isinstance(values[key], float):
                values[key] = _setting_text(values[key])
        values["started"] = _to_the_minute(run.started)
        if values["data_hash"]:
            values["data_hash"] = values["data_hash"][:8]
        rows.append({"run": run.id[:8]} | {key: values.get(key) for key in board.columns})
    print_table(rows, absent="")


def _print_step(step: "Step") -> None:
    """Print one step of a lineage tree and its producer, indented by the step's depth."""
    indent, producer = "    " * step.depth, step.made_by
    role = f"{step.role}: " if step.role else ""
    print_line(f"{indent}{role}{step.path}  {step.hash}{'' if producer else '  (raw input)'}")
    if producer is None:
        return
    if producer.run_id and producer.started:
        lines = {
            "made by": f"{producer.kind}, {_to_the_minute(producer.started)}, run {producer.run_id}"
        }
    else:
        lines = {
            "made by": f"the stage {producer.stage}, says dvc.lock; its run is not in the store"
        }
    if step.repeated:
        lines["made by"] += " (as above)"
    else:
        details = {
            "name": producer.name,
            "output": producer.output if producer.output != step.path else None,
            "commit" if producer.run_id else "locked in": producer.commit,
            "settings": " ".join(
                f"{key}={as_text(value)}" for key, value in producer.settings.items()
            ),
        }
        lines |= {name: text for name, text in details.items() if text}
    for name, text in lines.items():
        print_line(text, lead=f"{indent}  {name:9} ")


def _to_the_minute(time: str) -> str:
    """Shorten an ISO 8601 time to `YYYY-MM-DD HH:MM`."""
    return time[:16].replace("T", " ")
