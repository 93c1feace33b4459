"""Fixed-point numbers: integers that share one scale, a power of two."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from embedlab.core.ranges import array_range


@dataclass(frozen=True)
class FixedPoint:
    bits: int
    fraction_bits: int
    """An integer stands for itself × 2^-fraction_bits. It may be negative, or above `bits`."""

    @classmethod
    def covering(cls, bounds: list[float], bits: int) -> Self:
        """The finest format that holds a [min, max]. SeeDot's compiler picks the same scale."""
        _, integer_bits = math.frexp(max(map(abs, bounds)))
        return cls(bits, bits - 1 - integer_bits)

    @property
    def scale(self) -> float:
        return math.ldexp(1.0, -self.fraction_bits)

    def encode(self, values: NDArray[Any]) -> NDArray[np.signedinteger[Any]]:
        """The nearest integers. Those past the largest take its place, and do not wrap."""
        largest = 2 ** (self.bits - 1) - 1
        scaled = np.ldexp(values, self.fraction_bits)
        np.rint(scaled, out=scaled)
        return np.asarray(scaled.clip(-largest, largest, out=scaled), f"int{self.bits}")

    def decode(self, integers: NDArray[np.signedinteger[Any]]) -> NDArray[np.float32]:
        return np.asarray(np.ldexp(integers.astype(np.float32), -self.fraction_bits))


def rounded(values: NDArray[Any], bits: int, bounds: list[float] | None = None) -> NDArray[Any]:
    """What is left of float32 `values` in fixed point, scaled by `bounds` or their own range."""
    number = FixedPoint.covering(bounds or array_range(values), bits)
    return number.decode(number.encode(values))
