"""A file's sentences as examples. What a blank means in one of them depends on the others."""

import logging
from collections.abc import Iterable, Iterator

from embedlab.core.errors import located
from embedlab.tagger.conllu import Sentence, with_empty_feats
from embedlab.tagger.example import Example
from embedlab.tagger.tokens import SPACE, Token, raw_layers, spacing_in, text_of

log = logging.getLogger(__name__)


def examples_of(sentences: Iterable[Sentence], paragraph_numbers: Iterator[int]) -> list[Example]:
    """Raw text comes from `# text`, or else from SpaceAfter=No, if the file shows either."""
    found, paragraph = [], next(paragraph_numbers)
    has_text = warned = False
    for sentence in sentences:
        if sentence.comment("newpar") is not None or sentence.comment("newdoc") is not None:
            paragraph = next(paragraph_numbers)
        if not sentence.words:
            continue
        tokens, text = sentence.tokens(), sentence.comment("text")
        spaced = _spaced_as(text, tokens) if text else None
        if text and not spaced and not warned:
            message = "the tokens do not spell `# text`. Such a text is not used."
            log.warning(located(message, sentence.path, sentence.words[0].line))
            warned = True
        raw = raw_layers(spaced or tokens)
        has_text = has_text or bool(spaced) or set(raw["gap"]) != {SPACE}
        found.append((sentence.example(), raw, paragraph))
    layers = {layer for example, _, _ in found for layer in example.tags}
    return [
        with_empty_feats(Example(bare.words, {**bare.tags, **(raw if has_text else {})}, n), layers)
        for bare, raw, n in found
    ]


def _spaced_as(text: str, tokens: list[Token]) -> list[Token] | None:
    """`tokens` with the spacing of `text`, or None if they do not spell it."""
    if text_of(tokens).rstrip() == text:
        return tokens
    if (spacing := spacing_in(text, (token.form for token in tokens))) is None:
        return None
    spacing[-1] = tokens[-1].after
    return [token._replace(after=after) for token, after in zip(tokens, spacing, strict=True)]
