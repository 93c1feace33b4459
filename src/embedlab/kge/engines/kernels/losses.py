"""Compiled versions of `models/losses.py`. Each computes its gradient along with its value."""

import numpy as np
from numba import prange

from embedlab.jit.compiler import Floats, Ids, inline_kernel, inner_kernel, threaded_kernel
from embedlab.kge.engines.kernels.maths import F, exp, signed, softplus_and_sigmoid
from embedlab.kge.models.losses import Loss, LossKind, Penalty


@inner_kernel
def loss_of_row(loss: Loss, positive: F, scores: Floats, weight: F) -> tuple[F, F]:
    """Return one positive's weighted loss, and the gradient for its score `positive`.

    The negatives' `scores` [m] are overwritten with their gradients.
    """
    if loss.kind == LossKind.SOFTMAX:
        return _softmax(positive, scores, weight)
    if loss.kind == LossKind.MARGIN:
        return _margin(positive - F(loss.margin), scores, weight)
    temperature = loss.temperature if loss.kind == LossKind.ADVERSARIAL else 0.0
    return _logistic(positive, scores, weight, F(temperature))


@inline_kernel
def _softmax(positive: F, scores: Floats, weight: F) -> tuple[F, F]:
    highest = max(positive, _maximum(scores))
    rest = F(0)
    for j in range(len(scores)):
        scores[j] = exp(scores[j] - highest)
        rest += scores[j]
    total = rest + exp(positive - highest)
    share = weight / total
    for j in range(len(scores)):
        scores[j] *= share
    return weight * (np.log(total) + highest - positive), -rest * share


@inline_kernel
def _logistic(positive: F, scores: Floats, weight: F, temperature: F) -> tuple[F, F]:
    """Compute the self-adversarial loss, which is the plain logistic loss at temperature 0."""
    highest = _maximum(scores)
    total = value = F(0)
    for j in range(len(scores)):
        negative_weight = exp(temperature * (scores[j] - highest))
        softplus, sigmoid = softplus_and_sigmoid(scores[j])
        total += negative_weight
        value += negative_weight * softplus
        scores[j] = negative_weight * sigmoid
    share = weight / total
    for j in range(len(scores)):
        scores[j] *= share
    softplus, sigmoid = softplus_and_sigmoid(-positive)
    return weight * softplus + share * value, -weight * sigmoid


@inline_kernel
def _margin(threshold: F, scores: Floats, weight: F) -> tuple[F, F]:
    """Compute the hinge loss, where `threshold` is the positive's score minus the margin."""
    share = weight / F(len(scores))
    value = grad = F(0)
    for j in range(len(scores)):
        excess = scores[j] - threshold
        value += max(excess, F(0))
        scores[j] = share if excess > F(0) else F(0)
        grad -= scores[j]
    return share * value, grad


@inline_kernel
def _maximum(scores: Floats) -> F:
    """Return the highest score. It compares integers, since a float maximum does not vectorise."""
    highest = np.int32(-(2**31))
    for j in range(len(scores)):
        highest = max(highest, _sortable(F(scores[j]).view(np.int32)))
    return np.int32(_sortable(highest)).view(np.float32)


@inline_kernel
def _sortable(bits: np.int32) -> np.int32:
    """Map a float's bits to an integer that sorts as the float does. It is its own inverse."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@threaded_kernel
def add_penalty(
    penalty: Penalty, table: Floats, ids: Ids, weights: Floats, gradients: Floats
) -> float:
    """Return the weighted penalty of the rows `ids` [n], and add to `gradients` [n, dim]."""
    values = np.empty(len(ids), np.float32)
    for i in prange(len(ids)):
        values[i] = penalise(penalty, table[ids[i]], weights[i], gradients[i])
    return float(values.sum())


@inner_kernel
def penalise(penalty: Penalty, row: Floats, weight: F, gradient: Floats) -> F:
    """Return the weighted penalty of one embedding, and add to its `gradient`."""
    strength = F(penalty.strength) * weight
    if penalty.moduli:
        return strength * _cubed_moduli(row, gradient, strength)
    return strength * _powers(row, gradient, strength, penalty.power)


@inline_kernel
def _cubed_moduli(row: Floats, gradient: Floats, strength: F) -> F:
    """Return Σ |z|³ of a complex row, and add `strength` times its gradient to `gradient`."""
    half = len(row) // 2
    imaginary, imaginary_gradient = row[half:], gradient[half:]
    total = F(0)
    for d in range(half):
        x, y = row[d], imaginary[d]
        modulus = np.sqrt(x * x + y * y)
        total += modulus * modulus * modulus
        gradient[d] += F(3) * strength * modulus * x
        imaginary_gradient[d] += F(3) * strength * modulus * y
    return total


@inline_kernel
def _powers(row: Floats, gradient: Floats, strength: F, power: int) -> F:
    """Return Σ |x|^`power` of a row, and add `strength` times its gradient to `gradient`."""
    total = F(0)
    for d in range(len(row)):
        size = abs(row[d])
        lower = F(1) if power == 1 else (size if power == 2 else size * size)
        total += lower * size
        gradient[d] += signed(F(power) * strength * lower, row[d])
    return total
