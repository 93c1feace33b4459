"""What pyproject.toml and dvc.yaml declare, against what the code imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from ruamel.yaml import YAML

CHECKOUT = Path(__file__).parents[1]
JOBS = {  # the module behind each stage
    "samples": "samples",
    "graphs": "kge_prepare",
    "kge": "kge",
    "predictions": "kge_predict",
    "corpora": "tagger",
    "taggers": "tagger",
    "records": "records_build",
    "inspections": "records_inspect",
    "vectors": "vectors_extract",
    "quantised": "vectors_quantise",
    "arrays": "arrays_build",
    "normalised": "arrays",
    "probes": "arrays_probe",
    "seedot": "seedot",
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_that_the_product_imports_is_a_dependency():
    def plain(requirement):
        return re.sub(r"[-_.]", "", re.match(r"[\w.-]+", requirement)[0].lower())

    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    declared = {*map(plain, project["dependencies"]), "pydanticcore"}  # pydantic pins its core
    files = [*CHECKOUT.glob("src/**/*.py"), *CHECKOUT.glob("cli/**/*.py")]
    used = {name.partition(".")[0] for file in files for name in imports(file)}
    used -= {*sys.stdlib_module_names, "embedlab", "embedlab_cli"}
    providers = packages_distributions()
    assert not {name for name in used if declared.isdisjoint(map(plain, providers[name]))}


def test_every_stage_depends_on_the_fields_that_its_job_imports():
    def folders(job):
        for name in imports(CHECKOUT / f"src/embedlab/jobs/{job}.py"):
            match name.split("."):
                case ["embedlab", "jobs", module, *_] if module not in ("job", "inputs"):
                    yield from folders(module)
                case ["embedlab", folder, *_] if folder != "project":
                    yield folder

    for name, stage in YAML().load(CHECKOUT / "dvc.yaml")["stages"].items():
        needed = {"core", "jobs", *folders(JOBS[name])}
        if name == "corpora":
            needed.remove("vectors")  # only training reads them
        assert {f"src/embedlab/{folder}" for folder in needed} <= set(stage["do"]["deps"]), name
