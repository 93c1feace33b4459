"""The `kge discover` and `kge audit` jobs, which list a graph's missing and its doubtful facts."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import kind_of
from embedlab.jobs.kge.common import unused_settings
from embedlab.jobs.kge.rows import EXPLANATION_COLUMNS, explanation_cells
from embedlab.jobs.kge.settings import KgeAuditSettings, KgeDiscoverSettings
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import on_disk
from embedlab.jobs.runtime.job import running
from embedlab.kge.curation import audit as auditing
from embedlab.kge.curation import discover as discovering
from embedlab.kge.data.prepare import read_graph
from embedlab.kge.trained import load
from embedlab.reporter import SILENT, Reporter


def discoveries(
    model: Path, settings: KgeDiscoverSettings, reporter: Reporter = SILENT
) -> list[dict[str, Any]]:
    """Return a row for each probably missing fact. This writes no files and records no run."""
    with on_disk(model) as local:
        trained = load(local, model_class=settings.model_class, frozen=True)
        options = settings.model_dump(include={"relations", "top", "max_queries"})
        found = discovering.discover(trained, reporter=reporter, **options)
        return [vars(each) | explanation_cells(trained.labels, each) for each in found]


def discover(model: Path, out: Path, settings: KgeDiscoverSettings, call: Call) -> Result:
    """Write `discoveries.csv` to the folder `out`, and record the run."""
    inputs = {"model": model}
    with running(
        "kge discover", settings, call, inputs=inputs, out=out, writes=kinds.DISCOVERIES
    ) as job:
        rows = discoveries(job.inputs["model"], settings, job.reporter)
        columns = [*_names(discovering.Discovery), EXPLANATION_COLUMNS[-1]]
        job.save_table("discoveries", rows, columns, in_output=True)
        job.result.metrics["discoveries"] = len(rows)
        job.result.metrics["expected_true"] = sum(row["probability"] for row in rows)
    return job.result


def suspects(
    source: Path, settings: KgeAuditSettings, reporter: Reporter = SILENT
) -> list[dict[str, Any]]:
    """Return a row for each probably wrong fact. This writes no files and records no run."""
    with on_disk(source) as local:
        is_model = kind_of(local) == kinds.GRAPH_MODEL
        facts = (
            load(local, model_class=settings.model_class)
            if is_model
            else read_graph(local, settings)
        )
        options = settings.model_dump(include={"relations", "top", "error_rate"})
        return [vars(each) for each in auditing.audit(facts, reporter=reporter, **options)]


def audit(source: Path, out: Path, settings: KgeAuditSettings, call: Call) -> Result:
    """Write `suspects.csv` to the folder `out`, and record the run."""
    with running(
        "kge audit",
        settings,
        call,
        inputs={"graph": source},
        out=out,
        writes=kinds.AUDIT,
        unlogged=unused_settings(source),
    ) as job:
        rows = suspects(job.inputs["graph"], settings, job.reporter)
        job.save_table("suspects", rows, _names(auditing.Suspect), in_output=True)
        job.result.metrics["suspects"] = len(rows)
    return job.result


def _names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]
