"""Run `embedlab vectors similar`, which prints nearest neighbours or saves them as a run."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from embedlab.artifacts import kinds
from embedlab.encoders.encoder import Encoder
from embedlab.errors import EmbedlabError, located
from embedlab.io.label_arrays import Names, text_array
from embedlab.io.label_lists import read_labels
from embedlab.io.text import read_lines
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered, on_disk
from embedlab.jobs.runtime.job import running
from embedlab.jobs.vectors.model_tables import names_of
from embedlab.kge.data.texts import Texts, find_id
from embedlab.vectors.formats.registry import companions, read
from embedlab.vectors.labels import LabelIndex
from embedlab.vectors.neighbours import neighbours, neighbours_of_new
from embedlab.vectors.settings import SimilarSettings
from embedlab.vectors.text_export import TEXTS

log = logging.getLogger(__name__)

COLUMNS = ("query", "rank", "label", "score")
"""The columns of every result. If the vectors' labels have names, `name` follows."""


class _RowIndex:
    """Finds a row by its label or, failing that, by its name."""

    def __init__(self, labels: Sequence[str], names: Mapping[str, str]) -> None:
        self._labels, self._by_label, self._names = labels, LabelIndex(labels), Texts()
        if names:
            self._names = Texts.of(text_array(names.get(label, "") for label in labels))

    def __contains__(self, text: str) -> bool:
        return text in self._by_label or bool(self._names.find(text))

    def find(self, text: str, path: Path | None = None, line: int | None = None) -> int:
        """Return the row that `text` means, or raise an error that cites `path` and `line`."""
        if text in self._by_label or not self._names:
            return self._by_label.find(text, path, line)
        return find_id("row", text, self._label_array, self._names, path, line)

    @cached_property
    def _label_array(self) -> Names:
        return Names(list(self._labels))


def neighbour_rows(
    file: Path, label: str | None, settings: SimilarSettings
) -> list[dict[str, Any]]:
    """Return one row of `COLUMNS` per neighbour of `label`, or of each query in `queries`."""
    with on_disk(file) as local:
        vectors, names = read(local, settings.encoding), names_of(local)
        encoder = Encoder.saved_in(local if local.is_dir() else local.parent)
        is_searchable = encoder is not None and (local.is_dir() or local.name.startswith(TEXTS))
        if settings.as_text and not is_searchable:
            raise EmbedlabError("only an export of `vectors embed` can take a new text.", file)
        texts = _new_texts(vectors.labels, label, settings) if is_searchable else []
        if encoder and texts:
            encoded = encoder.encode(texts, queries=True, cache=False)
            found = neighbours_of_new(vectors, encoded.vectors, settings.metric, settings.top)
        else:
            rows = _queried_rows(_RowIndex(vectors.labels, names), label, settings)
            _warn_of_repeats(vectors.labels, rows, file)
            texts = [vectors.labels[row] for row in rows]
            found = neighbours(vectors, rows, settings.metric, settings.top)
    return [
        {"query": query, "rank": rank, "label": neighbour, "score": score}
        | ({"name": names.get(neighbour)} if names else {})
        for query, nearest in zip(texts, found, strict=True)
        for rank, (neighbour, score) in enumerate(nearest, start=1)
    ]


def _new_texts(ids: Sequence[str], label: str | None, settings: SimilarSettings) -> list[str]:
    """Return the queries as texts, or none if they are to be looked up among the `ids`."""
    if settings.as_text is False:
        return []
    if settings.queries:
        with on_disk(settings.queries) as local:
            texts = list(filter(None, map(str.strip, read_lines(local, settings.encoding))))
        if texts and texts[0].casefold() in ("id", "label", "text", "query"):
            del texts[0]  # This is a header.
    else:
        texts = [label] if label and label.strip() else []
    index = LabelIndex(ids)
    unknown = [text for text in texts if text.strip() not in index]
    if settings.as_text is None and 0 < len(unknown) < len(texts):
        message = (
            f"some queries are ids, and {unknown[0]!r} is not. Set `as_text` to true or false."
        )
        raise EmbedlabError(message, settings.queries)
    if settings.as_text is None and unknown and len(unknown[0].split()) == 1:
        log.info(f"{unknown[0]!r} is not the id of a text, so it is searched for as a text.")
    return texts if settings.as_text or unknown else []


def _queried_rows(index: _RowIndex, label: str | None, settings: SimilarSettings) -> list[int]:
    if label is not None:
        return [index.find(label)]
    assert settings.queries
    with on_disk(settings.queries) as local:
        asked = read_labels(local, settings.encoding, index.__contains__)
    return [index.find(text, settings.queries, line) for text, line in asked.items()]


def _warn_of_repeats(labels: Sequence[str], queries: list[int], file: Path) -> None:
    """Warn if a queried label belongs to more than one row."""
    queried = {labels[row] for row in queries}
    counts = Counter(label for label in labels if label in queried)
    label, count = counts.most_common(1)[0]
    if count > 1:
        log.warning(located(f"{label!r} labels {count:,} rows. The first is used.", file))


def similar(
    file: Path, label: str | None, out: Path, settings: SimilarSettings, call: Call
) -> Result:
    """Write the neighbours to `neighbours.csv` in `out`, and record the run."""
    inputs = numbered("vectors", [file, *companions(file)])
    with running(
        "vectors similar", settings, call, inputs=inputs, out=out, writes=kinds.NEIGHBOURS
    ) as job:
        if label is not None:
            job.run.settings({"label": label})
        rows = neighbour_rows(job.inputs["vectors"], label, settings)
        job.save_table("neighbours", rows, None if rows else COLUMNS, in_output=True)
        job.result.metrics["neighbours"] = len(rows)
    return job.result
