"""Building `train.npy` and `test.npy` from tables or labelled vectors, without leakage."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from embedlab.arrays.data.text_tables import read_text_table
from embedlab.arrays.settings import NO_GROUP, BuildSettings
from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import write_manifest
from embedlab.errors import EmbedlabError, located
from embedlab.io.json_files import write_json
from embedlab.io.splits import content_hashes, data_files, given_splits, held_out
from embedlab.io.tables import read_mapping, unquoted
from embedlab.io.text import encoding_setting, label_text
from embedlab.numeric.labelled_vectors import Vectors

log = logging.getLogger(__name__)

_ROUNDING_TOLERANCE = 1e-4
"""This is the largest rounding error allowed, as a fraction of a column's spread."""
_LABELS_HEADER = ("name word token entity id row key item label", "label class type tag category")
"""A labels file may have a header, with one of these words for each of its two columns."""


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


def from_tables(source: Path, settings: BuildSettings) -> BuiltArrays:
    """Build arrays from a table, or from a folder of tables whose names may give the split."""
    files = data_files(source)
    if not files:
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
    if ids := next(iter(read.values()))[0].ids:
        names = ", ".join(map(repr, ids))
        log.info("Left out the id columns %s. To use one, list it in `keep_columns`.", names)
    return built


def from_vectors(
    vectors: Vectors, row_of: Callable[[str], int | None], labels: Path, settings: BuildSettings
) -> BuiltArrays:
    """Build arrays from the vectors that the two-column file `labels` gives a label.

    `row_of` returns the row of the vector with a given name, or None.
    """
    return _assemble({"all": [labelled_vectors(vectors, row_of, labels, settings)]}, settings)


def from_text_vectors(
    examples: Examples, texts: Mapping[str, str], test_ids: Collection[str], settings: BuildSettings
) -> BuiltArrays:
    """Build arrays from the vectors of `texts`, given by id, so that no text is in both sets.

    Texts that differ only in letter case or spacing count as one. The split is that of `test_ids`
    if there are any. Otherwise it depends only on the texts, and so is the same for every encoder.
    """
    ids = examples.names or ()
    plain = (" ".join(texts.get(name, name).casefold().split()) for name in ids)
    hashes = content_hashes(plain, settings.split_seed)
    test, labels = np.array([name in test_ids for name in ids]), np.array(examples.labels["label"])
    # A competition's test file has no labels, or a placeholder such as -1.
    if test.all() or not np.isin(labels[test], labels[~test]).any():
        if test_ids and not test.all():
            log.warning("The test file has no known label, so the training texts are split.")
            examples, hashes = examples.take(~test), hashes[~test]
        return _assemble({"all": [examples]}, settings, held_out(hashes, settings.test_share)[1])
    built = _assemble({"all": [examples]}, settings, test)
    if settings.keep_copies:
        return built
    copies = np.isin(hashes[test], hashes[~test])
    require_new_rows(copies, examples.path)
    arrays = built.arrays | {"test": built.arrays["test"][~copies]}
    return replace(built, arrays=arrays, left_out={"test/copies": int(copies.sum())})


def from_learnt_vectors(
    parts: Sequence[Examples], unseen: Collection[str], settings: BuildSettings
) -> BuiltArrays:
    """Build arrays from vectors that were trained to predict their labels, as a tagger's are.

    Only the examples that `unseen` names took no part in that training, so they are the test set.
    """
    test = np.array([name in unseen for part in parts for name in part.names or ()])
    if test.any():
        log.info("The test set is the %s words that the tagger never saw.", f"{test.sum():,}")
        return _assemble({"all": parts}, settings, test)
    log.warning(
        "The tagger was trained on every labelled word, so a probe will report no test score. "
        "That needs labels for words of its corpus's test set that train and dev lack: train and "
        "export the tagger again if it has none. If it learnt nothing like these labels, set "
        "`learnt_labels` to false."
    )
    return replace(_assemble({"all": parts}, settings), test_labels_learnt=True)


def labelled_vectors(
    vectors: Vectors, row_of: Callable[[str], int | None], labels: Path, settings: BuildSettings
) -> Examples:
    """Join vectors to the labels of a two-column file, leaving out those without one."""
    found: dict[int, tuple[int, str]] = {}  # This maps a vector's row to its line and label.
    unknown = []
    with encoding_setting("labels_encoding"):
        encoding = settings.labels_encoding or settings.encoding
        rows = list(read_mapping(labels, encoding, headers=_LABELS_HEADER))
    for line, name, cell in rows:
        label = label_text(unquoted(cell))
        row = row_of(name)
        if row is None:
            row = row_of(unquoted(name))
        if row is None:
            unknown.append((line, name))
            continue
        first_line, first_label = found.setdefault(row, (line, label))
        if first_label != label:
            message = f"{name!r} has the label {first_label!r} on line {first_line}."
            raise EmbedlabError(message, labels, line)
    if not found:
        raise EmbedlabError("no name in the first column is that of a vector.", labels)
    if unknown:
        line, name = unknown[0]
        message = f"{name!r} has no vector. {len(unknown):,} such rows are left out."
        log.warning(located(message, labels, line))
    if unlabelled := len(vectors.labels) - len(found):
        log.info("Left out %s vectors that have no label.", f"{unlabelled:,}")
    order = sorted(found)
    examples = Examples(
        labels,
        vectors.matrix[order],
        {"label": [found[row][1] for row in order]},
        lines=[found[row][0] for row in order],
        names=[vectors.labels[row] for row in order],
    )
    return examples.validated(settings.dtype)


def _read_table(path: Path, settings: BuildSettings) -> Examples:
    if path.suffix.lower() in (".parquet", ".pq"):
        # pyarrow is slow to import, so it is loaded only for Parquet.
        from embedlab.arrays.data.parquet_tables import read_parquet_table

        return read_parquet_table(path, settings)
    if path.suffix.lower() in (".npy", ".bin", ".vec"):
        raise EmbedlabError("a vector file needs labels for its rows. Give --labels FILE.", path)
    return read_text_table(path, settings)


def _assemble(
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
