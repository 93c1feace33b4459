"""The ranker: a small network that scores each candidate from its features.

It is trained with a softmax over each query's candidates, as in Cao et al. (2007), "Learning to
Rank: From Pairwise Approach to Listwise Approach". The softmax has one more class, with the score
0, for an answer that is none of the candidates.

The validation queries are divided into folds, and one network is trained without each fold. A new
query gets the mean of all the networks. A validation query gets the one that never saw it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from embedlab.io.weight_files import read_weights, write_weights
from embedlab.jit.compiler import Floats, Ids
from embedlab.kge.data.triples import Mask
from embedlab.kge.reranking.features import FEATURES
from embedlab.numeric.precision import float32_by_default
from embedlab.reporter import Reporter

FOLDS = 4
ALL_FOLDS = -1
"""A query with this in place of its fold is scored by all the networks."""
_WIDTH = 64
_EPOCHS, _MAX_STEPS, _BATCH_QUERIES = 10, 1500, 64
_LEARNING_RATE, _WEIGHT_DECAY = 0.005, 1.0
_MISSED_WEIGHT = 0.3
"""The loss gives this weight to a query having an answer that is none of its candidates."""
_EMBEDDING = FEATURES.index("score_below_best")
_BLENDED = (
    "score_below_best",
    "text_score_below_best",
    "reverse_text_score_below_best",
    "text_similarity_to_query",
    "text_similarity_of_peers",
)
"""With texts, the networks start from a weighted sum of these, and not from the embedding alone.

A small graph has too few validation queries for a network to find out how much its texts say.
"""
_BLEND_QUERIES = 2000


class LearntRanker(nn.Module):
    """One network for each fold, and the scales of their inputs."""

    mean: Tensor
    deviation: Tensor
    temperature: Tensor
    """The factor that makes the embedding's scores logits. Each network only adds to those."""
    blend: Tensor
    """The further weights [folds, features] of `_BLENDED`. A ranker without texts has none."""

    @float32_by_default()
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        inputs = 2 * len(names)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.networks = nn.ModuleList(_network(inputs) for _ in range(FOLDS))
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("deviation", torch.ones(inputs))
        self.register_buffer("temperature", torch.ones(()))
        has_texts = set(_BLENDED) <= set(names)
        self._blended = [names.index(name) for name in _BLENDED] if has_texts else []
        self.register_buffer("blend", torch.zeros(FOLDS, len(self._blended)), persistent=has_texts)

    def fit(
        self,
        features: Floats,
        is_candidate: Mask,
        is_answer: Mask,
        has_other_answer: Mask,
        folds: Ids,
        temperature: float,
        reporter: Reporter,
    ) -> None:
        """Train on `features` [queries, n, features], with the two masks [queries, n].

        `has_other_answer` [queries] marks those with an answer that is not among the candidates.
        """
        raw = torch.from_numpy(features)
        sample = _with_logarithms(raw[torch.from_numpy(is_candidate)][:: 1 + len(raw) // 2000])
        self.mean, self.deviation = sample.mean(0), sample.std(0, correction=0).clamp(min=1e-6)
        self.temperature.fill_(temperature)
        inputs = torch.cat([self._inputs(block) for block in raw.split(1024)])
        # The last column is the class of the answers that are not among the candidates.
        answers = torch.from_numpy(
            np.column_stack([is_answer, _MISSED_WEIGHT * has_other_answer])
        ).float()
        is_wrong = torch.from_numpy(np.column_stack([is_candidate & ~is_answer, ~has_other_answer]))
        generator = torch.Generator().manual_seed(0)
        for fold, network in enumerate(self.networks):
            queries = torch.from_numpy(np.flatnonzero(folds != fold))
            logits = self.temperature * raw[..., _EMBEDDING]
            if self._blended:
                some = queries[:: 1 + len(queries) // _BLEND_QUERIES]
                self.blend[fold] = self._fit_blend(raw[some], answers[some], is_wrong[some])
                logits += raw[..., self._blended] @ self.blend[fold]
            orders = (torch.randperm(len(queries), generator=generator) for _ in range(_EPOCHS))
            batches = torch.cat([queries[order] for order in orders]).split(_BATCH_QUERIES)
            batches = batches[:_MAX_STEPS]
            optimiser = torch.optim.AdamW(
                network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True
            )
            for step, batch in enumerate(batches):
                done = (step + 0.5) / len(batches)
                optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(done / 0.1, 1 - done)
                with torch.enable_grad():
                    scores = logits[batch] + network(inputs[batch])[..., 0]
                    _loss(scores, answers[batch], is_wrong[batch]).backward()
                optimiser.step()
                optimiser.zero_grad()
            reporter.progress("fitting the ranker", fold + 1, FOLDS)

    @torch.no_grad()
    def scores(self, features: Floats, folds: Ids) -> Floats:
        """Score `features` [queries, n, features]. `folds` [queries] may hold `ALL_FOLDS`."""
        raw = torch.from_numpy(features)
        scores = self.temperature * raw[..., _EMBEDDING]
        to_blend = raw[..., self._blended]
        for start in range(0, len(raw), 256):
            inputs, own_folds = self._inputs(raw[start : start + 256]), folds[start : start + 256]
            for fold, network in enumerate(self.networks):
                weights = np.where(own_folds == ALL_FOLDS, 1 / FOLDS, own_folds == fold)
                rows = np.flatnonzero(weights)
                factors = torch.from_numpy(weights[rows, None].astype(np.float32))
                blended = to_blend[start + rows] @ self.blend[fold]
                scores[start + rows] += factors * (network(inputs[rows])[..., 0] + blended)
        return scores.numpy()

    def _fit_blend(self, features: Tensor, answers: Tensor, is_wrong: Tensor) -> Tensor:
        """Return the weights that order the candidates best, under a weak prior of zero."""
        units = self.deviation[self._blended]
        scaled = features[..., self._blended] / units
        start = self.temperature * features[..., _EMBEDDING]
        weights = torch.zeros_like(units, requires_grad=True)
        optimiser = torch.optim.LBFGS([weights], max_iter=30, line_search_fn="strong_wolfe")
        # Only the order matters here, so the class of the missed answers is left out.
        answers, is_wrong = answers.clone(), is_wrong.clone()
        answers[:, -1], is_wrong[:, -1] = 0, False

        def loss() -> Tensor:
            optimiser.zero_grad()
            prior = weights.square().sum() / (2 * _BATCH_QUERIES)
            value = _loss(start + scaled @ weights, answers, is_wrong) + prior
            value.backward()
            return value

        optimiser.step(loss)
        return weights.detach() / units

    def _inputs(self, features: Tensor) -> Tensor:
        return ((_with_logarithms(features) - self.mean) / self.deviation).clamp_(-8, 8)

    def save(self, path: Path) -> None:
        """Write the networks as a safetensors file."""
        write_weights(path, self)

    @classmethod
    def load(cls, path: Path, names: Sequence[str]) -> Self:
        """Read the file that `save` wrote."""
        ranker = cls(names)
        read_weights(path, ranker, "ranker")
        return ranker


def _network(inputs: int) -> nn.Module:
    """Return a network whose output starts at zero, which leaves the embedding's order."""
    output = nn.Linear(_WIDTH // 2, 1)
    nn.init.zeros_(output.weight)
    hidden = nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH // 2), nn.ReLU()
    return nn.Sequential(*hidden, output)


def _with_logarithms(features: Tensor) -> Tensor:
    """Append a signed logarithm of each feature, since counts and confidences span decades."""
    return torch.cat([features, features.sign() * (500 * features.abs()).log1p()], dim=-1)


def _loss(scores: Tensor, answers: Tensor, is_wrong: Tensor) -> Tensor:
    """Return the cross-entropy of each answer against its query's wrong candidates.

    `scores` is [queries, n]. `answers` and `is_wrong` have one more column, whose score is 0.
    """
    scores = nn.functional.pad(scores, (0, 1))
    wrong = scores.masked_fill(~is_wrong, -1e9).logsumexp(1, keepdim=True)
    return (answers * nn.functional.softplus(wrong - scores)).sum() / _BATCH_QUERIES
