"""Group texts into batches of about equal length, and give each core whole batches."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 1024, 32_768
"""On a CPU, a batch is small so that its activations stay in the core's cache."""
_TOKENS_PER_CORE = 4 * _CPU_BATCH_TOKENS
_MAX_PADDING = {"cpu": 1.05, "gpu": 1.5}
"""The longest text of a batch is at most this many times as long as the shortest."""

Positions = NDArray[np.intp]
T = TypeVar("T")


def has_work_for_each_core(lengths: NDArray[np.int64], device: torch.device) -> bool:
    """Return whether texts of these `lengths` in tokens are enough for `on_every_core`."""
    return device.type == "cpu" and bool(
        lengths.sum() >= _TOKENS_PER_CORE * torch.get_num_threads()
    )


def length_batches(lengths: NDArray[np.int64], device: torch.device) -> list[Positions]:
    """Group the texts by their `lengths` in tokens, so that little is spent on padding."""
    on_cpu = device.type == "cpu"
    budget = _CPU_BATCH_TOKENS if on_cpu else _GPU_BATCH_TOKENS
    padding = _MAX_PADDING["cpu" if on_cpu else "gpu"]
    order = np.argsort(-lengths, kind="stable")
    batches = []
    while len(order):
        longest = lengths[order[0]]
        batch = order[: max(budget // longest, 1)]
        batches.append(batch[lengths[batch] * padding >= longest])
        order = order[len(batches[-1]) :]
    return batches


def on_every_core(
    function: Callable[[Positions], T],
    batches: list[Positions],
) -> Iterator[T]:
    """Yield the result for each batch, in order.

    Each core takes whole batches. That is faster than dividing every operation among the cores,
    which then wait for each other hundreds of times in a batch.
    """
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from pool.map(function, batches)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # The workers also changed the default for new threads.
