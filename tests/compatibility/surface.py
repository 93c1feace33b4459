"""Everything that a user's program can name, as lines of text."""

import inspect
import json

from ruamel.yaml import YAML

from docs.generate import commands, python
from docs.generate.settings import SCHEMAS
from embedlab.artifacts.kinds import ARTIFACTS
from embedlab.kge.data.readers.settings import Pair
from embedlab.kge.settings import MODEL_NAMES
from embedlab.pipeline.sections import SECTIONS
from embedlab.settings import Settings
from embedlab.tagger.settings import AUGMENTER_NAMES


def names():
    yield from _python_names()
    for words, command in commands.commands():
        yield f"command {words}"
        for place in range(len(commands.arguments(command))):
            yield f"argument {words} {place + 1}"
        for option in commands.options(command):
            yield from (f"flag {words} {flag}" for flag in option.opts + option.secondary_opts)
            for choice in commands.choices(command, option):
                yield f"flag {words} {option.opts[0]} {choice}"
    for name, section in SECTIONS.items():
        yield f"section {name} {section.folder}"
        yield from (f"setting {name} {key}" for key in section.inputs)
    # A command's settings stay its own when it gains a section, under whose name they are listed.
    for title, schema in (SCHEMAS | {"tagger tag": SCHEMAS["tagged"]}).items():
        for key, field in schema.model_fields.items():
            yield f"setting {title} {key}"
            yield from (f"setting {title} {key} {v}" for v in commands.literals(field.annotation))
    # A validator checks these, and no type lists them.
    yield from (f"setting kge model {name}" for name in MODEL_NAMES)
    yield from (f"setting taggers augment {name}" for name in AUGMENTER_NAMES)
    yield from (f"setting graphs pairs {key}" for key in Pair.model_fields)
    yield from (f"artifact {kind}: {path}" for kind, path in ARTIFACTS.items())


def calls():
    """Each public function, method and constructor."""
    for name, value in python.public():
        if not inspect.isclass(value):
            yield name, value
        for member, call in python.members(name, value):
            if call:
                yield name if call is value else f"{name}.{member}", call


def served(models):
    """Of MLflow models: the columns and parameters of a request, and the module that loads them.

    Users' stored runs name that module, so it cannot move.
    """
    for path in models:
        model = YAML().load(path)
        loader = model["flavors"]["python_function"]["loader_module"]
        for part, entries in model["signature"].items():
            yield from (f"{loader} {part} {entry['name']}" for entry in json.loads(entries))


def json_keys(value, path=""):
    """Such as `.runs[].status`. The names of metrics and settings are listed elsewhere."""
    if isinstance(value, list):
        for item in value:
            yield from json_keys(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith((".metrics", ".settings")):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from json_keys(item, f"{path}.{key}")


def _python_names():
    for name, value in python.public():
        yield f"name {name}"
        if inspect.isclass(value) and issubclass(value, Settings):
            yield from (f"name {name}.{key}" for key in value.model_fields)
        for member, _ in python.members(name, value):
            if member == "__init__" or member in python.docstrings(value):
                yield f"name {name}.{member}"
