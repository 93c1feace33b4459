"""Test creating a project from the checkout, from a wheel and from a Git URL."""

import json
import os
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path

import jsonschema
import pytest

from embedlab.errors import EmbedlabError
from embedlab.pipeline.params import Params
from embedlab.pipeline.schema import schema_text
from embedlab.pipeline.sections import SECTIONS
from embedlab.project.yaml_text import parse_yaml
from tests.kge.graphs import write_shop
from tests.pipeline.projects import commit, dvc, files_of, git, run, write_params

CHECKOUT = Path(__file__).parents[2]


def test_an_installed_copy_makes_a_project_that_runs(workdir, monkeypatch, empty_store):
    (source := workdir / "source").mkdir()
    for name in ("src", "cli", ".dvc"):
        unwanted = shutil.ignore_patterns("__pycache__", "cache", "tmp", "config.local")
        shutil.copytree(CHECKOUT / name, source / name, ignore=unwanted)
    for name in "pyproject.toml README.md dvc.yaml params.yaml .gitignore .dvcignore".split():  # noqa: SIM905
        shutil.copy(CHECKOUT / name, source)
    monkeypatch.chdir(source)
    git("init")
    commit("embedlab")
    monkeypatch.chdir(workdir)
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", workdir, cwd=source)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile"]
    run(*pip, "--target", "wheel", *workdir.glob("*.whl"))
    run(*pip, "--target", "url", "--no-build-isolation", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    for package in ("embedlab", "embedlab_cli", "bin"):  # Both installs must be identical.
        assert files_of(Path("wheel", package)) == files_of(Path("url", package)) != {}

    monkeypatch.setenv("PYTHONPATH", str(workdir / "url"))
    monkeypatch.setenv("PATH", f"{workdir / 'url/bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # This copy would recompile its kernels.
    with Path("url/embedlab_cli/__init__.py").open("a") as file:
        file.write("print('the installed copy')\n")
    assert "the installed copy" in run("embedlab", "init", "project")
    monkeypatch.chdir("project")
    assert Path("params.yaml").read_text() == (CHECKOUT / "params.yaml").read_text()
    stages = dvc("stage", "list", "--name-only").split()
    assert sorted(stages) == sorted(name.replace(".", "@") for name in Params().entries)

    shutil.copy(empty_store, "mlflow.db")
    write_shop(Path("shop.tsv"))
    write_params(
        graphs={"shop": {"path": "shop.tsv"}},
        kge={"small": {"graph": "shop", "epochs": 2, "dim": 8, "engine": "reference"}},
    )
    assert run("dvc", "repro").count("the installed copy") == 2
    assert json.loads(Path("reports/kge/small/metrics.json").read_text())["test/mrr"] > 0.05

    Path("embedlab.version").write_text("0.0.1\n")
    refusal = f"is for embedlab 0.0.1, but {metadata.version('embedlab')} is installed"
    assert refusal in run("dvc", "repro", status=255)


def test_an_empty_project_has_examples_that_make_a_pipeline(embedlab):
    assert embedlab("init --empty").status == 0
    text = Path("params.yaml").read_text()
    assert parse_yaml(text) == {name: {} for name in SECTIONS}
    assert embedlab("check").out == "params.yaml is valid: no entries\n"
    assert "src/" not in Path("dvc.yaml").read_text()

    Path("params.yaml").write_text(text.replace(" {}\n#  ", "\n  "))
    Path("data").mkdir()
    for name in ("drugs.tsv", "new_drugs.tsv", "news.conllu", "unlabelled.jsonl", "tickets.csv"):
        Path("data", name).touch()
    assert embedlab("check").status == 0
    assert len(dvc("stage", "list", "--name-only").split()) == len(SECTIONS)
    schema = re.match(r"# yaml-language-server: \$schema=(.*)", text)[1]
    examples = parse_yaml(Path("params.yaml").read_text())
    jsonschema.validate(examples, json.loads(Path(schema).read_text()))


def test_nothing_in_an_existing_repository_is_overwritten(embedlab, workdir):
    git("init")
    dvc("init")
    Path(".gitignore").write_bytes(b"caf\xe9/\r\n/mlflow.db*")
    Path("params.yaml").write_text("graphs: {}\nmine: {rate: 1}\n")
    Path("models").mkdir()
    Path("models/net.py").touch()
    head, before = commit("mine"), files_of(workdir)

    outcome = embedlab("init")
    assert outcome.status == 0
    assert "kept      params.yaml\n" in outcome.out
    assert "Add:\nsamples: {}\nkge: {}\n" in outcome.err
    after = files_of(workdir)
    assert [name for name in before if after[name] != before[name]] == [".gitignore"]
    assert after[".gitignore"].startswith(before[".gitignore"] + b"\n")
    ignored = git("check-ignore", "mlflow.db", "mlartifacts/1", "models/new.py", "exports/x")
    assert ignored.split() == ["mlflow.db", "mlartifacts/1", "exports/x"]
    assert git("rev-parse", "HEAD") == head

    assert "created" not in embedlab("init --empty").out
    assert files_of(workdir) == after


def test_another_pipeline_is_left_alone_and_a_subfolder_works(embedlab, workdir, monkeypatch):
    git("init")
    Path("dvc.yaml").write_text("stages: {mine: {cmd: make}}\n")
    before = files_of(workdir)
    refused = embedlab("init")
    assert (refused.status, files_of(workdir)) == (1, before)
    assert embedlab(refused.err.rpartition(": embedlab ")[2], "--empty").status == 0
    monkeypatch.chdir("embeddings")
    assert Path(git("rev-parse", "--show-toplevel")) == workdir
    write_params(samples={"hpo": {}})
    assert dvc("stage", "list", "--name-only").split() == ["samples@hpo"]


@pytest.mark.parametrize(
    ("entry", "valid"),
    [
        ("kge: {a: {graph: g, model: TransE, learning_rate: 1e-3, dim: null}}", True),
        ("kge: {a: {graph: g, model: rotat}}", False),
        ("kge: {a: {graph: g, dims: 8}}", False),
        ("kge: {a: {graph: g, dim: 0}}", False),
        ("kge: {a: {graph: g, loss: hinge}}", False),
        ("kge: {a: {model: rotate}}", False),
        ("kge: {lr0.5: {graph: g}}", False),
        ("kge:", False),
        ("samples: {hpoo: {}}", False),
        ("corpora: {a: {path: x, columns: 'form,ner'}}", True),
        ("corpora: {a: {path: x, columns: [form, nre]}}", False),
        ("arrays: {a: {path: x, label_columns: [3, kind]}}", True),
        ("vectors: {v: {path: x}}\nquantised: {a: {vectors: v, bits: 16}}", True),
        ("vectors: {v: {path: x}}\nquantised: {a: {vectors: v, bits: 12}}", False),
        ("my_own_stage: {anything: 1}", True),
    ],
)
def test_the_schema_accepts_what_embedlab_accepts(tmp_path, entry, valid):
    (path := tmp_path / "params.yaml").write_text(f"graphs: {{g: {{path: x}}}}\n{entry}\n")
    validator = jsonschema.Draft202012Validator(json.loads(schema_text()))
    assert validator.is_valid(parse_yaml(path.read_text())) == valid
    if valid:
        Params(path)
    else:
        with pytest.raises(EmbedlabError):
            Params(path)


def test_the_default_params_fit_the_schema(embedlab):
    default = parse_yaml((CHECKOUT / "params.yaml").read_text())
    jsonschema.validate(default, embedlab("schema").json)
