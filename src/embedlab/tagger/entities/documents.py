"""Find the entities in a file of documents, and describe each document as one JSON object."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.documents.reading import Documents
from embedlab.io.limits import MAX_PROSE_LINE_LENGTH
from embedlab.io.tables import is_parquet
from embedlab.io.text import read_start, read_whole
from embedlab.tagger.data.batches import batch_by_words
from embedlab.tagger.settings import TagSettings
from embedlab.tagger.trained import Tagger

_TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_CORPUS_SUFFIXES = (".conllu", ".conll", ".bio", ".iob", ".spacy")
_BATCH_CHARACTERS = 50_000


def tagged_documents(
    tagger: Tagger, documents: Iterable[tuple[str, str]]
) -> Iterator[dict[str, Any]]:
    """Yield the `id`, `text` and `spans` of each of `documents`, given as an id and a text."""
    for batch in batch_by_words(documents, _BATCH_CHARACTERS, size=lambda each: len(each[1]) + 1):
        found = tagger.entities_many(text for _, text in batch)
        for (name, text), entities in zip(batch, found, strict=True):
            yield {"id": name, "text": text, "spans": list(map(asdict, entities))}


def documents_in(path: Path, settings: TagSettings) -> Iterator[tuple[str, str]]:
    """Yield the id and the exact text of each document. Plain text is one, unless set otherwise."""
    name = path.name.lower().removesuffix(".gz")
    format = settings.format
    if format is None and name.endswith(_CORPUS_SUFFIXES):
        format = "conllu"
    if format is None:
        is_table = name.endswith(_TABLE_SUFFIXES) or is_parquet(path) or settings.text_column
        is_json = not is_table and read_start(path, settings.encoding).lstrip().startswith('{"')
        format = "records" if is_table or is_json else "text"
    if format == "text":
        yield path.name, read_whole(path, settings.encoding, limit=MAX_PROSE_LINE_LENGTH)
        return
    if format not in ("records", "lines"):
        raise EmbedlabError("spans are offsets in a text, and this has words. Give the text.", path)
    reading = settings.for_documents(lines=format == "lines")
    yield from (document[:2] for document in Documents([path], reading, keep_empty=True))
