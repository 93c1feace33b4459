"""Tagging a file, a sentence at a time."""

from collections.abc import Iterator
from pathlib import Path

from embedlab.tagger.conllu import Sentence, with_empty_feats
from embedlab.tagger.example import Example
from embedlab.tagger.sentence_files import read_sentences
from embedlab.tagger.settings import TagSettings
from embedlab.tagger.trained import Tagger


def tag_file(tagger: Tagger, path: Path, settings: TagSettings) -> Iterator[Sentence]:
    """Each sentence of the file, with the tagger's layers filled in and all else as it was."""
    layers: set[str] = set()
    for sentence in read_sentences(path, settings):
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
                word.set_tag(layer, tag)
                word.set_note(key, f"{chance:.3f}" if settings.confidence else None)
            elif layer == "ner":
                word.set_tag(layer, tag)  # the same entity, in BIO like its neighbours
