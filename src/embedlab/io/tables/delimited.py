"""Tables in delimited text, as people save them: with comments, a title, a header or blank rows."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from pyarrow import compute

from embedlab.errors import EmbedlabError, located
from embedlab.io.label_arrays import text_array
from embedlab.io.profile import Profile
from embedlab.io.tables.cells import column_key, filled_width, is_blank, mask
from embedlab.io.tables.separators import HeaderTest
from embedlab.io.tables.splitter import QUOTING, Splitter
from embedlab.io.tables.table import Block, Row, Table, sample

log = logging.getLogger(__name__)

_COMMENT_MARKS = ("#", "%")
_COMMENT_START = re.compile(r"[#%]+ ")
_MARKDOWN_RULE = re.compile(r"[ :]*-{3}[ :-]*")
_MAX_COMMENT_LINES = 10_000

_SKIPPED_ABOVE = "lines were skipped as a title or comments, above the first row"
_SKIPPED_COMMENT = "lines were skipped as comments, between the rows"
_SKIPPED_HEADER = "lines were skipped, because they repeat the header"


@dataclass
class TextTable(Table):
    """A table in a text file. `open_text_table` works out its fields."""

    splitter: Splitter
    width: int
    top: list[Row]
    """The file's first rows that are not blank, as they are written."""
    first_line: int
    """The line on which the data may start."""
    names: list[str] | None = None
    header_line: int = 0
    ragged: bool = False
    """Whether a row may lack its last cells."""
    doubtful_title: int = 0
    """The line of a title that looks like data, or 0."""
    _skipped: dict[int, str] = field(default_factory=dict, init=False)
    """Why each skipped line below the first row was skipped."""

    def __post_init__(self) -> None:
        self.path, self.separator = self.splitter.path, self.splitter.separator
        self.description = f"{self.separator}-separated"
        self._above = [row for row in self.top if row[0] < self.first_line]
        self._titles = [cells for line, cells in self._above if line != self.header_line]
        self.comments = [self.splitter.mark.join(_filled(cells)) for cells in self._titles]
        # Files that were joined end to end repeat their header, and what stands above it.
        self._repeats = {tuple(_filled(cells)) for _, cells in self._above}
        self._repeat_starts = {cells[0] for _, cells in self._above}

    def rows(self) -> Iterator[Row]:
        return self._data_rows(self.splitter.rows())

    def all_rows(self) -> Iterator[Row]:
        for line, cells in self.splitter.rows():
            yield line, cells if any(map(str.strip, cells)) else []

    def blocks(self) -> Iterator[Block]:
        for piece in self.splitter.pieces():
            if isinstance(piece, Block) and len(piece.columns) >= self.width:
                block = self._data_block(piece)
                if len(block):
                    yield block
            elif rows := list(self._data_rows(piece.rows() if isinstance(piece, Block) else piece)):
                yield Block.from_rows(rows)

    @cached_property
    def first_rows(self) -> list[Row]:
        """The first data rows. One of the wrong width is padded or cut, and refused only later."""
        rows = (row for row in self.top if self._is_data(*row))
        return [(line, (cells + [""] * self.width)[: self.width]) for line, cells in rows]

    def with_header(self, present: bool) -> "TextTable":
        if present == (self.names is not None):
            return self
        if present:
            rows = [row for row in self.top if self._is_data(*row)]
            if rows and _lacks_row_names(rows[0][1], rows[1:]):
                return self.with_header_at(rows[0][0])
            full = (line for line, cells in rows if filled_width(cells) >= self.width)
            return self.with_header_at(next(full)) if rows else self
        return replace(self, names=None, header_line=0, first_line=self.header_line)

    def with_header_at(self, line: int) -> "TextTable":
        """Return this table with the row on `line` as its header, and those above as a title."""
        names = _header_names(dict(self.top)[line], self.splitter.separator)
        below = [row for row in self.top if row[0] > line]
        if _lacks_row_names(names, below):
            names = ["", *names]
        return replace(self, width=len(names), names=names, header_line=line, first_line=line + 1)

    def warn_of_doubtful_title(self) -> None:
        if self.doubtful_title:
            message = "skipped as a title, since a header follows, but it looks like data."
            log.warning(located(message, self.path, self.doubtful_title))

    def record(self, profile: Profile, roles: Iterable[str]) -> None:
        super().record(profile, roles)
        profile.add_change(len(self._titles), _SKIPPED_ABOVE)
        for reason, count in Counter(self._skipped.values()).items():
            profile.add_change(count, reason)

    def _is_data(self, line: int, cells: list[str]) -> bool:
        """Return whether a row is data, and note the reason if it is skipped."""
        if line < self.first_line or not any(map(str.strip, cells)):
            return False
        if is_comment(cells, self.width, self.splitter.separator, is_above=False):
            self._skipped[line] = _SKIPPED_COMMENT
            return False
        if cells[0] in self._repeat_starts and tuple(_filled(cells)) in self._repeats:
            self._skipped[line] = _SKIPPED_HEADER
            return False
        return True

    def _data_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield the rows that are data, each with exactly `width` cells."""
        for line, cells in rows:
            if not self._is_data(line, cells):
                continue
            if len(cells) != self.width:
                is_short = len(cells) < self.width and not self.ragged
                if is_short or filled_width(cells) > self.width:
                    raise self._wrong_width(line, cells)
                cells = (cells + [""] * self.width)[: self.width]
            yield line, cells

    def _data_block(self, block: Block) -> Block:
        """Do what `_data_rows` does, but pass it only the rows that might not be plain data."""
        first = block.columns[0]
        unusual = is_blank(first) | (block.lines < self.first_line)
        for mark in (*_COMMENT_MARKS, "---", ":--"):
            unusual |= mask(compute.starts_with(first, mark))
        if self._repeat_starts:
            unusual |= mask(compute.is_in(first, text_array(self._repeat_starts)))
        for extra in block.columns[self.width :]:
            unusual |= ~is_blank(extra)
        kept = ~unusual
        if unusual.any():
            lines = [line for line, _ in self._data_rows(block.select(unusual).rows())]
            kept |= np.isin(block.lines, lines)
        return Block(block.lines, block.columns[: self.width]).select(kept)

    def _wrong_width(self, line: int, cells: list[str]) -> EmbedlabError:
        message = f"expected {self.width} {self.description} cells, found {len(cells)}."
        if self.names is None:
            message += " A title is skipped only above a recognised header."
        has_quotes = any(cell.startswith('"') for cell in cells)
        if has_quotes and self.separator not in QUOTING and not self.splitter.quotes_are_syntax:
            message += (
                " Quotes were read as text. If they enclose cells, set `unquote: true`, where the "
                "command has it, or save the file with commas."
            )
        return EmbedlabError(message, self.path, line)


def open_text_table(
    splitter: Splitter,
    widths: Sequence[int],
    is_header: HeaderTest,
    *,
    least_width: int,
    ragged: bool,
    skip_lines: int,
) -> TextTable:
    """Find a text table's width, its first row, and a header that `is_header` recognises."""
    separator = splitter.separator
    filled = (row for row in splitter.rows() if any(map(str.strip, row[1])))
    # However many comments a file starts with, the sample must reach its rows.
    top = sample(filled)
    while top and all(_starts_like_comment(cells, separator) for _, cells in top[-2:]):
        if not (more := sample(filled)) or len(top) > _MAX_COMMENT_LINES:
            break
        top += more
    rows = [row for row in top if row[0] > skip_lines]

    plain = [cells for _, cells in rows if not cells[0].startswith(_COMMENT_MARKS)]
    counts = Counter(map(filled_width, plain or [cells for _, cells in rows]))
    width = max(counts, key=lambda w: (counts[w], w in widths[:1], w), default=0)
    width = max(width or next(iter(widths), 1), least_width)
    data = [row for row in rows if not is_comment(row[1], width, separator, is_above=True)]
    first_line = data[0][0] if data else max([skip_lines, *dict(top)]) + 1
    table = TextTable(splitter, width, top, first_line, ragged=ragged)

    # A comment is the header only if it is the last one, and no other row is a header.
    last_comment = [row for row in rows if row[0] < first_line][-1:]
    for line, cells in data + last_comment:
        names = _header_names(cells, separator)
        is_narrow_comment = line < first_line and len(names) != width
        if not is_narrow_comment and is_header([column_key(name) for name in names]):
            table = table.with_header_at(line)
            table.doubtful_title = _doubtful_title([row for row in data if row[0] < line], table)
            return table
    if data and _lacks_row_names(data[0][1], data[1:]):
        return table.with_header_at(data[0][0])
    return table


def is_comment(cells: list[str], width: int, separator: str, *, is_above: bool) -> bool:
    """Return whether a row is a comment. `is_above` says that no data has come before it.

    Labels may start with `#` or `%` too, as hashtags do. So between the rows of a table, a line
    that fits the table is data.
    """
    if separator == "pipe" and _MARKDOWN_RULE.fullmatch("".join(cells)):
        return True
    if not cells[0].startswith(_COMMENT_MARKS):
        return False
    fits = filled_width(cells) == width
    if _starts_like_comment(cells, separator):
        return is_above or not fits or cells[0] == "#"
    return not fits and (filled_width(cells) == 1 or (is_above and len(cells) != width))


def _starts_like_comment(cells: list[str], separator: str) -> bool:
    return bool(_COMMENT_START.match(cells[0] + " " if separator == "space" else cells[0]))


def _filled(cells: list[str]) -> list[str]:
    return cells[: filled_width(cells)]


def _header_names(cells: list[str], separator: str) -> list[str]:
    """Return a header's names. Between spaces, the `#` of `# source target` names no column."""
    has_mark = separator == "space" and cells[0] in _COMMENT_MARKS
    return _filled(cells[1:] if has_mark else cells)


def _lacks_row_names(header: list[str], below: list[Row]) -> bool:
    """Return whether the rows are numbered in a column that has no cell in the header.

    R's `write.table` writes this by default.
    """
    return bool(below) and all(
        filled_width(cells) == filled_width(header) + 1 and cells[0] == str(number)
        for number, (_, cells) in enumerate(below, start=1)
    )


def _doubtful_title(title: list[Row], table: TextTable) -> int:
    """Return the line of the row of `title` that looks like data, or 0. Several are refused."""
    like_data = [line for line, cells in title if filled_width(cells) == table.width]
    if len(like_data) > 1:
        message = (
            "this looks like a header, but the rows above it look like data. Delete those if they "
            "are a title. If this row is data, set `header: false`, where the command has it, or "
            "put a header on the first line."
        )
        raise EmbedlabError(message, table.path, table.header_line)
    return like_data[0] if like_data else 0
