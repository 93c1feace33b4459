"""The settings of the graph jobs."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from embedlab.core.settings import Encoding, Settings, setting

Role = Literal["head", "relation", "tail", "weight", "head_type", "tail_type"]


class Pair(Settings):
    """Two columns of a wide table, and the relation between them."""

    head: str = setting(..., "The column of the heads.")
    relation: str = setting(..., "The name to give the relation.", min_length=1)
    tail: str = setting(..., "The column of the tails.")
    head_type: str | None = setting(None, "The type of the heads. By default, their column's name.")
    tail_type: str | None = setting(None, "The type of the tails. By default, their column's name.")


class PrepareSettings(Settings):
    """How files become a graph."""

    columns: list[Role | Literal["_"]] | dict[Role, str] | None = setting(
        None,
        "The role of each column in order, with _ for one to skip: [head, tail, relation]. Or the "
        "header's name for each role: {head: drug, relation: effect, tail: gene}.",
    )
    header: bool | None = setting(
        None, "Whether the first row is a header. By default, only if its names are recognised."
    )
    separator: Literal["tab", "comma", "semicolon", "pipe", "space"] | None = setting(
        None, "What separates the cells. By default, worked out from the first lines."
    )
    encoding: Encoding = "utf-8"
    trim: bool = setting(False, "Remove the spaces around each label.")
    pairs: list[Pair] | None = setting(
        None, "For a wide table: a list of {head: COLUMN, relation: NAME, tail: COLUMN}."
    )
    missing: list[str] = setting([], "Cells that mean no value. Their triples are left out.")
    entity_ids: Path | None = setting(
        None, "A map of ids and entity labels. By default, a folder's entities.tsv or .dict."
    )
    relation_ids: Path | None = setting(
        None, "A map of ids and relation labels. By default, a folder's relations.tsv or .dict."
    )
    types: Path | None = setting(None, "A two-column file of entities and their types.")
    type_separator: str | None = setting(
        None, "What ends a type at the start of a label: '::' for Compound::DB01.", min_length=1
    )
    holdout_relations: list[str] | None = setting(
        None, "Draw validation and test triples only from these relations."
    )
    split_seed: int = setting(0, "Seeds the hash that splits unsplit data.", ge=0)

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.columns is not None:
            if self.pairs:
                raise ValueError("give `columns` or `pairs`, not both.")
            roles = [role for role in self.columns if role != "_"]
            if len(set(roles)) < len(roles) or not {"head", "relation", "tail"} <= set(roles):
                raise ValueError("`columns` must name head, relation and tail, and no role twice.")
        if self.header is False and (self.pairs or isinstance(self.columns, dict)):
            raise ValueError("columns are chosen by name, so `header` cannot be false.")
        return self
