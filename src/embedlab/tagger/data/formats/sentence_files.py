"""Chooses the reader for a user's file, and returns its sentences as a stream.

`read_sentences` serves training and evaluation, and `stream_sentences` serves tagging.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from embedlab.errors import EmbedlabError, located
from embedlab.io.limits import MAX_LINE_LENGTH
from embedlab.io.profile import Profile
from embedlab.io.signatures import refuse_unreadable
from embedlab.io.tables import is_parquet
from embedlab.io.text import Line, first_lines, line_too_long, read_lines, read_start
from embedlab.tagger.data.formats.columns.layout import (
    DOCUMENT_START,
    find_layout,
    is_comment,
    with_a_word_on_each_line,
)
from embedlab.tagger.data.formats.columns.reading import read_columns
from embedlab.tagger.data.formats.conllu import Sentence, read_conllu
from embedlab.tagger.data.formats.conllu_files import GLOBAL_COLUMNS, read_conllu_file
from embedlab.tagger.data.formats.records.docbin import read_docbin
from embedlab.tagger.data.formats.records.reading import read_records
from embedlab.tagger.segmenter import plain_rule
from embedlab.tagger.segmenter.running_text import Splitter, read_text
from embedlab.tagger.settings import FileSettings, PrepareSettings, TagSettings

log = logging.getLogger(__name__)

_FORMAT_OF_SUFFIX = {
    ".conllu": "conllu",
    ".spacy": "docbin",
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".parquet"), "records"),
}
_FORMATS_TO_TAG = ("text", "lines", "tokens", "columns", "conllu")
_COLUMN_SUFFIXES = (".conll", ".conllx", ".conllup", ".bmes", ".bio", ".iob", ".iob2", ".bioes")
CORPUS_SUFFIXES = (".conllu", ".spacy", *_COLUMN_SUFFIXES)
"""A file with such a name holds words, and never the text of documents."""
_TABLE_SUFFIXES = (*_COLUMN_SUFFIXES, ".tsv", ".csv")
"""A file with such a name has a word a line, as CoNLL-U or as other columns."""
_FIRST_CONLLU_WORD = re.compile(r"1(\t[^\t]+){5}\t([0-9]+|_)(\t[^\t]+){3}\s*")
# An id and at least seven more cells, so that a line with some missing is refused as CoNLL-U.
_CONLLU_LINE = re.compile(r"[0-9]+([-.][0-9]+)?((\t[^\t]*){7}|( +\S+)+? +_( +\S+){4})")


def read_sentences(path: Path, settings: PrepareSettings, profile: Profile) -> Iterator[Sentence]:
    """Return the sentences of a corpus file. Its format is named, or inferred from its content."""
    name = "records" if is_parquet(path) else _named_format(path, settings)
    if name == "docbin" or (name == "spacy" and _suffix(path) == ".spacy"):
        return read_docbin(path, profile)
    if name != "records":
        refuse_unreadable(path)
    if name in ("records", "spacy") or (not name and _is_json(read_start(path, settings.encoding))):
        return read_records(path, settings, profile)
    lines = list(_numbered(read_lines(path, settings.encoding, newline="\n"), path))
    if (name or _detected_format(first_lines(lines))) == "conllu":
        return read_conllu_file(lines, lines, settings.entity_key, path, profile)
    if settings.tag_names:
        lines = [(number, _with_tag_name(line, settings.tag_names)) for number, line in lines]
    return _read_columns(lines, lines, settings, path, profile)


def stream_sentences(
    texts: Iterable[str], path: Path, settings: TagSettings, segmenter: Splitter | None
) -> Iterator[Sentence]:
    """Return the sentences of a file to tag, from its lines.

    It is running text unless `settings` or the file's name say otherwise. The content does not
    decide, because short lines such as "Vitamin B" look just like words with their tags.
    """
    lines, name = _numbered(texts, path), _named_format(path, settings)
    is_table = name is None and _suffix(path) in _TABLE_SUFFIXES
    sample = first_lines(lines) if is_table or name == "columns" else []
    lines = chain(sample, lines)
    if is_table:
        name = _detected_format(sample) or "columns"
    if name is None:
        if settings.keep_gold:
            message = "`keep_gold` needs tags. Set `format` to conllu or columns."
            raise EmbedlabError(message, path)
        name, lines = "text", _refusing_corpus_lines(lines, path)
    if name not in _FORMATS_TO_TAG:
        message = "such a file cannot be tagged as CoNLL-U. For JSON lines, set `to` to jsonl."
        raise EmbedlabError(message, path)
    if name != "text":
        lines = _refusing_long_lines(lines, path)
    if name == "conllu" and any(GLOBAL_COLUMNS.match(line) for _, line in sample):
        return read_conllu_file(lines, sample, None, path, Profile())
    if name == "conllu":
        return read_conllu(lines, path)
    if name == "columns":
        sample = list(_refusing_long_lines(sample, path))
        return _read_columns(lines, sample, settings, path, Profile())
    if name == "tokens":
        return _read_tokens(lines, path)
    split = segmenter or plain_rule.split
    return read_text((line for _, line in lines), path, split, by_line=name == "lines")


def _with_tag_name(line: str, tag_names: Sequence[str]) -> str:
    """Replace the number at the end of a word's line with the tag that it stands for."""
    match = re.fullmatch(r"(.*\S[\t ,;|]+)([0-9]{1,4})\s*", line)
    if not match or int(match[2]) >= len(tag_names) or is_comment(line):
        return line
    return match[1] + tag_names[int(match[2])]


def _numbered(lines: Iterable[str], path: Path) -> Iterator[Line]:
    for number, line in enumerate(lines, start=1):
        if "\r" in (text := line.rstrip("\r\n")):
            message = "a lone carriage return does not end a line. Save with LF or CRLF endings."
            raise EmbedlabError(message, path, number)
        yield number, text


def _refusing_long_lines(lines: Iterable[Line], path: Path) -> Iterator[Line]:
    """Pass the lines on, but refuse one that is too long."""
    for number, line in lines:
        if len(line) > MAX_LINE_LENGTH:
            raise line_too_long(path, number)
        yield number, line


def _refusing_corpus_lines(lines: Iterable[Line], path: Path) -> Iterator[Line]:
    """Pass the lines on, but stop at one that only a corpus has, whose tags are not words."""
    for number, line in lines:
        is_conllu = _FIRST_CONLLU_WORD.fullmatch(line)
        if is_conllu or line.startswith(DOCUMENT_START):
            name = "conllu" if is_conllu else "columns"
            message = f"this is a line of a corpus. Set `format` to {name}, or else to text."
            raise EmbedlabError(message, path, number)
        yield number, line


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _named_format(path: Path, settings: PrepareSettings | TagSettings) -> str | None:
    """Return the format that the settings or the file's suffix give, if any."""
    suffix = _suffix(path)
    return (
        settings.format
        or _FORMAT_OF_SUFFIX.get(suffix)
        or ("columns" if settings.columns else None)
    )


def _is_json(start: str) -> bool:
    return re.match(r'\s*(\[\s*\{\s*"|\{\s*"\w+"\s*:)', start) is not None


def _detected_format(sample: Sequence[Line]) -> str | None:
    """Return the format that the first lines clearly show, if any."""
    if _is_json("".join(line for _, line in sample[:5])):
        return "records"
    if any(GLOBAL_COLUMNS.match(line) for _, line in sample):
        return "conllu"
    lines = [line for _, line in sample if line.strip() and not line.startswith("#")]
    is_conllu = 3 * sum(bool(_CONLLU_LINE.match(line)) for line in lines) > len(lines)
    return "conllu" if is_conllu else None


def _read_columns(
    lines: Iterable[Line],
    sample: Sequence[Line],
    settings: FileSettings,
    path: Path,
    profile: Profile,
) -> Iterator[Sentence]:
    lines = with_a_word_on_each_line(lines, first_lines(sample))
    sample = list(with_a_word_on_each_line(sample, first_lines(sample)))
    layout = find_layout(sample, settings.columns, path)
    profile.read_as(path, f"{layout.separator}-separated: {', '.join(layout.roles)}")
    return read_columns(lines, layout, path, profile)


def _read_tokens(lines: Iterable[Line], path: Path) -> Iterator[Sentence]:
    """Yield a sentence for each line, with its words separated by spaces or tabs."""
    warned = False
    for number, line in lines:
        if not warned and len(line.split()) > 2 and not re.search("[ \t]", line.strip()):
            message = "read as one word: only plain spaces and tabs separate, and this has others."
            log.warning(located(message, path, number))
            warned = True
        sentence = Sentence(path)
        for form in re.findall("[^ \t]+", line):
            sentence.add(sentence.new_word(form), number)
        if sentence.words:
            yield sentence
