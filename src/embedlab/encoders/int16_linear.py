"""A linear layer that multiplies in 16-bit integers, which x86 does faster than float32.

Each row of the inputs and of the weights is scaled to the length 32,000, and rounded. By the
Cauchy–Schwarz inequality, no sum of their products can then overflow 32 bits. The rounding changes
a row by about 0.03%, where the usual 8-bit quantisation changes it by about 1%.
"""

import copy
from typing import Any

import numpy as np
import torch
from numba.core import cgutils
from numpy.typing import NDArray
from torch import Tensor, nn

from embedlab.jit.compiler import Floats, kernel
from embedlab.jit.simd import LANES, MULTIPLIES_PAIRS, Matrix, PairSum, instructions

_LENGTH = 32_000.0
_TILE_ROWS, _TILE_VECTORS = 4, 2
_PANEL = _TILE_VECTORS * LANES
"""The weights are stored in panels of this many outputs, in the order that a tile reads them."""
_BLOCK_ROWS = 64
"""This many input rows stay in the cache while every panel passes over them."""


class Int16Linear(nn.Module):
    """Stands in for a `nn.Linear` in inference. It uses one thread."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # Some models look at a layer's weights, to learn their type.
        self.weight, self.bias = linear.weight, linear.bias
        pairs, scales = _quantised(linear.weight.detach().contiguous().numpy())
        by_panel = pairs.reshape(-1, _PANEL, pairs.shape[1]).transpose(0, 2, 1)
        self._panels = np.ascontiguousarray(by_panel).reshape(-1, _PANEL)
        bias = np.zeros_like(scales.T) if self.bias is None else self.bias.detach().numpy()[None]
        self._scales_and_bias = np.concatenate([scales.T, bias])

    def forward(self, inputs: Tensor) -> Tensor:
        """Map `inputs` [..., in] to [..., out]."""
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()
        pairs, scales = _quantised(rows)
        outputs = np.empty((len(pairs), len(self.weight)), np.float32)
        _multiply(pairs, scales, self._panels, self._scales_and_bias, outputs)
        return torch.from_numpy(outputs[: len(rows)].reshape(*inputs.shape[:-1], -1))


def with_int16_layers(network: nn.Module) -> nn.Module:
    """Return a copy of `network` that shares its weights, and uses `Int16Linear` where it can."""
    if not MULTIPLIES_PAIRS:
        return network
    faster = copy.deepcopy(network, {id(weight): weight for weight in network.parameters()})
    for parent in list(faster.modules()):
        for name, layer in list(parent.named_children()):
            if (
                type(layer) is nn.Linear
                and layer.in_features % 2 == layer.out_features % _PANEL == 0
            ):
                setattr(parent, name, Int16Linear(layer))
    return faster


def _quantised(rows: Floats) -> tuple[Floats, Floats]:
    """Return `rows` [n, width] as int16, and the scales [m, 1] that undo that.

    The result is [m, width / 2], with two values in each 32-bit cell, and whole tiles of rows.
    """
    padded = -(-len(rows) // _TILE_ROWS) * _TILE_ROWS
    integers, scales = (
        np.empty((padded, rows.shape[1]), np.int16),
        np.zeros((padded, 1), np.float32),
    )
    _round_rows(rows, integers, scales)
    return integers.view(np.float32), scales


@kernel
def _round_rows(rows: Floats, integers: NDArray[np.int16], scales: Floats) -> None:
    for row in range(len(rows)):
        squares = np.float32(1e-30)
        for column in range(rows.shape[1]):
            squares += rows[row, column] * rows[row, column]
        scales[row, 0] = np.sqrt(squares) / _LENGTH
        factor = np.float32(1) / scales[row, 0]
        for column in range(rows.shape[1]):
            integers[row, column] = np.int32(np.rint(rows[row, column] * factor))


@instructions
def _tile(
    builder: Any,
    pairs: Matrix,
    scales: Matrix,
    panels: Matrix,
    scales_and_bias: Matrix,
    outputs: Matrix,
    row: Any,
    panel: Any,
) -> None:
    """Compute `_TILE_ROWS` rows of one panel's outputs, with every sum held in a register."""
    zero = row.type(0)
    sums = [[PairSum(builder) for _ in range(_TILE_VECTORS)] for _ in range(_TILE_ROWS)]
    first = builder.mul(panel, pairs.width)
    with cgutils.for_range(builder, pairs.width) as loop:
        line = builder.add(first, loop.index)
        weights = [panels.load(line, zero, 0, part * LANES) for part in range(_TILE_VECTORS)]
        for down in range(_TILE_ROWS):
            pair = pairs.broadcast(row, loop.index, down)
            for total, weight in zip(sums[down], weights, strict=True):
                total.add_products(pair, weight)
    column = builder.mul(panel, row.type(_PANEL))
    for part in range(_TILE_VECTORS):
        scale, bias = (scales_and_bias.load(zero, column, line, part * LANES) for line in (0, 1))
        for down in range(_TILE_ROWS):
            values = sums[down][part].as_floats() * scales.broadcast(row, zero, down) * scale + bias
            outputs.store(row, column, down, part * LANES, values)


@kernel
def _multiply(
    pairs: Floats, scales: Floats, panels: Floats, scales_and_bias: Floats, outputs: Floats
) -> None:
    for block in range(0, len(pairs), _BLOCK_ROWS):
        for panel in range(outputs.shape[1] // _PANEL):
            for row in range(block, min(block + _BLOCK_ROWS, len(pairs)), _TILE_ROWS):
                _tile((pairs, scales, panels, scales_and_bias, outputs, row, panel))
