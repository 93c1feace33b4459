"""Logistic regression with a prior and with bounds, which scikit-learn's does not have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]


def fit_logistic(
    design: Any,
    labels: NDArray[np.bool_],
    weights: Doubles,
    ceilings: Doubles,
    prior: Doubles,
    strengths: Doubles,
    least: Doubles,
) -> Doubles:
    """Return the coefficients [terms] that best predict `labels` [rows] from `design`.

    `design` is a dense or sparse matrix [rows, terms], and `weights` [rows] scale the loss. Each
    coefficient has a Gaussian prior with the mean `prior` and the precision `strengths`, and is at
    least `least`.

    A positive row is labelled as one only with the probability `ceilings` [rows], as in Elkan and
    Noto (2008), "Learning Classifiers from Only Positive and Unlabeled Data".
    """
    from scipy import optimize, sparse, special  # Only fitting needs these slow imports.

    # Dividing by the curvature along each term lets L-BFGS converge in a few dozen steps.
    design = sparse.csr_array(design)
    rate = np.clip(weights @ labels / max(weights.sum(), 1), 0.01, 0.99)
    units = (rate * (1 - rate) * (weights @ design.power(2)) + strengths) ** -0.5

    def loss(scaled: Doubles) -> tuple[float, Doubles]:
        coefficients = scaled * units
        logits, offsets = (design @ coefficients).clip(-30, 30), coefficients - prior
        positive = special.expit(logits)
        labelled = ceilings * positive
        likelihoods = np.where(labels, labelled, 1 - labelled)
        # A long `@` would wake NumPy's BLAS threads, which then compete with SciPy's for the cores.
        value = strengths @ offsets**2 / 2 - np.sum(weights * np.log(likelihoods))
        errors = (1 - positive) * np.where(labels, -1, labelled / (1 - labelled))
        return float(value), ((weights * errors) @ design + strengths * offsets) * units

    bounds = optimize.Bounds(least / units, np.inf)
    options = {"maxiter": 200, "ftol": 1e-7}
    found = optimize.minimize(loss, prior / units, jac=True, bounds=bounds, options=options)
    return np.asarray(found.x * units)
