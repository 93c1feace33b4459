"""Data lineage: MLflow tags that link runs to files, and so to each other, by content hash."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, islice
from typing import TYPE_CHECKING

from embedlab.tracking.store.searching import experiment_names, find_runs, output_model_ids

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_MAX_TAG_LENGTH = 5000
"""The longest tag value that every MLflow backend accepts."""
_MAX_LINKED_INPUTS = 20
"""Linking one input takes several searches, and a job may read a thousand shards."""


def file_tags(hashes: Mapping[str, str]) -> dict[str, str]:
    """Return tags that list each file of an output on a line `HASH NAME`.

    A long list is split over several tags.
    """
    pages: list[str] = []
    for name, digest in hashes.items():
        line = f"{digest} {name}\n"
        if not pages or len(pages[-1] + line) > _MAX_TAG_LENGTH:
            pages.append("")
        pages[-1] += line
    return {_files_tag(number): page for number, page in enumerate(pages, start=1)}


def find_producers(client: "MlflowClient", digest: str) -> list["Run"]:
    """Return the finished runs whose output, or a file in it, has this DVC hash, newest first."""
    return _search_producers(client, list(experiment_names(client)), digest)


def _search_producers(client: "MlflowClient", experiments: list[str], digest: str) -> list["Run"]:
    # The hash becomes part of a search query, so nothing but a well-formed hash may pass.
    if not re.fullmatch(r"[0-9a-f]{32}(\.dir)?", digest):
        return []

    def search(condition: str, limit: int | None = None) -> list["Run"]:
        query = f"{condition} AND attributes.status = 'FINISHED'"
        return find_runs(client, experiments, query, limit=limit)

    if digest.endswith(".dir"):
        return search(f"tags.`output.hash` = '{digest}'")
    found: dict[str, Run] = {}
    for tag in map(_files_tag, count(1)):
        if not search(f"tags.`{tag}` LIKE '%'", limit=1):
            break
        found |= {run.info.run_id: run for run in search(f"tags.`{tag}` LIKE '%{digest} %'")}
    return sorted(found.values(), key=lambda run: -run.info.start_time)


def link_inputs(
    client: "MlflowClient", inputs: Iterable[Sequence[str]], description: str
) -> tuple[dict[str, str], list[str]]:
    """Return tags that name the run that produced each input, and the inputs' LoggedModel ids.

    Each input is a tuple of its role, path and DVC hash. One of the tags is the run's description,
    which has the user's `description` above links to those runs.
    """
    model_ids = []
    tags, lines = {}, []
    experiments = list(experiment_names(client))
    for role, path, digest in islice(inputs, _MAX_LINKED_INPUTS):
        line = f"- {_escape_markdown(role)}: {_escape_markdown(path)}"
        producers = _search_producers(client, experiments, digest)
        if producers:
            info = producers[0].info
            model_ids += output_model_ids(producers[0])
            tags[f"input.{role}.run"] = info.run_id
            page = f"#/experiments/{info.experiment_id}/runs/{info.run_id}"
            line += f", made by [{_escape_markdown(info.run_name)}]({page})"
        lines.append(line)
    text = "\n".join([description, "", *(["Inputs:", "", *lines] if lines else [])]).strip()
    if len(text) > _MAX_TAG_LENGTH:
        text = text[:_MAX_TAG_LENGTH].rpartition("\n")[0]
    if text:
        tags["mlflow.note.content"] = text
    return tags, list(dict.fromkeys(model_ids))


def _files_tag(page: int) -> str:
    return "output.files" if page == 1 else f"output.files_{page}"


def _escape_markdown(text: str) -> str:
    """Escape `text` so that Markdown shows it literally."""
    return re.sub(r"[^\w ./,-]|_", lambda match: f"&#{ord(match[0])};", text)
