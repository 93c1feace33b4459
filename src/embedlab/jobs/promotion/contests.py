"""Score a candidate and an alias's holder on the same held-out data."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from embedlab import kge, tagger
from embedlab.artifacts import kinds
from embedlab.artifacts.paired_scores import bucket_shares, paired_p_value
from embedlab.errors import EmbedlabError
from embedlab.jobs.promotion.settings import PromoteSettings
from embedlab.reporter import Metrics, Reporter
from embedlab.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """Two models' scores on the same examples. The one named `measure` decides."""

    measure: str
    holder: Metrics
    candidate: Metrics
    examples: int
    left_out: int
    """The number of held-out examples that either model was trained on."""
    p_value: float | None = None
    """The chance of so large a difference between two equally good models, where it is known."""


@dataclass(frozen=True)
class Entrants:
    """The local folders of the two models, and the data with the settings that read it."""

    holder: Path
    candidate: Path
    data: Sequence[Path]
    reading: Settings


def _score_graph_models(
    entrants: Entrants, settings: PromoteSettings, reporter: Reporter
) -> Outcome:
    from embedlab.kge.evaluation.head_to_head import head_to_head

    holder, candidate = (
        kge.load(folder, model_class=settings.model_class, frozen=True)
        for folder in (entrants.holder, entrants.candidate)
    )
    graph = kge.read_graph(entrants.data, kge.PrepareSettings.parse(entrants.reading.given()))
    found = head_to_head(holder, candidate, graph, settings, reporter)
    _require_examples(len(found.triples), found.trained)
    if found.new:
        log.info(f"{found.new:,} triples are left out: the holder lacks one of their labels.")
    if lost := int((candidate.labels.entity_ids(holder.labels) < 0).sum()):
        log.warning(f"The candidate lacks {lost:,} of the holder's entities.")
    scores, buckets = [], []
    for ranks in (found.holder, found.candidate):
        hits = {f"hits_at_{k}": float(np.mean(ranks <= k)) for k in (1, 10)}
        scores.append({"mrr": float(np.mean(1 / ranks)), **hits})
        shares = (1 / ranks).sum(axis=1) / ranks.size
        buckets.append(bucket_shares(found.triples.tolist(), shares.tolist()))
    p_value = paired_p_value(*buckets)
    return Outcome("mrr", scores[0], scores[1], len(found.triples), found.trained, p_value)


def _score_taggers(entrants: Entrants, settings: PromoteSettings, reporter: Reporter) -> Outcome:
    from embedlab.tagger.data.overlap import untrained
    from embedlab.tagger.data.prepare import read_held_out
    from embedlab.tagger.evaluation.evaluate import headline_scores
    from embedlab.tagger.settings import ScoreSettings

    models = [tagger.load(folder) for folder in (entrants.holder, entrants.candidate)]
    reading = tagger.PrepareSettings.parse(entrants.reading.given())
    test = read_held_out(entrants.data, reading, whole=False).test
    examples = untrained(test, np.union1d(*(model.trained_hashes for model in models)))
    _require_examples(len(examples), len(test) - len(examples))
    # A user's text goes through the segmenter, so a worse one must count against its tagger.
    raw = any(model.segmenter for model in models)
    holder, found = (headline_scores(model, examples, ScoreSettings(), raw=raw) for model in models)
    if not holder:
        raise EmbedlabError("no test sentence has tags to score the holder's layers by.")
    # A layer that the candidate has lost scores 0. One that it has gained is not compared.
    candidate = {name: found.get(name, 0.0) for name in holder}
    measure = "mean" if len(holder) > 1 else next(iter(holder))
    holder, candidate = ({measure: fmean(each.values())} | each for each in (holder, candidate))
    return Outcome(measure, holder, candidate, len(examples), len(test) - len(examples))


def _require_examples(count: int, trained: int) -> None:
    if not count:
        cause = f" One model or the other was trained on {trained:,} of them." if trained else ""
        raise EmbedlabError(
            f"no test example is left to compare the models on.{cause} Give new data as --data."
        )
    if count < 100:
        log.warning(f"Only {count:,} examples are compared, so luck may decide.")


@dataclass(frozen=True)
class Contest:
    """How two models of one kind are compared."""

    role: str
    """The role of the data among the inputs of the run that trained a model."""
    reading: type[Settings]
    unit: str
    score: Callable[[Entrants, PromoteSettings, Reporter], Outcome]


CONTESTS = {
    kinds.GRAPH_MODEL: Contest("graph", kge.PrepareSettings, "triples", _score_graph_models),
    kinds.TAGGER: Contest("corpus", tagger.PrepareSettings, "sentences", _score_taggers),
}
