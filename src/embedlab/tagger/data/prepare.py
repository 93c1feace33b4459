"""Turns a user's files into a `Corpus`: finds the files, reads them, and assigns the splits.

Files or folders that are named for a split keep it. Otherwise `splitting.py` draws the splits.
"""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from embedlab.artifacts.manifest import is_prepared, refuse_preparing
from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.io.splits import data_files, file_identity, given_splits, split_named, warn_of_skipped
from embedlab.tagger.data.checks import warn_of_likely_mistakes, warn_of_unlearnt_layers
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.entities import spans
from embedlab.tagger.data.example import Example
from embedlab.tagger.data.formats.file_examples import FileExamples, examples_of
from embedlab.tagger.data.formats.sentence_files import read_sentences
from embedlab.tagger.data.formats.unmarked_entities import UnmarkedEntities
from embedlab.tagger.data.splitting import split_corpus
from embedlab.tagger.settings import TAG_LAYERS, PrepareSettings

log = logging.getLogger(__name__)

_SPLITS = ("train", "valid", "test")
_TREEBANK_TEXT = re.compile(r"(.+-ud-.+)\.txt")

Source = str | os.PathLike[str]


def read_corpus(
    source: Source | Sequence[Source], settings: PrepareSettings | None = None
) -> Corpus:
    """Read a corpus from a prepared folder, or from one or more files or folders of files."""
    sources = [source] if isinstance(source, str | os.PathLike) else source
    paths = [Path(path) for path in sources]
    settings = settings or PrepareSettings()
    prepared = _load_prepared(paths, settings)
    if prepared is not None:
        return prepared
    return _from_files(_corpus_files(paths), settings, paths[0])


def read_held_out(paths: Sequence[Path], settings: PrepareSettings, *, whole: bool) -> Corpus:
    """Read a corpus for evaluation. Files named dev or test need no training set beside them.

    With `whole`, every sentence goes into the test set.
    """
    corpus = _load_prepared(paths, settings)
    if corpus is None:
        files = _corpus_files(paths)
        by_folder = _are_in_split_folders(files)
        names = {path: "test" if whole else _split_of(path, by_folder=by_folder) for path in files}
        if set(names.values()) <= {"valid", "test"}:
            splits = [[path for path in files if names[path] == name] for name in _SPLITS]
            return Corpus(*_read_splits(splits, settings, Profile()))
        if not _given_splits(files):
            log.info("Scoring what `tagger train` would hold out. For every sentence: --whole.")
        corpus = _from_files(files, settings, paths[0])
    return Corpus([], [], [*corpus.train, *corpus.dev, *corpus.test]) if whole else corpus


def _load_prepared(paths: Sequence[Path], settings: PrepareSettings) -> Corpus | None:
    """Load the prepared corpus that `paths` names, or return None if they name none."""
    folder = next(filter(is_prepared, paths), None)
    if folder is None:
        return None
    corpus = Corpus.load(folder)
    if len(paths) > 1:
        raise EmbedlabError("a prepared corpus cannot be joined with other files.", folder)
    refuse_preparing(folder, settings, PrepareSettings, "tagger")
    return corpus


def _from_files(files: list[Path], settings: PrepareSettings, source: Path) -> Corpus:
    """Read the files into splits. `source` is the path that an error names."""
    profile = Profile()
    if splits := _given_splits(files):
        warn_of_skipped(files, splits)
        by_split = [splits.get(name, []) for name in _SPLITS]
        corpus = Corpus(*_read_splits(by_split, settings, profile))
        warn_of_unlearnt_layers(corpus)
    else:
        if len(files) > 1:
            log.info(
                "No file is named dev or test, so the %d files are joined and split.", len(files)
            )
        corpus = split_corpus(_read_files(files, settings, profile), settings)
    if not corpus.train:
        raise EmbedlabError("found no sentences to train on.", source)
    _describe(corpus, profile)
    return replace(corpus, profile=profile)


def _describe(corpus: Corpus, profile: Profile) -> None:
    """Add the first sentences, and the counts of entities and of tags, to the profile."""
    for example in corpus.train[:2]:
        shown = {"words": example.words}
        shown |= {layer: example.tags[layer] for layer in TAG_LAYERS if example.has(layer)}
        profile.add_example({key: " ".join(x or "_" for x in row) for key, row in shown.items()})
    examples = [*corpus.train, *corpus.dev, *corpus.test]
    counts = {"entity type": Counter(s.kind for e in examples for s in spans(e.layer("ner")))}
    for layer in ("upos", "xpos"):
        counts[layer] = Counter(filter(None, chain(*(e.tags.get(layer, ()) for e in examples))))
    profile.counts.update({heading: dict(found) for heading, found in counts.items() if found})


def _corpus_files(paths: Iterable[Path]) -> list[Path]:
    """List the data files in `paths`, without a UD treebank's raw text and reports."""
    found = (file for path in paths for file in data_files(path, enter=_exact_split))
    files = {file_identity(file): file for file in found}.values()
    names = {path.name.removesuffix(".gz") for path in files}

    def is_data(name: str) -> bool:
        match = _TREEBANK_TEXT.fullmatch(name)
        is_raw_text = match is not None and f"{match[1]}.conllu" in names
        return not is_raw_text and name not in ("stats.xml", "eval.log")

    return [path for path in files if is_data(path.name)]


def _exact_split(path: Path) -> str | None:
    """Return the split that is the path's whole name. `test` is one, and `my_test` is not."""
    name = path.name.partition(".")[0]
    return split_named(Path(name)) if name.isalpha() else None


def _are_in_split_folders(files: list[Path]) -> bool:
    """Return whether the files are sorted into folders such as `train/` and `test/`."""
    folders = {path.parent for path in files}
    if len(folders) < 2 or not any(map(_exact_split, folders)):
        return False
    return len({_split_of(path, by_folder=True) for path in files} - {None}) > 1


def _split_of(path: Path, *, by_folder: bool) -> str | None:
    """Return the split that a file is named for, or with `by_folder`, that its folder is."""
    if by_folder:
        return _exact_split(path) or _exact_split(path.parent) or split_named(path)
    return split_named(path)


def _given_splits(files: list[Path]) -> dict[str, list[Path]]:
    """Return the files of each split, or an empty mapping if the corpus comes unsplit."""
    if not _are_in_split_folders(files):
        return given_splits(files)
    names = {path: _split_of(path, by_folder=True) for path in files}
    return {name: [path for path in files if names[path] == name] for name in _SPLITS}


def _read_splits(
    splits: list[list[Path]], settings: PrepareSettings, profile: Profile
) -> tuple[list[Example], list[Example], list[Example]]:
    """Return the examples of the train, dev and test files."""
    by_file = _read_files(chain(*splits), settings, profile)
    train, dev, test = ([e for path in files for e in by_file[path].examples] for files in splits)
    return train, dev, test


def _read_files(
    paths: Iterable[Path], settings: PrepareSettings, profile: Profile
) -> dict[Path, FileExamples]:
    """Read each file, and warn about anything that looks like a mistake."""
    paragraph_numbers, by_file = count(), {}
    for path in paths:
        unmarked = UnmarkedEntities(path, settings.unmarked_entities)
        sentences = read_sentences(path, settings, profile)
        by_file[path] = examples_of(sentences, paragraph_numbers, unmarked, profile)
    warn_of_likely_mistakes({path: file.examples for path, file in by_file.items()})
    return by_file
