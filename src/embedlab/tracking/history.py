"""Read the runs that embedlab recorded back from MLflow."""

from functools import cached_property

from mlflow.entities import Run

from embedlab.tracking.delivery.opening import is_deleted
from embedlab.tracking.journal import KIND_TAG, PROJECT_TAG
from embedlab.tracking.lineage import find_producers
from embedlab.tracking.records import RunRecord
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import ABSENT, explain_store_errors, suppress_mlflow_errors
from embedlab.tracking.store.own_runs import read_runs
from embedlab.tracking.store.searching import experiment_names, find_runs


class History:
    """A read-only view of the runs in an MLflow store."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def runs(self) -> list[RunRecord]:
        """Return embedlab's runs, newest first, without other programs' runs on a shared server."""
        if self.store.own_database:
            with explain_store_errors():
                return read_runs(self.store.own_database)
        is_from_embedlab = "tags.`embedlab.version` LIKE '%'"
        experiments = self._experiments
        with explain_store_errors():
            runs = find_runs(self.store.client, experiments, is_from_embedlab)
            return [self._to_record(run) for run in runs]

    def latest_trainings(self, project: str | None, limit: int) -> list[RunRecord]:
        """Return the most recently started training runs, of one `project` if that is given."""
        client, names = self.store.client, self._experiments
        with explain_store_errors():
            query = f"tags.`{KIND_TAG}` LIKE '% train'"
            if project:  # The project's name is the user's text, so it stays out of the query.
                own = [key for key, name in names.items() if name.startswith(project)]
                found = find_runs(client, own, query, limit=limit)
                runs = [run for run in found if run.data.tags.get(PROJECT_TAG) == project]
            else:
                # Older runs have no kind tag, but their experiment is named after their kind.
                by_kind = [key for key, name in names.items() if name.endswith(" train")]
                runs = find_runs(client, names, query, limit=limit)
                runs = runs or find_runs(client, by_kind, limit=limit)
            return [self._to_record(run) for run in runs]

    def run(self, run_id: str) -> RunRecord | None:
        """Return a run by its id, or None if it is missing, deleted or hidden from this user."""
        with explain_store_errors(), suppress_mlflow_errors(*ABSENT):
            run = self.store.client.get_run(run_id)
            return None if is_deleted(run) else self._to_record(run)
        return None

    def find_producers(self, digest: str) -> list[RunRecord]:
        """Return the finished runs that wrote content with this DVC hash, newest first."""
        with explain_store_errors():
            return [self._to_record(run) for run in find_producers(self.store.client, digest)]

    @cached_property
    def _experiments(self) -> dict[str, str]:
        with explain_store_errors():
            return experiment_names(self.store.client)

    def _to_record(self, run: Run) -> RunRecord:
        info, data = run.info, run.data
        return RunRecord.of(
            (info.run_id, info.run_name, info.experiment_id, info.status, info.start_time),
            self._experiments.get(info.experiment_id, ""),
            data.params.items(),
            data.metrics.items(),
            data.tags,
        )
