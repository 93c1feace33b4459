"""Users' text files, line by line."""

import gzip
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from embedlab.core.errors import EmbedlabError

MAX_LINE_LENGTH = 1_000_000
BLOCK_CHARACTERS = 2**20
STANDARD_INPUT = Path("<stdin>")

# What `surrogateescape` makes of an undecodable byte, and NUL, which text never holds.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_lines(
    path: Path, encoding: str = "utf-8", *, newline: str = "", limit: int = MAX_LINE_LENGTH
) -> Iterator[str]:
    """The lines of a file, gzipped if its name ends in `.gz`, with their endings and no BOM.

    `newline` is as for `open`: by default LF, CRLF and CR all end a line.
    """
    number = 0
    try:
        with (
            open_bytes(path) as raw,
            io.TextIOWrapper(raw, encoding, "surrogateescape", newline) as file,
        ):
            while line := file.readline(limit + 1):
                number += 1
                if _NOT_TEXT.search(line):
                    raise EmbedlabError(not_text(encoding), path, number)
                if len(line) > limit:
                    message = f"the line is over the limit of {limit:,} characters."
                    raise EmbedlabError(message, path, number)
                yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise EmbedlabError(not_text(encoding), path, number + 1) from None


def read_blocks(path: Path, encoding: str) -> Iterator[str]:
    """What `read_lines` gives, many lines at a time, and with LF for every ending."""
    try:
        with open_bytes(path) as raw, io.TextIOWrapper(raw, encoding) as file:
            while text := file.read(BLOCK_CHARACTERS):
                text += "" if text.endswith("\n") else file.readline(MAX_LINE_LENGTH + 1)
                if "\0" in text:
                    refuse_faulty_lines(path, encoding)
                yield text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    except UnicodeError:
        refuse_faulty_lines(path, encoding)


def refuse_faulty_lines(path: Path, encoding: str) -> NoReturn:
    """Go through a file that has proved not to be lines of text, to name the line."""
    for _ in read_lines(path, encoding):
        pass
    raise EmbedlabError(not_text(encoding), path)


def not_text(encoding: str) -> str:
    return (
        f"this is not {encoding} text. Save it as plain text in UTF-8, or name its encoding in the "
        "`encoding` setting, such as cp1252 or utf-16."
    )


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """A file's bytes, gunzipped if its name ends in `.gz`."""
    try:
        with _open(path) as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise EmbedlabError(f"this is not a whole gzip file ({error}).", path) from None


def _open(path: Path) -> io.BufferedReader | gzip.GzipFile:
    if path == STANDARD_INPUT:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def label_text(cell: str) -> str:
    """Neither spaces around a label nor how its accents are composed make it another."""
    return unicodedata.normalize("NFC", cell.strip())


def read_labels(path: Path, encoding: str = "utf-8") -> dict[str, int]:
    """A file of one label a line, as a map from each label to its line number."""
    lines = enumerate(read_lines(path, encoding), start=1)
    return {line.rstrip("\r\n"): number for number, line in lines if line.strip()}
