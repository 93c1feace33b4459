"""What the calling program may have done before: forked, or taken away every writable folder."""

import os
import subprocess
import sys

import pytest
import torch

from embedlab.numeric.precision import float32_by_default

FORKING = """
import ctypes, multiprocessing, sys
from unittest import mock
import torch

if sys.argv[1] == "old OpenMP":
    import numba
    with mock.patch.object(ctypes, "CDLL", lambda name: object()):
        import embedlab.jit.compiler
from embedlab import EmbeddingTable, kge
from tests.kge.graphs import random_graph

graph = random_graph(entities=300, relations=3, triples=2000)
model = kge.train(graph, kge.TrainSettings(dim=16, epochs=1))

def work(_):
    assert torch.ones(10**6).add(1).max() == 2  # large enough for PyTorch to use its threads
    table = EmbeddingTable(torch.ones(4, 2))
    table.lookup(torch.tensor([1])).sum().backward()
    table.step(0.5)
    mrr = kge.evaluate(model, graph).metrics["test/mrr"]
    return mrr, model.predict(head="e1", relation="r0")[0].label, table.weights.tolist()

expected = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work, [0]).get(60) == expected
assert torch.get_num_threads() == 2
if sys.argv[1] == "old OpenMP":
    assert work(0) == expected
else:
    loader = torch.utils.data.DataLoader(
        [0], num_workers=1, collate_fn=work, multiprocessing_context="fork", timeout=60
    )
    assert list(loader) == [expected] == [work(0)]
"""


def run(code, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.parametrize("library", ["installed OpenMP", "old OpenMP"])
def test_a_forked_child_computes_what_its_parent_does(library):
    run(FORKING, library, OMP_NUM_THREADS="2", MKL_NUM_THREADS="2", NUMBA_NUM_THREADS="2")


def test_a_cached_kernel_starts_the_threads_that_it_needs():
    code = """
import torch
from embedlab import EmbeddingTable
table = EmbeddingTable(torch.ones(1, 2))
table.update([torch.tensor([0])] * 2, [torch.ones(1, 2)] * 2, 0.5)
print(table.weights.tolist())
"""
    exec(code)  # This fills the cache, in a process that has loaded other kernels.
    assert run(code).stdout == "[[0.5, 0.5]]\n"


def test_kernels_run_with_no_folder_for_their_cache(tmp_path):
    code = """
import logging
import numpy as np
from embedlab.training import adagrad_kernels
from embedlab.tagger.model import kernels
from embedlab.vectors.formats import text_kernels
logging.basicConfig(level="INFO")
total = np.zeros((2, 1), np.float32)
adagrad_kernels.add_rows(total, np.array([1, 1]), np.ones((2, 1), np.float32))
print(total.tolist())
"""
    # Permissions do not stop root, so Numba's only choice is a folder that cannot be made.
    (tmp_path / "file").touch()
    done = run(
        code,
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"),
    )
    assert done.stdout == "[[0.0], [2.0]]\n"
    assert "set NUMBA_CACHE_DIR" in done.stderr


def test_the_default_type_is_restored_by_the_last_block_to_end():
    first, second = float32_by_default(), float32_by_default()
    torch.set_default_dtype(torch.float64)
    try:
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)  # as when two threads overlap
        assert torch.ones(1).dtype == torch.float32
        second.__exit__(None, None, None)
        assert torch.ones(1).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
