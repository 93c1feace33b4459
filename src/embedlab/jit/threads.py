"""Running a large kernel on all threads, without the compile time of a `prange` around it.

Numba optimises the body of a `prange` loop, and everything that it calls, three more times. Here
the only loop is a tiny one, which calls the work through a function pointer.
"""

from typing import Any

from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

_INTEGER = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_INTEGER, _INTEGER])
"""The type of a task's entry point. It takes the task's index and the address of its arguments."""


def _in_parallel(typing_context: Any, kernel: Any, tasks: Any, arguments: Any) -> Any:
    """Return the signature and the code generator of `in_parallel`."""
    call = typing_context.resolve_function_type(kernel, (types.int64, *arguments), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = cgutils.alloca_once_value(builder, values[2])
        entry = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
        entry.linkage = "internal"
        inside = ir.IRBuilder(entry.append_basic_block())
        index, address = entry.args
        loaded = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(address, stored.type)))
        compiled = kernel.dispatcher.get_compile_result(call)
        context.add_linking_libs([compiled.library])
        context.call_internal_no_propagate(inside, compiled.fndesc, call, [index, *loaded])
        inside.ret_void()

        addresses = [builder.ptrtoint(pointer, _INTEGER) for pointer in (entry, stored)]
        run = typing_context.resolve_value_type(_run_tasks)
        run_call = typing_context.resolve_function_type(run, (types.int64,) * 3, {})
        context.get_function(run, run_call)(builder, [*addresses, values[1]])

    return types.none(kernel, types.int64, arguments), generate


in_parallel = intrinsic(_in_parallel)
"""In a kernel, `in_parallel(work, tasks, arguments)` calls `work(task, *arguments)` on all threads.

`task` runs through `range(tasks)`. `work` is an `inner_kernel`, and must not raise an error.
"""


# This is not cached by itself. A kernel that links a cached copy would not start the thread pool
# when it is loaded in turn, and would crash.
@njit(parallel=True)  # type: ignore[untyped-decorator]
def _run_tasks(entry: int, arguments: int, tasks: int) -> None:
    for task in prange(tasks):
        _call(entry, task, arguments)


def _call_intrinsic(typing_context: Any, entry: Any, task: Any, arguments: Any) -> Any:
    """Return the signature and the code generator of a call to the task at the address `entry`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.call(builder.inttoptr(values[0], _TASK.as_pointer()), values[1:])

    return types.none(types.int64, types.int64, types.int64), generate


_call = intrinsic(_call_intrinsic)
