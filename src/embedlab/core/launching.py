"""Forming a `Group`: of the processes that `torchrun` started, or of new ones on this machine."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import Any

import torch
from torch import distributed
from torch.distributed import FileStore, PrefixStore  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous

from embedlab.core.atomic import scratch_folder
from embedlab.core.devices import find_device
from embedlab.core.errors import EmbedlabError
from embedlab.core.group import ALONE, LOST, Group, RankLostError

SILENCE_SECONDS = 40.0
"""A rank that gives no sign of life for this long counts as dead."""


@contextmanager
def ranks(count: int, device: str, follow: Callable[[Group], None]) -> Iterator[Group]:
    """This process's group: `torchrun`'s, or else `count` ranks that it leads.

    Each rank that is started here calls `follow`, which must be picklable.
    """
    if (started := int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1) > 1:
        if count not in (1, started):
            raise EmbedlabError(f"`ranks` is {count}, but torchrun started {started}.")
        store, rank, size = next(rendezvous("env://"))
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        place, neighbours = (os.environ.get(f"LOCAL_{name}") for name in ("RANK", "WORLD_SIZE"))
        group = Group(rank, size, int(neighbours or 1))
        store = PrefixStore(f"embedlab/{attempt}", store)
        with _joined(group, store, _own_device(device, int(place or 0), group.neighbours)):
            yield group
    elif count > 1:
        with _leading(count, device, follow) as group:
            yield group
    else:
        yield ALONE


def _own_device(name: str, place: int, neighbours: int) -> torch.device:
    """Each rank on a machine gets a GPU of its own, which `cuda` then stands for."""
    if (device := find_device(name)).type != "cuda":
        return torch.device("cpu")
    if neighbours > 1 and (":" in name or neighbours > torch.cuda.device_count()):
        raise EmbedlabError(
            f"{neighbours} ranks on one machine need a GPU each, and `device: cuda` with no "
            f"number. This one has {torch.cuda.device_count()}. Or use `device: cpu`."
        )
    return device if ":" in name else find_device(f"cuda:{place}")


@contextmanager
def _joined(group: Group, store: Any, device: torch.device) -> Iterator[None]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=store,
        rank=group.rank,
        world_size=group.size,
        timeout=timedelta(minutes=5),
    )
    try:
        # The leader may hash or copy files for hours, so waiting long is no sign of a death.
        group.device, group.handle = str(device), distributed.new_group(timeout=timedelta(days=1))
        group.any(False)
        with _watching(group, store):
            if not group.leads:
                logging.disable(logging.WARNING)  # the leader says the same
            yield
            group.any(False)  # no rank reports success before the leader has finished
    finally:
        # With the last reference go the connections, which is how the others learn of a failure.
        group.handle = None
        # NCCL would wait for the others first. It ends with the process instead.
        if device.type == "cpu" or sys.exception() is None:
            distributed.destroy_process_group()


@contextmanager
def _watching(group: Group, store: Any) -> Iterator[None]:
    """End this process if any rank falls silent. A machine that is cut off closes no connection."""
    done, heard_at = threading.Event(), time.monotonic()

    def listen() -> None:
        nonlocal heard_at
        with suppress(RuntimeError):  # the store has gone
            while not done.wait(SILENCE_SECONDS / 20):
                beats = [store.add(f"beats/{r}", int(r == group.rank)) for r in range(group.size)]
                if all(count > before for count, before in zip(beats, seen, strict=True)):
                    seen[:], heard_at = beats, time.monotonic()

    def judge() -> None:  # apart, since asking the store may never return
        while not done.wait(SILENCE_SECONDS / 20):
            if time.monotonic() - heard_at > SILENCE_SECONDS:
                print(f"error: {LOST}", file=sys.stderr, flush=True)
                for child in multiprocessing.active_children():
                    child.kill()
                os._exit(1)  # the main thread is waiting where no exception reaches it

    seen = [0] * group.size
    threads = [threading.Thread(target=task, daemon=True) for task in (listen, judge)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join(1)


@contextmanager
def _leading(count: int, device: str, follow: Callable[[Group], None]) -> Iterator[Group]:
    context, own = multiprocessing.get_context("spawn"), _own_device(device, 0, count)
    threads = max(1, torch.get_num_threads() // count)
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        stack.enter_context(_on_loopback())
        path = str(stack.enter_context(scratch_folder()) / "store")
        pipes = []
        for rank in range(1, count):
            ours, theirs = context.Pipe(duplex=False)
            arguments = (Group(rank, count, count), path, device, threads, follow, theirs)
            process = context.Process(target=_follow, args=arguments, daemon=True)
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            pipes.append(stack.enter_context(ours))
        try:
            for pipe in pipes:
                pipe.recv()
        except EOFError:
            raise EmbedlabError("a rank died as it started, perhaps for lack of memory.") from None
        group = Group(0, count, count)
        try:
            with _joined(group, FileStore(path, -1), own):
                yield group
        except RankLostError:
            for pipe in pipes:
                with suppress(EOFError):
                    if pipe.poll(1):
                        raise EmbedlabError(pipe.recv()) from None
            raise


def _follow(
    group: Group,
    path: str,
    device: str,
    threads: int,
    follow: Callable[[Group], None],
    leader: Connection,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the leader decides when to stop
    torch.set_num_threads(threads)
    own = _own_device(device, group.rank, group.size)
    leader.send("ready")
    try:
        with _joined(group, FileStore(path, -1), own):
            follow(group)
    except RankLostError:
        pass  # whichever rank failed says why
    except (EmbedlabError, OSError, MemoryError) as error:
        with suppress(OSError):
            leader.send(f"rank {group.rank}: {error}")


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Ranks on one machine have no reason to listen to the network."""
    names = [
        name for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") if name not in os.environ
    ]
    os.environ.update(dict.fromkeys(names, socket.if_indextoname(1)))
    try:
        yield
    finally:
        for name in names:
            del os.environ[name]
