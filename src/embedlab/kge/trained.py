"""A trained model, and its folder on disk."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from embedlab.core.atomic import atomic_folder
from embedlab.core.devices import find_device
from embedlab.core.errors import EmbedlabError
from embedlab.core.fixed_point import rounded
from embedlab.core.jit import Floats
from embedlab.core.manifest import MANIFEST, read_array, read_floats, read_manifest, write_manifest
from embedlab.core.reporter import Metrics
from embedlab.kge import models
from embedlab.kge.engines import engine_for
from embedlab.kge.graph import Labels, Triples, read_triples
from embedlab.kge.predicting import Prediction, Predictor, Query
from embedlab.kge.scoring import Scorer
from embedlab.kge.weights import Weights

KIND = "graph model"
SHAPE_SETTINGS = ("model", "norm", "dim", "margin", "reciprocal")
"""What gives a model's rows their meaning."""


@dataclass(frozen=True)
class TrainedModel:
    weights: Weights
    labels: Labels
    facts: Triples
    """The distinct triples of the graph, over all its splits."""
    learnt: NDArray[np.bool_]
    """[facts]: which were trained on, by this model or by the one that it started from."""
    settings: dict[str, Any]
    """What it was trained with, the recipe's choices included."""
    metrics: Metrics = field(default_factory=dict)
    """The `train/` metrics, if it has just been trained."""

    def vector(self, entity: str) -> Floats:
        """A copy of an entity's row, [dim]."""
        return _array(self.weights.entities[self.labels.entity(entity)]).copy()

    def predict(
        self,
        *,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        top: int = 10,
        candidates: str | list[str] | None = None,
        include_known: bool = False,
    ) -> list[Prediction]:
        """The best completions of a triple, given two of its parts, or the score of all three.

        `candidates` is a type or a list of entities, to which the answers are kept.
        """
        if top < 1:
            raise EmbedlabError("`top` must be at least 1.")
        among = None if candidates is None else self.labels.among(candidates)
        query = Query.of(self.labels, head, relation, tail)
        predictor = self.predictor(queries=1)
        return predictor.predict([query], top=top, among=among, include_known=include_known)

    def predictor(
        self, *, queries: int, device: str = "cpu", engine: str | None = None
    ) -> Predictor:
        # A few queries are answered sooner than the kernels would be loaded.
        engine = engine or ("reference" if queries < 100 else None)
        scorer = Scorer(engine_for(self.weights.to(find_device(device)), engine))
        return Predictor(scorer, self.labels, self.facts)

    def quantised(self, bits: int) -> "TrainedModel":
        """A copy with each saved table rounded to fixed point, as `vectors quantise` rounds it."""
        weights = self.weights
        tables = [weights.entities, *weights.relations.split(len(self.labels.relations))]
        entities, *relations = (torch.from_numpy(rounded(_array(t), bits)) for t in tables)
        coarse = weights.with_tensors(entities, torch.cat(relations), weights.scale.cpu())
        return replace(self, weights=coarse)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a new folder, or replace an earlier output whole."""
        with atomic_folder(Path(folder)) as new:
            self._write(new)

    def _write(self, folder: Path) -> None:
        weights = self.weights
        self.labels.save(folder)
        forward, reverse = weights.relations.tensor_split([len(self.labels.relations)])
        np.save(folder / "entities.npy", _array(weights.entities))
        np.save(folder / "relations.npy", _array(forward))
        if weights.reciprocal:
            np.save(folder / "reciprocal_relations.npy", _array(reverse))
        if weights.model.comparator.initial_scale is not None:
            np.save(folder / "scale.npy", _array(weights.scale))
        np.save(folder / "facts.npy", self.facts)
        np.save(folder / "learnt.npy", self.learnt)
        write_manifest(folder, KIND, settings=self.settings)


def load(folder: str | os.PathLike[str], *, model_class: str | None = None) -> TrainedModel:
    """Open a model folder. For a model of your own, `model_class` repeats its `module:Class`.

    Nothing is imported on the folder's word alone.
    """
    folder = Path(folder)
    settings = read_manifest(folder, KIND).get("settings")
    if not isinstance(settings, dict) or not set(SHAPE_SETTINGS) <= set(settings):
        raise EmbedlabError("this lacks the model's settings.", folder / MANIFEST)
    name = str(settings["model"])
    if name not in models.MODELS:
        # The module may have been moved or renamed since.
        if model_class is None or model_class.partition(":")[2] != name.partition(":")[2]:
            message = (
                f"this model's code is {name!r}, which is imported only if you name it. If you "
                "trust it, give it as --model-class, or as --model to train on from it."
            )
            raise EmbedlabError(message, folder)
        name = model_class
    model = models.build(name, settings["dim"], norm=settings["norm"], margin=settings["margin"])
    labels = Labels.load(folder)
    names = ["relations", "reciprocal_relations"] if settings["reciprocal"] else ["relations"]
    shape = (len(labels.relations), model.relation_dim)
    scaled = model.comparator.initial_scale is not None
    weights = Weights(
        model,
        _table(folder / "entities.npy", (len(labels.entities), model.dim)),
        torch.cat([_table(folder / f"{name}.npy", shape) for name in names]),
        _table(folder / "scale.npy", (1, 1)) if scaled else torch.ones(1, 1),
        settings["reciprocal"],
    )
    facts, learnt = read_triples(folder / "facts.npy", labels), read_array(folder / "learnt.npy")
    if learnt.dtype != bool or learnt.shape != (len(facts),):
        raise EmbedlabError("this does not fit the facts beside it.", folder / "learnt.npy")
    return TrainedModel(weights, labels, facts, learnt, settings)


def _table(path: Path, shape: tuple[int, int]) -> Tensor:
    return torch.from_numpy(read_floats(path, shape))


def _array(tensor: Tensor) -> Floats:
    return tensor.cpu().numpy()
