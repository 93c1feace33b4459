"""Runs the examples of the README and of each page, in order, on small stand-ins for their data."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import mlflow
import pytest
import typer
from dvc.cli import parse_args as parse_dvc
from ruamel.yaml import YAML
from torch.distributed.run import parse_args as parse_torchrun

from docs.generate import CHECKOUT
from embedlab.pipeline.params import Params
from embedlab.project.samples import SAMPLES
from embedlab_cli.main import app
from tests.manual.pages import PAGES, blocks, page_name
from tests.manual.stand_ins import EARLIER_WORK, SHORTENED, STAND_INS
from tests.pipeline.projects import commit

ONLY_PARSED = ("torchrun", "embedlab ui", "dvc exp run --run-all")
"""These commands need other machines or run for long, so only their arguments are checked."""
IN_A_PROJECT = ("guides/sweeps", "guides/tagger")
"""These pages assume that the reader has already run `embedlab init`."""
NEED_A_TEAM = ("guides/faults", "guides/sharing")
"""The `dvc` lines of these pages need a server or a remote, so they too are only parsed."""
NOT_RUN = ("make", "pip", "source", "git", "mlflow", "curl", "python benchmarks/")
"""These commands install software, use the network, start a server or run a benchmark."""


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=page_name)
def test_examples(page, request):
    name = page_name(page)
    if any(re.search("--encoder|vectors embed", text) for _, text in blocks(page)):
        request.getfixturevalue("minilm")  # This skips the page if there is no hub.
    reader = request.getfixturevalue("reader")
    if name in IN_A_PROJECT:
        reader.run("embedlab init")
        commit("Start")
    reader.provide(EARLIER_WORK.get(name, ()))
    if name in NEED_A_TEAM:
        reader.only_parsed = (*ONLY_PARSED, "dvc")
    follow = {"sh": reader.type, "python": reader.execute, "yaml": reader.add_entries}
    for language, text in blocks(page):
        follow[language](text)


@pytest.fixture
def reader(embedlab, run_stages, workdir, monkeypatch):
    def write_short(write, shortened, folder):
        write(folder)
        for file in folder.iterdir():
            file.write_bytes(shortened(file.read_bytes()))

    for name, shortened in SHORTENED.items():
        monkeypatch.setitem(SAMPLES, name, partial(write_short, SAMPLES[name], shortened))
    monkeypatch.setenv("HOME", str(workdir))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Reader(embedlab, run_stages, monkeypatch)
    mlflow.set_tracking_uri(None)
    for path in workdir.glob("*.py"):
        sys.modules.pop(path.stem, None)


class Reader:
    """Follows the examples of a page, as someone who reads it would."""

    def __init__(self, embedlab, dvc, monkeypatch):
        self.embedlab, self.dvc, self.monkeypatch = embedlab, dvc, monkeypatch
        self.only_parsed = ONLY_PARSED
        self.variables = {}
        self.params = YAML().load(CHECKOUT / "params.yaml")

    def type(self, text):
        """Run each command of a shell block, without its comments and leading variables."""
        for line in text.replace("\\\n", "").splitlines():
            for command in re.sub(r"(^|\s+)# .*", "", line).split(" && "):
                self.run(re.sub(r"^(\w+=\S+ )+", "", command))

    def run(self, command):
        """Run one shell command, or only check its arguments if it cannot run in a test."""
        if not command or command.startswith(NOT_RUN):
            return
        words = [os.path.expanduser(os.path.expandvars(word)) for word in shlex.split(command)]  # noqa: PTH111
        if command.startswith(self.only_parsed):
            parse(words)
        elif words[0] == "dvc":
            self.dvc(*words[1:])
        elif words[0] == "cd":
            self.monkeypatch.chdir(words[1])
        elif words[0] == "export":
            name, _, value = command.removeprefix("export ").partition("=")
            if "http:" not in value:  # no server is there
                self.monkeypatch.setenv(name, value.replace("$PWD", str(Path.cwd())))
        elif "embedlab" in words:
            self.run_embedlab(words)
        else:
            self.provide(words)
            subprocess.run(command, shell=True, check=True)

    def run_embedlab(self, words):
        """Run an embedlab command in this process, which saves seconds of imports each time."""
        with ExitStack() as stack:
            if words[0] == "echo":
                Path("typed").write_text(words[1] + "\n", encoding="utf-8")
                self.monkeypatch.setattr(sys, "stdin", stack.enter_context(Path("typed").open()))
            redirected_to = None
            if ">" in words:
                words, redirected_to = words[:-2], Path(words[-1])
            words = words[words.index("embedlab") + 1 :]
            words = ["auto" if word == "cuda" else word for word in words]
            self.provide(
                w for before, w in zip(["", *words], words, strict=False) if before != "--out"
            )
            outcome = self.embedlab("", *words)
        assert (outcome.status, bool(outcome.out or outcome.err)) == (0, True), (words, outcome.err)
        if redirected_to:
            redirected_to.write_text(outcome.out, encoding="utf-8")

    def execute(self, text):
        """Run a Python block, and save it as a module if its first line names a file."""
        if module := re.match(r"# (\w+\.py)", text):
            Path(module[1]).write_text(text, encoding="utf-8")
        self.provide(re.findall('"(.*?)"', text))
        exec(text, self.variables)

    def add_entries(self, text):
        """Add the entries of a YAML block to the default `params.yaml`, and validate it."""
        for section, entries in YAML().load(text).items():
            self.params.setdefault(section, {}).update(entries)
        YAML().dump(self.params, Path("example.yaml"))
        Params(Path("example.yaml"))

    def provide(self, words):
        """Create the stand-in for each file that `words` names, unless the file exists."""
        for name in (word.rpartition("=")[2] for word in words):
            if name in STAND_INS and not Path(name).exists():
                for folder in (Path(name).parent, Path("data")):
                    folder.mkdir(parents=True, exist_ok=True)
                make = STAND_INS[name]
                if isinstance(make, str):
                    self.run(f"embedlab {make} --out {name}")
                else:
                    make(Path(name))


def parse(words):
    """Check a command with its program's own parser, which refuses an unknown command or flag."""
    if words[0] == "dvc":
        parse_dvc(words[1:])
    elif words[0] == "torchrun":
        launch = parse_torchrun(["0" if word == "$NODE" else word for word in words[1:]])
        parse([launch.training_script, *launch.training_script_args])
    else:
        command, rest = typer.main.get_command(app), words[1:]
        while hasattr(command, "commands"):
            command = command.commands[rest.pop(0)]
        command.make_context(words[0], rest)
