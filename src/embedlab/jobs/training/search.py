"""Search for a training's best settings with Optuna, and stop weak trials early.

The sampler is TPE (Bergstra et al., 2011, "Algorithms for Hyper-Parameter Optimization"), and the
pruner is asynchronous successive halving (Li et al., 2020, "A System for Massively Parallel
Hyperparameter Tuning").
"""

import logging
import math
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import optuna
from optuna.trial import TrialState

from embedlab.artifacts.atomic import atomic_file
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json, write_json
from embedlab.jobs.runtime.job import Job
from embedlab.jobs.runtime.naming import provenance_tags
from embedlab.jobs.training.space import Draw, SearchSpace
from embedlab.jobs.training.task import Changes, Task
from embedlab.reporter import Reporters
from embedlab.tracking.journal import TRIAL_TAG
from embedlab.tracking.run import RunLog

log = logging.getLogger(__name__)

FIRST_RUNG, REDUCTION = 1 / 16, 4
"""A trial is judged after a sixteenth of the default's epochs, and again after four times as many.
It goes on only if it is among the best quarter of the trials that came so far."""
RANDOM_TRIALS = 6
"""TPE draws at random until it has seen this many trials."""
_MAX_REDRAWS = 30


@dataclass
class Trial:
    """One trial. The finished ones are saved as JSON, so that a stopped search can resume."""

    number: int
    draw: Draw
    changes: Changes
    """The settings that differ from the user's. The first trial has none."""
    state: Literal["complete", "pruned", "failed"] = "complete"
    curve: list[tuple[int, float]] = field(default_factory=list)
    """Each validated epoch, with its score."""
    score: float | None = None
    """A complete trial's score on the whole validation split."""
    reported_score: float | None = None
    """For the first trial, that score as an ordinary training reports it."""
    seconds: float = 0.0


class Search:
    """The trials of one job. Each is a nested run, and none is given the test split."""

    def __init__(self, job: Job, task: Task[Any]) -> None:
        self._job, self._task = job, task
        self.space = SearchSpace(task)
        self.trials: list[Trial] = []
        self._file = job.checkpoints / "trials.json"
        defaults = self.space.defaults
        self._seed: int = defaults["seed"]
        self.first_rung: int = max(round(FIRST_RUNG * defaults["epochs"]), 1)
        """The epoch after which weak trials are first stopped."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.SuccessiveHalvingPruner(self.first_rung, REDUCTION)
        self._study = optuna.create_study(direction="maximize", pruner=pruner)

    def run(self) -> Trial:
        """Run the trials that are still to do, and return the best. The earlier one wins a tie."""
        self._restore()
        while len(self.trials) < self._task.settings.max_trials and self._seconds_left() > 0:
            asked = self._ask_new()
            if asked is None:
                log.info("The search found no settings that it had not tried.")
                break
            changes = self.space.changes(asked.params) if self.trials else {}
            trial = Trial(len(self.trials), asked.params, changes)
            self._run_trial(trial, asked)
            self._tell(trial, asked)
            with suppress(EmbedlabError, OSError), atomic_file(self._file) as partial:
                write_json(partial, list(map(asdict, self.trials)))
        complete = [trial for trial in self.trials if trial.score is not None]
        return max(complete, key=lambda trial: trial.score or 0)

    def _restore(self) -> None:
        """Take the study through the trials of an earlier, interrupted job."""
        for saved in read_json(self._file) if self._file.exists() else ():
            trial = Trial(**saved)
            asked = self._ask_again(trial.draw)
            for epoch, score in trial.curve:
                asked.report(score, epoch)
                asked.should_prune()  # This is how the pruner records a trial's place at a rung.
            self._tell(trial, asked)
        if self.trials:
            log.info("Resuming the search after trial %d.", self.trials[-1].number)

    def _ask_again(self, draw: Draw) -> optuna.Trial:
        self._study.enqueue_trial(draw)
        return self._study.ask({key: self.space.distributions[key] for key in draw})

    def _ask_new(self) -> optuna.Trial | None:
        """Return the default recipe at first, and then settings that no trial has had, if any."""
        if not self.trials:
            return self._ask_again(self.space.default_draw())
        defaults = self.space.defaults
        tried = [defaults | trial.changes for trial in self.trials]
        for attempt in range(_MAX_REDRAWS):
            # Each draw has a seed of its own, so a resumed search draws what it would have drawn.
            seed = (self._seed * 7919 + len(self.trials) * _MAX_REDRAWS + attempt) % 2**32
            if attempt == 0:
                self._study.sampler = optuna.samplers.TPESampler(
                    seed=seed, n_startup_trials=RANDOM_TRIALS
                )
            else:
                self._study.sampler = optuna.samplers.RandomSampler(seed)
            asked = self._study.ask(self.space.distributions)
            if defaults | self.space.changes(asked.params) not in tried:
                return asked
            self._study.tell(asked, state=TrialState.FAIL)  # The sampler ignores failed trials.
        return None

    def _tell(self, trial: Trial, asked: optuna.Trial) -> None:
        self.trials.append(trial)
        # Settings that fail count as pruned before they began, so that TPE avoids them.
        state = TrialState.COMPLETE if trial.state == "complete" else TrialState.PRUNED
        self._study.tell(asked, trial.score, state)

    def _seconds_left(self) -> float:
        """Return the time for further trials, after keeping enough to train the winner again."""
        budget = self._task.settings.search_seconds
        if budget is None or not self.trials:
            return math.inf
        return budget - self.trials[0].seconds - sum(trial.seconds for trial in self.trials)

    def _run_trial(self, trial: Trial, asked: optuna.Trial) -> None:
        """Train a trial in its nested run, and fill in how it went."""
        job, start = self._job, time.perf_counter()
        name = f"{job.name}: trial {trial.number}"
        try:
            with job.run.nested(f"{self._task.group} trial", name, trial.number) as run:
                run.tag(provenance_tags())
                try:
                    self._train(trial, asked, run)
                except optuna.TrialPruned:
                    trial.state = "pruned"
                run.tag({TRIAL_TAG: trial.state})
        except EmbedlabError as error:
            if trial.number == 0:
                raise
            trial.state = "failed"
            log.warning("Trial %d failed: %s", trial.number, error)
        trial.seconds = time.perf_counter() - start
        if trial.score is not None:
            log.info("Trial %d scored %.4f on validation.", trial.number, trial.score)
        elif trial.state == "pruned":
            log.info("Trial %d was stopped early.", trial.number)

    def _train(self, trial: Trial, asked: optuna.Trial, run: RunLog) -> None:
        task, folder = self._task, self._job.checkpoints / f"trial-{trial.number}"
        shutil.rmtree(folder.with_name(f"trial-{trial.number - 1}"), ignore_errors=True)
        folder.mkdir(exist_ok=True)
        resolved = task.resolved(trial.changes)
        run.settings(resolved)
        judge = _Judge(trial, asked, task.epoch_score, resolved["epochs"], self._seconds_left())
        reporter = Reporters(self._job.display, run, judge)
        model = task.train(trial.changes, reporter, folder, blind=True)
        trial.score = task.validate(model, blind=True)
        if trial.score is None:
            raise EmbedlabError("the validation split has nothing to judge a search's trials by.")
        run.results({"search/score": trial.score})
        if trial.number == 0:
            trial.reported_score = task.validate(model)


class _Judge:
    """A `Reporter` that interrupts a training if it is weak, or if the search is out of time."""

    def __init__(
        self,
        trial: Trial,
        asked: optuna.Trial,
        score_of: Callable[[Mapping[str, float]], float | None],
        epochs: int,
        seconds_left: float,
    ) -> None:
        self._trial, self._asked, self._score_of, self._epochs = trial, asked, score_of, epochs
        self._deadline = time.perf_counter() + seconds_left

    def progress(self, task: str, done: int, total: int) -> None:
        if done < total and time.perf_counter() > self._deadline:
            raise optuna.TrialPruned

    def metrics(self, values: Mapping[str, float], step: int) -> None:
        score = self._score_of(values)
        if score is not None:
            self._trial.curve.append((step, score))
            self._asked.report(score, step)
            if self._asked.should_prune() and step < self._epochs:
                raise optuna.TrialPruned
