"""Warnings of labels that were read as written, but probably not as meant."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from embedlab.core.errors import located
from embedlab.kge.settings import PrepareSettings
from embedlab.kge.triple_files import TripleReader

log = logging.getLogger(__name__)

_NO_VALUE = frozenset(["-", "NA", "N/A", "#N/A", "NULL", "null", "None", "NaN", "nan"])


def warn_of_doubts(reader: TripleReader, settings: PrepareSettings) -> None:
    seen = reader.first_seen
    _warn(
        seen,
        lambda label: label != label.strip(),
        "keeps the space around it",
        "To remove such spaces, set `trim: true`.",
    )
    if all(label[0] == label[-1] == '"' for label in reader.relations):
        _warn(
            seen,
            reader.relations.__contains__,
            "keeps its quotes",
            "They are syntax only with commas or semicolons.",
        )
    if settings.pairs:
        _warn(
            seen,
            _NO_VALUE.__contains__,
            "is read as an entity",
            "If it means no value, list it under `missing`.",
        )
        for pair in settings.pairs:
            if pair.relation not in reader.relations:
                log.warning(
                    f"No row has both {pair.head} and {pair.tail}, so {pair.relation} is left out."
                )
    types = Counter(label for labels in reader.types.values() for label in labels)
    _warn(
        seen,
        lambda label: types[label] > 1 and label.isdigit(),
        "is one entity with several types",
        "If those are different things, put a letter before the ids of each type.",
    )


def _warn(
    seen: Mapping[str, tuple[Path, int]], applies: Callable[[str], bool], doubt: str, remedy: str
) -> None:
    if labels := [*filter(applies, seen)]:
        others = f" (one of {len(labels):,} such labels)" if len(labels) > 1 else ""
        log.warning(located(f"{labels[0]!r} {doubt}{others}. {remedy}", *seen[labels[0]]))
