"""Joining examples into `train.npy` and `test.npy`, so that nothing leaks between them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.data.dataset import CLASSES, IDS_CHECKED, SETS, TEST_LABELS_LEARNT
from embedlab.arrays.data.examples import Examples
from embedlab.arrays.data.groups import find_groups
from embedlab.arrays.data.label_encoding import encode_labels
from embedlab.arrays.data.leaks import (
    copied_rows,
    is_leaking_row_number,
    is_subject_number,
    require_new_rows,
)
from embedlab.arrays.settings import NO_GROUP, BuildSettings
from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import write_manifest
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import write_json
from embedlab.io.splits import content_hashes, held_out

log = logging.getLogger(__name__)

_ROUNDING_TOLERANCE = 1e-4
"""This is the largest rounding error allowed, as a fraction of a column's spread."""


@dataclass(frozen=True)
class BuiltArrays:
    """The training and test sets in memory, with what is known about their columns."""

    arrays: dict[str, NDArray[Any]]
    """The arrays `train` and `test`, each [examples, outputs + features]."""
    classes: dict[str, list[str] | None]
    """Each label column's class names in order of number, or None if it is numeric."""
    feature_names: list[str] | None
    left_out: dict[str, int]
    """The numbers of test rows that were dropped, as metrics that name the reason."""
    test_labels_learnt: bool = False
    """Whether the features were trained on the test set's labels, so that no score is fair."""

    def save(self, folder: Path, settings: BuildSettings, **provenance: str) -> None:
        """Write the arrays, `classes.json` and the manifest into `folder`."""
        for name, array in self.arrays.items():
            np.save(folder / f"{name}.npy", array)
        write_json(folder / CLASSES, self.classes)
        details = {"outputs": len(self.classes), "feature_names": self.feature_names}
        leakage_flags = {IDS_CHECKED: True, TEST_LABELS_LEARNT: self.test_labels_learnt}
        write_manifest(
            folder,
            kinds.ARRAYS,
            settings=settings.portable(),
            **details,
            **leakage_flags,
            **provenance,
        )


def assemble(
    sets: Mapping[str, Sequence[Examples]],
    settings: BuildSettings,
    test: NDArray[np.bool_] | None = None,
) -> BuiltArrays:
    """Join the files' examples, encode their labels, split them, and drop leaking test rows.

    `sets` has the keys `train` and `test` for data that is already split, or else the key `all`. In
    that case the mask `test` [examples] may give the split, which is otherwise drawn by hash.
    """
    parts = list(chain(*sets.values()))
    first = parts[0]
    for part in parts[1:]:
        if _column_signature(part) != _column_signature(first):
            raise EmbedlabError(f"the columns differ from those of {first.path.name}.", part.path)
    encoded = {name: encode_labels(name, parts, settings) for name in first.labels}
    labels = np.column_stack([column.values for column in encoded.values()])
    outputs = labels.shape[1]
    if first.names is None:
        _refuse_row_numbers(parts, labels)
    table = _join_columns(labels, parts, settings)

    groups = find_groups(parts, settings)
    if first.names is None and not groups and settings.group is None:
        _refuse_subject_numbers(first, table[:, outputs:], labels)
    if "train" in sets:
        test = np.arange(len(table)) >= sum(len(part.features) for part in sets["train"])
    elif test is None:
        names = [name for part in parts for name in part.names or ()]
        keys = names or _split_keys(table[:, outputs:], groups)
        _, test = held_out(content_hashes(keys, settings.split_seed), settings.test_share)
    if test.all() or not test.any():
        what = f"{len(set(groups)):,} groups" if groups else f"{len(test):,} examples"
        raise EmbedlabError(
            f"these {what} leave the training or the test set empty. Add more, or change "
            "`test_share` or `split_seed`.",
            first.path,
        )

    train = table[~test]
    left_out = {}
    if groups and "train" in sets:
        left_out["test/shared_group_rows"] = _drop_trained_groups(groups, test, parts[-1].path)
    # Rows that are split by their features have no copies in the other set.
    if (groups or "train" in sets) and not settings.keep_copies:
        copies = copied_rows(train, table[test], slice(outputs, None))
        require_new_rows(copies, parts[-1].path)
        test[np.flatnonzero(test)[copies]] = False
        left_out["test/copies"] = int(copies.sum())
    classes = {name: column.class_names for name, column in encoded.items()}
    arrays = dict(zip(SETS, (train, table[test]), strict=True))
    return BuiltArrays(arrays, classes, first.feature_names if first.has_header else None, left_out)


def _column_signature(part: Examples) -> tuple[Any, ...]:
    """Return what must be equal in all files: the labels' names, and the features."""
    names = part.feature_names if part.has_header else None
    return list(part.labels), names, part.features.shape[1]


def _refuse_row_numbers(parts: Sequence[Examples], labels: NDArray[np.float64]) -> None:
    """Raise an error if a feature's values are row numbers that leak the labels.

    Its name does not mark it as an id, so only the user can say whether it is a real feature.
    """
    # Only class labels are checked, because a measured label may really follow a count.
    labels = labels[:, (labels % 1 == 0).all(axis=0)]
    ends = np.cumsum([len(part.features) for part in parts])
    for part, own_labels in zip(parts, np.split(labels, ends[:-1]), strict=True):
        for index, values in enumerate(part.features.T):
            if index not in part.keep_columns and is_leaking_row_number(values, own_labels):
                raise EmbedlabError(
                    f"{part.feature_name(index)} numbers the rows, and their order "
                    "gives the labels away. List it in `skip_columns` if it is an id, or in "
                    "`keep_columns` if it is a real feature.",
                    part.path,
                )


def _refuse_subject_numbers(
    first: Examples, features: NDArray[Any], labels: NDArray[np.float64]
) -> None:
    """Raise an error if a feature's values look like subjects that would cross the split."""
    for index, values in enumerate(features.T):
        if index not in first.keep_columns and is_subject_number(values, labels):
            raise EmbedlabError(
                f"each value of {first.feature_name(index)} has several rows and one label. If it "
                "is a subject, name it in `group`. If it is a feature, list it in `keep_columns`.",
                first.path,
            )


def _join_columns(
    labels: NDArray[np.float64], parts: Sequence[Examples], settings: BuildSettings
) -> NDArray[Any]:
    """Return [examples, labels + features], in a type that keeps the values of each column."""
    features = [part.features for part in parts]
    joined = np.concatenate(features) if len(parts) > 1 else features[0]
    dtype = settings.dtype
    if dtype is None:
        needs_more = _needs_float64(labels) or _needs_float64(joined)
        dtype = "float64" if needs_more else "float32"
        if needs_more:
            log.info("The arrays are float64, since float32 has too few digits for a column.")
    return np.concatenate([labels, joined], axis=1, dtype=dtype)


def _needs_float64(table: NDArray[Any]) -> bool:
    """Return whether rounding to float32 would harm a column of `table` [rows, columns].

    float32 keeps seven digits. That is too few when a column's values differ only in later digits,
    as Unix times and the coordinates of one town do.
    """
    if np.can_cast(table.dtype, np.float32):
        return False
    for index in range(table.shape[1]):
        column = np.ascontiguousarray(table[:, index])
        error, extent = np.abs(column - column.astype(np.float32)).max(), np.ptp(column)
        if not (error and extent):
            continue
        # Quartiles ignore outliers, such as a 0 that stands for an unknown value.
        low, high = np.quantile(column, [0.25, 0.75], method="nearest")
        # Times and counts are exact, and the difference of two may matter, however small it is.
        changes_whole_numbers = error >= 1 and np.abs(column).max() <= 2**53
        if changes_whole_numbers or error > _ROUNDING_TOLERANCE * (high - low or extent):
            return True
    return False


def _split_keys(features: NDArray[Any], groups: Sequence[str] | None) -> Iterator[str]:
    """Yield what decides each row's set: its group, or else its features, but never its label."""
    for index, row in enumerate(features):
        if groups and groups[index]:
            yield groups[index]
        else:
            yield (row + 0).astype("<f8").tobytes().hex()  # Adding 0 turns -0 into 0.


def _drop_trained_groups(groups: Sequence[str], test: NDArray[np.bool_], path: Path) -> int:
    """Unmark the rows of `test` whose group has training rows too, and return their number."""
    trained = set(compress(groups, ~test)) - {""}
    shared = test & np.array([group in trained for group in groups])
    test &= ~shared
    if not test.any():
        raise EmbedlabError(
            "every test row belongs to a group that has training rows too. Give the rows as one "
            f"table to split them by group, or set `group` to `{NO_GROUP}` to keep this split.",
            path,
        )
    if count := int(shared.sum()):
        log.warning("Left out %s test rows whose group has training rows too.", f"{count:,}")
    return count
