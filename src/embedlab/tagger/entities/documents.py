"""Find the entities in a file of documents, and describe each document as one JSON object."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.documents.reading import Documents, is_table
from embedlab.io.limits import MAX_PROSE_LINE_LENGTH
from embedlab.io.text import read_whole
from embedlab.tagger.data.batches import batch_by_words
from embedlab.tagger.data.formats.sentence_files import CORPUS_SUFFIXES
from embedlab.tagger.settings import TagSettings
from embedlab.tagger.trained import Tagger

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
    is_corpus = path.name.lower().removesuffix(".gz").endswith(CORPUS_SUFFIXES)
    format = settings.format or ("conllu" if is_corpus else None)
    if format not in (None, "text", "lines", "records"):
        raise EmbedlabError("spans are offsets in a text, and this has words. Give the text.", path)
    if format in ("lines", "records"):
        settings = settings.model_copy(update={"lines": format == "lines"})
    reading = settings.for_documents()
    if format == "text" or not (format or reading.lines or is_table(path, reading)):
        yield path.name, read_whole(path, settings.encoding, limit=MAX_PROSE_LINE_LENGTH)
    else:
        yield from (document[:2] for document in Documents([path], reading, row_for_row=True))
