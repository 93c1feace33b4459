"""Giving each distinct label of a long stream a number."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from embedlab.core.names import Names

LEAST_ROUND = 2**21
"""Cells that are numbered together."""


class Numbering:
    """Numbers labels as they first appear, in `worker`'s thread while the reader reads on."""

    def __init__(self, worker: ThreadPoolExecutor) -> None:
        self._worker = worker
        self._known = Names([]).array
        self._ids: list[NDArray[np.int32]] = []
        self._waiting: list[Any] = []
        self._waiting_cells = 0
        self._round: Future[None] | None = None

    def add(self, cells: Any) -> None:
        self._waiting.append(cells)
        self._waiting_cells += len(cells)
        # Arrow keeps no hash table between calls, so each round enters the known labels again.
        # Rounds that grow with them keep the time linear.
        if self._waiting_cells >= max(LEAST_ROUND, 3 * len(self._known)):
            self._start_round()

    def finish(self) -> tuple[Names, list[NDArray[np.int32]]]:
        """The labels, and the ids of the cells of each `add`."""
        self._start_round().result()
        ids, self._ids = self._ids, []
        return Names(self._known), ids

    def _start_round(self) -> Future[None]:
        if self._round:
            self._round.result()
        self._round = self._worker.submit(self._number, self._waiting)
        self._waiting, self._waiting_cells = [], 0
        return self._round

    def _number(self, arrays: list[Any]) -> None:
        chunks = [self._known, *arrays]
        encoded = pa.chunked_array(chunks).dictionary_encode().chunks
        indices = (chunk.indices.to_numpy() for chunk in encoded if len(chunk))
        self._ids += [next(indices) if len(c) else np.empty(0, np.int32) for c in chunks][1:]
        self._known = encoded[-1].dictionary if encoded else self._known
        arrays.clear()
