"""The settings for training and querying graph models.

The command line imports this module to build its help, so it must not import PyTorch.
"""

import os
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from embedlab.encoders.settings import EncoderDevice, EncoderSettings
from embedlab.errors import suggest
from embedlab.kge.data.settings import DetailSettings
from embedlab.kge.models.zoo import MODEL_NAMES as MODEL_NAMES
from embedlab.plugins import is_plugin, plugin_file
from embedlab.settings import (
    Device,
    Encoding,
    Schedule,
    Settings,
    setting,
)

DEFAULT_BUDGET, MIN_BUDGET, MAX_BUDGET = 10_000, 256, 2**17
"""The work of one walk through the graph, in steps."""
_Regulariser = Literal["n3", "l1", "l2", "l3", "dura"]


class ComputeSettings(Settings):
    """Where and how scores are computed."""

    device: Device = "cpu"
    engine: Literal["compiled", "reference"] | None = setting(
        None,
        "The code that computes scores: compiled (Numba kernels, the default on a CPU) or "
        "reference (plain PyTorch, on any device).",
    )


class SampleSettings(Settings):
    """Sampled evaluation, for a graph too large to rank in full. Metric names show the sampling."""

    sample_candidates: int | None = setting(
        None, "Rank each answer against a fixed sample of this many entities, instead of all.", ge=1
    )
    sample_queries: int | None = setting(
        None,
        "Evaluate a fixed sample of this many queries from each split. Each triple gives two "
        "queries.",
        ge=2,
    )


class TrainSettings(SampleSettings, ComputeSettings, Schedule):
    """How to train a graph model. Hyperparameters left as None get defaults that suit the graph."""

    model: str = setting(
        "complex", f"The model to train: {', '.join(MODEL_NAMES)}, or your own as module:Class."
    )
    norm: int | None = setting(
        None, "The norm of a translation model's distance: 1 for L1, or 2 for L2.", ge=1, le=2
    )
    dim: int | None = setting(
        None, "The embedding size: the number of real values for each entity.", ge=1, le=100_000
    )
    reciprocal: bool | None = setting(
        None,
        "Learn an inverse of each relation, to answer head queries. It is on by default with the "
        "softmax loss.",
    )
    validate_every: int | None = setting(None, "The number of epochs between validations.", ge=1)
    validation_triples: int = setting(
        2000, "The size of the fixed sample of validation triples that early stopping uses.", ge=1
    )
    batch_size: int | None = setting(
        None, "The number of positive examples in each training step.", ge=1
    )
    negatives: int | None = setting(
        None,
        "The number of uniformly sampled negatives that each positive is scored against.",
        ge=1,
    )
    chunk_size: int | None = setting(
        None,
        "The number of positives in a batch that share their negatives or, in some models, their "
        "relation. The softmax loss ignores it, unless the model groups triples by relation.",
        ge=1,
    )
    loss: Literal["softmax", "adversarial", "logistic", "margin"] = setting(
        "softmax",
        "The loss function: softmax (sampled softmax), adversarial (self-adversarial negative "
        "sampling), logistic or margin.",
    )
    margin: float | None = setting(
        None,
        "The margin γ. It is added to a distance model's scores, and is also the margin of the "
        "margin loss.",
        ge=0,
    )
    temperature: float = setting(
        1.0,
        "How strongly the adversarial loss weights hard negatives. 0 weights all equally.",
        ge=0,
    )
    optimiser: Literal["row_adagrad", "adagrad"] | None = setting(
        None,
        "adagrad keeps an accumulator for each value, which takes as much memory again as the "
        "table. It is the default after pilot trainings. Otherwise the default is row_adagrad, "
        "which keeps one for each embedding. Setting row_adagrad skips the pilots.",
    )
    learning_rate: float | None = setting(
        None, "The learning rate for entities, in the Adagrad optimiser.", gt=0
    )
    relation_learning_rate: float | None = setting(
        None,
        "The learning rate for relations. The default is a multiple of learning_rate that suits "
        "the model.",
        gt=0,
    )
    regulariser: _Regulariser | None = setting(
        None, "The penalty on the three embeddings of each positive triple: n3, l1, l2, l3 or dura."
    )
    regularisation: float | None = setting(
        None,
        "The weight of the regulariser in the loss. For complex, pilot trainings choose it.",
        ge=0,
    )
    relation_prediction: float | None = setting(
        None,
        "The weight of a further loss for predicting each triple's relation from its entities. It "
        "is for complex and distmult.",
        ge=0,
    )
    answer_weighting: float | None = setting(
        None,
        "Weight each example by the number of its answer's triples, to this power. It helps where "
        "most entities are too rare to be predicted.",
        ge=0,
        le=1,
    )
    dropout: float | None = setting(
        None, "The dropout rate for the embedding of each query's known entity.", ge=0, lt=1
    )
    averaging: float | None = setting(
        None,
        "Save a running average of the weights over about this final fraction of training. 0 "
        "turns averaging off.",
        ge=0,
        le=1,
    )
    workers: int = setting(
        1,
        "The number of training processes. One uses every core and is exactly reproducible. "
        "Several update the weights without locks (Hogwild).",
        ge=1,
        le=256,
    )
    # Outputs and checkpoints do not record the next two, so training can resume with other values.
    table: Literal["auto", "device", "memory", "file"] = setting(
        "auto",
        "Where the entity table is stored: on the device, in host memory, or in a memory-mapped "
        "file. auto uses the device if the table fits, and otherwise memory.",
        exclude=True,
    )
    memory_gb: float | None = setting(
        None,
        "Refuse to train if a machine would need more gigabytes of memory than this. The default "
        "is the free memory.",
        gt=0,
        exclude=True,
    )
    seed: int = setting(
        0,
        "The random seed for the initial weights, the shuffling and negative sampling.",
        ge=0,
        lt=2**63,
    )

    @field_validator("model")
    @classmethod
    def _check_model(cls, name: str) -> str:
        if name.lower() in MODEL_NAMES:
            return name.lower()
        if not is_plugin(name):
            raise ValueError(f"no such model.{suggest(name, MODEL_NAMES, count=1)}")
        return name

    def files(self) -> dict[str, Path]:
        files = super().files()
        if is_plugin(self.model):
            files["model_code"] = plugin_file(self.model)
        return files


class ResolvedSettings(TrainSettings):
    """`TrainSettings` in which every hyperparameter has a value. All training code takes these.

    This is a type for annotations. `resolve_settings` fills in a copy of the caller's own settings,
    so a job's further settings are kept. `norm` stays None for a model that has none.
    So does `optimiser` for the default row-wise Adagrad, and a term of the loss that is off.
    """

    dim: int
    reciprocal: bool
    epochs: int
    validate_every: int
    batch_size: int
    negatives: int
    chunk_size: int
    margin: float
    learning_rate: float
    relation_learning_rate: float
    regulariser: _Regulariser
    regularisation: float
    dropout: float
    averaging: float


class RerankSettings(EncoderSettings):
    """Which evidence a ranker gets, and how much work goes into mining rules and fitting it."""

    budget: int = setting(
        DEFAULT_BUDGET,
        "The number of steps that a walk from one entity may take. The time to mine and to apply "
        "rules grows in proportion to it.",
        ge=MIN_BUDGET,
        le=MAX_BUDGET,
    )
    max_queries: int = setting(
        20_000, "The most validation queries to fit the ranker on.", ge=100, le=200_000
    )


class ExtendSettings(DetailSettings):
    """How to read the facts and texts of new entities, and how long to train them."""

    epochs: int = setting(10, "The number of passes over the new facts.", ge=1)
    seed: int = setting(0, "The random seed for the new embeddings.", ge=0, lt=2**63)
    device: EncoderDevice = "cpu"


class CustomModelSettings(Settings):
    """How to load a trained model."""

    model_class: str | None = setting(
        None,
        "The module:Class of a custom model. Custom code is imported only if you name it here.",
    )

    @field_validator("model_class")
    @classmethod
    def _check_model_class(cls, name: str | None) -> str | None:
        if name is not None and not is_plugin(name):
            raise ValueError("expected module:Class")
        return name

    def files(self) -> dict[str, Path]:
        files = super().files()
        if self.model_class:
            files["model_code"] = plugin_file(self.model_class)
        return files


class AnswerSettings(CustomModelSettings):
    """Which answers a trained model may give."""

    candidates: str | None = setting(
        None, "Restrict answers to the entities of this type, or to those in this file of labels."
    )
    relations: list[str] | None = setting(None, "Use only these relations.", min_length=1)
    encoding: Encoding = "utf-8"

    def files(self) -> dict[str, Path]:
        files = super().files()
        if self.candidates and os.path.isfile(self.candidates):  # noqa: PTH113  (never raises)
            files["candidates"] = Path(self.candidates)
        return files
