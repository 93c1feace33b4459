"""Tagging a file, a sentence at a time."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from embedlab.core.text import read_lines
from embedlab.tagger.conllu import Sentence, with_empty_feats
from embedlab.tagger.example import Example
from embedlab.tagger.sentence_files import stream_sentences
from embedlab.tagger.settings import TagSettings
from embedlab.tagger.trained import Tagger


def tag_file(tagger: Tagger, path: Path, settings: TagSettings) -> Iterator[Sentence]:
    """Each sentence of the file, with the tagger's layers filled in and all else as it was."""
    return _tagged(tagger, read_lines(path, settings.encoding, newline="\n"), path, settings)


def tag_text(tagger: Tagger, text: str, settings: TagSettings) -> Iterator[Sentence]:
    """As `tag_file`, for a file's content."""
    return _tagged(tagger, io.StringIO(text.removeprefix("\ufeff")), Path("<text>"), settings)


def _tagged(
    tagger: Tagger, lines: Iterable[str], path: Path, settings: TagSettings
) -> Iterator[Sentence]:
    layers: set[str] = set()
    segmenter = tagger.segmenter.split if tagger.segmenter else None
    for sentence in stream_sentences(lines, path, settings, segmenter):
        gold = Example([word.form for word in sentence.words])
        if settings.keep_gold:
            gold = sentence.example()
            layers |= set(gold.tags)  # a stream shows what its file has only as it goes
            gold = with_empty_feats(gold, layers)
        _fill(sentence, gold, tagger, settings)
        yield sentence


def _fill(sentence: Sentence, gold: Example, tagger: Tagger, settings: TagSettings) -> None:
    for layer, tags in tagger.complete(gold).items():
        key = f"{layer.title()}Conf"
        for word, given, (tag, chance) in zip(sentence.words, gold.layer(layer), tags, strict=True):
            if given is None:
                word.set_tag(layer, str(tag))
                word.set_note(key, f"{chance:.3f}" if settings.confidence else None)
            elif layer == "ner":
                word.set_tag(layer, tag)  # the same entity, in BIO like its neighbours
