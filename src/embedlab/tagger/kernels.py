"""The compiled twin of `Network.forward`, for tagging, and the decoder of entities.

A sentence is computed by itself, so its scores are the same to the bit in any batch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embedlab.core.jit import Floats, Ids, inline_kernel, kernel

F = np.float32
NORM_EPSILON = 1e-5


class Arrays(NamedTuple):
    """A tagger's weights, with matrices as [inputs, outputs]. `dim` is a multiple of 8."""

    features: Floats
    """[rows, dim]"""
    norm: Floats
    """[2, dim]: the layer norm's scale and shift."""
    inputs: Floats
    """[2, dim, 4·dim], for the forward and the backward LSTM."""
    recurrent: Floats
    """[2, dim, 4·dim]"""
    gate_bias: Floats
    """[2, 4·dim]"""
    output: Floats
    """[3·dim, labels]"""
    output_bias: Floats
    """[labels]"""


@kernel
def label_scores(
    ids: NDArray[np.int32],
    features: Floats,
    norm: Floats,
    inputs: Floats,
    recurrent: Floats,
    gate_bias: Floats,
    output: Floats,
    output_bias: Floats,
) -> Floats:
    """The scores [words, labels] of one sentence, from its `ids` [words, slots] and `Arrays`."""
    count, dim = len(ids), features.shape[1]
    states = np.zeros((count + -count % 4, 3 * dim), np.float32)
    for t in range(count):
        _embed(ids[t], features, norm, states[t])
    for side in range(2):
        gates = _affine(states, inputs[side], gate_bias[side])
        hidden, cell = np.zeros(dim, np.float32), np.zeros(dim, np.float32)
        for step in range(count):
            t = count - 1 - step if side else step
            _add_product(hidden, recurrent[side], gates[t])
            _lstm_step(gates[t], cell, hidden)
            for d in range(dim):
                states[t, (1 + side) * dim + d] = hidden[d]
    return _affine(states, output, output_bias)[:count]


@kernel
def _embed(ids: NDArray[np.int32], features: Floats, norm: Floats, out: Floats) -> None:
    dim = features.shape[1]
    for row in ids:
        vector = features[row]
        for d in range(dim):
            out[d] += vector[d]
    mean, variance = F(0), F(0)
    for d in range(dim):
        mean += out[d] / F(dim)
    for d in range(dim):
        variance += (out[d] - mean) * (out[d] - mean) / F(dim)
    scale = F(1) / np.sqrt(variance + F(NORM_EPSILON))
    for d in range(dim):
        out[d] = (out[d] - mean) * scale * norm[0, d] + norm[1, d]


@kernel
def _affine(x: Floats, matrix: Floats, bias: Floats) -> Floats:
    """x[:, :len(matrix)] @ matrix + bias. BLAS spends longer on a call than on a sentence."""
    count, width = len(x), len(bias)
    out = np.empty((count, width), np.float32)
    for t in range(count):
        for j in range(width):
            out[t, j] = bias[j]
    # Four rows at a time, so that each weight is loaded a quarter as often.
    for t in range(0, count, 4):
        out0, out1, out2, out3 = out[t], out[t + 1], out[t + 2], out[t + 3]
        for k in range(0, len(matrix), 4):
            x0, x1, x2, x3 = (
                _four(x[t], k),
                _four(x[t + 1], k),
                _four(x[t + 2], k),
                _four(x[t + 3], k),
            )
            for j in range(width):
                w = _column(matrix, k, j)
                out0[j] += _dot(x0, w)
                out1[j] += _dot(x1, w)
                out2[j] += _dot(x2, w)
                out3[j] += _dot(x3, w)
    return out


@kernel
def _add_product(x: Floats, matrix: Floats, out: Floats) -> None:
    for k in range(0, len(matrix), 8):
        low, high = _four(x, k), _four(x, k + 4)
        for j in range(len(out)):
            out[j] += _dot(low, _column(matrix, k, j)) + _dot(high, _column(matrix, k + 4, j))


Four = tuple[F, F, F, F]


@inline_kernel
def _four(x: Floats, k: int) -> Four:
    return x[k], x[k + 1], x[k + 2], x[k + 3]


@inline_kernel
def _column(matrix: Floats, k: int, j: int) -> Four:
    return matrix[k, j], matrix[k + 1, j], matrix[k + 2, j], matrix[k + 3, j]


@inline_kernel
def _dot(a: Four, b: Four) -> F:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


@kernel
def _lstm_step(gates: Floats, cell: Floats, hidden: Floats) -> None:
    dim = len(cell)
    keep, forget, new, show = gates[:dim], gates[dim:], gates[2 * dim :], gates[3 * dim :]
    for d in range(dim):
        cell[d] = _sigmoid(forget[d]) * cell[d] + _sigmoid(keep[d]) * _tanh(new[d])
    for d in range(dim):
        hidden[d] = _sigmoid(show[d]) * _tanh(cell[d])


@inline_kernel
def _tanh(x: F) -> F:
    """Lambert's continued fraction, which vectorises. It is within 1e-5."""
    x = min(max(x, F(-6.29)), F(6.29))
    s = x * x
    above = F(34459425) + s * (F(4729725) + s * (F(135135) + s * (F(990) + s)))
    below = F(34459425) + s * (F(16216200) + s * (F(945945) + s * (F(13860) + s * F(45))))
    return x * above / below


@inline_kernel
def _sigmoid(x: F) -> F:
    return F(0.5) + F(0.5) * _tanh(F(0.5) * x)


@kernel
def best_entity_path(scores: Floats) -> Ids:
    """The valid sequence [words] with the highest sum of `scores` [words, labels] (Viterbi).

    The labels are as `bio_labels` orders them: an even id above 0 is an I- tag, and may follow
    only itself or the id before it.
    """
    count, labels = scores.shape
    totals = np.full((count + 1, labels), -np.inf)
    totals[0, 0] = 0
    for t in range(count):
        best = totals[t].max()
        for label in range(labels):
            inside = label > 0 and label % 2 == 0
            before = max(totals[t, label - 1], totals[t, label]) if inside else best
            totals[t + 1, label] = before + scores[t, label]
    path = np.empty(count, np.int64)
    first, last = 0, labels
    for t in range(count - 1, -1, -1):
        label = path[t] = first + int(totals[t + 1, first:last].argmax())
        first, last = (label - 1, label + 1) if label > 0 and label % 2 == 0 else (0, labels)
    return path
