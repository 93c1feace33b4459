"""Warnings of labels that were read as written, but probably not as meant."""

import logging
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from embedlab.core.errors import located
from embedlab.core.names import Names, text_array
from embedlab.kge.settings import PrepareSettings
from embedlab.kge.triple_files import Reading

log = logging.getLogger(__name__)

_NO_VALUE = ["-", "NA", "N/A", "#N/A", "NULL", "null", "None", "NaN", "nan"]


def warn_of_doubts(reading: Reading, settings: PrepareSettings) -> None:
    entities, relations = reading.entities.array, reading.relations.array
    labels = pa.chunked_array([entities, relations])
    _warn(
        reading,
        labels.filter(compute.not_equal(labels, compute.utf8_trim_whitespace(labels))).unique(),
        "keeps the space around it",
        "To remove such spaces, set `trim: true`.",
    )
    _warn(
        reading,
        _respelt(labels.filter(compute.invert(compute.string_is_ascii(labels))).unique()),
        "looks the same as another label, whose accents are composed differently",
        "To make them one, normalise the files to Unicode's NFC.",
    )
    if all(label[0] == label[-1] == '"' for label in reading.relations):
        remedy = "They are syntax only with commas or semicolons."
        _warn(reading, relations, "keeps its quotes", remedy)
    if settings.pairs:
        _warn(
            reading,
            entities.filter(compute.is_in(entities, text_array(_NO_VALUE))),
            "is read as an entity",
            "If it means no value, list it under `missing`.",
        )
        for pair in settings.pairs:
            if pair.relation not in reading.relations:
                log.warning(
                    f"No row has both {pair.head} and {pair.tail}, so {pair.relation} is left out."
                )
    if reading.types:
        types = np.bincount(np.concatenate([*reading.types.values()]))
        shared = entities.take(np.flatnonzero(types > 1))
        _warn(
            reading,
            shared.filter(compute.utf8_is_digit(shared)),
            "is one entity with several types",
            "If those are different things, put a letter before the ids of each type.",
        )


def _respelt(labels: Any) -> Any:
    """Those of `labels` whose composed spelling is another of them."""
    loose = [label for label in Names(labels) if not unicodedata.is_normalized("NFC", label)]
    composed = text_array(unicodedata.normalize("NFC", label) for label in loose)
    return text_array(loose).filter(compute.is_in(composed, labels))


def _warn(reading: Reading, labels: Any, doubt: str, remedy: str) -> None:
    if len(labels):
        label, path, line = reading.locate(labels)
        others = f" (one of {len(labels):,} such labels)" if len(labels) > 1 else ""
        log.warning(located(f"{label!r} {doubt}{others}. {remedy}", path, line))
