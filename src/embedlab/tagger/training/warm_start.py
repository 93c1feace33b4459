"""Warm starts: carry what an earlier tagger knows over to one with more words and labels."""

import logging
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from embedlab.tagger.data.entities import bio_labels
from embedlab.tagger.data.vocabulary import Vocabulary
from embedlab.tagger.decoding.lemmatiser import Lemmatiser
from embedlab.tagger.decoding.trees import roots_first
from embedlab.tagger.model.features import SLOTS
from embedlab.tagger.trained import Tagger

log = logging.getLogger(__name__)

_NEW_LABEL_BIAS = -4.0
"""A new label starts as an unlikely one, so the first predictions are the earlier tagger's."""

_Labels = Mapping[str, Sequence[str]]


def merged_labels(earlier: Tagger, labels: _Labels) -> dict[str, list[str]]:
    """Return each layer's `labels`, together with those that `earlier` has for it."""
    merged = {}
    for layer, new in labels.items():
        merged[layer] = list(dict.fromkeys([*earlier.labels.get(layer, ()), *new]))
    if "deprel" in merged:
        merged["deprel"] = roots_first(merged["deprel"])
    if "ner" in merged:
        merged["ner"] = bio_labels(merged["ner"])
        if absent := sorted({tag[2:] for tag in set(merged["ner"]) - set(labels["ner"])}):
            log.warning(
                f"This corpus has no {', '.join(absent)}, so the tagger will unlearn that. To keep "
                "it, train on the earlier corpus too, and mark every type in both."
            )
    return merged


def merged_vocabulary(earlier: Tagger, new: Vocabulary) -> Vocabulary:
    """Return the `new` words, followed by those that only `earlier` was trained on."""
    known = set(new.words)
    kept = [index for index, word in enumerate(earlier.words) if word not in known]
    tags = {}
    for layer, row in new.tags.items():
        old = earlier.word_tags.get(layer)
        tags[layer] = [*row, *(old[index] if old else None for index in kept)]
    return Vocabulary([*new.words, *(earlier.words[index] for index in kept)], tags)


def merged_lemmatiser(earlier: Lemmatiser, new: Lemmatiser) -> Lemmatiser:
    """Return the tables of both. Where they disagree about a word, the `new` one wins."""
    known = {
        tag: {*earlier.known.get(tag, ()), *new.known.get(tag, ())}
        for tag in {**earlier.known, **new.known}
    }
    return Lemmatiser({**earlier.irregular, **new.irregular}, known)


@torch.no_grad()
def copy_weights(earlier: Tagger, tagger: Tagger, words: Iterable[str]) -> None:
    """Set the weights of `tagger`, so that it starts by tagging as `earlier` does.

    `words` are those that brought in its new features.
    """
    # The old features come first. A new one starts as the unknown feature that stood in for it, or
    # as the mean of those if it fills several slots.
    words, known = list(words), len(earlier.features)
    old_table = earlier.table[:known].to(tagger.table.device)
    tagger.table[:known] = old_table
    ids = np.stack([each.features.ids(words)[:, :SLOTS].ravel() for each in (tagger, earlier)])
    pairs = np.unique(ids[:, ids[0] >= known], axis=1).astype(np.int64)
    rows, sources = torch.from_numpy(pairs).to(old_table.device)
    shares = old_table[sources] / rows.bincount()[rows, None]
    tagger.table.index_fill_(0, rows, 0).index_add_(0, rows, shares)

    old, new = earlier.network, tagger.network
    for name in ("norm", "lstms"):
        getattr(new, name).load_state_dict(getattr(old, name).state_dict())
    old_outputs, new_outputs = _output_names(earlier), _output_names(tagger)
    _copy_rows(old.output, new.output, old_outputs, new_outputs, _NEW_LABEL_BIAS)
    if old.biaffine and new.biaffine:
        new.biaffine.root.copy_(old.biaffine.root)
        new.biaffine.query.load_state_dict(old.biaffine.query.state_dict())
        before, after = (_named("deprel", each.labels["deprel"]) for each in (earlier, tagger))
        _copy_rows(old.biaffine.relation, new.biaffine.relation, before, after, _NEW_LABEL_BIAS)
    if earlier.encoder and tagger.encoder:
        inputs = _named("embedding", range(tagger.table.shape[1]))
        heads = earlier.encoder.head, tagger.encoder.head
        _copy_rows(*heads, inputs + old_outputs, inputs + new_outputs, 0)


_Row = tuple[str, object]
"""What one output of a linear layer stands for: a layer of annotation, and one of its labels."""


def _named(layer: str, labels: Iterable[object]) -> list[_Row]:
    return [(layer, label) for label in labels]


def _output_names(tagger: Tagger) -> list[_Row]:
    layers = [layer for layer in tagger.labels if layer != "deprel"]
    names = [row for layer in layers for row in _named(layer, tagger.labels[layer])]
    return names + _named("parser", range(tagger.network.output.out_features - len(names)))


def _copy_rows(
    old: nn.Linear, new: nn.Linear, old_rows: list[_Row], new_rows: list[_Row], bias: float
) -> None:
    """Copy the outputs that both have. A new label of an old layer gets only `bias`."""
    sources, old_layers = {row: n for n, row in enumerate(old_rows)}, dict(old_rows)
    for index, row in enumerate(new_rows):
        if row in sources:
            new.weight[index], new.bias[index] = old.weight[sources[row]], old.bias[sources[row]]
        elif row[0] in old_layers:
            new.weight[index], new.bias[index] = 0, bias
