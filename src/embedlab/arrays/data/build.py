"""Building arrays from each kind of source: tables, and the vectors of labels, texts or words."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from embedlab.arrays.data.assembly import BuiltArrays, assemble
from embedlab.arrays.data.examples import Examples
from embedlab.arrays.data.leaks import (
    require_new_rows,
)
from embedlab.arrays.data.text_tables import read_text_table
from embedlab.arrays.settings import BuildSettings
from embedlab.errors import EmbedlabError, located
from embedlab.io.splits import content_hashes, data_files, given_splits, held_out
from embedlab.io.tables import read_mapping, unquoted
from embedlab.io.text import encoding_setting, label_text
from embedlab.numeric.labelled_vectors import Vectors

log = logging.getLogger(__name__)

_LABELS_HEADER = ("name word token entity id row key item label", "label class type tag category")
"""A labels file may have a header, with one of these words for each of its two columns."""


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
    built = assemble(read, settings)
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
    return assemble({"all": [labelled_vectors(vectors, row_of, labels, settings)]}, settings)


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
        return assemble({"all": [examples]}, settings, held_out(hashes, settings.test_share)[1])
    built = assemble({"all": [examples]}, settings, test)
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
        return assemble({"all": parts}, settings, test)
    log.warning(
        "The tagger was trained on every labelled word, so a probe will report no test score. "
        "That needs labels for words of its corpus's test set that train and dev lack: train and "
        "export the tagger again if it has none. If it learnt nothing like these labels, set "
        "`learnt_labels` to false."
    )
    return replace(assemble({"all": parts}, settings), test_labels_learnt=True)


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
