"""Choose the list of models that `embedlab ui` opens on."""

from typing import TYPE_CHECKING

from embedlab.jobs.runtime.store import project_on_server
from embedlab.runs.leaderboard import main_scores
from embedlab.tracking.ui import ModelList

if TYPE_CHECKING:
    from embedlab.tracking.history import History

_RUNS = 30
"""The columns are chosen to suit this many of the latest trainings."""
_SETTINGS = ("model", "encoder", "layers", "dim", "epochs", "learning_rate", "trials", "seeds")


def model_lists(history: "History") -> dict[str, ModelList]:
    """Return a list for each command that has trained lately, with the latest command first."""
    trainings = history.latest_trainings(project_on_server(), _RUNS)
    lists = {}
    for kind in dict.fromkeys(run.kind for run in trainings):
        runs = [run for run in trainings if run.kind == kind]
        runs = [run for run in runs if run.experiment_id == runs[0].experiment_id]
        settings = [key for key in _SETTINGS if any(key in run.settings for run in runs)]
        lists[kind] = ModelList(runs[0].experiment_id, main_scores(kind, runs), settings)
    return lists
