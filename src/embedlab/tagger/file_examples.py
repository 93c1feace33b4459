"""A file's sentences as examples. What a blank means in one of them depends on the others."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

from embedlab.core.errors import located
from embedlab.tagger.conllu import Sentence, with_empty_feats
from embedlab.tagger.example import Example
from embedlab.tagger.tokens import SPACE, example_of, spacing_in

log = logging.getLogger(__name__)


def examples_of(sentences: Iterable[Sentence], paragraph_numbers: Iterator[int]) -> list[Example]:
    """Raw text comes from `# text`, or else from SpaceAfter=No, if the file shows either."""
    examples, paragraph = [], next(paragraph_numbers)
    has_text = warned = False
    for sentence in sentences:
        if sentence.comment("newpar") is not None or sentence.comment("newdoc") is not None:
            paragraph = next(paragraph_numbers)
        if not sentence.words:
            continue
        tokens, text = sentence.tokens(), sentence.comment("text")
        spacing = spacing_in(text, (token.form for token in tokens)) if text else None
        if spacing:
            spacing[-1] = tokens[-1].after
            pairs = zip(tokens, spacing, strict=True)
            tokens = [t if t.after == after else t._replace(after=after) for t, after in pairs]
        elif text and not warned:
            message = "the tokens do not spell `# text`. Such a text is not used."
            log.warning(located(message, sentence.path, sentence.words[0].line))
            warned = True
        example, layout = sentence.example(), example_of(tokens).tags
        has_text = has_text or bool(spacing) or set(layout["gap"]) != {SPACE}
        examples.append((example, layout, paragraph))
    layers = {layer for example, _, _ in examples for layer in example.tags}
    return [
        with_empty_feats(
            replace(
                example, tags={**example.tags, **(layout if has_text else {})}, paragraph=number
            ),
            layers,
        )
        for example, layout, number in examples
    ]
