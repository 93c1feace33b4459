"""From examples to `train.npy` and `test.npy`."""

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.dataset import CLASSES, SETS
from embedlab.arrays.examples import ID_WORDS, MISSING, Examples
from embedlab.arrays.settings import BuildSettings
from embedlab.arrays.text_tables import read_text_table
from embedlab.core import kinds
from embedlab.core.delimited import column_key, read_mapping, unquoted
from embedlab.core.errors import EmbedlabError, located
from embedlab.core.json_files import write_json
from embedlab.core.manifest import write_manifest
from embedlab.core.splits import content_hashes, data_files, given_splits, held_out
from embedlab.core.text import encoding_setting, label_text
from embedlab.core.vectors import Vectors

log = logging.getLogger(__name__)

_TELLING_ROWS = 20
_LABELS_HEADER = ("name word token entity id row key item label", "label class type tag category")


@dataclass(frozen=True)
class Built:
    arrays: dict[str, NDArray[Any]]
    classes: dict[str, list[str] | None]
    """For each label column, the name of class 0, 1, …, or None if it keeps its numbers."""
    feature_names: list[str] | None

    def save(self, folder: Path, settings: BuildSettings) -> None:
        for name, array in self.arrays.items():
            np.save(folder / f"{name}.npy", array)
        write_json(folder / CLASSES, self.classes)
        details = {"outputs": len(self.classes), "feature_names": self.feature_names}
        write_manifest(folder, kinds.ARRAYS, settings=settings.portable(), **details)


def from_tables(source: Path, settings: BuildSettings) -> Built:
    """A table, or a folder of tables, whose names may say which set each is."""
    if not (files := data_files(source)):
        raise EmbedlabError("there is no table in this folder.", source)
    splits = given_splits(files)
    sets = {"all": files}
    if splits:
        sets = {"train": splits["train"], "test": splits.get("test") or splits["valid"]}
    for path in sorted(set(files).difference(*sets.values())):
        log.warning(located("left out, as it is neither the training nor the test set.", path))
    read = {name: [_read_table(path, settings) for path in paths] for name, paths in sets.items()}
    built = _assemble(read, settings)
    hint = "" if settings.label_columns else " If they are not, set `label_columns`."
    log.info("The labels are in %s.%s", ", ".join(map(repr, built.classes)), hint)
    for name in built.feature_names or ():
        if column_key(name) in ID_WORDS:  # in a sorted table, it gives the label away
            message = f"{name!r} is taken as a feature. Leave it out with --skip-columns."
            log.warning(located(message, source))
    return built


def from_vectors(
    vectors: Vectors, row_of: Callable[[str], int | None], labels: Path, settings: BuildSettings
) -> Built:
    """The rows that a two-column file gives a label to. `row_of` finds a row by its name."""
    found: dict[int, tuple[int, str]] = {}
    unknown = []
    with encoding_setting("labels_encoding"):
        encoding = settings.labels_encoding or settings.encoding
        rows = list(read_mapping(labels, encoding, headers=_LABELS_HEADER))
    for line, name, cell in rows:
        label = label_text(unquoted(cell))
        if (row := row_of(name)) is None and (row := row_of(unquoted(name))) is None:
            unknown.append((line, name))
        elif (earlier := found.setdefault(row, (line, label)))[1] != label:
            message = f"{name!r} has the label {earlier[1]!r} on line {earlier[0]}."
            raise EmbedlabError(message, labels, line)
    if not found:
        raise EmbedlabError("no name in the first column is that of a vector.", labels)
    if unknown:
        message = f"{unknown[0][1]!r} has no vector. {len(unknown):,} such rows are left out."
        log.warning(located(message, labels, unknown[0][0]))
    if unlabelled := len(vectors.labels) - len(found):
        log.info("Left out %s vectors that have no label.", f"{unlabelled:,}")
    order = sorted(found)
    examples = Examples(
        labels,
        vectors.matrix[order].astype(settings.dtype, copy=False),
        {"label": [found[row][1] for row in order]},
        lines=[found[row][0] for row in order],
        names=[vectors.labels[row] for row in order],
    )
    return _assemble({"all": [examples.checked()]}, settings)


def _read_table(path: Path, settings: BuildSettings) -> Examples:
    if path.suffix.lower() in (".parquet", ".pq"):
        from embedlab.arrays.parquet_tables import read_parquet_table  # pyarrow is slow to import

        return read_parquet_table(path, settings)
    if path.suffix.lower() in (".npy", ".bin", ".vec"):
        raise EmbedlabError("a vector file needs labels for its rows. Give --labels FILE.", path)
    return read_text_table(path, settings)


def _assemble(sets: Mapping[str, Sequence[Examples]], settings: BuildSettings) -> Built:
    parts = list(chain(*sets.values()))
    first = parts[0]
    for part in parts[1:]:
        if _columns(part) != _columns(first):
            raise EmbedlabError(f"the columns differ from those of {first.path.name}.", part.path)
    numbered = {name: _numbered(name, parts, settings) for name in first.labels}
    labels = np.column_stack([numbers for numbers, _ in numbered.values()])
    whole = np.empty((len(labels), labels.shape[1] + first.features.shape[1]), settings.dtype)
    whole[:, : labels.shape[1]] = labels
    np.concatenate([part.features for part in parts], out=whole[:, labels.shape[1] :])
    if "train" in sets:
        test = np.arange(len(whole)) >= sum(len(part.features) for part in sets["train"])
    else:
        hashes = content_hashes(chain(*map(_contents, parts)), settings.split_seed)
        _, test = held_out(hashes, settings.test_share)
    if test.all() or not test.any():
        raise EmbedlabError(
            f"these {len(test):,} examples leave the training or the test set empty. Add more, "
            "or change `test_share`.",
            first.path,
        )
    classes = {name: names for name, (_, names) in numbered.items()}
    arrays = dict(zip(SETS, (whole[~test], whole[test]), strict=True))
    return Built(arrays, classes, first.feature_names)


def _columns(part: Examples) -> tuple[Any, ...]:
    return list(part.labels), part.feature_names, part.features.shape[1]


def _contents(part: Examples) -> Iterator[str]:
    """What decides an example's set. Neither a corrected label nor a retrained vector does."""
    if part.names is not None:
        return iter(part.names)
    return ((row + 0).astype("<f8").tobytes().hex() for row in part.features)  # -0 + 0 is 0


def _numbered(
    column: str, parts: Sequence[Examples], settings: BuildSettings
) -> tuple[NDArray[np.float64], list[str] | None]:
    """A label column as numbers, and the names of its classes if it has any."""
    cells = list(chain(*(part.labels[column] for part in parts)))

    def about(cell: str, message: str) -> str:
        part = next(part for part in parts if cell in part.labels[column])
        return part.at(part.labels[column].index(cell), message)

    numbers = {cell: _number(cell) for cell in cells}
    if "" in numbers:
        raise EmbedlabError(about("", "the label is empty."))
    words = [cell for cell, number in numbers.items() if math.isnan(number)]
    classes = settings.classes
    if classes is None:
        classes = 2 * sum(math.isnan(numbers[cell]) for cell in cells) >= len(cells)
    if not classes:
        if words:
            message = f"the label {words[0]!r} is not a number. If labels name classes, set "
            raise EmbedlabError(about(words[0], message + "`classes` to true."))
        exact = min(2 ** (np.finfo(settings.dtype).nmant + 1), 2**53 - 1)
        if large := [cell for cell, number in numbers.items() if abs(number) > exact]:
            message = f"the label {large[0]} is too large for {settings.dtype} to keep it exact. "
            raise EmbedlabError(about(large[0], message + "See `dtype` and `classes`."))
        values = np.array([numbers[cell] for cell in cells])
        own = values[: len(parts[0].features)]
        if len(own) >= _TELLING_ROWS and (np.diff(own) == 1).all():
            message = f"{column!r} is taken as a label, but counts the rows. See `skip_columns`."
            log.warning(located(message, parts[0].path))
        return values, None

    if settings.classes is None and len(numbers) == len(cells) >= _TELLING_ROWS:
        raise EmbedlabError(
            f"every row has another {column!r}, so these are names and not classes. Leave the "
            "column out with `skip_columns` or, for a vector file, give --labels FILE.",
            parts[0].path,
        )
    names = sorted(numbers, key=lambda name: (0 if words else numbers[name], name))
    for name, doubt in islice(_doubts(Counter(cells)), 3):
        log.warning(about(name, doubt))
    ids = {name: number for number, name in enumerate(names)}
    return np.array([ids[cell] for cell in cells], np.float64), names


def _doubts(counts: Counter[str]) -> Iterator[tuple[str, str]]:
    """Classes that may be slips, such as a row of totals, each with a message."""
    for name in counts:
        if name.casefold() in MISSING:
            yield name, f"{name!r} is taken as a class. If it means no label, delete its rows."
    spellings: dict[str | float, str] = {}
    for name, _ in counts.most_common():
        loose = unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name
        key = loose if math.isnan(number := _number(name)) else number
        if (other := spellings.setdefault(key, name)) != name:
            yield name, f"{name!r} and {other!r} are taken as different classes."
    if lone := [name for name, count in counts.items() if count == 1]:
        yield lone[-1], f"{len(lone):,} class(es) have one example only, such as {lone[-1]!r}."


def _number(cell: str) -> float:
    """NaN for anything but a finite number."""
    try:
        number = float(cell)
    except ValueError:
        return math.nan
    return number if math.isfinite(number) and "_" not in cell else math.nan
