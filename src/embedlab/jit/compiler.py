"""The decorators that turn Python functions into compiled kernels, and their compiler options."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

# Imported before Numba starts its threads, so that both use one OpenMP pool.
import torch  # isort: skip
import numba
import numpy as np
from numpy.typing import NDArray

from embedlab.jit.cache import compile_cached
from embedlab.jit.forking import make_forks_safe

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]
Function = TypeVar("Function", bound=Callable[..., Any])

# These are all of LLVM's fast-math flags except "assume no NaN" and "assume no infinity". Leaving
# those out means that a diverged training still produces a NaN that we can detect.
_FAST_MATH = {"reassoc", "contract", "arcp", "afn", "nsz"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy"}
_ONLY_FOR_KERNELS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
"""These leave out the entry points for Python and for C, which take long to compile."""

make_forks_safe()


def kernel(function: Function) -> Function:
    """Compile `function` on its first call as a single-threaded kernel, and cache it on disk."""
    return _compile(function, parallel=False)


def threaded_kernel(function: Function) -> Function:
    """Compile `function` like `kernel`, but run its `prange` loops on all threads."""
    return _compile(function, parallel=True)


def inner_kernel(function: Function) -> Function:
    """Compile `function` as a helper that only kernels call, and that allocates no memory.

    It counts no references to arrays. Threads that share an array would contend for its count.
    """
    return cast(Function, numba.njit(_nrt=False, **_OPTIONS, **_ONLY_FOR_KERNELS)(function))


def inline_kernel(function: Function) -> Function:
    """Compile `function` like `inner_kernel`, and inline it into the kernels that call it.

    Use this for code in an inner loop, because LLVM cannot vectorise a loop that contains a call.
    """
    compiler = numba.njit(forceinline=True, _nrt=False, **_OPTIONS, **_ONLY_FOR_KERNELS)
    return cast(Function, compiler(function))


def match_threads() -> int:
    """Give kernels as many threads as PyTorch has, and return that number."""
    threads = min(torch.get_num_threads(), int(numba.config.NUMBA_NUM_THREADS))
    numba.set_num_threads(threads)
    torch.set_num_threads(threads)  # Starting Numba's thread pool resets PyTorch's count.
    return threads


def _compile(function: Function, *, parallel: bool) -> Function:
    # Numba's cache notices changes to a kernel's own file only, not to kernels that it calls.
    # The cache key includes the function's name, so we add a hash of the neighbouring files to it.
    function.__qualname__ += "_" + _kernels_digest(Path(inspect.getfile(function)).parent)
    # Parallelise only explicit `prange` loops. Otherwise each array expression would wake the pool.
    loops_only = numba.core.cpu_options.ParallelOptions(False)
    loops_only.enabled = loops_only.prange = parallel
    return compile_cached(
        function, nogil=True, no_cfunc_wrapper=True, parallel=loops_only, **_OPTIONS
    )


@cache
def _kernels_digest(folder: Path) -> str:
    """Return a hash of the kernel sources in `folder` and of the helpers that they inline."""
    here = Path(__file__).parent
    shared = [*sorted(here.glob("*.py")), here.parent / "training" / "adagrad_kernels.py"]
    paths = [*sorted(folder.glob("*.py")), *shared]
    sources = (path.read_bytes() for path in paths)
    kernels = (source for source in sources if b"numba" in source or b"embedlab.jit" in source)
    return hashlib.sha256(b"".join(kernels)).hexdigest()[:8]
