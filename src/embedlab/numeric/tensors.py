"""Process large tensors in chunks, whether they are on a GPU, in memory or memory-mapped."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from embedlab.numeric.memmap import release, scratch_array, take_rows

PIECE_BYTES = 2**23
"""The default size of a chunk of rows."""
SPARE_BYTES = 2**26
"""A backup copy of a tensor that is larger than this is stored in a temporary file."""


def as_matrix(rows: Tensor) -> NDArray[np.float32]:
    """Return `rows` [..., dim] as a contiguous NumPy array [n, dim], which kernels need.

    The result shares memory with `rows` where that is possible.
    """
    return np.ascontiguousarray(rows.detach().cpu().numpy()).reshape(-1, rows.shape[-1])


def piece_rows(tensor: Tensor) -> int:
    """Return how many rows of `tensor` make up one chunk."""
    row_bytes = tensor.shape[1:].numel() * tensor.element_size()
    return max(1, PIECE_BYTES // max(row_bytes, 1))


def pieces(*tensors: Tensor, rows: int | None = None) -> Iterator[list[Tensor]]:
    """Iterate over tensors of equal length in chunks, yielding views of the same rows of each.

    A chunk has `rows` rows, or about `PIECE_BYTES` of the first tensor by default. Memory-mapped
    pages are released after each chunk.
    """
    whole = [torch.atleast_1d(tensor.detach()) for tensor in tensors]
    rows = rows or piece_rows(whole[0])
    for start in range(0, len(whole[0]), rows):
        yield [tensor[start : start + rows] for tensor in whole]
        for tensor in whole:
            release_pages(tensor)


def release_pages(tensor: Tensor) -> None:
    """Release the resident pages of `tensor` if it is memory-mapped. Its values are unchanged."""
    if tensor.is_cpu:
        release(tensor.data_ptr())


def take(tensor: Tensor, ids: NDArray[np.int64]) -> Tensor:
    """Return `tensor[ids]` for sorted `ids`, without keeping memory-mapped pages in memory."""
    if tensor.is_cpu:
        return torch.from_numpy(take_rows(tensor.numpy(), ids))
    return tensor[torch.from_numpy(ids).to(tensor.device)]


def copy_into(destination: Tensor, source: Tensor) -> Tensor:
    """Copy `source` into `destination` one chunk at a time, and return `destination`."""
    for destination_chunk, source_chunk in pieces(destination, source):
        destination_chunk.copy_(source_chunk)
    return destination


def scratch_like(tensor: Tensor, folder: Path | None, *, random_access: bool = False) -> Tensor:
    """Return zeros shaped like `tensor`, for values that need not stay in memory.

    A small copy is on the same device as `tensor`. A large one memory-maps a temporary file in
    `folder`.
    """
    if tensor.nbytes <= SPARE_BYTES:
        return torch.zeros_like(tensor)
    raw = scratch_array((tensor.nbytes,), np.uint8, folder, random_access=random_access)
    return torch.from_numpy(raw).view(tensor.dtype).view(tensor.shape)
