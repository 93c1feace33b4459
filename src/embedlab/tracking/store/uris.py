"""Resolve and download MLflow's `runs:/` and `models:/` URIs."""

from dataclasses import dataclass
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from embedlab.errors import EmbedlabError, suggest
from embedlab.tracking.store.client import Store
from embedlab.tracking.store.errors import explain_store_errors
from embedlab.tracking.store.models import logged_model_of


@dataclass(frozen=True)
class Resolved:
    """Where the files of a URI are stored, and what made them."""

    location: str
    """The artifact store's address of the files, or of the folder that has `artifact` in it."""
    artifact: str
    run_id: str | None
    inside: tuple[str, ...]
    """The rest of the URI, which names a file or a folder in the output."""
    version: ModelVersion | None = None


def resolve(store: Store, uri: Path) -> Resolved:
    """Look up `runs:/RUN/NAME`, `models:/NAME/VERSION`, `models:/NAME@ALIAS` or `models:/ID`."""
    scheme, *parts = uri.parts
    if not parts:
        raise EmbedlabError("this URI names no run or model.", uri)
    if scheme == "runs:":
        return _resolve_run(store, parts[0], parts[1] if parts[1:] else "model", tuple(parts[2:]))
    name, *rest = parts
    client = store.client
    if "@" not in name and name.startswith("m-") and not _is_version(rest):
        with explain_store_errors(f"cannot fetch {uri}"):
            model = client.get_logged_model(name)
        return Resolved(model.artifact_location, "", model.source_run_id, tuple(rest))
    if "@" not in name and not _is_version(rest):
        raise EmbedlabError("write models:/NAME/VERSION or models:/NAME@ALIAS.", uri)
    with explain_store_errors(f"cannot fetch {uri}"):
        if "@" in name:
            name, _, alias = name.rpartition("@")
            aliases = client.get_registered_model(name).aliases
            if alias not in aliases and alias.lower() != "latest":
                raise EmbedlabError(f"{name} has no alias {alias!r}.{suggest(alias, aliases)}")
            version = client.get_model_version_by_alias(name, alias)
        elif (number := rest.pop(0)).isdigit():
            version = client.get_model_version(name, number)
        else:
            newest = client.get_registered_model(name).latest_versions
            if not newest:
                raise EmbedlabError("it has no versions.")
            version = max(newest, key=lambda each: int(each.version))
        location = client.get_model_version_download_uri(version.name, version.version)
    if location.startswith(("runs:", "models:")):  # MLflow's own tools may register a URI.
        inner = resolve(store, Path(location))
        return Resolved(inner.location, inner.artifact, inner.run_id, tuple(rest), version)
    return Resolved(location, "", version.run_id or None, tuple(rest), version)


def download(store: Store, uri: Path, folder: Path) -> tuple[Path, tuple[str, ...]]:
    """Download a URI's whole output into `folder`. Return it, and the rest of the URI's parts."""
    found = resolve(store, uri)
    target = folder if found.artifact else folder / "model"
    target.mkdir(exist_ok=True)
    # `MlflowClient.download_artifacts` reports every failure as a wrong path, so it is avoided.
    with explain_store_errors(f"cannot fetch {uri}"):
        artifacts = get_artifact_repository(found.location, store.uri)
        names = [artifact.path for artifact in artifacts.list_artifacts(None)]
        if found.artifact in names or (names and not found.artifact):
            return Path(artifacts.download_artifacts(found.artifact, str(target))), found.inside
    if found.artifact:
        raise EmbedlabError(f"the run has no such artifact.{suggest(found.artifact, names)}", uri)
    raise EmbedlabError("this model's files are no longer in the store.", uri)


def _resolve_run(store: Store, run_id: str, name: str, inside: tuple[str, ...]) -> Resolved:
    with explain_store_errors(f"cannot fetch runs:/{run_id}"):
        run = store.client.get_run(run_id)
        model = logged_model_of(store.client, run, name)
    if model:
        return Resolved(model.artifact_location, "", run_id, inside)
    return Resolved(run.info.artifact_uri, name, run_id, inside)


def _is_version(rest: list[str]) -> bool:
    return bool(rest) and (rest[0].isdigit() or rest[0].lower() == "latest")
