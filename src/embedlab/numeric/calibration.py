"""Measure how far probabilities are from how often they come true."""

import numpy as np
from numpy.typing import ArrayLike

_BINS = 10


def calibration_error(probabilities: ArrayLike, is_right: ArrayLike) -> float:
    """Return the mean gap between probability and accuracy, over ten bins of equal width."""
    given = np.asarray(probabilities, np.float64)
    bins = (given * _BINS).astype(int).clip(max=_BINS - 1)
    return float(np.abs(np.bincount(bins, given - np.asarray(is_right))).sum() / len(bins))
