"""The settings of each `kge` command. Commands that read a graph accept `prepare`'s too."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import model_validator

from embedlab.jobs.runtime.registry_settings import RegistrySettings
from embedlab.jobs.training.settings import SearchSettings
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.settings import (
    AnswerSettings,
    ComputeSettings,
    CustomModelSettings,
    ExtendSettings,
    RerankSettings,
    SampleSettings,
    TrainSettings,
)
from embedlab.settings import COMMA_LIST, Bits, setting


class KgeTrainSettings(RegistrySettings, SearchSettings, PrepareSettings, TrainSettings):
    """The settings of `kge train` and `kge tune`, and of each entry under `kge`."""

    SEARCHABLE = (
        *("model", "norm", "dim", "reciprocal", "epochs", "batch_size", "negatives", "chunk_size"),
        *("loss", "margin", "temperature", "optimiser", "learning_rate", "relation_learning_rate"),
        *("regulariser", "regularisation", "relation_prediction", "answer_weighting"),
        *("dropout", "averaging"),
    )

    init_from: Path | None = setting(
        None,
        "Warm-start from this earlier model, given as a folder, an MLflow URI or another entry's "
        "name. Labels that it knows start from its embeddings.",
    )
    ranks: int = setting(
        1,
        "The number of processes on this machine to shard the entity table across, as torchrun "
        "would.",
        ge=1,
        le=256,
        exclude=True,  # so a training can resume with another number
    )


class KgeRerankSettings(
    RegistrySettings, PrepareSettings, SampleSettings, CustomModelSettings, RerankSettings
):
    """The settings of `kge rerank`, and of each entry under `rerankers` in `params.yaml`."""


class KgeExtendSettings(RegistrySettings, CustomModelSettings, ExtendSettings):
    """The settings of `kge extend`, and of each entry under `extensions` in `params.yaml`."""


class KgeDiscoverSettings(CustomModelSettings):
    """The settings of `kge discover`, and of each entry under `discoveries` in `params.yaml`."""

    relations: list[str] | None = setting(None, "Search only these relations.", min_length=1)
    top: int = setting(100, "The number of facts to list.", ge=1)
    max_queries: int | None = setting(
        None,
        "The most queries to ask. The default is 200,000, or fewer in a graph of over 100,000 "
        "entities.",
        ge=1,
    )


class KgeAuditSettings(PrepareSettings, CustomModelSettings):
    """The settings of `kge audit`, and of each entry under `audits` in `params.yaml`."""

    relations: list[str] | None = setting(None, "List only facts of these relations.", min_length=1)
    top: int = setting(100, "The number of facts to list.", ge=1)
    error_rate: float = setting(
        0.02,
        "The share of all facts that are assumed to be wrong. It changes the probabilities, and "
        "not their order.",
        gt=0,
        lt=1,
    )


class KgeEvaluateSettings(PrepareSettings, SampleSettings, ComputeSettings, AnswerSettings):
    """The settings of `kge evaluate`."""

    splits: Annotated[list[Literal["train", "valid", "test"]], COMMA_LIST] = setting(
        ["valid", "test"], "The splits of the graph to evaluate on.", min_length=1
    )
    bits: Bits | None = setting(
        None, "Quantise the embeddings to 8- or 16-bit fixed point before evaluating."
    )


class KgePredictSettings(ComputeSettings, AnswerSettings):
    """The settings of `kge predict`, and of each entry under `predictions` in `params.yaml`."""

    head: str | None = setting(
        None,
        "The label or name of the head. Give two parts of a triple to predict the third, or all "
        "three to score it.",
    )
    relation: str | None = setting(None, "The label or name of the relation.")
    tail: str | None = setting(None, "The label or name of the tail.")
    queries: Path | None = setting(
        None, "A file of triples to score, or of queries with ? for the part to predict."
    )
    top: int = setting(10, "The number of answers to give for each query.", ge=1)
    include_known: bool = setting(
        False, "Also give the answers that are already facts in the graph."
    )
    symmetric: list[str] | None = setting(
        None,
        "Treat the reverse of each fact of these relations as known, even if the graph stores "
        "only one direction.",
    )
    unrestricted: bool = setting(
        False,
        "Also give answers of types that the relation never takes, self-loops, false facts and "
        "facts that were deleted before a warm start.",
    )
    explain: bool = setting(
        False, "Give each answer's reasons: its best rules, and the facts that satisfy them."
    )
    names: Path | None = setting(
        None, "A file of labels and their names, to use in place of the model's own."
    )

    @model_validator(mode="after")
    def _check_question(self) -> Self:
        given = sum(part is not None for part in (self.head, self.relation, self.tail))
        complete = given == 0 if self.queries else given >= 2
        if not complete:
            raise ValueError("give two of `head`, `relation` and `tail`, or else `queries`.")
        return self
