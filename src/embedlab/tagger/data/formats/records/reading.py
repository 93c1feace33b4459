"""Reads a file of records, in JSON, JSON lines or Parquet, and chooses what they describe."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.json_files import parse_json, read_json_text, require_json_memory
from embedlab.io.limits import MAX_PROSE_LINE_LENGTH
from embedlab.io.profile import Profile
from embedlab.io.tables.parquet import ParquetTable, is_parquet
from embedlab.io.text import read_lines
from embedlab.tagger.data.formats.conllu import Sentence
from embedlab.tagger.data.formats.records.annotations import has_offsets, read_annotations
from embedlab.tagger.data.formats.records.record import Record
from embedlab.tagger.data.formats.records.spacy_json import read_spacy
from embedlab.tagger.data.formats.records.token_lists import read_token_lists, words_key
from embedlab.tagger.settings import PrepareSettings


def read_records(path: Path, settings: PrepareSettings, profile: Profile) -> Iterator[Sentence]:
    """Return the sentences of a file of records. The first record shows what they all are."""
    class_names: dict[str, list[str]] = {}
    if is_parquet(path):
        table = ParquetTable(path)
        records, class_names = _parquet_records(table), _class_names(table)
    else:
        records = _json_records(path, settings.encoding)
    first = next(records, None)
    if first is None:
        return iter(())
    records = chain([first], records)
    if settings.format == "spacy" or "paragraphs" in first.fields:
        profile.read_as(path, "spaCy's JSON")
        return read_spacy([record.fields for record in records], path)
    if words_key(first) and not has_offsets(first):
        return read_token_lists(list(records), class_names, settings.tag_names, profile)
    return read_annotations(records, path, settings.offsets, profile)


def _json_records(path: Path, encoding: str) -> Iterator[Record]:
    require_json_memory(path)
    lines = enumerate(read_lines(path, encoding, limit=MAX_PROSE_LINE_LENGTH), start=1)
    filled = ((number, text) for number, text in lines if text.strip())
    first = next(filled, None)
    if first is None:
        return
    try:
        value = parse_json(first[1], path)
    except EmbedlabError:  # The file is one value that is spread over several lines.
        value = parse_json(read_json_text(path, encoding), path)
        filled.close()
    if isinstance(value, list) and not (value and isinstance(value[0], str)):
        yield from (Record.of(item, path, None, index) for index, item in enumerate(value, 1))
    else:
        yield Record.of(value, path, first[0], 1)
    for index, (number, text) in enumerate(filled, start=2):
        try:
            value = parse_json(text, path)
        except EmbedlabError:
            raise EmbedlabError("this line is not valid JSON.", path, number) from None
        yield Record.of(value, path, number, index)


def _parquet_records(table: ParquetTable) -> Iterator[Record]:
    for block in table.blocks():
        rows = zip(*(column.to_pylist() for column in block.columns), strict=True)
        for number, row in zip(block.lines.tolist(), rows, strict=True):
            yield Record(dict(zip(table.names or [], row, strict=True)), table.path, None, number)


def _class_names(table: ParquetTable) -> dict[str, list[str]]:
    """Return the names of each column's numbered tags, which Hugging Face keeps in the schema."""
    try:
        features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
        found: dict[str, Any] = {}
        for key, feature in features.items():
            item = feature[0] if isinstance(feature, list) else feature.get("feature", {})
            if isinstance(item, dict) and "names" in item:
                found[key] = [str(name) for name in item["names"]]
    except (TypeError, KeyError, IndexError, AttributeError, ValueError, RecursionError):
        return {}  # Another program wrote the file.
    return found
