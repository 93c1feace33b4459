"""Write the files that turn a trained model's folder into an MLflow model.

They follow MLflow's `MLmodel` format, but are written without MLflow, because its `log_model` would
import MLflow into the job and copy the weights.
"""

import json
import platform
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import MANIFEST, kind_of
from embedlab.io.json_files import read_json, write_json
from embedlab.io.label_arrays import Names
from embedlab.io.npy_files import read_array
from embedlab.plugins import is_plugin
from embedlab.serving import environments

FILES = ("MLmodel", "input_example.json", "serving_input_example.json", *environments.FILES)
"""The top-level files that packaging adds to a model's folder."""


@dataclass(frozen=True)
class _Signature:
    """The inputs, outputs and parameters of a served model, and how MLflow loads it."""

    loader: str
    """The module whose `_load_pyfunc` loads the model."""
    inputs: Mapping[str, str]
    """The MLflow type of each column. After it, `?` means optional, `[]` a list and `{}` a map."""
    outputs: Mapping[str, str]
    params: Mapping[str, Any]
    """The default of each parameter, from which its type is inferred."""
    example: Mapping[str, Any]
    """One valid input row."""
    config: Mapping[str, Any] | None = None
    """The options that a user may override with MLflow's `model_config` when loading."""


def _graph_model_signature(folder: Path) -> _Signature:
    parts = dict.fromkeys(("head", "relation", "tail"), "string?")
    answer = {"rank": "long?", "label": "string", "score": "double"}
    head, relation, _ = read_array(folder / "facts.npy", "r")[0]
    entities = Names.load(folder / "entities.json")
    relations = Names.load(folder / "relations.json")
    is_custom = is_plugin(read_json(folder / MANIFEST)["settings"]["model"])
    return _Signature(
        loader="embedlab.serving.graphs",
        inputs=parts,
        outputs=parts | answer | {"known": "boolean", "name": "string?", "probability": "double?"},
        params={
            "top": 10,
            "include_known": False,
            "candidates": [],
            "relations": [],
            "symmetric": [],
            "unrestricted": False,
            "explain": False,
        },
        example={"head": entities[head], "relation": relations[relation]},
        config={"model_class": None} if is_custom else None,
    )


def _tagger_signature(folder: Path) -> _Signature:
    words = [word for word in read_json(folder / "words.json")[:8] if word.isalpha()]
    return _Signature(
        loader="embedlab.serving.taggers",
        inputs={"text": "string"},
        outputs={"conllu": "string"},
        params={"format": "", "keep_gold": False, "confidence": False, "to": "conllu"},
        example={"text": " ".join(words) or "word"},
    )


def _probe_signature(folder: Path) -> _Signature:
    takes_text, width = (
        (folder / kinds.ENCODER_SUMMARY).is_file(),
        len(read_array(folder / "W.npy")),
    )
    return _Signature(
        loader="embedlab.serving.probes",
        inputs={"text": "string"} if takes_text else {"vector": "double[]"},
        outputs={"label": "string", "probability": "double", "probabilities": "double{}"},
        params={"top": 3},
        example={"text": "A text to classify."} if takes_text else {"vector": [0.0] * width},
    )


_SIGNATURES = {
    kinds.GRAPH_MODEL: _graph_model_signature,
    kinds.TAGGER: _tagger_signature,
    kinds.PROBE: _probe_signature,
}


def is_servable(folder: Path) -> bool:
    """Return whether `folder` holds a graph model, a tagger or a probe."""
    return kind_of(folder) in _SIGNATURES


def write_package(model: Path, folder: Path) -> None:
    """Write MLflow's files for the trained model in `model` to `folder`.

    The two folders' files together form an MLflow model. They may be the same folder.
    """
    signature = _SIGNATURES[str(kind_of(model))](model)
    example = {"columns": list(signature.example), "data": [list(signature.example.values())]}
    flavour: dict[str, Any] = {
        "loader_module": signature.loader,
        "python_version": platform.python_version(),
        "env": dict(environments.ENVIRONMENT_FILES),
    }
    if signature.config:
        flavour["config"] = signature.config
    params = [_param_spec(name, default) for name, default in signature.params.items()]
    description = {
        "flavors": {"python_function": flavour},
        "mlflow_version": metadata.version("mlflow"),
        "model_size_bytes": sum(file.stat().st_size for file in model.rglob("*") if file.is_file()),
        "signature": {
            "inputs": _column_specs(signature.inputs),
            "outputs": _column_specs(signature.outputs),
            "params": json.dumps(params),
        },
        "saved_input_example_info": {
            "artifact_path": "input_example.json",
            "serving_input_path": "serving_input_example.json",
            "type": "dataframe",
            "pandas_orient": "split",
        },
    }
    YAML().dump(description, folder / "MLmodel")
    environments.write_environment(folder)
    write_json(folder / "input_example.json", example)
    write_json(folder / "serving_input_example.json", {"dataframe_split": example})


def remove_package(folder: Path) -> None:
    """Delete MLflow's files from a downloaded model, which restores its original content hash."""
    if folder.is_dir() and is_servable(folder):
        for name in FILES:
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / environments.WHEELS, ignore_errors=True)


def _column_specs(types: Mapping[str, str]) -> str:
    return json.dumps(
        [
            {"name": name, **_type_spec(kind.rstrip("?")), "required": not kind.endswith("?")}
            for name, kind in types.items()
        ]
    )


def _type_spec(kind: str) -> dict[str, Any]:
    if kind.endswith("[]"):
        return {"type": "array", "items": {"type": kind.removesuffix("[]")}}
    if kind.endswith("{}"):
        return {"type": "map", "values": {"type": kind.removesuffix("{}")}}
    return {"type": kind}


def _param_spec(name: str, default: Any) -> dict[str, Any]:
    kind = {bool: "boolean", int: "long"}.get(type(default), "string")
    shape = [-1] if isinstance(default, list) else None
    return {"name": name, "type": kind, "default": default, "shape": shape}
