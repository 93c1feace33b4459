"""The options that every job takes, and the result that every job returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from embedlab.io.profile import Profile
from embedlab.project.run_settings import RunSettings
from embedlab.reporter import SILENT, Metrics, Reporter


@dataclass(frozen=True, kw_only=True)
class Call:
    """Options that control how a job is reported. They have no effect on what it computes."""

    name: str | None = None
    """The name of the run. By default, the run is named after its output folder."""
    report: Path | None = None
    """The folder in which to write metrics and curves for DVC, if any."""
    reporter: Reporter = SILENT
    """The receiver of live progress and metrics, such as a progress bar."""
    run_settings: RunSettings = field(default_factory=RunSettings)
    """The user's tags and description for the run."""


@dataclass
class Result:
    """What a job returns. The command line prints it."""

    metrics: Metrics = field(default_factory=dict)
    """The final metrics by name, such as `test/mrr`."""
    outputs: dict[str, str] = field(default_factory=dict)
    """The paths that the job wrote, under names such as `out` and `report`."""
    run_id: str | None = None
    """The MLflow run's id. It is set when the job ends, unless the store was unreachable."""
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """Tables to show the user, each under the key that it gets in `--json`."""
    profile: Profile | None = None
    """How the user's files were read, if the job read a graph or a corpus from them."""
    preface: str = ""
    """Text to print above the tables and metrics. `--json` leaves it out."""
    postscript: str = ""
    """The same, to print below them."""
    entry: dict[str, Any] | None = None
    """After a search, the sections of `params.yaml` that train its winner again."""
