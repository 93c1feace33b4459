"""Test that stages depend on the files that params.yaml names, with the real DVC."""

import json
import re
import shutil
from importlib import metadata
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from embedlab import Vectors, kge, vectors
from embedlab.errors import EmbedlabError
from embedlab.pipeline.init import init
from embedlab.pipeline.params import Params
from embedlab.pipeline.schema import schema_text
from embedlab.pipeline.sections import SECTIONS
from tests.compatibility.test_stored import RELEASED
from tests.kge.graphs import write_shop
from tests.pipeline.projects import dvc, files_of, git, write_params

FILES = ["a.conll", "b, c.conll", "no"]


def write_corpus(name, sentences):
    Path(name).write_text("".join(f"{name[0]}{i}\tB-X\nruns\tO\n\n" for i in range(sentences)))


@pytest.fixture
def project(workdir):
    init(workdir, empty=True)
    for name in FILES:
        write_corpus(name, 10)
    git("add", ".")
    return workdir


def dependencies():
    """Return the files that DVC itself finds that each stage depends on."""
    with Repo() as repo:
        return {
            stage.addressing: {each.def_path for each in stage.deps}
            - {"params.yaml", "embedlab.version"}
            for stage in repo.index.stages
        }


def test_a_change_in_any_file_of_a_list_reruns_its_stage_alone(project, run_stages, embedlab):
    corpora = {"all": {"path": FILES}, "one": {"path": "a.conll"}}
    write_params(corpora=corpora)
    assert "Updated dvc.yaml" in embedlab("check").err
    said = run_stages("repro")
    assert re.findall(r"^sentences +(\d+)", said, re.MULTILINE) == ["30", "10"]
    assert json.loads(dvc("status", "--json")) == {}
    write_corpus("no", 15)
    said = run_stages("repro")
    assert re.findall(r"Running stage '(.+)'", said) == ["corpora@all"]
    assert re.search(r"^sentences +35", said, re.MULTILINE)


def test_an_entry_starts_from_anothers_model(project, run_stages, embedlab):
    write_shop(Path("shop.tsv"), people=24)
    Path("types.tsv").write_text("Club::1\tclub\n")
    git("add", ".")
    small = {"graph": "shop", "epochs": 1}
    entries = {"graphs": {"shop": {"path": "shop.tsv", "types": "types.tsv"}}}
    # The later model comes first, so only its dependency can put the stages in order.
    entries["kge"] = {"more": small | {"init_from": "first"}, "first": small | {"dim": 8}}
    write_params(**entries)
    assert embedlab("check").status == 0
    assert dependencies() == {
        "graphs@shop": {"shop.tsv", "types.tsv"},
        "kge@first": {"data/graphs/shop"},
        "kge@more": {"data/graphs/shop", "models/kge/first"},
    }
    ran = re.findall(r"Running stage '(.+)'", run_stages("repro"))
    assert ran == ["graphs@shop", "kge@first", "kge@more"]
    assert kge.load("models/kge/more").settings["dim"] == 8

    # A further file of one entry lengthens every entry's list, which must not rerun the others.
    entries["kge"]["other"] = small | {"init_from": "more", "types": "types.tsv"}
    write_params(**entries)
    assert embedlab("check").status == 0
    assert list(json.loads(dvc("status", "--json"))) == ["kge@other"]


def test_a_file_that_is_read_with_another_is_a_dependency_too(project):
    vectors.write(Vectors(["a", "b"], np.eye(2, dtype=np.float32)), Path("mine.npy"))
    (labels,) = (path.name for path in Path().glob("mine.*") if path.suffix != ".npy")
    inside = "exports/vectors/mine/vectors.npy"
    write_params(vectors={"mine": {"path": "mine.npy"}}, arrays={"mine": {"path": inside}})
    Params().track_files()
    assert dependencies() == {
        "vectors@mine": {"mine.npy", labels},
        "arrays@mine": {inside, "exports/vectors/mine"},
    }


def test_an_upgrade_adds_what_a_released_project_lacks(embedlab):
    shutil.unpack_archive(RELEASED / "project_1.zip")
    Path("embedlab.version").write_text("0.0.1\n")
    for name in ("params.yaml", "dvc.yaml"):
        Path(name).write_text(Path(name).read_text() + "# my own note\n")
    before = YAML().load(Path("params.yaml"))
    assert embedlab("upgrade").status == 0
    params, stages = (YAML().load(Path(name)) for name in ("params.yaml", "dvc.yaml"))
    assert set(SECTIONS) == set(params) == set(stages["stages"]) > set(before)
    assert all(params[section] == entries for section, entries in before.items())
    assert all("# my own note" in Path(name).read_text() for name in ("params.yaml", "dvc.yaml"))
    assert Path("embedlab.version").read_text().strip() == metadata.version("embedlab")
    assert Path("params.schema.json").read_text("utf-8") == schema_text()
    upgraded = files_of(".")
    assert embedlab("upgrade").status == 0
    assert files_of(".") == upgraded

    Path("embedlab.version").write_text("99.0\n")
    assert "the project is for 99.0" in embedlab("upgrade").err


def test_dvc_yaml_follows_the_lists_and_keeps_the_users_edits(project):
    stages = Path("dvc.yaml")
    edited = stages.read_text().replace(
        "- ${item.path}\n", '- ${item.path}\n        - "my.py"\n', 1
    )
    edited = f"vars:\n  - mine: 1  # a comment\n{edited}"
    stages.write_text(edited)
    for count in (2, 3, 1):
        write_params(
            graphs={"list": {"path": FILES[:count]}, "text": {"path": "no"}},
            inspections={"list": {"path": FILES[1:]}},
        )
        Params().track_files()
        assert dependencies() == {
            "graphs@list": {*FILES[:count], "my.py"},
            "graphs@text": {"no", "my.py"},
            "inspections@list": set(FILES[1:]),
        }
    write_params(graphs={"text": {"path": "no"}})
    Params().track_files()
    assert stages.read_text() == edited


def test_a_new_dvc_yaml_tracks_the_lists_of_a_kept_params_yaml(project):
    write_params(corpora={"all": {"path": FILES}})
    Path("dvc.yaml").unlink()
    init(project)
    assert dependencies() == {"corpora@all": set(FILES)}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("graphs: {g: {path: []}}", "`path` is required: a file or folder, or a list of them"),
        ("graphs: {g: {path: [a, 1]}}", "`path` must be a file or folder, or a list of them"),
        ("arrays: {g: {path: [a, b]}}", r"`path` must be a file or folder\."),
    ],
)
def test_the_check_and_the_schema_refuse_the_same_lists(workdir, entry, message):
    Path("params.yaml").write_text(entry)
    with pytest.raises(EmbedlabError, match=message):
        Params()
    schema = jsonschema.Draft202012Validator(json.loads(schema_text()))
    assert not schema.is_valid(YAML().load(entry))
    assert schema.is_valid({"graphs": {"g": {"path": ["a", "b"]}}})


def test_every_path_of_a_list_must_exist(workdir):
    Path("params.yaml").write_text("graphs: {g: {path: [params.yaml, gone.tsv]}}")
    with pytest.raises(EmbedlabError, match="there is no file or folder 'gone"):
        Params().check_project()
