"""Build a `Graph` from numbered facts: deduplicate them, split them, and attach the rest."""

from functools import cache

import numpy as np

from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import Names
from embedlab.io.profile import Profile
from embedlab.io.splits import content_hashes
from embedlab.kge.data.details.text_files import with_text_files
from embedlab.kge.data.graph import SPLITS, Graph
from embedlab.kge.data.labels import Labels
from embedlab.kge.data.settings import PrepareSettings
from embedlab.kge.data.splits.date_splits import split_by_date
from embedlab.kge.data.splits.fact_arrays import FactArrays
from embedlab.kge.data.splits.false_facts import (
    FalseFacts,
    assign_splits,
    remove_contradictions,
    tidy,
)
from embedlab.kge.data.splits.hashing import (
    Hashes,
    Shares,
    choose_held_out,
    eligible_triples,
    split_by_hash,
)
from embedlab.kge.data.triples import Mask, Triples, blocks_of, renumber

_SPLIT_SETTINGS = (
    *("holdout_relations", "valid_share", "test_share"),
    *("split_by", "valid_from", "test_from"),
)
"""These settings apply only to a source that has no splits of its own."""


def build_graph(
    labels: Labels,
    facts: dict[str, FactArrays],
    settings: PrepareSettings,
    profile: Profile,
    *,
    false_facts: FalseFacts | None = None,
    numbered: bool = False,
    unprefixed: Names | None = None,
) -> Graph:
    """Return the graph of `facts`, which are listed by split. If there is only `train`, split it.

    `facts` is emptied, so that its arrays can be freed. In `false_facts`, -1 is an unknown label.
    `numbered` says that the ids come from id maps, and must not change. `unprefixed` holds the
    entities' labels without their namespaces. A split hashes those, so that user 7's facts stay in
    their splits when an item 7 is added to the data.
    """
    drawn = set(facts) == {"train"}
    for key in _SPLIT_SETTINGS:
        if not drawn and getattr(settings, key) is not None:
            raise EmbedlabError(f"the splits are given, so `{key}` cannot apply.")
    labels = with_text_files(labels, settings, profile)
    symmetric = sorted({labels.relation(name) for name in settings.symmetric or []})
    splits = {name: _deduplicated(facts.pop(name), profile) for name in list(facts)}
    false = tidy(false_facts or {}, symmetric, profile)
    # Entities and relations are dropped at the end if they occur only in these triples.
    doubtful = [*false.values()]
    remove_contradictions(splits, false, labels, profile)
    if not len(splits["train"].triples):
        raise EmbedlabError("found no true facts to train on.")

    @cache
    def entity_hashes() -> Hashes:
        return content_hashes(unprefixed or labels.entities, settings.split_seed)

    shares, holdout = None, None
    if settings.holdout_relations is not None:
        holdout = [labels.relation(name) for name in settings.holdout_relations]
    if settings.splits_by_date:
        # A symmetric fact dates from the first time that it is stated, in either direction.
        whole = splits.pop("train").with_reverses(symmetric)
        doubtful.append(whole.triples)
        splits = split_by_date(whole, holdout, settings, profile)
    else:
        if drawn:
            splits, shares = _draw(splits.pop("train"), holdout, entity_hashes(), settings)
        splits = {name: split.with_reverses(symmetric) for name, split in splits.items()}
    true = [
        splits[name].triples if name in splits else np.empty((0, 3), np.int32) for name in SPLITS
    ]

    def draw_false(triples: Triples) -> tuple[Mask, Mask]:
        _, valid_share, test_share = (len(split) / sum(map(len, true)) for split in true)
        return split_by_hash(triples, entity_hashes(), shares or Shares(valid_share, test_share))

    false_splits = assign_splits(false, true, draw_false, profile)
    symmetric_labels = [labels.relations[relation] for relation in symmetric]
    if doubtful and not numbered:
        labels = _drop_unused(labels, true, doubtful, [*true, *false_splits.values()], profile)
    train, valid, test = true
    return Graph(
        labels,
        train,
        valid,
        test,
        splits["train"].weights,
        numbered=numbered,
        drawn=drawn,
        symmetric=[name for name in symmetric_labels if name in labels.relations],
        false_facts=false_splits,
        profile=profile,
    )


def _deduplicated(facts: FactArrays, profile: Profile) -> FactArrays:
    distinct = facts.deduplicated()
    repeats = len(facts.triples) - len(distinct.triples)
    profile.add_change(repeats, "rows were merged, because they repeat a fact")
    return distinct


def _draw(
    facts: FactArrays, holdout: list[int] | None, entity_hashes: Hashes, settings: PrepareSettings
) -> tuple[dict[str, FactArrays], Shares]:
    """Split `facts` by a hash, and return the splits with the shares that were aimed at."""
    eligible = eligible_triples(facts.triples, holdout)
    shares = Shares.of(settings, int(eligible.sum()))
    valid, test = choose_held_out(facts.triples, eligible, entity_hashes, shares)
    masks = zip(SPLITS, (~(valid | test), valid, test), strict=True)
    return {name: facts.select(rows) for name, rows in masks}, shares


def _drop_unused(
    labels: Labels,
    true: list[Triples],
    doubtful: list[Triples],
    stored: list[Triples],
    profile: Profile,
) -> Labels:
    """Drop the labels that occur in `doubtful` but not in `true`, and renumber `stored` in place.

    Their embeddings would never be trained, and would only add noise to every ranking.
    """
    entities, relations = np.ones(len(labels.entities), bool), np.ones(len(labels.relations), bool)
    for parts, keep in ((doubtful, False), (true, True)):
        for block in blocks_of(parts):
            entities[block[:, ::2]] = keep
            relations[block[:, 1]] = keep
    if entities.all() and relations.all():
        return labels
    for kind, kept in (("entities", entities), ("relations", relations)):
        phrase = f"{kind} were left out, because none of the facts that remain has them"
        profile.add_change(int((~kept).sum()), phrase)
    new_ids = [kept.cumsum(dtype=np.int32) - 1 for kept in (entities, relations)]
    for block in blocks_of(stored):
        block[:] = renumber(block, *new_ids)
    return labels.subset(entities, relations)
