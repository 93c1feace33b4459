"""Estimating the memory that a training needs, and choosing where to store its entity table."""

import logging
import math
import shutil
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from embedlab.errors import EmbedlabError
from embedlab.kge.data.graph import Graph
from embedlab.kge.models.base import Model
from embedlab.kge.prediction.scoring import BLOCK_SCORES, MAX_BLOCK_QUERIES
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.training.sampling import MAX_SOFTMAX_CHUNK
from embedlab.kge.training.shuffling import PART_TRIPLES
from embedlab.memory import free_memory, size_text
from embedlab.numeric import tensors
from embedlab.training.distributed.group import Group

log = logging.getLogger(__name__)

Placement = Literal["device", "memory", "file"]
"""Where the entity table is stored: on the compute device, in host memory, or in a file."""


class Footprint(NamedTuple):
    """The bytes that one rank needs, beyond the program and the labels that it has loaded."""

    table: int
    """The size of this rank's shard of the entity table."""
    copies: int
    """The size of the copies of that shard: the best weights, and the averaged weights."""
    accumulators: int
    """The size of that shard's optimiser state if it has one for each value, and otherwise 0."""
    compute: int
    """The size of the relations, one step and one block of ranking, on the compute device."""
    host: int
    """The size of the sampler's counts and of the triples being shuffled, in host memory."""

    @classmethod
    def estimate(
        cls, graph: Graph, model: Model, settings: ResolvedSettings, ranks: int
    ) -> "Footprint":
        """Estimate the footprint of one of `ranks` ranks. A float32 value takes 4 bytes."""
        entities, triples = len(graph.labels.entities), len(graph.train)
        table = 4 * math.ceil(entities / ranks) * model.dim
        copies = 2 if settings.averaging else 1
        accumulators = 1 if settings.optimiser == "adagrad" else 0

        batch, softmax = min(settings.batch_size, 2 * triples), settings.loss == "softmax"
        sharing = batch if model.by_relation else min(batch, MAX_SOFTMAX_CHUNK)
        candidates = min(sharing + settings.negatives, entities) if softmax else settings.negatives
        chunk_size = sharing if softmax and not model.projects else settings.chunk_size
        chunks = math.ceil(batch / chunk_size)
        step_values = 6 * (batch * candidates + (3 * batch + chunks * candidates) * model.dim)
        ranking_values = 4 * min(BLOCK_SCORES, entities * MAX_BLOCK_QUERIES)
        relations = len(graph.labels.relations) * (2 if settings.reciprocal else 1)
        relation_values = relations * model.relation_dim * (1 + copies + accumulators)
        if settings.relation_prediction:  # Every relation is a candidate too.
            step_values += 6 * relations * (batch + chunks * model.dim)
        return cls(
            table=table,
            copies=copies * table,
            accumulators=accumulators * table,
            compute=4 * (step_values + ranking_values + relation_values),
            host=12 * entities + 120 * min(triples, PART_TRIPLES),
        )

    @property
    def copies_in_files(self) -> bool:
        """Whether the copies are large enough to be memory-mapped from temporary files."""
        return self.table > tensors.SPARE_BYTES

    def on_gpu(self, placement: Placement) -> int:
        """Return the bytes of GPU memory that are needed."""
        return self.compute + (self._resident if placement == "device" else 0)

    def in_memory(self, placement: Placement) -> int:
        """Return the bytes of host memory that are needed.

        A table on a GPU counts too, since it passes through host memory at the start and the end.
        """
        return self.host + self.compute + self._resident - self._table_on_disk(placement)

    def on_disk(self, placement: Placement) -> int:
        """Return the bytes of temporary files that are needed."""
        return (self.copies if self.copies_in_files else 0) + self._table_on_disk(placement)

    @property
    def _resident(self) -> int:
        return self.table + self.accumulators + (0 if self.copies_in_files else self.copies)

    def _table_on_disk(self, placement: Placement) -> int:
        return self.table + self.accumulators if placement == "file" else 0


def choose_placement(
    graph: Graph,
    model: Model,
    settings: ResolvedSettings,
    device: torch.device,
    group: Group,
    folder: Path,
) -> Placement:
    """Decide where to store the entity table. Temporary files would go in `folder`.

    If the training cannot fit, this raises an error that lists the remedies.
    """
    footprint = Footprint.estimate(graph, model, settings, group.size)
    placement: Placement = "device" if settings.table == "auto" else settings.table
    memory = free_memory() if settings.memory_gb is None else settings.memory_gb * 1e9
    folder.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(folder).free
    # Every rank must measure the free space before any of them allocates its table.
    group.barrier()

    smaller = "a smaller `dim` or `batch_size`"
    if footprint.accumulators:
        smaller += "; `optimiser: row_adagrad`"
    available = free_gpu_memory(device)
    if available is not None:
        if settings.table == "auto" and footprint.on_gpu(placement) > available:
            log.info("The table does not fit on the GPU, so it stays in host memory.")
            placement = "memory"
        remedies = ["more `ranks`", smaller]
        if placement == "device":
            remedies.insert(0, "`table: memory`")
        _check_fits(footprint.on_gpu(placement), available, "GPU memory", footprint, remedies)
    remedies = ["more machines under torchrun", smaller, "`memory_gb` if there is more"]
    if placement != "file":
        remedies.insert(0, "`table: file`")
    needed = group.neighbours * footprint.in_memory(placement)
    _check_fits(needed, memory, "memory", footprint, remedies)
    remedies = ["`averaging: 0`", "a working folder on a larger disk", "a smaller `dim`"]
    _check_fits(
        group.neighbours * footprint.on_disk(placement),
        disk,
        f"disk in {folder}",
        footprint,
        remedies,
    )
    if footprint.copies_in_files:
        log.info(f"Training needs about {size_text(needed)} more memory, of {size_text(memory)}.")
    return placement


def free_gpu_memory(device: torch.device) -> int | None:
    """Return the bytes of GPU memory that training can use, or None if `device` is not CUDA."""
    if device.type != "cuda":
        return None
    torch.cuda.empty_cache()
    return int(0.9 * torch.cuda.mem_get_info(device)[0])  # libraries take the rest as they load


def _check_fits(
    needed: int, available: float, resource: str, footprint: Footprint, remedies: list[str]
) -> None:
    if needed > available:
        raise EmbedlabError(
            f"this training needs about {size_text(needed)} of {resource}, and there is "
            f"{size_text(available)}. A process's entities take {size_text(footprint.table)}. "
            f"Try {'; '.join(remedies[:-1])}; or {remedies[-1]}."
        )
