"""Turns the sentences of one file into examples.

The file is handled as a whole, because what a blank means in one sentence depends on the others.
"""

import logging
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from embedlab.errors import located
from embedlab.io.profile import Profile
from embedlab.tagger.data.example import Example, Tags
from embedlab.tagger.data.formats.columns.layout import DOCUMENT_START
from embedlab.tagger.data.formats.conllu import Sentence, with_empty_feats
from embedlab.tagger.data.formats.fillers import without_fillers
from embedlab.tagger.data.formats.unmarked_entities import UnmarkedEntities
from embedlab.tagger.data.tokens import NONE, SPACE, Token, raw_layers, spacing_in, text_of

log = logging.getLogger(__name__)

_DOCUMENT_COMMENTS = ("doc_id", "docid", "document_id", "document", "newdoc_id", "newdoc")


@dataclass(frozen=True)
class FileExamples:
    """The examples of one file, and the document that each belongs to."""

    examples: list[Example]
    documents: list[str | int | None]
    """Each example's document: its id, or else a number. It is None before the file marks one."""


def examples_of(
    sentences: Iterable[Sentence],
    paragraph_numbers: Iterator[int],
    unmarked: UnmarkedEntities,
    profile: Profile,
) -> FileExamples:
    """Convert a file's sentences, and record their paragraphs, documents and raw text.

    Raw text comes from `# text`, or else from SpaceAfter=No, if the file has either.
    `paragraph_numbers` is shared between files, so that no two paragraphs get the same number.
    """
    found: list[tuple[Example, dict[str, Tags]]] = []
    paragraph = next(paragraph_numbers)
    documents: list[str | int | None] = []
    document: str | int | None = None
    has_text = warned = False
    for sentence in sentences:
        previous = document
        marks = [mark for mark in map(sentence.comment, _DOCUMENT_COMMENTS) if mark is not None]
        # Converters from CoNLL-2003 often keep its marker as a sentence of one word.
        is_marker = [word.form for word in sentence.words] == [DOCUMENT_START]
        if marks or is_marker:
            document = next(filter(None, marks), len(found))
        if document != previous or sentence.comment("newpar") is not None:
            paragraph = next(paragraph_numbers)
        if not sentence.words or is_marker:
            continue
        tokens, text = sentence.tokens(), sentence.comment("text")
        spaced = _spaced_as(text, tokens) if text else None
        if text and not spaced and not warned:
            message = "the tokens do not spell `# text`. Such a text is not used."
            log.warning(located(message, sentence.path, sentence.words[0].line))
            warned = True
        raw = raw_layers(spaced or tokens)
        has_text = has_text or bool(spaced or sentence.exact_text) or set(raw["gap"]) != {SPACE}
        example = sentence.example()
        unmarked.observe(sentence, example)
        identifier = document if isinstance(document, str) else None
        example = replace(
            example,
            paragraph=paragraph,
            document=identifier,
            text=sentence.exact_text,
            spans=sentence.spans,
        )
        found.append((example, raw))
        documents.append(document)
    examples = [example.with_tags(**raw) if has_text else example for example, raw in found]
    examples = without_fillers(examples, profile)
    layers = {layer for example in examples for layer in example.tags}
    examples = [with_empty_feats(example, layers) for example in examples]
    if has_text and _omits_spaces_between_sentences(examples):
        examples = [
            example.with_tags(gap=[*example.tags["gap"][:-1], SPACE]) for example in examples
        ]
    return FileExamples(unmarked.resolved(examples), documents)


def _omits_spaces_between_sentences(examples: list[Example]) -> bool:
    """Return whether the sentences run into each other, in a language that does use spaces.

    Thai ends a sentence with a space alone, yet a treebank may put SpaceAfter=No on every last
    token. Chinese is not such a case: it ends sentences with punctuation, or has no spaces at all.
    """
    unmarked_ends = sum(
        example.tags["gap"][-1] == NONE and unicodedata.category(example.words[-1][-1])[0] in "LMN"
        for example in examples
    )
    with_spaces = sum(SPACE in example.tags["gap"][:-1] for example in examples)
    return unmarked_ends > len(examples) / 2 and with_spaces > len(examples) / 4


def _spaced_as(text: str, tokens: list[Token]) -> list[Token] | None:
    """Return `tokens` with the spacing of `text`, or None if they do not spell it."""
    if text_of(tokens).rstrip() == text:
        return tokens
    spacing = spacing_in(text, (token.form for token in tokens))
    if spacing is None:
        return None
    spacing[-1] = tokens[-1].after
    return [token._replace(after=after) for token, after in zip(tokens, spacing, strict=True)]
