"""Write a search's winning settings as an entry to paste into `params.yaml`."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from embedlab.jobs.runtime.job import Job
from embedlab.jobs.training.settings import SearchSettings
from embedlab.jobs.training.task import Changes, Task
from embedlab.kge.data.settings import PrepareSettings as GraphSettings
from embedlab.settings import Settings
from embedlab.tagger.settings import PrepareSettings as CorpusSettings

_SECTIONS: dict[str, tuple[str, str, str, type[Settings]]] = {
    "kge": ("kge", "graph", "graphs", GraphSettings),
    "tagger": ("taggers", "corpus", "corpora", CorpusSettings),
}
"""For each group of commands: its section, its data's key, and that data's section and settings."""


def record_entry(job: Job, task: Task[Any], changes: Changes) -> None:
    """Add the entry to the job's result, and attach it as `entry.yaml`."""
    section, key, data_section, reading = _SECTIONS[task.group]
    given = task.settings.model_dump(mode="json", exclude_unset=True, exclude_none=True) | changes
    for name in SearchSettings.model_fields.keys() - {"seeds"}:
        given.pop(name, None)
    paths = list(job.sources.values())
    sections: dict[str, Any] = {}
    data_name = paths[0].name
    if paths != [Path("data", data_section, data_name)]:  # No entry has prepared this data yet.
        data_name = _entry_name(data_name.partition(".")[0])
        how = {name: given.pop(name) for name in reading.model_fields if name in given}
        path = str(paths[0]) if len(paths) == 1 else list(map(str, paths))
        sections[data_section] = {data_name: {"path": path, **how}}
    sections[section] = {_entry_name(job.name): {key: data_name, **given}}
    text = io.StringIO()
    YAML().dump(sections, text)
    (job.attachments / "entry.yaml").write_text(text.getvalue(), encoding="utf-8")
    job.result.entry = sections
    job.result.postscript = f"# The winning settings, for params.yaml:\n{text.getvalue().rstrip()}"


def _entry_name(name: str) -> str:
    """Return a name that DVC accepts for a stage."""
    return re.sub(r"^[^A-Za-z]+", "", re.sub(r"[^A-Za-z0-9_-]+", "-", name)) or "mine"
