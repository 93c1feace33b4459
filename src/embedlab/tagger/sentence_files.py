"""A user's file as a stream of sentences, whatever its format."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from embedlab.core.delimited import SAMPLE_LINES
from embedlab.core.errors import EmbedlabError, located
from embedlab.core.text import read_lines
from embedlab.tagger.column_files import read_columns
from embedlab.tagger.column_layout import find_layout, looks_like_columns
from embedlab.tagger.conllu import Line, Sentence, read_conllu
from embedlab.tagger.settings import PrepareSettings, TagSettings
from embedlab.tagger.spacy_json import read_spacy

log = logging.getLogger(__name__)

MAX_JSON_LINE = 1_000_000_000

_FORMAT_OF_SUFFIX = {".conllu": "conllu", ".json": "spacy"}
# An id and at least seven more cells, so that a line with some missing is refused as CoNLL-U.
_CONLLU_LINE = re.compile(r"[0-9]+([-.][0-9]+)?((\t[^\t]*){7}|( +\S+)+? +_( +\S+){4})")


def read_sentences(path: Path, settings: PrepareSettings | TagSettings) -> Iterator[Sentence]:
    """A corpus is looked at whole. A file to tag is judged by its first lines, and streamed."""
    streaming = isinstance(settings, TagSettings)
    lines = _numbered_lines(path, settings.encoding)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".jsonl" and settings.format is None:
        message = "JSON lines are not read. For a prepared corpus, give its folder."
        raise EmbedlabError(message, path)
    name = settings.format or _FORMAT_OF_SUFFIX.get(suffix) or (settings.columns and "columns")
    sample = list(islice(lines, SAMPLE_LINES)) if name in (None, "columns") else []
    if name is None:
        name = _format_of(sample, streaming=streaming)
        if streaming and name == "columns":
            message = "read as a word a line. For a sentence a line, give `--format tokens`."
            log.info(located(message, path))
    if name == "spacy":
        if streaming:
            raise EmbedlabError("JSON cannot be tagged. Give CoNLL-U, columns or tokens.", path)
        return read_spacy("".join(read_lines(path, settings.encoding, limit=MAX_JSON_LINE)), path)
    if name == "columns" and not streaming:
        sample += lines
    lines = chain(sample, lines)
    if name == "conllu":
        return read_conllu(lines, path)
    if name == "tokens":
        return _read_tokens(lines, path)
    layout = find_layout(sample, settings.columns, path)
    if settings.columns is None:
        log.info(located(f"read as the columns [{', '.join(layout.roles)}].", path))
    return read_columns(lines, layout, path)


def _numbered_lines(path: Path, encoding: str) -> Iterator[Line]:
    for number, line in enumerate(read_lines(path, encoding, newline="\n"), start=1):
        if "\r" in (text := line.rstrip("\r\n")):
            message = "a lone carriage return does not end a line. Save with LF or CRLF endings."
            raise EmbedlabError(message, path, number)
        yield number, text


def _format_of(sample: Sequence[Line], *, streaming: bool) -> str:
    if re.match(r'\[\s*\{\s*"|\{\s*"\w+"\s*:', "".join(line for _, line in sample[:5]).lstrip()):
        return "spacy"
    lines = [line for _, line in sample if line.strip() and not line.startswith("#")]
    if 3 * sum(bool(_CONLLU_LINE.match(line)) for line in lines) > len(lines):
        return "conllu"
    return "tokens" if streaming and not looks_like_columns(sample) else "columns"


def _read_tokens(lines: Iterable[Line], path: Path) -> Iterator[Sentence]:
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
