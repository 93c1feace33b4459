"""Parallel text: two files in which line `n` of one belongs with line `n` of the other."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from embedlab.core.errors import EmbedlabError, located
from embedlab.core.splits import data_files, given_splits, split_named, warn_of_skipped
from embedlab.core.text import read_lines

log = logging.getLogger(__name__)

FilePair = tuple[Path, Path]

_SIDE_WORDS = ("src|source|inputs?", "tgt|trg|targets?|outputs?")


class ParallelText:
    """The pairs of lines in some pairs of files. Each pass reads the files again."""

    def __init__(self, files: Sequence[FilePair], encoding: str) -> None:
        self._files = files
        self._encoding = encoding
        self._warned: set[Path] = set()

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for files in self._files:
            lines = zip_longest(*map(self._lines, files))
            for number, (first, second) in enumerate(lines, start=1):
                if first and second:
                    yield first, second
                elif first or second:
                    full, lacking = files if first else files[::-1]
                    if None in (first, second):
                        message = f"{lacking} ends before this line. The two must be equally long."
                        raise EmbedlabError(message, full, number)
                    self._warn_of_blank(lacking, number)
                    yield first, second

    def _lines(self, path: Path) -> Iterator[str]:
        # A stray CR inside a sentence would put the two files out of step, so it ends no line.
        for index, line in enumerate(read_lines(path, self._encoding, newline="\n")):
            only_cr = index == 0 and not line.endswith("\n")
            yield from map(str.strip, line.removesuffix("\r").split("\r") if only_cr else [line])

    def _warn_of_blank(self, path: Path, number: int) -> None:
        if path not in self._warned:
            self._warned.add(path)
            message = "this line is blank and its partner is not. Are the two files in step?"
            log.warning(located(message, path, number))


def parallel_splits(files: Sequence[FilePair], encoding: str) -> dict[str, ParallelText]:
    """Under `train`, `dev` and `test`, as the names of the inputs' files say."""
    partner = dict(files)
    names = {split_named(path) for path in partner}
    if len(names) == 1:
        splits = {names.pop() or "train": list(partner)}
    else:
        splits = given_splits(list(partner)) or {"train": [*filter(split_named, partner)]}
    warn_of_skipped(partner, splits)
    return {
        name: ParallelText([(path, partner[path]) for path in splits[key]], encoding)
        for name, key in (("train", "train"), ("dev", "valid"), ("test", "test"))
        if key in splits
    }


def paired_files(folder: Path, sides: Sequence[str] | None) -> list[FilePair]:
    """Files whose names differ only in the word for their side, as `train.en` and `train.de`."""
    first, second = map(re.escape, sides) if sides else _SIDE_WORDS
    # The last such word counts, for names like `europarl.de-en.de`.
    pattern = re.compile(rf"(.*)(?<![a-z])(?:({first})|{second})(?![a-z])(.*?)(?:\.gz)?", re.I)
    groups: dict[tuple[str, str], tuple[list[Path], list[Path]]] = {}
    others = []
    for path in data_files(folder):
        if match := pattern.fullmatch(path.name):
            inputs, targets = groups.setdefault((match[1].lower(), match[3].lower()), ([], []))
            (inputs if match[2] else targets).append(path)
        else:
            others.append(path)
    if not groups:
        message = (
            "this is neither a prepared corpus nor a folder of files like train.src and train.tgt. "
            "For names like train.en and train.de, set `sides` to [en, de]. "
            "For tagged sentences, run `embedlab tagger prepare` first."
        )
        raise EmbedlabError(message, folder)
    for path in others:
        log.warning(located("skipped: its name does not say which side it is.", path))
    for inputs, targets in groups.values():
        if (len(inputs), len(targets)) != (1, 1):
            message = (
                f"expected one file of inputs and one of targets with such a name, "
                f"and found {len(inputs)} and {len(targets)}."
            )
            raise EmbedlabError(message, [*inputs, *targets][0])
    return [(inputs[0], targets[0]) for inputs, targets in groups.values()]
