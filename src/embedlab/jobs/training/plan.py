"""Train what a job's settings ask for: one model, a search for the best, or several seeds."""

import logging
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Generic

from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.job import Job
from embedlab.jobs.runtime.naming import provenance_tags
from embedlab.jobs.training.entry import record_entry
from embedlab.jobs.training.task import Changes, Curves, Model, Task
from embedlab.reporter import SILENT, Reporter, Reporters

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Trained(Generic[Model]):
    model: Model
    curves: Curves
    score: float | None
    """The validation score, if there is a validation split."""


def train_as_asked(job: Job, task: Task[Model]) -> Model:
    """Return the job's model, and log its settings and curves to the job's run."""
    settings, trained = task.settings, None
    changes: Changes = {}
    if settings.searches:
        changes, trained = _search(job, task)
        record_entry(job, task, changes)
    job.run.settings(task.resolved(changes))
    if settings.seeds and settings.seeds > 1:
        trained = _best_seed(job, task, changes, settings.seeds, trained)
    if trained is None:
        return task.train(changes, job.reporter, job.checkpoints)
    trained.curves.replay(job.reporter)
    return trained.model


def _search(job: Job, task: Task[Model]) -> tuple[Changes, _Trained[Model]]:
    """Return the winning changes, and the model that an ordinary training makes with them.

    The trials are blind to the test split, whose facts a finished model must know of. So the
    winner is trained again, and its entry in `params.yaml` then gives the very same model.
    """
    from embedlab.jobs.training.search import Search  # Optuna is slow to import.
    from embedlab.jobs.training.search_report import record_search

    if not task.has_validation:
        raise EmbedlabError("a search needs a validation split to judge its trials by.")
    search = Search(job, task)
    winner = search.run()
    log.info("Training with the settings of trial %d.", winner.number)
    trained = _train(job, task, winner.changes, "winner")
    default = search.trials[0]
    # A graph's reported score filters out the test facts, which can reverse a narrow lead.
    if winner is not default and (trained.score or 0) < (default.reported_score or 0):
        log.info("Its lead did not hold, so the default settings are kept.")
        winner, trained = default, _train(job, task, default.changes, "default")
    record_search(job, search, winner)
    return winner.changes, trained


def _best_seed(
    job: Job, task: Task[Model], changes: Changes, count: int, first: _Trained[Model] | None
) -> _Trained[Model]:
    """Train each seed in a nested run, record their spread, and return the best on validation.

    `first` is the first seed's model, if a search has trained it already.
    """
    first_seed, rows, best, kept = task.resolved(changes)["seed"], [], first, 0
    for number in range(count):
        own = changes | {"seed": first_seed + number}
        with job.run.nested(f"{task.group} seed", f"{job.name}: seed {own['seed']}", number) as run:
            run.tag(provenance_tags())
            run.settings(task.resolved(own))
            if first and number == 0:
                trained = first
                first.curves.replay(run)
            else:
                trained = _train(job, task, own, f"seed-{number}", run)
            rows.append(task.evaluate(trained.model))
            run.results(rows[-1])
        if best is None or (trained.score or 0) > (best.score or 0):
            best, kept = trained, number
    assert best is not None
    table = [{"seed": first_seed + n, **row, "kept": n == kept} for n, row in enumerate(rows)]
    job.save_table("seeds", table)
    job.result.tables["seeds"] = table
    for name in rows[0]:
        values = [row[name] for row in rows]
        job.result.metrics.update({f"{name}_mean": fmean(values), f"{name}_std": stdev(values)})
    job.result.metrics["seeds/kept"] = first_seed + kept
    job.run.model_params["seed"] = str(first_seed + kept)
    return best


def _train(
    job: Job, task: Task[Model], changes: Changes, name: str, run: Reporter = SILENT
) -> _Trained[Model]:
    """Train and validate. The checkpoint stays until the job ends, so a rerun loses little."""
    curves, folder = Curves(), job.checkpoints / name
    folder.mkdir(exist_ok=True)
    model = task.train(changes, Reporters(job.display, curves, run), folder)
    return _Trained(model, curves, task.validate(model))
