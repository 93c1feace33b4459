"""Find the files in the project's own store that nothing needs, or that it holds twice."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import ViewType

from embedlab.artifacts.manifest import kind_of
from embedlab.tracking.store.addresses import ARTIFACTS_FOLDER
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import explain_store_errors
from embedlab.tracking.store.searching import (
    PAGE_SIZE,
    every_page,
    experiment_names,
    output_model_ids,
)
from embedlab.tracking.store.sharing import MIN_SHARED_BYTES, index_entry, own_folder


@dataclass(frozen=True)
class DeletedRun:
    """A run in MLflow's trash that still has files."""

    id: str
    name: str
    folders: list[Path]
    """Its artifacts, and those of its models."""
    model_ids: list[str]


def deleted_runs(store: Store) -> list[DeletedRun]:
    """Return the deleted runs with files, except those whose model is a registered version."""
    client, found = store.client, []
    with explain_store_errors():
        in_use = _registered(store)
        experiments = list(experiment_names(client, deleted=True))
        for first in range(0, len(experiments), PAGE_SIZE):
            some = experiments[first : first + PAGE_SIZE]
            for run in every_page(partial(client.search_runs, some, "", ViewType.DELETED_ONLY)):
                run_id, model_ids = run.info.run_id, output_model_ids(run)
                folder = own_folder(store, run.info.artifact_uri)
                if folder is None or any(key in in_use for key in (run_id, *model_ids)):
                    continue
                # MLflow keeps a run in EXPERIMENT/RUN/artifacts, and a model in EXPERIMENT/models.
                models = [folder.parents[1] / "models" / key / "artifacts" for key in model_ids]
                if folders := [each for each in (folder, *models) if each.is_dir()]:
                    found.append(DeletedRun(run_id, run.info.run_name, folders, model_ids))
    return found


def _registered(store: Store) -> str:
    """Return the run id and the source of every registered version, as one text to search."""
    registries = [MlflowClient(store.uri, uri) for uri in {store.uri, store.registry_uri}]
    versions = [each for client in registries for each in every_page(client.search_model_versions)]
    return "\n".join(f"{version.run_id} {version.source}" for version in versions)


def copies(store: Store, without: set[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each content that several artifacts hold apart: its index entry and its files.

    Only the files of embedlab's outputs count, and not those in `without`.
    """
    by_size: dict[int, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    manifests = (store.root / ARTIFACTS_FOLDER).resolve().rglob("manifest.json")
    outputs = [manifest.parent for manifest in manifests if kind_of(manifest.parent)]
    for file in sorted({file for output in outputs for file in output.rglob("*")}):
        if file.is_file() and not file.is_symlink() and file not in without:
            status = file.stat()
            by_size[status.st_size][status.st_ino].append(file)
    for size, by_inode in by_size.items():
        if size >= MIN_SHARED_BYTES and len(by_inode) > 1:
            by_content = defaultdict(list)
            for links in by_inode.values():
                by_content[index_entry(store, links[0])].append(links)
            for entry, groups in by_content.items():
                if len(groups) > 1:
                    yield entry, [file for links in groups for file in links]
