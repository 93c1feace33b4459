"""Mine a graph's rules, fit a ranker on its validation queries, and keep it only if it helps."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from embedlab.encoders.encoder import Encoder
from embedlab.errors import EmbedlabError
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.graph import SPLITS, Graph, still_false
from embedlab.kge.data.triples import Mask, Triples, distinct, is_among
from embedlab.kge.engines import engine_for
from embedlab.kge.evaluation.evaluate import refuse_unknown
from embedlab.kge.models.base import Side
from embedlab.kge.prediction.known_facts import KnownFacts
from embedlab.kge.prediction.scoring import Scorer, split_into_blocks
from embedlab.kge.prediction.shortlister import Shortlister
from embedlab.kge.prediction.shortlists import EMPTY, EntityQueries, Shortlists, find_shortlists
from embedlab.kge.probabilities.calibrate import calibrate, fit_temperature
from embedlab.kge.reranking.features import Pools, feature_names
from embedlab.kge.reranking.ranker import LearntRanker
from embedlab.kge.reranking.reranker import BLOCK_QUERIES, Reranker, folds_of
from embedlab.kge.rules.rule_set import RuleSet
from embedlab.kge.settings import RerankSettings
from embedlab.kge.text.model import TextModel
from embedlab.kge.text.training import train_head
from embedlab.kge.text.vectors import TextVectors
from embedlab.kge.trained import TrainedModel
from embedlab.reporter import SILENT, Metrics, Reporter, prefixed

log = logging.getLogger(__name__)

_MIN_QUERIES = 20
_STANDARD_ERRORS = 1.645
"""The ranker's gain must exceed this many standard errors, which is a one-sided test at 5%."""
_IMPORTANCE_QUERIES = 1000
_FEW_LINKED = 0.02
"""Below this share of linked training facts, a relation has too few to be judged by itself."""


def rerank(
    model: TrainedModel,
    graph: Graph,
    settings: RerankSettings | None = None,
    *,
    reporter: Reporter = SILENT,
) -> TrainedModel:
    """Return `model` with rules from the training split, a ranker, and new probabilities.

    With the setting `encoder`, the entities' descriptions or names are evidence too. A model that
    already has an encoder keeps it.

    The ranker is fitted on the validation split, and kept only if it beats the embedding in
    cross-validation. The test split is never looked at. The result's `metrics` say what was mined,
    whether the ranker was kept, and how important each feature is to it.
    """
    settings = settings or RerankSettings()
    model, valid = _with_facts_of(model, graph)
    known = model.knowing(model.learnt)
    text, counts = _text_model(model, known, settings, reporter)
    rules = RuleSet.mine(known.adjacency, settings.budget, reporter=reporter)
    scorer = Scorer(engine_for(model.weights, None))
    reranker = Reranker(rules, text, None, _holds_out_links(known, valid), valid)
    metrics: Metrics = {
        "rerank/path_rules": int(np.count_nonzero(rules.paths.hits)),
        "rerank/constant_rules": len(rules.constants.rows),
        **prefixed("rerank", counts),
    }
    queries = EntityQueries.answered_by(valid).sample(settings.max_queries)
    lists = find_shortlists(scorer, known, queries)
    if queries.size < _MIN_QUERIES:
        log.warning(
            f"The embedding's order is kept, since a ranker needs {_MIN_QUERIES} validation "
            f"queries and there are {queries.size}. Raise `valid_share`, and train again."
        )
    else:
        trial = _Trial.of(scorer, reranker, known, lists, valid, reporter)
        fitted = trial.fit(reranker, reporter)
        scores = fitted.scores(trial.pools, trial.folds)
        gain, error = trial.gain(scores)
        metrics |= {"rerank/gain": gain, "rerank/gain_standard_error": error}
        if gain > _STANDARD_ERRORS * error:
            reranker = fitted
            lists = Shortlists(queries, trial.pools.candidates, scores, lists.known_counts)
            metrics |= trial.importances(fitted)
        else:
            log.warning(
                "The embedding's order is kept, since the ranker did not clearly beat it in "
                f"cross-validation (MRR {gain:+.4f} ± {error:.4f}). The rules still give reasons."
            )
    metrics["rerank/ranker_kept"] = int(reranker.ranker is not None)
    calibration = calibrate(Shortlister(scorer, known, reranker), valid, model.false_facts, lists)
    if calibration is None and model.reranker is None:
        calibration = model.calibration  # The scores are still the embedding's, so it still holds.
    return replace(model, reranker=reranker, calibration=calibration, metrics=metrics)


def _text_model(
    model: TrainedModel, known: KnownFacts, settings: RerankSettings, reporter: Reporter
) -> tuple[TextModel | None, Metrics]:
    """Encode the entities' texts and train a head on them, if there is an encoder."""
    if settings.encoder:
        encoder = Encoder.open(settings.encoder, prompt=settings.prompt)
    elif model.texts:
        encoder = model.texts.encoder
    else:
        return None, {}
    vectors, counts = TextVectors.of(known.labels, encoder, settings.device, reporter)
    return TextModel(vectors, train_head(vectors.matrix, known.adjacency, reporter)), counts


def _with_facts_of(model: TrainedModel, graph: Graph) -> tuple[TrainedModel, Triples]:
    """Return the model with the graph's facts, and the validation triples that are new to it."""
    labels = model.labels.with_types_of(graph.labels).with_texts_of(graph.labels)
    splits = {name: labels.translated(graph.split(name), graph.labels) for name in SPLITS}
    for name, triples in splits.items():
        refuse_unknown(graph.split(name), triples, graph.labels, name)
    train, valid = splits["train"], splits["valid"]
    learnt = [*model.learnt, train[~is_among(train, *model.learnt)]]
    held_out = distinct(np.concatenate([model.held_out, valid, splits["test"]]))
    false_facts = still_false(model.false_facts, *splits.values())
    for name, triples in graph.false_facts.items():
        translated = labels.translated(triples, graph.labels)
        false_facts[name] = translated[(translated >= 0).all(axis=1)]
    unseen = valid[~is_among(valid, *model.trained_on)]
    if len(unseen) < len(valid) / 2:
        raise EmbedlabError(
            "the model was trained on most of this graph's validation triples, so they cannot "
            "show where it errs. Give the graph, and the settings, that it was trained with."
        )
    held_out = held_out[~is_among(held_out, *learnt)]
    return replace(
        model, labels=labels, learnt=learnt, held_out=held_out, false_facts=false_facts
    ), unseen


def _holds_out_links(known: KnownFacts, valid: Triples) -> Mask:
    """Return, for each relation, whether `valid` has a fair share of facts with linked entities.

    A fact's entities are linked if another fact joins them. A relation that hardly has such facts
    goes by the graph as a whole.
    """
    relations = len(known.labels.relations)

    def linked_shares(triples: Triples) -> tuple[Floats, float]:
        queries = EntityQueries.asking(triples, Side.TAIL)
        is_linked = known.adjacency.are_linked(*queries, triples[:, 2].astype(np.int64))
        counts = np.bincount(triples[:, 1], minlength=relations).clip(min=1)
        shares = np.bincount(triples[:, 1], is_linked, relations) / counts
        return shares.astype(np.float32), float(is_linked.sum() / max(len(triples), 1))

    train = np.concatenate([part[:: 1 + len(part) // 10**6] for part in known.parts])
    (held_out, all_held_out), (usual, all_usual) = linked_shares(valid), linked_shares(train)
    return np.where(usual < _FEW_LINKED, all_held_out > all_usual / 2, held_out > usual / 2)


@dataclass(frozen=True)
class _Trial:
    """The validation queries, with their candidates and their right answers."""

    pools: Pools
    is_answer: Mask
    """Which candidates are validation facts, [queries, n]."""
    answer_counts: Ids
    """The number of validation facts that answer each query, [queries]."""
    folds: Ids

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        reranker: Reranker,
        known: KnownFacts,
        lists: Shortlists,
        valid: Triples,
        reporter: Reporter,
    ) -> "_Trial":
        queries, parts = lists.queries, []
        for part in split_into_blocks(np.arange(queries.size), BLOCK_QUERIES):
            parts.append(reranker.describe(scorer, known, lists.take(part)))
            reporter.progress("applying rules", int(part[-1]) + 1, queries.size)
        pools = Pools.joined(parts)
        keys = np.sort(np.concatenate([EntityQueries.asking(valid, side).keys for side in Side]))
        counts = keys.searchsorted(queries.keys, "right") - keys.searchsorted(queries.keys)
        return cls(pools, queries.are_among(pools.candidates, [valid]), counts, folds_of(queries))

    def fit(self, reranker: Reranker, reporter: Reporter) -> Reranker:
        """Return `reranker` with a ranker that is fitted on these queries."""
        pools, ranker = self.pools, LearntRanker(feature_names(reranker.text))
        is_shown = (pools.candidates != EMPTY) & ~pools.is_linked
        if is_shown.any():
            missed = self.answer_counts > self.is_answer.sum(axis=1)
            scores = np.where(is_shown, pools.embedding_scores, -np.inf)
            is_answer = self.is_answer & is_shown
            temperature = fit_temperature(scores, is_answer)
            ranker.fit(
                pools.features, is_shown, is_answer, missed, self.folds, temperature, reporter
            )
        return replace(reranker, ranker=ranker)

    def gain(self, scores: Floats) -> tuple[float, float]:
        """Return the gain in MRR of `scores` over the embedding's, and its standard error."""
        gains = self._reciprocal_ranks(scores) - self._reciprocal_ranks(self.pools.embedding_scores)
        total = self.answer_counts.sum()
        gain = gains.sum() / total
        return float(gain), float(np.linalg.norm(gains - gain * self.answer_counts) / total)

    def importances(self, reranker: Reranker) -> Metrics:
        """Return the MRR that is lost when each feature is shuffled among the candidates.

        This is the permutation importance of Breiman (2001), "Random Forests".
        """
        generator = np.random.default_rng(0)
        chosen = generator.permutation(len(self.folds))[:_IMPORTANCE_QUERIES]
        trial = _Trial(
            self.pools.take(chosen),
            self.is_answer[chosen],
            self.answer_counts[chosen],
            self.folds[chosen],
        )
        features, is_candidate = trial.pools.features, trial.pools.candidates != EMPTY
        whole, _ = trial.gain(reranker.scores(trial.pools, trial.folds))
        losses = {}
        for index, name in enumerate(feature_names(reranker.text)):
            values = features[is_candidate, index]
            features[is_candidate, index] = generator.permutation(values)
            shuffled, _ = trial.gain(reranker.scores(trial.pools, trial.folds))
            features[is_candidate, index] = values
            losses[f"importance/{name}"] = whole - shuffled
        return losses

    def _reciprocal_ranks(self, scores: Floats) -> Floats:
        """Return the sum [queries] of the reciprocal ranks of the answers among the candidates."""
        queries, places = np.nonzero(self.is_answer)
        wrong, own = (
            np.where(self.is_answer, -np.inf, scores)[queries],
            scores[queries, places, None],
        )
        ranks = 1 + (wrong > own).sum(axis=1) + (wrong == own).sum(axis=1) / 2
        return np.bincount(queries, 1 / ranks, len(scores)).astype(np.float32)
