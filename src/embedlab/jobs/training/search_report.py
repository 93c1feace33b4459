"""Record a finished search: its table of trials, its history, and the settings' importance."""

from pathlib import Path

import optuna

from embedlab.io.plots import drawing
from embedlab.jobs.runtime.job import Job
from embedlab.jobs.training.search import Search, Trial
from embedlab.jobs.training.space import SearchSpace
from embedlab.jobs.training.task import Changes

_MIN_TRIALS_FOR_IMPORTANCE = 4


def record_search(job: Job, search: Search, winner: Trial) -> None:
    """Add the search's totals to the job's metrics, and attach its table and pictures."""
    trials, space = search.trials, search.space
    rows = [
        {
            "trial": trial.number,
            "state": "winner" if trial is winner else trial.state,
            "score": trial.score,
            "epochs_run": trial.curve[-1][0] if trial.curve else 0,
            **_searched(space, trial),
            "seconds": round(trial.seconds, 2),
        }
        for trial in trials
    ]
    job.save_table("trials", rows)
    job.result.tables["trials"] = rows
    job.result.metrics.update(
        {
            "search/trials": len(trials),
            "search/pruned": sum(trial.state == "pruned" for trial in trials),
            "search/winner": winner.number,
            "search/default_score": trials[0].score or 0,
            "search/score": winner.score or 0,
            "search/seconds": sum(trial.seconds for trial in trials),
        }
    )
    _draw_history(trials, winner, job.attachments / "search_history.png")
    if importances := _importances(search):
        _draw_importances(importances, job.attachments / "search_importance.png")


def _searched(space: SearchSpace, trial: Trial) -> Changes:
    """Return a trial's value for each setting of the space, or None if it has none."""
    changes = space.changes(trial.draw)
    return {key: changes.get(key) for key in space.distributions}


def _importances(search: Search) -> dict[str, float]:
    """Return each setting's share of the effect on the score, by Optuna's default measure.

    Few trials finish, so this uses the score at the first rung, which nearly all of them have.
    """
    distributions = search.space.distributions
    study = optuna.create_study(direction="maximize")
    for trial in search.trials:
        early = [score for epoch, score in trial.curve if epoch >= search.first_rung]
        if early and trial.draw.keys() == distributions.keys():
            study.add_trial(
                optuna.create_trial(params=trial.draw, distributions=distributions, value=early[0])
            )
    if len(study.trials) < _MIN_TRIALS_FOR_IMPORTANCE:
        return {}
    return optuna.importance.get_param_importances(study)


def _draw_history(trials: list[Trial], winner: Trial, path: Path) -> None:
    with drawing(path, 11, 4) as figure:
        by_trial, by_epoch = figure.subplots(1, 2, sharey=True)
        styles = {"default": "black", "winner": "tab:red", "complete": "tab:blue", "pruned": "0.7"}
        shown = set()
        for trial in (trial for trial in trials if trial.curve):
            role = "complete" if trial.state == "complete" else "pruned"
            role = "winner" if trial is winner else "default" if trial.number == 0 else role
            epochs, scores = zip(*trial.curve, strict=True)
            label = None if role in shown else role
            shown.add(role)
            by_trial.scatter(trial.number, max(scores), color=styles[role], label=label)
            layer = 1 if role == "pruned" else 2
            by_epoch.plot(epochs, scores, ".-", color=styles[role], markersize=3, zorder=layer)
        by_trial.set(xlabel="trial", ylabel="validation score", title="Each trial's best epoch")
        by_epoch.set(xlabel="epoch", title="Each trial's curve")
        for axes in (by_trial, by_epoch):
            axes.xaxis.get_major_locator().set_params(integer=True)
        by_trial.legend()


def _draw_importances(importances: dict[str, float], path: Path) -> None:
    with drawing(path, 6, 1 + 0.35 * len(importances)) as figure:
        axes = figure.subplots()
        axes.barh(list(importances), list(importances.values()))
        axes.invert_yaxis()
        axes.set(xlabel="share of the effect on the early score", title="The settings' importance")
