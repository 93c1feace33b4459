"""Fixtures for all tests: a folder to work in, the command line, and the real MLflow store."""

import gc
import json
import logging
import os
import shutil
import signal
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

pytest_plugins = ["tests.stages"]

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# Tests run side by side, so each has one thread unless it asks for `two_threads`.
os.environ["OMP_NUM_THREADS"], os.environ["OMP_WAIT_POLICY"] = "1", "passive"
os.environ["DVC_NO_ANALYTICS"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
# Without cached bytecode, each of the many processes that tests start would compile embedlab.
for name in ("MLFLOW_TRACKING_URI", "DVC_ROOT", "DVC_STAGE", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)
gc.set_threshold(50_000)  # A full collection is slow once PyTorch and TensorFlow are loaded.


@pytest.fixture
def two_threads():
    """Give PyTorch, and so the compiled kernels, two threads."""
    import torch

    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def reference():
    """Return the folder of public data and other tools' outputs, or skip the test without it."""
    if not (folder := os.environ.get("EMBEDLAB_REFERENCE")):
        pytest.skip("EMBEDLAB_REFERENCE does not name a folder of reference data")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_vector_cache(tmp_path_factory):
    """Keep the tests' vectors out of the user's cache, and the user's out of the tests."""
    os.environ["EMBEDLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def minilm():
    """Return the name of a small real encoder, or skip the test if it cannot be downloaded."""
    from embedlab import EmbedlabError, Encoder

    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        Encoder.open(name)
    except EmbedlabError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(f"the Hugging Face hub cannot be reached for {name}")
    return name


@pytest.fixture(scope="session")
def tiny(minilm, tmp_path_factory):
    """Return a folder with a plain transformer of random weights, and a real tokenizer."""
    import torch
    import transformers

    from embedlab import Encoder

    folder = tmp_path_factory.mktemp("tiny")
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.BertConfig(num_hidden_layers=1, max_position_embeddings=64, **sizes)
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(Encoder.open(minilm).files.folder).save_pretrained(
        folder
    )
    return folder


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Create an empty MLflow store once. That takes seconds, so tests copy this one."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def workdir(tmp_path, monkeypatch, empty_store):
    """Change to a temporary folder that holds only an empty store."""
    shutil.copy(empty_store, tmp_path / "mlflow.db")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def client(workdir):
    """Return an MLflow client for the working folder's store."""
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{workdir / 'mlflow.db'}")


@dataclass
class Outcome:
    """The exit status, standard output and standard error of a command."""

    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def _one_parser():
    """Build Typer's parser once, as a real process does, and not for each command."""
    import typer.main

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture
def embedlab(workdir, monkeypatch, capsys, _one_parser):
    """Return a function that runs the command line in-process: `embedlab("kge train g ...")`."""
    from embedlab_cli.main import main

    def run(words, *more):
        monkeypatch.setattr(sys, "argv", ["embedlab", *words.split(), *map(str, more)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        if isinstance(code := stop.value.code, str):  # Python would print it and exit with 1
            return Outcome(1, out, err + code)
        return Outcome(code or 0, out, err)

    on_term, on_unraisable = signal.getsignal(signal.SIGTERM), sys.unraisablehook
    yield run
    signal.signal(signal.SIGTERM, on_term)
    sys.unraisablehook = on_unraisable
    logger = logging.getLogger("embedlab")
    logger.handlers, logger.propagate = [], True
