"""Save the state of an unfinished training to disk, and restore it to resume."""

import json
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from embedlab.errors import EmbedlabError
from embedlab.training.distributed.group import ALONE, Group
from embedlab.training.distributed.sharded_tables import gathered, row_count, scatter

log = logging.getLogger(__name__)

_SAFETENSORS_DTYPES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.int64: "I64",
    torch.int32: "I32",
}


class CheckpointTensor(NamedTuple):
    """A tensor to checkpoint, and how it is distributed over the ranks."""

    tensor: Tensor
    sharded: bool
    """If true, each rank holds only its own rows. If false, every rank holds a full copy."""


class Checkpoint:
    """The latest state of one training, stored as one safetensors file in rank 0's `folder`.

    The file holds whole tables rather than shards, so training can resume with any number of ranks.
    Tables may be larger than memory, so we stream them to the file in chunks. The safetensors
    library cannot do that, which is why this class writes the format itself.
    """

    def __init__(self, folder: Path, training: Any, group: Group, data: str = "") -> None:
        """Refer to the checkpoint in `folder`, which need not exist yet.

        `training` is a JSON value that identifies the training, such as its settings, and `data` is
        a digest of the training data. `restore` refuses a checkpoint in which either is different.
        """
        self._data = data
        self._training = json.dumps(training, sort_keys=True)
        self._path, self._group = folder / "state.safetensors", group
        self._warned = False

    def save(self, tensors: Mapping[str, CheckpointTensor], notes: Any) -> None:
        """Write `tensors` and the JSON value `notes`. Every rank must call this.

        If the file cannot be written, this logs one warning and training continues.
        """
        header = self._build_header(tensors, notes)
        chunks = self._gather_chunks(tensors)
        if self._group.leads:
            self._write(header, chunks)
        # Gathering is a collective operation, so every rank must run it to the end, even if rank 0
        # stopped writing early.
        for _ in chunks:
            pass

    def _gather_chunks(self, tensors: Mapping[str, CheckpointTensor]) -> Iterator[Tensor]:
        """Yield every tensor's rows on rank 0, a chunk at a time and in the order of the header."""
        for tensor, sharded in tensors.values():
            if sharded:
                yield from gathered(torch.atleast_1d(tensor), self._group)
            elif self._group.leads:
                yield from gathered(torch.atleast_1d(tensor), ALONE)

    def _write(self, header: bytes, chunks: Iterator[Tensor]) -> None:
        """Write a temporary file, and then atomically replace the checkpoint with it."""
        # The name is fixed, so that a process that is killed repeatedly leaves only one such file.
        unfinished = self._path.with_suffix(".partial")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with unfinished.open("wb") as file:
                file.write(len(header).to_bytes(8, "little") + header)
                for chunk in chunks:
                    file.write(chunk.numpy().data)
            unfinished.replace(self._path)
        except OSError as error:
            with suppress(OSError):
                unfinished.unlink()
            if not self._warned:
                log.warning("no checkpoint could be saved: %s. Training continues.", error.strerror)
            self._warned = True

    def restore(self, tensors: Mapping[str, CheckpointTensor]) -> Any:
        """Fill `tensors` in place and return the saved notes, or None if there is no checkpoint.

        Every rank must call this. Only rank 0 reads the file, and it sends the values to the
        others.
        """
        group = self._group
        notes = group.leaders(self._read_notes() if group.leads else None)
        if notes is None:
            return None
        for name, (tensor, sharded) in tensors.items():
            read = partial(self._read_rows, name)
            rows = torch.atleast_1d(tensor.detach())
            if sharded:
                scatter(rows, group, read)
            elif group.size == 1:
                scatter(rows, ALONE, read)
            else:
                saved = read(range(len(rows))) if group.leads else rows
                rows.copy_(group.leaders(saved))
        return notes

    def _build_header(self, tensors: Mapping[str, CheckpointTensor], notes: Any) -> bytes:
        """Return the safetensors header: JSON that is padded to a multiple of 8 bytes."""
        entries: dict[str, Any] = {
            "__metadata__": {
                "training": self._training,
                "data": self._data,
                "notes": json.dumps(notes),
            }
        }
        start = 0
        for name, (tensor, sharded) in tensors.items():
            shape = list(torch.atleast_1d(tensor).shape)
            if sharded:
                shape[0] = row_count(tensor, self._group)
            stop = start + math.prod(shape) * tensor.element_size()
            dtype = _SAFETENSORS_DTYPES[tensor.dtype]
            entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}
            start = stop
        text = json.dumps(entries).encode()
        return text + b" " * (-len(text) % 8)

    def _read_notes(self) -> Any:
        """Return the saved notes, or None if the file is missing or damaged."""
        if not self._path.exists():
            return None
        try:
            with safe_open(self._path, framework="numpy") as file:
                metadata = file.metadata()
        except SafetensorError:
            log.warning("%s is damaged, so training starts from the beginning.", self._path)
            return None
        # The checkpoints of version 0.1.0 have no digest of their data.
        same_data = metadata.get("data", self._data) == self._data
        if _stated(metadata.get("training", "null")) != _stated(self._training) or not same_data:
            raise EmbedlabError(
                "this is the checkpoint of a training with other data or settings. Delete it, or "
                "give `checkpoints` another folder.",
                self._path,
            )
        return json.loads(metadata["notes"])

    def _read_rows(self, name: str, rows: range) -> Tensor:
        # Reopen the file for each chunk, because what was read stays in memory while it is open.
        with safe_open(self._path, framework="numpy") as file:
            return torch.from_numpy(file.get_slice(name)[rows.start : rows.stop])


def _stated(training: str) -> Any:
    """Parse a training's JSON without its nulls, so that a new, unused setting is no difference."""
    return json.loads(training, object_hook=lambda d: {k: d[k] for k in d if d[k] is not None})
