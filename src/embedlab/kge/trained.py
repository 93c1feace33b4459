"""A trained model, and its folder on disk."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from embedlab.core.devices import find_device
from embedlab.core.errors import EmbedlabError
from embedlab.core.fixed_point import rounded
from embedlab.core.jit import Floats
from embedlab.core.manifest import read_floats, read_manifest, write_manifest
from embedlab.core.reporter import Metrics
from embedlab.kge import models
from embedlab.kge.engines import engine_for
from embedlab.kge.graph import Labels, Triples, read_triples
from embedlab.kge.predicting import Prediction, Predictor, Query
from embedlab.kge.scoring import Scorer
from embedlab.kge.weights import Weights

KIND = "graph model"


@dataclass(frozen=True)
class TrainedModel:
    weights: Weights
    labels: Labels
    facts: Triples
    """The distinct triples of the graph, over all its splits."""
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
        folder, weights = Path(folder), self.weights
        folder.mkdir(parents=True, exist_ok=True)
        self.labels.save(folder)
        forward, reverse = weights.relations.tensor_split([len(self.labels.relations)])
        np.save(folder / "entities.npy", _array(weights.entities))
        np.save(folder / "relations.npy", _array(forward))
        if weights.reciprocal:
            np.save(folder / "reciprocal_relations.npy", _array(reverse))
        if weights.model.comparator.initial_scale is not None:
            np.save(folder / "scale.npy", _array(weights.scale))
        np.save(folder / "facts.npy", self.facts)
        write_manifest(folder, KIND, settings=self.settings)


def load(folder: str | os.PathLike[str], *, model_class: str | None = None) -> TrainedModel:
    """Open a model folder. For a model of your own, `model_class` repeats its `module:Class`.

    Nothing is imported on the folder's word alone.
    """
    folder = Path(folder)
    settings = read_manifest(folder, KIND)["settings"]
    name = settings["model"]
    if name not in models.MODELS and model_class is None:
        message = (
            f"this model's code is {name!r}, which is imported only if you name it. "
            "If you trust it, give it as `model_class` (--model-class)."
        )
        raise EmbedlabError(message, folder)
    kind = models.model_class(name if name in models.MODELS else str(model_class))
    model = kind(settings["dim"], norm=settings["norm"], margin=settings["margin"])
    labels = Labels.load(folder)
    names = ["relations", "reciprocal_relations"] if settings["reciprocal"] else ["relations"]
    shape = (len(labels.relations), model.relation_dim)
    learnt = model.comparator.initial_scale is not None
    weights = Weights(
        model,
        _table(folder / "entities.npy", (len(labels.entities), model.dim)),
        torch.cat([_table(folder / f"{name}.npy", shape) for name in names]),
        _table(folder / "scale.npy", (1, 1)) if learnt else torch.ones(1, 1),
        settings["reciprocal"],
    )
    return TrainedModel(weights, labels, read_triples(folder / "facts.npy", labels), settings)


def _table(path: Path, shape: tuple[int, int]) -> Tensor:
    return torch.from_numpy(read_floats(path, shape))


def _array(tensor: Tensor) -> Floats:
    return tensor.cpu().numpy()
