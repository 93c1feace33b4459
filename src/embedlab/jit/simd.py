"""A thin layer over LLVM's SIMD instructions, for writing register-tiled kernels in Python.

The classes here run at compile time. Their methods compute nothing: they emit the LLVM instructions
that do the computation when the kernel runs.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

_CPU_FEATURES = config.CPU_FEATURES or codegen.get_host_cpu_features()
LANES = 16 if "+avx512f" in _CPU_FEATURES else 8
"""A SIMD register holds this many float32 values: 16 with AVX-512, and otherwise 8."""
MULTIPLIES_PAIRS = ("+avx512bw" if LANES == 16 else "+avx2") in _CPU_FEATURES
"""Whether the processor has the instruction that `PairSum` needs."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FAST_MATH = ("contract", "arcp", "afn", "nsz")


@dataclass(frozen=True)
class Vector:
    """A SIMD vector of float32 values, usually `LANES` wide. Arithmetic on it emits LLVM code."""

    builder: Any
    """The llvmlite `IRBuilder` that receives the instructions."""
    value: Any
    """The LLVM value that stands for this vector."""

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._emit("fadd", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._emit("fsub", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._emit("fmul", other)

    def __truediv__(self, other: "Vector") -> "Vector":
        return self._emit("fdiv", other)

    def __neg__(self) -> "Vector":
        return Vector(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Vector":
        return self._call("fabs")

    def sqrt(self) -> "Vector":
        return self._call("sqrt")

    def times_sign_of(self, other: "Vector") -> "Vector":
        """Return this vector, negated in the lanes where `other` has its sign bit set.

        Zero therefore counts as +1 or -1. Both are valid subgradients of |x| at zero.
        """
        builder = self.builder
        sign_bit = ir.Constant(_INTEGERS, [-(2**31)] * LANES)
        signs = builder.and_(builder.bitcast(other.value, _INTEGERS), sign_bit)
        flipped = builder.xor(builder.bitcast(self.value, _INTEGERS), signs)
        return Vector(builder, builder.bitcast(flipped, _VECTOR))

    def total(self) -> "Vector":
        """Return the sum of the lanes, as a vector of one lane."""
        lanes = self.value.type.count
        if lanes == 1:
            return self
        return (self.pick(range(lanes // 2)) + self.pick(range(lanes // 2, lanes))).total()

    def pick(self, lanes: Iterable[int], then: "Vector | None" = None) -> "Vector":
        """Return a vector of the given `lanes`, as LLVM's `shufflevector` does.

        If `then` is given, its lanes are numbered after those of this vector.
        """
        chosen = list(lanes)
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(chosen)), chosen)
        second = (then or self).value
        return Vector(self.builder, self.builder.shuffle_vector(self.value, second, mask))

    def _emit(self, instruction: str, other: "Vector | float") -> "Vector":
        value = other.value if isinstance(other, Vector) else _constant(other)
        emit = getattr(self.builder, instruction)
        return Vector(self.builder, emit(self.value, value, flags=_FAST_MATH))

    def _call(self, name: str) -> "Vector":
        signature, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.{name}.v{LANES}f32"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return Vector(self.builder, self.builder.call(function, [self.value], fastmath=_FAST_MATH))


def transpose(vectors: Sequence[Vector]) -> Sequence[Vector]:
    """Transpose a square block, given as `LANES` vectors."""
    even, odd = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
    # Each round moves one bit of a value's lane number into its vector's number.
    for _ in range(LANES.bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [a.pick(lanes, b) for lanes in (even, odd) for a, b in pairs]
    return vectors


class Register:
    """An accumulator that holds a running sum of vectors. It begins at `start`, or at zero."""

    def __init__(self, builder: Any, start: Vector | None = None) -> None:
        self._builder = builder
        self._slot = cgutils.alloca_once_value(builder, start.value if start else _constant(0))

    def get(self) -> Vector:
        return Vector(self._builder, self._builder.load(self._slot))

    def add(self, term: Vector) -> None:
        self._builder.store((self.get() + term).value, self._slot)


class PairSum:
    """An int32 accumulator of products, for vectors whose lanes each hold two int16 values.

    x86 multiplies both halves of every lane and adds them in one instruction, which is twice the
    work of a float32 multiply-add.
    """

    def __init__(self, builder: Any) -> None:
        self._builder = builder
        self._slot = cgutils.alloca_once_value(builder, ir.Constant(_INTEGERS, [0] * LANES))

    def add_products(self, first: Vector, second: Vector) -> None:
        builder, halves = self._builder, ir.VectorType(ir.IntType(16), 2 * LANES)
        name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
        signature = ir.FunctionType(_INTEGERS, [halves, halves])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        operands = [builder.bitcast(vector.value, halves) for vector in (first, second)]
        total = builder.add(builder.load(self._slot), builder.call(function, operands))
        builder.store(total, self._slot)

    def as_floats(self) -> Vector:
        return Vector(self._builder, self._builder.sitofp(self._builder.load(self._slot), _VECTOR))


class Matrix:
    """A float32 array inside a kernel, accessed without bounds checks.

    The methods address the element [row + down, column + right]. `row` and `column` are LLVM values
    that are known at run time, and `down` and `right` are Python constants. For an array of one
    dimension, `row` is None.
    """

    def __init__(self, context: Any, builder: Any, numba_type: Any, value: Any) -> None:
        self._context, self._builder, self._numba_type = context, builder, numba_type
        self._array = context.make_array(numba_type)(context, builder, value)
        self.width = builder.extract_value(self._array.shape, numba_type.ndim - 1)

    def load(self, row: Any, column: Any, down: int, right: int) -> Vector:
        """Load `LANES` consecutive values of a row."""
        pointer = self._pointer(row, column, down, right, _VECTOR)
        return Vector(self._builder, self._builder.load(pointer, align=4))

    def broadcast(self, row: Any, column: Any, down: int) -> Vector:
        """Load one value into every lane of a vector."""
        pointer = self._pointer(row, column, down, 0, ir.VectorType(ir.FloatType(), 1))
        return Vector(self._builder, self._builder.load(pointer, align=4)).pick([0] * LANES)

    def store(self, row: Any, column: Any, down: int, right: int, vector: Vector) -> None:
        """Write `vector` to consecutive elements of a row."""
        pointer = self._pointer(row, column, down, right, vector.value.type)
        self._builder.store(vector.value, pointer, align=4)

    def _pointer(self, row: Any, column: Any, down: int, right: int, pointee: Any) -> Any:
        builder = self._builder
        index = [builder.add(column, column.type(right))]
        if row is not None:
            index.insert(0, builder.add(row, row.type(down)))
        pointer = cgutils.get_item_pointer(
            self._context, builder, self._numba_type, self._array, index
        )
        return builder.bitcast(pointer, pointee.as_pointer())


def instructions(emit: Callable[..., None]) -> Any:
    """Turn the code generator `emit` into a Numba intrinsic that kernels can call.

    A kernel calls the intrinsic with one tuple of arrays and integers. At compile time,
    `emit(builder, *that_tuple)` generates its body, and receives each array as a `Matrix`.
    """

    def typing(typing_context: Any, numba_types: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            values = cgutils.unpack_tuple(builder, arguments[0])
            operands = [
                Matrix(context, builder, numba_type, value)
                if isinstance(numba_type, types.Array)
                else value
                for numba_type, value in zip(numba_types, values, strict=True)
            ]
            emit(builder, *operands)

        return types.none(numba_types), generate

    return intrinsic(typing)


def _constant(number: float) -> Any:
    return ir.Constant(_VECTOR, [float(number)] * LANES)
