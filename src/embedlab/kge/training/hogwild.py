"""Hogwild training: several processes update the same tables without locks.

See Niu et al., 2011, "Hogwild!: A Lock-Free Approach to Parallelizing Stochastic Gradient Descent".
"""

import itertools
import pickle
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from embedlab.artifacts.atomic import scratch_folder
from embedlab.errors import EmbedlabError
from embedlab.io.npy_files import read_array, write_array
from embedlab.jit.compiler import Floats
from embedlab.kge.models.weights import Weights
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.step import GroupTrainer, state_shape
from embedlab.numeric.memmap import WINDOW_BYTES, streamed
from embedlab.training.distributed.processes import share_of_threads, spawned
from embedlab.training.loop import Work


class Workers:
    """Worker processes that each run a `Trainer`, on weights and Adagrad state that all share."""

    def __init__(self, pipes: list[Connection], weights: Weights, state: dict[str, Tensor]) -> None:
        self._pipes, self.weights, self.state = pipes, weights, state

    def train(self, epoch: int, batch_groups: range) -> Generator[Work, None, None]:
        """Hand each group of batches to an idle worker, and yield its loss when it is done."""
        waiting, busy = iter(batch_groups), []

        def assign(pipe: Connection) -> None:
            batch_group = next(waiting, None)
            if batch_group is not None:
                with _reporting_dead_worker():
                    pipe.send((epoch, batch_group))
                busy.append(pipe)

        for pipe in self._pipes:
            assign(pipe)
        while busy:
            ready = wait(busy)
            for pipe in [pipe for pipe in busy if pipe in ready]:
                work = _receive(pipe)
                busy.remove(pipe)
                assign(pipe)
                try:
                    yield work
                except GeneratorExit:  # wait until no worker is writing to the weights
                    for other in busy:
                        with suppress(EmbedlabError):
                            _receive(other)
                    raise


@contextmanager
def start_workers(
    weights: Weights,
    sampler: Sampler,
    settings: ResolvedSettings,
    rate_factors: Mapping[str, Floats],
    file_in: Path | None,
) -> Iterator[Workers]:
    """Start `settings.workers` processes on a shared copy of `weights`, and stop them on exit.

    The tables are memory-mapped from ordinary files, since a container's `/dev/shm` is often only
    64 MB. They are in the folder `file_in`, or else in the system's temporary one.
    """
    threads = share_of_threads(settings.workers)
    with ExitStack() as stack:
        with scratch_folder(file_in) as folder:
            _write_tables(weights, settings, folder)
            pickled = _pickle_sampler(sampler, folder)
            pipes = [
                stack.enter_context(spawned(_run_worker, threads)) for _ in range(settings.workers)
            ]
            for pipe in pipes:
                with _reporting_dead_worker():
                    pipe.send((folder, weights.model, weights.reciprocal, pickled, settings))
                    pipe.send(rate_factors)
            for pipe in pipes:
                _receive(pipe)
            tensors, state = _map_tables(folder)
        # The files are deleted but still mapped, so not even a kill leaves them behind.
        weights = weights.with_tensors(**tensors)  # lets the original tensors be freed
        yield Workers(pipes, weights, state)


def _pickle_sampler(sampler: Sampler, folder: Path) -> bytes:
    """Pickle the sampler. Its large arrays go to files in `folder`, which the workers share."""
    paths = (folder / f"sampler_{number}.npy" for number in itertools.count())

    def keep_in_band(buffer: pickle.PickleBuffer) -> bool:
        small = buffer.raw().nbytes <= WINDOW_BYTES
        if not small:
            write_array(next(paths), np.frombuffer(buffer.raw(), np.uint8))
        return small

    return pickle.dumps(sampler, protocol=5, buffer_callback=keep_in_band)


def _unpickle_sampler(pickled: bytes, folder: Path) -> Sampler:
    arrays = (streamed(read_array(folder / f"sampler_{n}.npy")) for n in itertools.count())
    sampler: Sampler = pickle.loads(pickled, buffers=arrays)
    return sampler


def _write_tables(weights: Weights, settings: ResolvedSettings, folder: Path) -> None:
    """Write the weights, and a zeroed Adagrad state for each tensor, to `folder`."""
    for name, tensor in weights.tensors().items():
        write_array(folder / f"{name}.npy", tensor.numpy())
        zeros = np.broadcast_to(np.float32(0), state_shape(tensor, settings))
        write_array(folder / f"{name}_state.npy", zeros)


def _map_tables(folder: Path) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Memory-map the weights and the Adagrad state in `folder`, for reading and writing."""

    def memory_map(name: str) -> Tensor:
        return torch.from_numpy(np.load(folder / f"{name}.npy", mmap_mode="r+"))

    names = ("entities", "relations", "scale")
    tensors = {name: memory_map(name) for name in names}
    state = {name: memory_map(f"{name}_state") for name in names}
    return tensors, state


def _run_worker(pipe: Connection) -> None:
    """Run in a worker process: train on each group of batches that the parent sends."""
    with suppress(EOFError, ConnectionError):  # the parent has gone
        folder, model, reciprocal, pickled, settings = pipe.recv()
        rate_factors = pipe.recv()
        tensors, state = _map_tables(folder)
        entities, relations, scale = tensors.values()
        weights = Weights(model, entities, relations, scale, reciprocal)
        trainer = GroupTrainer(
            weights, _unpickle_sampler(pickled, folder), settings, rate_factors, state
        )
        trainer.load_kernels()
        pipe.send(Work(0.0, 0))  # tells the parent that this worker is ready
        while True:
            epoch, batch_group = pipe.recv()
            (work,) = trainer.train(epoch, [batch_group])
            pipe.send(work)


def _receive(pipe: Connection) -> Work:
    with _reporting_dead_worker():
        work: Work = pipe.recv()
    return work


@contextmanager
def _reporting_dead_worker() -> Iterator[None]:
    """Turn a broken pipe into an error that tells the user what to do."""
    try:
        yield
    except (EOFError, ConnectionError):
        raise EmbedlabError(
            "a worker process died, perhaps for lack of memory. Run the same command again to "
            "resume, or use `workers: 1`."
        ) from None
