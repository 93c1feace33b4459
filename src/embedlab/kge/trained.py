"""A trained graph model: making predictions with it, saving it and loading it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import atomic_folder
from embedlab.artifacts.manifest import MANIFEST, read_manifest, write_manifest
from embedlab.errors import EmbedlabError
from embedlab.io.npy_files import read_floats, write_blocks
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.graph import load_false_facts, save_false_facts
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.triples import Triples, blocks_of
from embedlab.kge.engines import engine_for
from embedlab.kge.models import builtin
from embedlab.kge.models.weights import Weights
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.predictor import Predictor
from embedlab.kge.prediction.queries import Prediction, Query
from embedlab.kge.prediction.restrictions import Restrictions
from embedlab.kge.prediction.schema import Schema
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.probabilities.calibration import Calibration
from embedlab.kge.reranking.reranker import Reranker
from embedlab.kge.rules.reasons import Explainer
from embedlab.kge.rules.rule_set import RuleMiner
from embedlab.kge.settings import DEFAULT_BUDGET
from embedlab.kge.text.vectors import TextVectors
from embedlab.numeric.bounds import array_range
from embedlab.numeric.fixed_point import needs_row_scales, rounded, rounded_by_row
from embedlab.numeric.memmap import streamed
from embedlab.numeric.tensors import pieces, scratch_like
from embedlab.reporter import Metrics
from embedlab.training.devices import find_device
from embedlab.training.distributed.sharded_tables import gathered

SHAPE_SETTINGS = ("model", "norm", "dim", "margin", "reciprocal")
"""The settings that are needed to interpret a model's embeddings."""


@dataclass(frozen=True)
class TrainedModel:
    """A model with its embeddings, labels and known facts. `train` and `load` return one."""

    weights: Weights
    """The scoring function, with the entity and relation embeddings."""
    labels: Labels
    """The labels, in `labels.entities` and `labels.relations`, in the order of the embeddings."""
    learnt: Sequence[Triples]
    """The graph's triples that this model, or the one it was warm-started from, trained on."""
    held_out: Triples
    """The graph's remaining triples, which the model was not trained on."""
    settings: dict[str, Any]
    """The settings that the model was trained with, including the defaults that were chosen."""
    metrics: Metrics = field(default_factory=dict)
    """The `train/` metrics from training. A loaded model has none."""
    false_facts: Mapping[str, Triples] = field(default_factory=dict)
    """The graph's triples that are known to be false, for each split that has some."""
    retracted: Triples = field(default_factory=lambda: np.empty((0, 3), np.int32))
    """The triples that the model learnt before a warm start, and that the new graph lacked."""
    calibration: Calibration | None = None
    """The map from scores to probabilities. Without validation triples, there is none."""
    reranker: Reranker | None = None
    """The rules and the ranker, if `rerank` made this model."""
    symmetric: Sequence[str] = ()
    """The relations that the graph declared symmetric. Their facts are stored both ways."""
    extended_facts: int = 0
    """How many of `learnt` were added by `extend`, and so have changed no earlier embedding."""

    @property
    def trained_on(self) -> list[Triples]:
        """Return every triple that the embeddings have learnt. None of them is ever scored."""
        return [*self.learnt, self.retracted]

    @cached_property
    def ruled_out(self) -> list[Triples]:
        """Return the triples that are not given as answers: the false and the retracted ones.

        A retracted triple is spared if it is known after all: `extend` or `rerank` has put it back,
        or it is the reverse of a fact of a symmetric relation.
        """
        retracted = self.retracted
        symmetric = self.schema.symmetric(np.unique(retracted[:, 1]).astype(np.int64))
        is_known = Restrictions(self.labels, self.facts, [], self.schema, symmetric).is_known
        return [*self.false_facts.values(), retracted[~is_known(retracted)]]

    @property
    def facts(self) -> list[Triples]:
        """Return all the distinct triples of the graph, as a list of arrays."""
        return [*self.learnt, self.held_out]

    def vector(self, entity: str) -> Floats:
        """Return a copy of the embedding [dim] of the entity with this label or name."""
        return _to_numpy(self.weights.entities[self.labels.entity(entity)]).copy()

    def predict(
        self,
        *,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        top: int = 10,
        candidates: str | list[str] | None = None,
        include_known: bool = False,
        symmetric: Sequence[str] | None = None,
        unrestricted: bool = False,
        explain: bool = False,
    ) -> list[Prediction]:
        """Return the `top` completions of a triple, given two of `head`, `relation` and `tail`.

        Each is a label or a name. If all three are given, return that triple's score.

        Facts that the graph already holds are left out unless `include_known` is set. The reverse
        of a fact counts as known if the graph shows that its relation is symmetric, or if
        `symmetric` lists the relation.

        By default, an answer must have a type that the relation takes. `candidates`, a type or a
        list of entities, replaces that rule. An entity can answer its own query only if the
        relation has self-loops. A false fact is no answer, nor is one that was deleted before a
        warm start. `unrestricted` turns these off.

        `explain` adds each answer's `reasons`. A model that was not reranked first mines the rules
        for the relation.
        """
        query = Query.of(self.labels, head, relation, tail)
        predictor = self.predictor(queries=1)
        return predictor.predict(
            [query],
            top=top,
            candidates=candidates,
            include_known=include_known,
            symmetric=symmetric,
            unrestricted=unrestricted,
            explain=explain,
        )

    def predictor(
        self, *, queries: int, device: str = "cpu", engine: str | None = None
    ) -> Predictor:
        """Return a `Predictor` for queries that are given as ids.

        `queries` is roughly how many it will answer, which decides the default engine.
        """
        # For a few queries, loading the compiled kernels takes longer than they save.
        if not engine:
            engine = "reference" if queries < 100 else None
        scorer = Scorer(engine_for(self.weights.computed_on(find_device(device)), engine))
        shortlister = Shortlister(scorer, self.known, self.reranker)
        return Predictor(shortlister, self.ruled_out, self.schema, self.calibration, self.explainer)

    def explainer(self, relations: Ids) -> Explainer:
        """Return what explains this model's answers, for the sorted ids `relations`."""
        rules = self.reranker.rules if self.reranker else self._miner.rules_for(relations)
        embeddings = _to_numpy(self.weights.entities)
        return Explainer(self.labels, self.known.adjacency, rules, embeddings, self.texts)

    @property
    def texts(self) -> TextVectors | None:
        """Return the vectors of the entities' texts, if the model was reranked with an encoder."""
        return self.reranker.text.vectors if self.reranker and self.reranker.text else None

    @property
    def provenance(self) -> dict[str, str]:
        """Return the name and revision of the model's encoder, if it has one."""
        return self.texts.encoder.provenance if self.texts else {}

    @cached_property
    def known(self) -> KnownFacts:
        """Return all the graph's facts, which are what answers to users draw on."""
        return self.knowing(self.facts)

    def knowing(self, facts: Sequence[Triples]) -> KnownFacts:
        """Return what this model's answers may draw on, if only `facts` are known."""
        return KnownFacts(self.labels, facts, [self.retracted])

    @cached_property
    def schema(self) -> Schema:
        """Return what the facts show about each relation."""
        return Schema(self.labels, self.facts)

    @cached_property
    def _miner(self) -> RuleMiner:
        return RuleMiner(self.knowing(self.learnt).adjacency, DEFAULT_BUDGET)

    def quantised(self, bits: int) -> "TrainedModel":
        """Return a copy with each saved table rounded to fixed point, as in `vectors quantise`."""
        weights = self.weights
        entities = _round_table(weights.entities.cpu(), bits)
        # Forward and reciprocal relations are saved as two tables, so each gets its own scale.
        tables = weights.relations.split(len(self.labels.relations))
        relations = torch.cat([_round_table(table.cpu(), bits) for table in tables])
        return replace(self, weights=weights.with_tensors(entities, relations, weights.scale.cpu()))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model to a new folder, or replace an earlier output.

        Files that you added to an earlier output are kept.
        """
        # In distributed training every rank must call this, but only rank 0 writes.
        entities = (chunk.numpy() for chunk in gathered(self.weights.entities, self.weights.group))
        if not self.weights.group.leads:
            for _ in entities:  # Iterating sends this rank's shard to rank 0.
                pass
            return
        with atomic_folder(Path(folder), kinds.GRAPH_MODEL) as staging:
            shape = len(self.labels.entities), self.weights.model.dim
            write_blocks(staging / "entities.npy", shape, np.float32, entities)
            self._write_other_files(staging)

    def _write_other_files(self, folder: Path) -> None:
        """Write every file of the model folder except the entity embeddings."""
        weights = self.weights
        self.labels.save(folder)
        save_false_facts(folder, self.false_facts)
        forward, reverse = weights.relations.tensor_split([len(self.labels.relations)])
        np.save(folder / "relations.npy", _to_numpy(forward))
        if weights.reciprocal:
            np.save(folder / "reciprocal_relations.npy", _to_numpy(reverse))
        if weights.model.comparator.initial_scale is not None:
            np.save(folder / "scale.npy", _to_numpy(weights.scale))
        if len(self.retracted):
            np.save(folder / "retracted.npy", self.retracted)
        for part in (self.calibration, self.reranker):
            if part is not None:
                part.save(folder)
        learnt = sum(map(len, self.learnt))
        shape = learnt + len(self.held_out), 3
        write_blocks(folder / "facts.npy", shape, np.int32, blocks_of(self.facts))
        optional = {"symmetric": list(self.symmetric), "extended_facts": self.extended_facts}
        details = self.provenance | {key: value for key, value in optional.items() if value}
        write_manifest(folder, kinds.GRAPH_MODEL, settings=self.settings, learnt=learnt, **details)


def load(
    folder: str | os.PathLike[str], *, model_class: str | None = None, frozen: bool = False
) -> TrainedModel:
    """Load a model from its folder. The entity embeddings and the facts are memory-mapped.

    Custom code is imported only if you pass `model_class`. For a model of your own, give the
    `module:Class` that it was trained with.

    Set `frozen` if you will not modify the entity embeddings. Their pages are then released from
    memory after each use.
    """
    folder = Path(folder)
    manifest = read_manifest(
        folder, kinds.GRAPH_MODEL, symmetric=list[str] | None, extended_facts=int | None
    )
    settings, learnt = manifest.get("settings"), manifest.get("learnt")
    if not isinstance(settings, dict) or not set(SHAPE_SETTINGS) <= set(settings):
        raise EmbedlabError("this manifest lacks the model's settings.", folder / MANIFEST)
    name = str(settings["model"])
    if name not in builtin.MODELS:
        # Compare only the class names, since the module may have been moved or renamed.
        if model_class is None or model_class.partition(":")[2] != name.partition(":")[2]:
            message = (
                f"this model's code is {name!r}, which is imported only if you name it. If you "
                "trust it, give it as --model-class, or as --model to continue training."
            )
            raise EmbedlabError(message, folder)
        name = model_class
    model = builtin.build(
        name, settings["dim"], norm=settings["norm"] or 2, margin=settings["margin"]
    )
    labels = Labels.load(folder)
    names = ["relations", "reciprocal_relations"] if settings["reciprocal"] else ["relations"]
    shape = (len(labels.relations), model.relation_dim)
    has_scale = model.comparator.initial_scale is not None
    entities = read_floats(folder / "entities.npy", (len(labels.entities), model.dim))
    weights = Weights(
        model,
        torch.from_numpy(streamed(entities) if frozen else entities),
        torch.cat([_read_table(folder / f"{name}.npy", shape) for name in names]),
        _read_table(folder / "scale.npy", (1, 1)) if has_scale else torch.ones(1, 1),
        settings["reciprocal"],
    )
    facts = labels.read_triples(folder / "facts.npy")
    if not isinstance(learnt, int) or not 0 <= learnt <= len(facts):
        raise EmbedlabError(
            "`learnt` must be a number from 0 to the number of rows in facts.npy.",
            folder / MANIFEST,
        )
    false_facts = load_false_facts(folder, labels)
    path = folder / "retracted.npy"
    return TrainedModel(
        weights,
        labels,
        [facts[:learnt]],
        facts[learnt:],
        settings,
        false_facts=false_facts,
        retracted=labels.read_triples(path) if path.exists() else facts[:0],
        calibration=Calibration.load(folder, len(labels.relations)),
        reranker=Reranker.load(folder, labels),
        symmetric=manifest.get("symmetric") or (),
        extended_facts=manifest.get("extended_facts") or 0,
    )


def _round_table(table: Tensor, bits: int) -> Tensor:
    """Return `table` rounded to fixed point. A large result is stored in a temporary file."""
    bounds, copy = array_range(table.numpy()), scratch_like(table, None)
    by_row = needs_row_scales(table.numpy(), bits)
    for destination, source in pieces(copy, table):
        if by_row:
            destination.numpy()[:] = rounded_by_row(source.numpy(), bits)
        else:
            destination.numpy()[:] = rounded(source.numpy(), bits, bounds)
    return copy


def _read_table(path: Path, shape: tuple[int, int]) -> Tensor:
    return torch.from_numpy(read_floats(path, shape))


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.cpu().numpy()
