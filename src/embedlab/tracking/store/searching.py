"""Search for experiments and runs across all result pages. MLflow's calls return only one page."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

PAGE_SIZE = 1000
"""The maximum number of results in one response, and of experiments in one query."""


def experiment_names(client: "MlflowClient", *, deleted: bool = False) -> dict[str, str]:
    """Return the name of each experiment by its id. `deleted` includes deleted ones."""
    search = partial(client.search_experiments, _view_type(deleted))
    return {experiment.experiment_id: experiment.name for experiment in every_page(search)}


def find_runs(
    client: "MlflowClient",
    experiments: Iterable[str],
    query: str = "",
    *,
    deleted: bool = False,
    limit: int | None = None,
) -> list["Run"]:
    """Return at most `limit` runs of `experiments` that match the filter `query`, newest first."""
    ids = list(experiments)
    found: dict[str, Run] = {}
    for first in range(0, len(ids), PAGE_SIZE):
        search = partial(
            client.search_runs, ids[first : first + PAGE_SIZE], query, _view_type(deleted)
        )
        runs = search(max_results=limit) if limit else every_page(search)
        # Key by id, since a run that starts during the search makes another appear on two pages.
        found |= {run.info.run_id: run for run in runs}
    return sorted(found.values(), key=lambda run: -run.info.start_time)[:limit]


def output_model_ids(run: "Run") -> list[str]:
    """Return the ids of the LoggedModels that a run made."""
    return [output.model_id for output in run.outputs.model_outputs] if run.outputs else []


def _view_type(deleted: bool) -> int:
    from mlflow.entities import ViewType

    return ViewType.ALL if deleted else ViewType.ACTIVE_ONLY


def every_page(search: Callable[..., Any]) -> Iterator[Any]:
    """Yield every result of one of MLflow's searches."""
    token = None
    while True:
        page = search(max_results=PAGE_SIZE, page_token=token)
        yield from page
        token = page.token
        if not token:
            return
