"""A table of vectors in fixed point, and what that costs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from embedlab.core.blocks import row_blocks
from embedlab.core.fixed_point import FixedPoint
from embedlab.core.json_files import write_json
from embedlab.core.ranges import array_range
from embedlab.core.reporter import Metrics
from embedlab.core.vectors import Vectors
from embedlab.vectors.array_files import npy_labels
from embedlab.vectors.neighbours import nearest_rows
from embedlab.vectors.settings import QuantiseSettings

NEIGHBOURS = 10


@dataclass(frozen=True)
class Quantised:
    original: Vectors
    bounds: list[float]
    number: FixedPoint
    integers: NDArray[np.signedinteger[Any]]
    """[labels, dim]"""

    @classmethod
    def of(cls, vectors: Vectors, bits: int, source: Path | None = None) -> Self:
        bounds = array_range(vectors.matrix, source)
        number = FixedPoint.covering(bounds, bits)
        return cls(vectors, bounds, number, number.encode(vectors.matrix))

    def save(self, path: Path) -> None:
        np.save(path, self.integers)
        write_json(npy_labels(path), list(self.original.labels))

    def scale(self) -> dict[str, Any]:
        return {
            "bits": self.number.bits,
            "fraction_bits": self.number.fraction_bits,
            "scale": self.number.scale,
            "range": self.bounds,
        }

    def cost(self, settings: QuantiseSettings) -> Metrics:
        exact, coarse = self.original.matrix, self.number.decode(self.integers)
        errors = (
            np.abs(block - coarse[i : i + len(block)]).max() for i, block in row_blocks(exact)
        )
        metrics = {
            "bytes": self.integers.nbytes,
            "float32_bytes": exact.nbytes,
            "max_error": float(max(errors)),
        }
        if (top := min(NEIGHBOURS, len(exact) - 1)) > 0:
            count = min(settings.sample, len(exact))
            queries = np.random.default_rng(0).choice(len(exact), count, replace=False)
            before, after = (
                nearest_rows(m, queries, settings.metric, top)[0] for m in (exact, coarse)
            )
            kept = (before[:, :, None] == after[:, None, :]).any(axis=2)
            metrics["neighbours_kept"] = float(kept.mean())
        return metrics
