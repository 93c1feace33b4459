"""Add new entities to a model from their facts, their descriptions, or both."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.graph import SPLITS, Graph, still_false
from embedlab.kge.data.prepare import read_whole_graph
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.triples import Triples, distinct, distinct_rows, is_among, renumber
from embedlab.kge.extension import new_labels
from embedlab.kge.extension.new_embeddings import extended_weights
from embedlab.kge.settings import ExtendSettings
from embedlab.kge.text.model import TextModel
from embedlab.kge.trained import TrainedModel
from embedlab.kge.training.shuffling import typical_weight
from embedlab.reporter import SILENT, Metrics, Reporter, prefixed

log = logging.getLogger(__name__)


def extend(
    model: TrainedModel,
    facts: Any = None,
    settings: ExtendSettings | None = None,
    *,
    reporter: Reporter = SILENT,
    profile: Profile | None = None,
) -> TrainedModel:
    """Return `model` with the new entities of `facts`, and of the setting `descriptions`.

    `facts` is a `Graph`, or anything that `read_graph` reads. All of it is learnt, unless it comes
    with validation and test splits, which stay held out. The old entities keep their ids and their
    embeddings, byte for byte. A reranker's rules and text head apply to the new facts as they are.

    An entity that has only a description needs a model that was reranked with an `encoder`.
    `profile`, if given, is filled in with how the files were read.
    """
    settings, profile = settings or ExtendSettings(), profile or Profile()
    graph: Graph | None = facts
    if facts is not None and not isinstance(facts, Graph):
        graph = read_whole_graph(facts, _reading_settings(settings), profile)
    reranker, first_new = model.reranker, len(model.labels.entities)
    text = reranker.text if reranker else None
    if graph is None and not (text and settings.descriptions):
        raise EmbedlabError(
            "give the new facts. To add entities from `descriptions` alone, give that file and a "
            "model that was reranked with an `encoder`."
        )
    grown, fact_weights = _with_facts_of(model, graph) if graph else (model, np.ones(0, np.float32))
    labels = new_labels.with_new_texts(grown.labels, first_new, settings, bool(text), profile)
    new_labels.check_for_duplicates(model.labels, labels.entities[first_new:])
    new_labels.warn_of_missing_types(labels, first_new)
    new_facts = grown.learnt[-1] if graph else model.held_out[:0]
    without_facts = np.setdiff1d(np.arange(first_new, len(labels.entities)), new_facts[:, ::2])
    counts: Metrics = {
        "entities": len(labels.entities) - first_new,
        "entities_without_facts": len(without_facts),
        "facts": len(new_facts),
    }
    if not counts["entities"] and not len(new_facts):
        log.warning("Nothing was added, since the model already has all of these.")
    elif counts["entities"]:
        examples = ", ".join(map(repr, labels.entities[first_new : first_new + 5]))
        log.info(f"The new entities include {examples}.")
    if settings.descriptions and not text:
        log.info("Descriptions add no entities, as the model was not reranked with an `encoder`.")

    if reranker:
        if text:
            vectors, text_counts = text.vectors.extended(labels, settings.device, reporter)
            text, counts = TextModel(vectors, text.head), counts | text_counts
        rules = reranker.rules.for_more_entities(first_new, len(labels.entities))
        reranker = replace(reranker, rules=rules, text=text)
    texts = text.vectors if text else None
    untrained = without_facts[~texts.has_text[without_facts]] if texts else without_facts
    if len(untrained):
        log.warning(
            f"{len(untrained):,} new entities, such as {labels.entities[int(untrained[0])]!r}, are "
            "only in held-out facts. Their embeddings are random, and so are their answers."
        )
    weights = extended_weights(model, labels, new_facts, fact_weights, texts, settings, reporter)
    metrics = prefixed("extend", counts)
    return replace(grown, weights=weights, labels=labels, reranker=reranker, metrics=metrics)


def _reading_settings(settings: ExtendSettings) -> PrepareSettings:
    """Return the settings for the facts. The files about their entities are read later."""
    later = {"names", "descriptions", "types", "type_separator"}
    shared = set(PrepareSettings.model_fields) & set(ExtendSettings.model_fields) - later
    return PrepareSettings(**{key: getattr(settings, key) for key in shared})


def _with_facts_of(model: TrainedModel, graph: Graph) -> tuple[TrainedModel, Floats]:
    """Return the model with the graph's labels and facts, and each new fact's weight in the loss.

    The last of `learnt` are the new facts. A fact that the model already has stays what it was,
    learnt or held out. So the whole of an updated file gives the same facts as its new rows.
    """
    relation_ids = new_labels.relation_ids(model.labels, graph.labels)
    labels, entity_ids = new_labels.with_entities_of(model.labels, graph.labels)
    symmetric = [labels.relation(name) for name in model.symmetric]

    def unknown(triples: Triples) -> tuple[Triples, Ids]:
        """Return the facts that the model lacks, in its ids, and the row that each comes from."""
        triples = renumber(triples, entity_ids, relation_ids)
        both_ways = np.flatnonzero(np.isin(triples[:, 1], symmetric))
        rows = np.concatenate([np.arange(len(triples)), both_ways])
        triples = np.concatenate([triples, triples[both_ways, ::-1]])
        is_new = ~is_among(triples, *model.facts)
        return triples[is_new], rows[is_new]

    (train, rows), (valid, _), (test, _) = (unknown(graph.split(name)) for name in SPLITS)
    weights = np.ones(len(train), np.float32)
    if graph.triple_weights is not None:
        weights[:] = graph.triple_weights[rows].astype(np.float64) / typical_weight(graph)
    kept = distinct_rows(train, weights)
    valid, test = (part[~is_among(part, train)] for part in (valid, test))
    false_facts = still_false(model.false_facts, train, valid, test)
    for name, triples in graph.false_facts.items():
        earlier = false_facts.get(name, train[:0])
        false_facts[name] = distinct(np.concatenate([earlier, unknown(triples)[0]]))
    grown = replace(
        model,
        labels=labels,
        learnt=[*model.learnt, train[kept]],
        extended_facts=model.extended_facts + len(kept),
        held_out=distinct(np.concatenate([model.held_out, valid, test])),
        false_facts=false_facts,
    )
    return grown, weights[kept]
