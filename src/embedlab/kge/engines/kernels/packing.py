"""Copying rows to and from the packed layout that the SIMD tiles read.

A packed row alternates `LANES` values from the first half of the row with `LANES` from the second,
so the real and imaginary parts of a number are adjacent. Packed matrices are aligned to cache
lines, and padded with zeros to whole tiles.
"""

from typing import Any

import torch

from embedlab.jit.compiler import Floats, Ids, inner_kernel
from embedlab.jit.prefetch import AHEAD, prefetch_row
from embedlab.jit.simd import LANES, Matrix, instructions, transpose
from embedlab.kge.engines.kernels.tiles import STEP

_LINE = 16
"""A cache line holds this many float32 values."""


def in_steps(count: int) -> int:
    """Round up to a multiple of `STEP`."""
    return -(-count // STEP) * STEP


def padded_zeros(copies: int, rows: int, columns: int) -> Floats:
    """Return contiguous zeros of at least [copies, rows, columns], in whole tiles."""
    # With an odd number of cache lines in a row, a column is spread over all of the cache's sets.
    shape = copies, in_steps(rows), in_steps(columns) | _LINE
    return torch.zeros(shape, dtype=torch.float32).numpy()  # PyTorch aligns it to cache lines.


def packed_zeros(copies: int, rows: int, width: int) -> Floats:
    """Return `copies` of a packed matrix, with room for this many `rows` of this `width`."""
    # A spare column keeps every width's view non-contiguous, so kernels compile for one type.
    return padded_zeros(copies, rows, in_steps(width) + 1)[..., : in_steps(width)]


def panel_zeros(copies: int, rows: int, width: int) -> Floats:
    """Return `copies` of the space that `to_panels` needs for this many `rows` of this `width`."""
    shape = copies, in_steps(rows) // STEP * in_steps(width), STEP
    return torch.zeros(shape, dtype=torch.float32).numpy()


@inner_kernel
def pack(table: Floats, ids: Ids, packed: Floats) -> None:
    """Copy the rows `ids` [n] of `table` to the first rows of `packed`."""
    for i in range(len(ids)):
        if i + AHEAD < len(ids):
            prefetch_row(table, ids[i + AHEAD])
        pack_row(table[ids[i]], packed[i])


@inner_kernel
def pack_row(plain: Floats, packed: Floats) -> None:
    """Copy one row to the packed layout."""
    middle = (len(plain) + 1) // 2
    for place, half in ((0, plain[:middle]), (LANES, plain[middle:])):
        whole = len(half) // LANES * LANES
        for d in range(0, whole, LANES):
            _copy_vector((half, d, packed, place + 2 * d))
        for d in range(whole, len(half)):
            packed[place + whole + d] = half[d]


@inner_kernel
def unpack_row(packed: Floats, plain: Floats) -> None:
    """Copy one row from the packed layout."""
    middle = (len(plain) + 1) // 2
    for place, half in ((0, plain[:middle]), (LANES, plain[middle:])):
        whole = len(half) // LANES * LANES
        for d in range(0, whole, LANES):
            _copy_vector((packed, place + 2 * d, half, d))
        for d in range(whole, len(half)):
            half[d] = packed[place + whole + d]


@inner_kernel
def to_panels(packed: Floats, panels: Floats) -> None:
    """Transpose every `STEP` rows of `packed` into a panel [width, STEP], and stack the panels."""
    width = packed.shape[1]
    for row in range(0, len(packed), LANES):
        for d in range(0, width, LANES):
            _copy_transposed((packed, row, d, panels, row // STEP * width + d, row % STEP))


@instructions
def _copy_vector(builder: Any, source: Matrix, i: Any, to: Matrix, j: Any) -> None:
    to.store(None, j, 0, 0, source.load(None, i, 0, 0))


@instructions
def _copy_transposed(
    builder: Any, source: Matrix, i: Any, j: Any, to: Matrix, k: Any, m: Any
) -> None:
    for down, vector in enumerate(transpose([source.load(i, j, r, 0) for r in range(LANES)])):
        to.store(k, m, down, 0, vector)
