"""Open a file of texts, or a folder of them, and go through its texts in constant memory."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.io.documents.columns import Columns, find_columns, is_header
from embedlab.io.documents.settings import DocumentSettings
from embedlab.io.limits import MAX_PROSE_LINE_LENGTH
from embedlab.io.profile import Profile
from embedlab.io.signatures import refuse_unreadable
from embedlab.io.splits import data_files, given_splits, warn_of_skipped
from embedlab.io.tables import Table, column_key, is_parquet, open_table
from embedlab.io.tables.opening import JSON_OBJECTS
from embedlab.io.text import first_lines, label_text, read_lines

_TABLE_ENDINGS = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson")
_BREAKS_A_ROW = re.compile(r"[\t\n\r]")
_MAX_CLASSES_COUNTED = 10_000


class Document(NamedTuple):
    """One text, as its file has it."""

    id: str
    text: str
    label: str
    """Its class, or the empty string."""
    is_held_out: bool
    """Whether it is from the file of test texts."""
    path: Path
    line: int


@dataclass(frozen=True)
class _File:
    """A file of texts: a table with its columns, or else one text on each line."""

    path: Path
    encoding: str
    table: Table | None = None
    columns: Columns | None = None

    def rows(self) -> Iterator[tuple[int, str | None, str, str]]:
        """Yield the line, id, text and label of each row. The id is None if there are no ids."""
        if self.table is None or self.columns is None:
            for line, text in enumerate(read_lines(self.path, self.encoding), start=1):
                if text.strip():
                    yield line, None, text.rstrip("\r\n"), ""
            return
        texts, id_column, label_column = self.columns.texts, self.columns.id, self.columns.label
        for line, cells in self.table.rows():
            text = "\n".join(cells[index] for index in texts if cells[index])
            own_id = None if id_column is None else label_text(cells[id_column])
            label = "" if label_column is None else label_text(cells[label_column])
            yield line, own_id, text, label

    def record(self, profile: Profile) -> None:
        if self.table is None or self.columns is None:
            profile.read_as(self.path, "one text on each line")
        else:
            self.table.record(profile, self.columns.roles(self.table.width))


class Documents:
    """The texts of some files, which can be gone through any number of times.

    Opening reads them once, so that a fault on the last line is found before any work is done.
    Rows without a text are left out, and texts without an id are numbered. With `row_for_row`, for
    results that are joined back to the file, such rows are kept, and the id is the line's number.
    If the files' names give splits, the texts of the test file, or else of the validation file, are
    marked as held out.
    """

    def __init__(
        self, sources: Sequence[Path], settings: DocumentSettings, *, row_for_row: bool = False
    ) -> None:
        self.profile, self._row_for_row = Profile(), row_for_row
        paths = [path for source in sources for path in data_files(source, profile=self.profile)]
        splits = given_splits(paths)
        if splits:
            warn_of_skipped(paths, splits)
            paths = [path for path in paths if any(path in files for files in splits.values())]
        self._held_out = splits.get("test") or splits.get("valid", [])
        self._files = [_open(path, settings) for path in paths]
        self._empty_rows = 0
        self.count = self._check()
        if not self.count:
            raise EmbedlabError("there is no text in this.", sources[0])

    def __iter__(self) -> Iterator[Document]:
        self._empty_rows = 0
        for file in self._files:
            prefix = f"{file.path.name}:" if len(self._files) > 1 else ""
            is_held_out = file.path in self._held_out
            for number, (line, own_id, text, label) in enumerate(file.rows(), start=1):
                if not (text.strip() or self._row_for_row):
                    self._empty_rows += 1
                    continue
                name = (
                    f"{prefix}{line if self._row_for_row else number}" if own_id is None else own_id
                )
                yield Document(name, text, label, is_held_out, file.path, line)

    def _check(self) -> int:
        """Check the ids, fill in the profile, and return the number of texts."""
        hashes, labels = array("q"), Counter[str]()
        for document in self:
            if not document.id or _BREAKS_A_ROW.search(document.id):
                raise _bad_id(document, "is empty, or has a tab or a line break")
            hashes.append(hash(document.id))
            if document.label in labels or len(labels) < _MAX_CLASSES_COUNTED:
                labels[document.label] += 1
            label = {"label": document.label} if document.label else {}
            self.profile.add_example({"id": document.id, **label, "text": document.text})
        # Only hashes are held in memory, and then only those ids whose hashes repeat.
        ordered = np.sort(hashes)
        if repeated := set(ordered[1:][ordered[1:] == ordered[:-1]].tolist()):
            self._refuse_repeats(repeated)
        for file in self._files:
            file.record(self.profile)
        unlabelled = labels.pop("", 0)
        if labels:
            self.profile.counts["label"] = dict(labels)
            self.profile.add_change(unlabelled, "texts have no label")
        self.profile.add_change(self._empty_rows, "rows were left out, because they have no text")
        return len(hashes)

    def _refuse_repeats(self, hashes: set[int]) -> None:
        seen: dict[str, str] = {}
        for document in self:
            if document.id in seen:
                raise _bad_id(document, f"is also that of {seen[document.id]}")
            if hash(document.id) in hashes:
                seen[document.id] = f"{document.path.name}:{document.line}"


def _bad_id(document: Document, problem: str) -> EmbedlabError:
    message = f"the id {document.id!r} {problem}. To number the texts, set `id_column` to none."
    return EmbedlabError(message, document.path, document.line)


def _open(path: Path, settings: DocumentSettings) -> _File:
    if settings.lines or (settings.lines is None and not is_table(path, settings)):
        refuse_unreadable(path)
        return _File(path, settings.encoding)
    table = open_table(
        path,
        is_header=lambda keys: is_header(keys, settings),
        header=settings.header,
        widths=[2, 3, 1],
        separator=settings.separator or _sole_column_separator(path, settings),
        encoding=settings.encoding,
    )
    if table.separator == "space" and not settings.separator:
        return _open(path, settings.model_copy(update={"separator": "tab"}))  # Texts have spaces.
    if not table.first_rows:
        raise EmbedlabError("there is no text in this.", path)
    is_unexplained = table.names is None and not settings.describes_table
    if is_unexplained and table.separator == "comma" and _commas_are_prose(path, settings):
        remedy = "If each line is one text, set `lines` to true. Otherwise set `header` to false."
        raise table.refuse("the commas may belong to the texts.", remedy)
    return _File(path, settings.encoding, table, find_columns(table, settings))


def is_table(path: Path, settings: DocumentSettings) -> bool:
    """Return whether the settings, the name or the first lines say that a file is a table."""
    name = path.name.lower().removesuffix(".gz")
    if settings.describes_table or name.endswith(_TABLE_ENDINGS) or is_parquet(path):
        return True
    lines = _first_lines(path, settings)
    if not lines:
        return False
    has_header = any(
        mark in lines[0] and is_header(list(map(column_key, lines[0].split(mark))), settings)
        for mark in ",;|"
    )
    has_tabs = 2 * sum("\t" in line for line in lines) > len(lines)
    return has_header or has_tabs or bool(JSON_OBJECTS.match("".join(lines)))


def _sole_column_separator(path: Path, settings: DocumentSettings) -> str | None:
    """Return `comma` for a CSV file whose header is one name, since none of its rows shows that."""
    if not path.name.lower().removesuffix(".gz").endswith(".csv"):
        return None
    for line in _first_lines(path, settings)[:1]:
        if not re.search(r"[\t,;| ]", line) and is_header([column_key(line)], settings):
            return "comma"
    return None


def _commas_are_prose(path: Path, settings: DocumentSettings) -> bool:
    """Return whether the first lines have commas, and a space after each."""
    start = "\n".join(_first_lines(path, settings))
    return start.count(",") == start.count(", ") > 0


def _first_lines(path: Path, settings: DocumentSettings) -> list[str]:
    lines = read_lines(path, settings.encoding, limit=MAX_PROSE_LINE_LENGTH)
    sample = first_lines(enumerate(lines, start=1))
    return [text.strip() for _, text in sample if text.strip()]
