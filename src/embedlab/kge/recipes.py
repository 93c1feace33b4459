"""The settings that a model gets on a graph where the user chose none."""

from dataclasses import dataclass, fields

from embedlab.kge.graph import Graph
from embedlab.kge.settings import TrainSettings


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """`TrainSettings` of the same names, with every blank filled."""

    norm: int
    dim: int
    reciprocal: bool
    epochs: int
    validate_every: int
    batch_size: int
    negatives: int
    chunk_size: int
    loss: str
    margin: float
    temperature: float
    learning_rate: float
    relation_learning_rate: float
    regulariser: str
    regularisation: float
    dropout: float
    averaging: float


def recipe_for(settings: TrainSettings, graph: Graph) -> Recipe:
    chosen = {f.name: v for f in fields(Recipe) if (v := getattr(settings, f.name)) is not None}
    d = (
        dict(
            norm=2,
            dim=200,
            reciprocal=settings.loss == "softmax",
            epochs=20,
            validate_every=1,
            batch_size=512,
            negatives=256,
            chunk_size=64,
            margin=12.0,
            learning_rate=0.3,
            regulariser="n3",
            regularisation=0.0,
            dropout=0.0,
            averaging=0.0,
        )
        | chosen
    )
    d.setdefault("relation_learning_rate", d["learning_rate"])
    return Recipe(**d)
