"""The innermost loops of the comparators, generated as SIMD instructions.

A tile compares a few rows with a few others, and holds its sums in registers. Every comparator sums
one term over the dimensions, so comparators differ only in that term and its gradient.

Loops written in Numba reload both rows for each pair, and BLAS spends half its time repacking
matrices as small as a chunk. These tiles run two to four times as fast as either. They read rows in
the layout that `packing.py` describes.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numba.core.cgutils import for_range_slice

from embedlab.jit.simd import LANES, Matrix, Register, Vector, instructions
from embedlab.kge.models.comparators import TINY, KernelId

STEP = 2 * LANES
"""How many values of a packed row are read at a time: one vector from each half."""
TILE_ROWS = LANES // 2
"""A tile has two sums for each row. They fill half of the vector registers: 8 of AVX2's 16."""

Halves = tuple[Vector, Vector]
"""A vector from the first half of a row, and the matching vector from the second half."""


class Formula(NamedTuple):
    """What a comparator computes for one step along two rows, a and b."""

    terms: Callable[[Halves, Halves], list[Vector]]
    """Returns the terms that are summed to give the score."""
    gradient: Callable[[Vector, Halves, Halves], Halves]
    """Returns a weight times the gradient of those terms with respect to a."""
    gradient_reads_first: bool = True
    """Whether the gradient depends on a, which then needs registers too."""
    gradient_is_matmul: bool = False
    """Whether the gradient is w·(b − a).

    Its sum over many rows b is then Σ w·b − a·Σ w, a matrix product that needs half the registers.
    """


def _elementwise(
    term: Callable[[Vector, Vector], Vector],
    gradient: Callable[[Vector, Vector, Vector], Vector],
    **traits: bool,
) -> Formula:
    """Build the formula of a comparator that treats both halves of a row alike."""
    return Formula(
        lambda a, b: [term(a[0], b[0]), term(a[1], b[1])],
        lambda weight, a, b: (gradient(weight, a[0], b[0]), gradient(weight, a[1], b[1])),
        **traits,
    )


def _modulus(a: Halves, b: Halves) -> Vector:
    x, y = a[0] - b[0], a[1] - b[1]
    return (y * y + (x * x + TINY)).sqrt()


def _modulus_gradient(weight: Vector, a: Halves, b: Halves) -> Halves:
    rate = weight / _modulus(a, b)
    return rate * (a[0] - b[0]), rate * (a[1] - b[1])


def _sine(a: Halves, b: Halves) -> Vector:
    """Return sin(a − b), given the sines and cosines of a and b."""
    return a[0] * b[1] - a[1] * b[0]


def _sine_gradient(weight: Vector, a: Halves, b: Halves) -> Halves:
    signed = weight.times_sign_of(_sine(a, b))
    return signed * b[1], -signed * b[0]


_FORMULAS = {
    KernelId.DOT: _elementwise(
        lambda a, b: a * b, lambda weight, a, b: weight * b, gradient_reads_first=False
    ),
    KernelId.L1: _elementwise(
        lambda a, b: abs(a - b), lambda weight, a, b: weight.times_sign_of(a - b)
    ),
    # This is the squared distance and −½ of its gradient. The caller accounts for the root.
    KernelId.L2: _elementwise(
        lambda a, b: (a - b) * (a - b),
        lambda weight, a, b: weight * (b - a),
        gradient_is_matmul=True,
    ),
    KernelId.MODULUS: Formula(lambda a, b: [_modulus(a, b)], _modulus_gradient),
    KernelId.PHASE: Formula(lambda a, b: [abs(_sine(a, b))], _sine_gradient),
}
GRADIENT_IS_MATMUL = tuple(
    int(kernel_id) for kernel_id in KernelId if _FORMULAS[kernel_id].gradient_is_matmul
)


@instructions
def sum_tile(
    builder: Any, kernel_id: Any, a: Matrix, i: Any, panels: Matrix, j: Any, out: Matrix, k: Any
) -> None:
    """Set `out[i + r, k + c]` to the sum of the terms of `a[i + r]` and column c of a panel.

    The panel starts at `panels[j]`, r < `TILE_ROWS` and c < `STEP`. Each lane has its own column,
    so no sum runs across lanes.
    """
    zero, one, rows = i.type(0), i.type(1), range(TILE_ROWS)
    for formula in _each_formula(builder, kernel_id):
        totals = [(Register(builder), Register(builder)) for _ in rows]
        with (
            for_range_slice(builder, zero, a.width, i.type(STEP)) as (start, _),
            for_range_slice(builder, start, builder.add(start, i.type(LANES)), one) as (d, _),
        ):
            partner = builder.add(d, i.type(LANES))  # the same place in the row's other half
            first, second = (_halves(panels, builder.add(j, d), zero, n) for n in (0, LANES))
            for r in rows:
                own = a.broadcast(i, d, r), a.broadcast(i, partner, r)
                for lanes, total in enumerate(totals[r]):
                    for term in formula.terms(own, (first[lanes], second[lanes])):
                        total.add(term)
        for r in rows:
            for half, total in enumerate(totals[r]):
                out.store(i, k, r, half * LANES, total.get())


@instructions
def sum_pair(builder: Any, kernel_id: Any, a: Matrix, b: Matrix, i: Any, out: Matrix) -> None:
    """Set `out[i, 0]` to the sum of the terms of `a[i]` and `b[i]`."""
    for formula in _each_formula(builder, kernel_id):
        total = Register(builder)
        with for_range_slice(builder, i.type(0), a.width, i.type(STEP)) as (d, _):
            first, *others = formula.terms(_halves(a, i, d, 0), _halves(b, i, d, 0))
            total.add(sum(others, first))
        out.store(i, i.type(0), 0, 0, total.get().total())


def gradient_tile(rows: int) -> Any:
    """Generate the backward tile, `tile((kernel_id, a, i, b, j, count, weights, k, d, adds, out))`.

    It sums the gradient for `a[i + r]` from `b[j + c]`, weighted by `weights[i + r, k + c]`, for
    r < `rows` and c < `count`. The `STEP` columns from `d` on are written to `out[i + r]`, or added
    to it if `adds` is true.
    """

    def emit(
        builder: Any,
        kernel_id: Any,
        a: Matrix,
        i: Any,
        b: Matrix,
        j: Any,
        count: Any,
        weights: Matrix,
        k: Any,
        d: Any,
        adds: Any,
        out: Matrix,
    ) -> None:
        def accumulate(formula: Formula, group: range) -> None:
            totals = {r: (Register(builder), Register(builder)) for r in group}
            own = {r: _halves(a, i, d, r) for r in group}
            with for_range_slice(builder, i.type(0), count, i.type(1)) as (c, _):
                other = _halves(b, builder.add(j, c), d, 0)
                for r in group:
                    weight = weights.broadcast(i, builder.add(k, c), r)
                    grads = formula.gradient(weight, own[r], other)
                    for total, gradient in zip(totals[r], grads, strict=True):
                        total.add(gradient)
            with builder.if_then(adds):
                for r in group:
                    for total, earlier in zip(totals[r], _halves(out, i, d, r), strict=True):
                        total.add(earlier)
            for r in group:
                for half, total in enumerate(totals[r]):
                    out.store(i, d, r, half * LANES, total.get())

        for formula in _each_formula(builder, kernel_id):
            size = max(rows // 2, 1) if formula.gradient_reads_first else rows
            for first in range(0, rows, size):
                accumulate(formula, range(first, first + size))

    return instructions(emit)


def _halves(matrix: Matrix, row: Any, column: Any, down: int) -> Halves:
    return matrix.load(row, column, down, 0), matrix.load(row, column, down, LANES)


def _each_formula(builder: Any, kernel_id: Any) -> Iterator[Formula]:
    """Yield each formula inside a generated branch that runs only if `kernel_id` names it."""
    for name, formula in _FORMULAS.items():
        with builder.if_then(builder.icmp_signed("==", kernel_id, kernel_id.type(int(name)))):
            yield formula
