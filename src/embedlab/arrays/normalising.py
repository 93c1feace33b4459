"""Standardising features to zero mean and unit variance, for arrays larger than memory.

Arrays are memory-mapped, and are processed a block of rows at a time.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.data.dataset import CLASSES, SETS, Dataset, holds_normalised, leakage_flags
from embedlab.arrays.data.journal import in_journal
from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import atomic_folder
from embedlab.artifacts.manifest import kind_of, read_manifest, write_manifest
from embedlab.encoders.encoder import Encoder
from embedlab.errors import EmbedlabError
from embedlab.io.npy_files import read_array, write_blocks
from embedlab.numeric.bounds import array_range, refuse_non_finite
from embedlab.numeric.memmap import row_blocks
from embedlab.reporter import SILENT, Reporter

_MAX_ROUNDING_ERROR = 1e-6
"""A standard deviation above this never counts as rounding error, whatever the mean is."""
SINGLE_SET = "data"
"""A single file of new data is written under this name, as `data.npy`."""
_NORMALISED_NAMES = (*SETS, SINGLE_SET)


@dataclass(frozen=True)
class Statistics:
    """The mean and standard deviation of each feature in a training set."""

    mean: NDArray[np.float64]
    """The mean of each feature, [features]."""
    std: NDArray[np.float64]
    """The population standard deviation, [features]. It is 1 for a constant feature."""

    @classmethod
    def of(cls, data: Dataset, reporter: Reporter = SILENT) -> Self:
        """Compute the statistics of the training set in one pass.

        Blocks of rows are merged by the pairwise update of Chan, Golub and LeVeque (1979),
        "Updating Formulae and a Pairwise Algorithm for Computing Sample Variances".
        """
        train = data.arrays["train"]
        # Subtracting the first row makes a constant column exactly 0, however large it is.
        first = train[0].astype(np.float64)
        mean, squared_deviations = np.zeros_like(first), np.zeros_like(first)
        with np.errstate(all="ignore"):
            for seen, block in _float64_blocks(train):
                rows = len(block)
                block -= first
                block_mean = np.einsum("ij->j", block) / rows
                block -= block_mean
                block_squares = np.einsum("ij,ij->j", block, block)
                delta = block_mean - mean
                share = rows / (seen + rows)
                squared_deviations += block_squares + delta * delta * (seen * share)
                mean += delta * share
                if not np.isfinite(squared_deviations).all():
                    _refuse_overflow(train, data.paths["train"], np.isfinite(squared_deviations))
                reporter.progress("measuring", seen + rows, len(train))
        std = np.sqrt(squared_deviations / len(train))
        mean += first
        std[is_constant(mean, std, train.dtype)] = 1
        return cls(mean[data.outputs :], std[data.outputs :])

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Load the statistics from a folder that holds `mean.npy` and `std.npy`."""
        paths = [Path(folder, "mean.npy"), Path(folder, "std.npy")]
        for path in paths:
            if not path.is_file():
                raise EmbedlabError("no such file. `embedlab arrays normalise` makes it.", path)
        mean, std = (read_array(path).astype(np.float64).ravel() for path in paths)
        if not (0 < len(mean) == len(std) and np.isfinite([mean, std]).all() and std.min() > 0):
            message = "mean.npy and std.npy must be finite and of one size, and std.npy above 0."
            raise EmbedlabError(message, Path(folder))
        return cls(mean, std)

    def save(self, folder: Path) -> None:
        """Write `mean.npy` and `std.npy` into `folder`."""
        np.save(folder / "mean.npy", self.mean)
        np.save(folder / "std.npy", self.std)

    def apply(self, features: NDArray[Any]) -> NDArray[np.float64]:
        """Return the standardised form of `features` [..., features], which has no labels."""
        return np.asarray((features - self.mean) / self.std)


def is_constant(
    mean: NDArray[np.float64], std: NDArray[np.float64], dtype: np.dtype[Any]
) -> NDArray[np.bool_]:
    """Mark the features [features] that vary by no more than the rounding error of `dtype`."""
    precision = np.finfo(dtype if dtype.kind == "f" else np.float64).eps
    return np.asarray(std <= np.minimum(np.abs(mean) * float(precision), _MAX_ROUNDING_ERROR))


def normalise(
    data: Dataset,
    folder: str | os.PathLike[str],
    *,
    statistics: Statistics | None = None,
    reporter: Reporter = SILENT,
) -> list[float]:
    """Write the standardised sets, `mean.npy` and `std.npy`, and return the [min, max].

    The range covers the standardised features of all sets. By default, `statistics` are computed
    from the training set.

    `folder` must be new, empty or an earlier output. Files that you added to an earlier output are
    kept.
    """
    folder = Path(folder)
    if any(path.resolve().is_relative_to(folder.resolve()) for path in data.paths.values()):
        raise EmbedlabError("this would replace the raw data. Choose another folder.", folder)
    for path in data.paths.values():
        if (holds_normalised(path.parent) and path.stem in _NORMALISED_NAMES) or in_journal(path):
            raise EmbedlabError("this is already normalised. Start from the raw data.", path)
    with atomic_folder(folder, kinds.NORMALISED) as new:
        bounds = write_arrays(data, new, statistics or Statistics.of(data, reporter), reporter)
        details: dict[str, Any] = {}
        if "train" in data.paths:
            source = data.paths["train"].parent
            if kind_of(source) == kinds.ARRAYS:
                shutil.copyfile(source / CLASSES, new / CLASSES)
                details["feature_names"] = read_manifest(source, kinds.ARRAYS).get("feature_names")
                details |= Encoder.pass_on(source, new)
            details |= leakage_flags(source)
        write_manifest(new, kinds.NORMALISED, outputs=data.outputs, **details)
    return bounds


def write_arrays(
    data: Dataset, folder: Path, statistics: Statistics, reporter: Reporter
) -> list[float]:
    """Write each standardised set and the statistics, and return the features' [min, max]."""
    bounds = []
    for name in data.arrays:
        bounds += write_normalised(data, name, statistics, folder / f"{name}.npy", reporter)
    statistics.save(folder)
    return [min(bounds), max(bounds)]


def write_normalised(
    data: Dataset, name: str, statistics: Statistics, path: Path, reporter: Reporter
) -> list[float]:
    """Write the set `name`, standardised, to `path`, and return its features' [min, max]."""
    array = data.arrays[name]
    bounds: list[float] = []

    def blocks() -> Iterator[NDArray[Any]]:
        for end, block, block_bounds in _normalised_blocks(data, name, statistics):
            yield block
            bounds.extend(block_bounds)
            reporter.progress(f"normalising {name}", end, len(array))

    write_blocks(path, array.shape, _float_type(array), blocks())
    return [min(bounds), max(bounds)]


def normalised_range(data: Dataset, statistics: Statistics) -> list[float]:
    """Return the [min, max] that the standardised features will have, without writing them."""
    bounds = []
    for name in data.arrays:
        for _, _, block_bounds in _normalised_blocks(data, name, statistics):
            bounds.append(block_bounds)
    return array_range(np.array(bounds))


def _normalised_blocks(
    data: Dataset, name: str, statistics: Statistics
) -> Iterator[tuple[int, NDArray[Any], list[float]]]:
    """Standardise the set `name` block by block.

    Each item is the number of rows done, the block [rows, outputs + features], and its features'
    [min, max].
    """
    array, path, outputs = data.arrays[name], data.paths[name], data.outputs
    if len(statistics.mean) != data.features:
        raise EmbedlabError(
            f"this has {data.features} features after {outputs} label column(s), but the "
            f"statistics are for {len(statistics.mean)}. Is `outputs` right?",
            path,
        )
    # Whole rows are faster than slices, so label columns get a mean of 0 and a deviation of 1.
    mean = np.concatenate([np.zeros(outputs), statistics.mean])
    std = np.concatenate([np.ones(outputs), statistics.std])
    dtype = _float_type(array)
    for start, values in _float64_blocks(array):
        with np.errstate(all="ignore"):
            values -= mean
            values /= std
            block = values.astype(dtype, copy=False)
        labels, features = block[:, :outputs], block[:, outputs:]
        bounds = [features.min().item(), features.max().item()]
        if not (np.isfinite(bounds).all() and np.isfinite(labels).all()):
            _refuse_overflow(array, path, np.isfinite(block).all(axis=0))
        if array.dtype.kind in "iu" and (np.abs(labels) >= 2**53).any():
            raise EmbedlabError("a label is too large to stay exact as a float.", path)
        yield start + len(block), block, bounds


def _float64_blocks(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Yield `row_blocks` converted to float64. Each block overwrites the one before."""
    buffer = np.empty(next(row_blocks(array))[1].shape)
    for start, block in row_blocks(array):
        buffer[: len(block)] = block
        yield start, buffer[: len(block)]


def _float_type(array: NDArray[Any]) -> np.dtype[Any]:
    """Return float32 if it can hold every value of the array's type, or else float64."""
    return np.result_type(array.dtype, np.float32)


def _refuse_overflow(array: NDArray[Any], path: Path, finite_columns: NDArray[np.bool_]) -> None:
    """Raise the error for a column whose result is not finite."""
    refuse_non_finite(array, path)  # A NaN or infinity in the input is the likelier cause.
    column = finite_columns.argmin()
    raise EmbedlabError(f"column {column} (counted from 0) is too large to normalise.", path)
