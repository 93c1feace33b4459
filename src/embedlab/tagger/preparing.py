"""From a user's files to a `Corpus`."""

import logging
import os
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

from embedlab.core.errors import EmbedlabError, located
from embedlab.core.manifest import kind_of
from embedlab.core.splits import content_hashes, data_files, given_splits, held_out, split_named
from embedlab.tagger.conllu import with_empty_feats
from embedlab.tagger.corpus import Corpus
from embedlab.tagger.entities import OUTSIDE
from embedlab.tagger.example import Example, composed
from embedlab.tagger.sentence_files import read_sentences
from embedlab.tagger.settings import PrepareSettings

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.1

Source = str | os.PathLike[str]


def read_corpus(
    source: Source | Sequence[Source], settings: PrepareSettings | None = None
) -> Corpus:
    """A corpus from a prepared folder, or from one or several files or folders of them."""
    paths = [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    settings = settings or PrepareSettings()
    if (prepared := _prepared(paths, settings)) is not None:
        return prepared
    files = _corpus_files(paths)
    if splits := given_splits(files):
        for path in files:
            if split_named(path) is None:
                log.warning(located("skipped: its name does not say train, dev or test.", path))
        corpus = Corpus(*(_read(splits.get(n, []), settings) for n in ("train", "valid", "test")))
    else:
        corpus = _drawn(_read(files, settings), settings.split_seed)
    if not corpus.train:
        raise EmbedlabError("found no sentences to train on.", paths[0])
    return corpus


def read_held_out(paths: Sequence[Path], settings: PrepareSettings, *, whole: bool) -> Corpus:
    """As `read_corpus`, but files need no training set beside them if they are named dev or test.

    With `whole`, every sentence is in the test set.
    """
    if (corpus := _prepared(paths, settings)) is None:
        files = _corpus_files(paths)
        names = {path: "test" if whole else split_named(path) for path in files}
        if set(names.values()) <= {"valid", "test"}:
            splits = ([path for path in files if names[path] == n] for n in ("valid", "test"))
            return Corpus([], *(_read(split, settings) for split in splits))
        if not given_splits(files):
            log.info("Scoring what `tagger train` would hold out. For every sentence: --whole.")
        corpus = read_corpus(paths, settings)
    return Corpus([], [], [*corpus.train, *corpus.dev, *corpus.test]) if whole else corpus


def _prepared(paths: Sequence[Path], settings: PrepareSettings) -> Corpus | None:
    folder = next((path for path in paths if kind_of(path) not in (None, "sample")), None)
    if folder is None:
        return None
    corpus = Corpus.load(folder)
    if len(paths) > 1:
        raise EmbedlabError("a prepared corpus cannot be joined with other files.", folder)
    for key, field in PrepareSettings.model_fields.items():
        if getattr(settings, key) != field.default:
            message = f"this corpus is already prepared. Give `{key}` to `tagger prepare` instead."
            raise EmbedlabError(message, folder)
    return corpus


def _corpus_files(paths: Iterable[Path]) -> list[Path]:
    """Without what a UD treebank keeps beside its CoNLL-U files: their raw text, and reports."""
    files = list(dict.fromkeys(file for path in paths for file in data_files(path)))
    raw_texts = {path.with_suffix(".txt") for path in files if path.suffix == ".conllu"}
    return [p for p in files if p not in raw_texts and p.name not in ("stats.xml", "eval.log")]


def _read(files: Iterable[Path], settings: PrepareSettings) -> list[Example]:
    examples = []
    for path in files:
        read = [s.example() for s in read_sentences(path, settings) if s.words]
        layers = {layer for example in read for layer in example.tags}
        _warn_of_doubtful_labels(read, layers, path)
        examples += [with_empty_feats(example, layers) for example in read]
    return examples


def _warn_of_doubtful_labels(examples: list[Example], layers: set[str], path: Path) -> None:
    for layer in sorted(layers):
        labels = {tag for example in examples for tag in example.layer(layer)}
        if layer == "ner" and None in labels and OUTSIDE not in labels:
            message = "no word is marked O, and a word with no entity tag counts as unannotated."
            log.warning(located(message, path))
        spellings: dict[str, str] = {}
        for label in sorted(filter(None, labels)):
            if (other := spellings.setdefault(label.casefold(), label)) != label:
                message = f"{other!r} and {label!r} differ only in case, and are two {layer} tags."
                log.warning(located(message, path))
                break


def _drawn(examples: list[Example], seed: int) -> Corpus:
    texts = (composed("\t".join(example.words)) for example in examples)
    dev, test = held_out(content_hashes(texts, seed), HELD_OUT_SHARE)
    if (dev | test).all():  # only a few sentences can be so unlucky
        return Corpus(examples)
    return Corpus(*(list(compress(examples, mask)) for mask in (~(dev | test), dev, test)))
