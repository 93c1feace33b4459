"""The job behind `embedlab tagger tag`."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import scratch_folder
from embedlab.errors import EmbedlabError
from embedlab.io.tables import is_parquet
from embedlab.io.text import STANDARD_INPUT, open_bytes
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import on_disk
from embedlab.jobs.runtime.job import running
from embedlab.tagger.entities.documents import documents_in, tagged_documents
from embedlab.tagger.settings import TagSettings
from embedlab.tagger.tagging import tag_file
from embedlab.tagger.trained import Tagger, load


def tagged_text(model: Path, source: Path, settings: TagSettings) -> Iterator[str]:
    """Yield each sentence or document of `source` with its tags, as soon as it is ready.

    This serves the command's use as a filter in a pipe, so it records no run.
    """
    with on_disk(model) as folder:
        yield from _tagged(load(folder), source, settings, Counter())


def tag(model: Path, source: Path, out: Path, settings: TagSettings, call: Call) -> Result:
    """Tag the file `source`, and write `tagged.conllu` or `tagged.jsonl` in the folder `out`."""
    inputs = {"model": model}
    if source != STANDARD_INPUT:
        inputs["source"] = source
    with running(
        "tagger tag", settings, call, inputs=inputs, out=out, writes=kinds.TAGGED_TEXT
    ) as job:
        tagger, counts = load(job.inputs["model"]), Counter[str]()
        path = job.folder / f"tagged.{settings.to}"
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(_tagged(tagger, job.inputs.get("source", source), settings, counts))
        job.result.metrics.update(counts)
    return job.result


def _tagged(
    tagger: Tagger, source: Path, settings: TagSettings, counts: Counter[str]
) -> Iterator[str]:
    """Yield the output in pieces, and add what they hold to `counts`."""
    if settings.to == "conllu":
        counts.update(sentences=0, words=0)
        for sentence in tag_file(tagger, source, settings):
            # A block may hold only comments.
            counts.update(sentences=int(bool(sentence.words)), words=len(sentence.words))
            yield sentence.text()
        return
    with _as_file(source) as path:
        for document in tagged_documents(tagger, documents_in(path, settings)):
            counts.update(documents=1, entities=len(document["spans"]))
            yield json.dumps(document, ensure_ascii=False) + "\n"


@contextmanager
def _as_file(source: Path) -> Iterator[Path]:
    """Yield `source`, or a copy of it if it is a pipe. Documents are read more than once."""
    if source.is_dir() and not is_parquet(source):
        raise EmbedlabError("this is a folder. Tag one file at a time.", source)
    if source.is_file() or source.is_dir():
        yield source
        return
    with scratch_folder() as folder:
        with open_bytes(source) as stream, (folder / "stdin").open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield folder / "stdin"
