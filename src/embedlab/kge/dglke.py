"""Import a model that was trained with DGL-KE.

See Zheng et al. (2020), "DGL-KE: Training Knowledge Graph Embeddings at Scale".
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json
from embedlab.io.npy_files import read_array
from embedlab.io.splits import data_files
from embedlab.jit.compiler import Floats
from embedlab.kge.data.graph import Graph
from embedlab.kge.engines import engine_for
from embedlab.kge.models.builtin import MODELS
from embedlab.kge.models.weights import Weights
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.probabilities.calibrate import calibrate
from embedlab.kge.trained import TrainedModel

_MODELS = {
    "TransE": ("transe", 2),
    "TransE_l1": ("transe", 1),
    "TransE_l2": ("transe", 2),
    "TransR": ("transr", 1),
    "DistMult": ("distmult", 2),
    "ComplEx": ("complex", 2),
    "RotatE": ("rotate", 2),
    "RESCAL": ("rescal", 2),
}
"""Our model name and distance norm for each of DGL-KE's model names."""


def import_dglke(folder: Path, graph: Graph) -> TrainedModel:
    """Convert the DGL-KE checkpoint in `folder` to a `TrainedModel`.

    `graph` must have been read with the id maps that DGL-KE trained with, because the checkpoint
    holds no labels.
    """
    dglke_name, hidden_dim, gamma = _read_config(folder)
    name, norm = _MODELS[dglke_name]
    read = partial(_read_rows, folder, data_files(folder))
    entities = read("_entity.npy", len(graph.labels.entities), "entities")
    relations = read("_relation.npy", len(graph.labels.relations), "relations")
    if not graph.numbered:
        raise EmbedlabError(
            "the graph has no id maps, so nothing says which row belongs to which label. Put "
            "DGL-KE's entities.tsv and relations.tsv beside the triples, and give their folder."
        )
    if name == "transr":  # Our relation row holds the translation and then the projection matrix.
        matrices = read("projection.npy", len(relations), "relations")
        relations = np.concatenate([relations, matrices], axis=1)

    model = MODELS[name](entities.shape[1], norm=norm, margin=gamma)
    if relations.shape[1] != model.relation_dim or model.dim not in (hidden_dim, 2 * hidden_dim):
        message = (
            f"rows of {model.dim} for entities and {relations.shape[1]} for relations do not fit "
            f"{dglke_name} with a dimension of {hidden_dim}."
        )
        raise EmbedlabError(message, folder)
    scale, reciprocal = torch.ones(1, 1), False
    weights = Weights(model, torch.tensor(entities), torch.tensor(relations), scale, reciprocal)
    settings = {"model": name, "norm": norm, "dim": model.dim, "margin": gamma, "reciprocal": False}
    learnt, false_facts = [graph.train], graph.false_facts
    shortlister = Shortlister(Scorer(engine_for(weights, None)), KnownFacts(graph.labels, learnt))
    return TrainedModel(
        weights,
        graph.labels,
        learnt,
        graph.held_out(),
        settings,
        false_facts=false_facts,
        calibration=calibrate(shortlister, graph.valid, false_facts),
    )


def _read_config(folder: Path) -> tuple[str, int, float]:
    """Return the model name, the hidden dimension and the margin γ from `config.json`.

    DGL-KE renamed the first two keys after its release 0.1.2, so both spellings are accepted.
    """
    path = folder / "config.json"
    if not path.is_file():
        raise EmbedlabError("this is not a DGL-KE checkpoint: it has no config.json.", folder)
    config = read_json(path)

    def config_value(kind: Any, *keys: str) -> Any:
        for key in keys:
            if isinstance(config, dict) and isinstance(config.get(key), kind):
                return config[key]
        raise EmbedlabError(f"this is not DGL-KE's config: it has no {' or '.join(keys)}.", path)

    name = config_value(str, "model_name", "model")
    if name not in _MODELS:
        raise EmbedlabError(f"cannot import {name!r}, only {', '.join(_MODELS)}.", path)
    gamma = config_value(int | float, "gamma")
    if not abs(gamma) < 1e30:  # This comparison also catches NaN.
        raise EmbedlabError("gamma is not a finite number.", path)
    return name, config_value(int, "hidden_dim", "emb_size"), float(gamma)


def _read_rows(folder: Path, files: list[Path], ending: str, count: int, what: str) -> Floats:
    """Read the matrix [count, dim] from the only one of `files` whose name ends in `ending`.

    `what` says what the rows stand for, for the error message.
    """
    paths = [path for path in files if path.name.endswith(ending)]
    if len(paths) != 1:
        message = f"a DGL-KE checkpoint has one file ending in {ending}, and this has {len(paths)}."
        raise EmbedlabError(message, folder)
    rows = read_array(paths[0])
    if rows.ndim != 2 or rows.dtype.kind != "f" or not np.isfinite(rows).all():
        raise EmbedlabError("expected a matrix of finite numbers.", paths[0])
    if len(rows) != count:
        message = f"this has {len(rows):,} rows, so it does not fit the graph's {count:,} {what}."
        raise EmbedlabError(message, paths[0])
    return rows.astype(np.float32)
