"""Generates docs/reference/python.md from the docstrings of the public Python names."""

import ast
import inspect
import re
from itertools import pairwise
from types import ModuleType

import embedlab
from docs.generate.markdown import table
from docs.generate.settings import SCHEMAS
from embedlab.settings import Settings

MEMBERS = {
    "EmbeddingTable": "__init__ weights state lookup step",
    "Encoder": "open encode",
    "Encoded": "vectors truncated cached",
    "Reporter": "progress metrics",
    "Result": "metrics outputs run_id tables entry",
    "Vectors": "__init__ labels matrix",
    "arrays.Classifier": "load classes probabilities text_probabilities",
    "arrays.Dataset": "open arrays outputs",
    "arrays.Statistics": "load mean std apply",
    "kge.Dot": "__init__ pairs matrix",
    "kge.L1": "__init__",
    "kge.L2": "__init__",
    "kge.Modulus": "__init__",
    "kge.Evaluation": "metrics by_relation by_degree reliability",
    "kge.Discovery": "head relation tail head_name tail_name probability reasons similar",
    "kge.Reason": "rule confidence support facts",
    "kge.Similar": "label name similarity description",
    "kge.Suspect": "head relation tail head_name tail_name probability_wrong",
    "kge.Graph": "labels train valid test triple_weights save",
    "kge.Labels": "entities relations",
    "kge.Model": "dim width norm margin comparator query project relation_dim "
    "by_relation halves entity_numbers relation_numbers initial_entities initial_relations",
    "kge.Prediction": "head relation tail rank label name score known probability reasons similar",
    "kge.Side": "HEAD TAIL",
    "kge.TrainedModel": "labels settings metrics predict vector save",
    "records.ByteEncoder": "__init__ encode decode decode_words",
    "records.DamagedShardsError": "statistics",
    "records.Statistics": "metrics",
    "records.SubwordEncoder": "load encode decode decode_words",
    "records.TokenEncoder": "load encode decode decode_words",
    "tagger.Corpus": "__init__ train dev test save",
    "tagger.Entity": "start end label text score",
    "tagger.Suggestion": "index text entities words",
    "tagger.Example": "__init__ words tags paragraph layer with_tags onto",
    "tagger.Scores": "metrics by_label",
    "tagger.Tagger": "labels settings metrics tag tag_many annotate entities entities_many "
    "complete vectors save",
}
"""The public members of each class."""

INTRODUCTION = """\
# Python reference

This page lists embedlab's public Python API, which will keep working in later releases. \
Any name, member or module that is not listed here may change. The guides have examples.

Only `run_job` records an MLflow run, as the commands do. \
The library raises `EmbedlabError` if a file's content or a label is invalid.
"""


def public(module=embedlab, prefix=""):
    """Yield the name of each public function and class, without `embedlab.`, and the object."""
    found = {name: getattr(module, name) for name in module.__all__}
    for name, value in found.items():
        if not isinstance(value, ModuleType):
            yield prefix + name, value
    for name, value in found.items():
        if isinstance(value, ModuleType):
            yield from public(value, f"{name}.")


def members(name, owner):
    """Yield the name of each public member of a class, and its callable, or None if it has none."""
    for member in MEMBERS.get(name, "").split():
        value = getattr(owner, member, None)
        if member == "__init__":
            yield member, owner
        else:
            yield member, value if inspect.isroutine(value) else None


def signature(function):
    """Return the signature as text, without `self` or types. An object default becomes `...`."""
    plain = (type(None), bool, int, float, str, tuple)
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "self":
            continue
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, plain):
            default = ...
        parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def page():
    """Return the Markdown text of the page."""
    parts = [INTRODUCTION]
    for name, value in public():
        parts += _class(name, value) if inspect.isclass(value) else _function(name, value)
    return "\n".join(parts)


def _function(name, function):
    """Yield the Markdown blocks that document one function."""
    yield f"## `{name}`\n"
    yield f"`{name}{signature(function)}`\n"
    yield _paragraphs(function.__doc__, name)


def _class(name, owner):
    """Yield the Markdown blocks that document one class and its public members."""
    yield f"## `{name}`\n"
    if "__init__" in MEMBERS.get(name, ""):
        yield f"`{name}{signature(owner)}`\n"
    yield _paragraphs(ast.get_docstring(ast.parse(inspect.getsource(owner)).body[0]), name)
    if issubclass(owner, Settings):
        section = next(title for title, schema in SCHEMAS.items() if issubclass(schema, owner))
        keys = ", ".join(f"`{key}`" for key in owner.model_fields)
        link = f"[settings of `{section}`](settings.md#{section})"
        yield f"It takes these {link} as keyword arguments: {keys}.\n"
    texts = docstrings(owner)
    rows = [
        [f"`{member}{signature(call) if call else ''}`", _paragraphs(texts.get(member), member)]
        for member, call in members(name, owner)
        if member != "__init__"
    ]
    if rows:
        yield table(["Member", "Meaning"], rows)


def docstrings(owner):
    """Return the docstring of each member of a class, keyed by the member's name.

    Python does not keep the docstrings of attributes, so they are read from the source.
    """
    texts = {}
    for base in (base for base in owner.__mro__[::-1] if base.__module__.startswith("embedlab")):
        (definition,) = ast.parse(inspect.getsource(base)).body
        methods = {node.name: node for node in definition.body if isinstance(node, ast.FunctionDef)}
        texts |= {name: text for name, node in methods.items() if (text := ast.get_docstring(node))}
        for body in (definition.body, getattr(methods.get("__init__"), "body", ())):
            for node, after in pairwise(body):
                match node, after:
                    case (
                        ast.AnnAssign(target) | ast.Assign([target]),
                        ast.Expr(ast.Constant(text)),
                    ):
                        texts[ast.unparse(target).removeprefix("self.")] = text
    return texts


def _paragraphs(docstring, name):
    """Return a docstring with each paragraph on one line. A public name must have a docstring."""
    if not docstring:
        raise ValueError(f"{name} is public, and needs a docstring")
    return re.sub(r"(?<=\S)\n(?=\S)", " ", inspect.cleandoc(docstring)) + "\n"
