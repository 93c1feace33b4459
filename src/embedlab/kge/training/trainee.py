"""What the shared epoch loop needs of a graph model: epochs, validation and checkpoint state."""

from collections.abc import Generator, Mapping
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from embedlab.kge.data.graph import Graph
from embedlab.kge.data.triples import Triples
from embedlab.kge.engines import engine_for
from embedlab.kge.evaluation.ranking import Ranker, draw_candidates, draw_triples
from embedlab.kge.prediction.scoring import Scorer
from embedlab.kge.settings import ResolvedSettings
from embedlab.kge.training.hogwild import Workers
from embedlab.kge.training.sampling import Sampler
from embedlab.kge.training.step import Trainer
from embedlab.numeric.tensors import copy_into, pieces, scratch_like
from embedlab.reporter import Metrics
from embedlab.training.loop import Work

SHARDED = ("entities", "entities_sums")
"""The names of the checkpoint tensors of which each rank holds only its own rows."""


def validation_score(metrics: Mapping[str, float]) -> float | None:
    """Return the validation MRR among an epoch's metrics, if the epoch was validated."""
    return next((metrics[name] for name in metrics if name.startswith("valid_sample")), None)


class GraphTrainee:
    """The `Trainee` that `training.loop.fit` drives. It keeps the weights' running average.

    `valid` holds the triples to validate on. `retracted` are filtered out with the graph's facts.
    `folder` takes the averaged table if it is large.
    """

    unit = "triples"

    def __init__(
        self,
        trainer: Trainer | Workers,
        sampler: Sampler,
        graph: Graph,
        valid: Triples,
        retracted: Triples,
        settings: ResolvedSettings,
        folder: Path,
    ) -> None:
        self._trainer, self._averaging, self._engine = trainer, settings.averaging, settings.engine
        self.examples_per_epoch = sampler.examples
        self._batch_groups = sampler.batch_groups
        self._progress = torch.tensor([0, 1])
        """The finished part of the current epoch, as a numerator and a denominator."""
        self.result = trainer.weights
        """The weights that are validated and saved: the running average, if there is one."""
        if settings.averaging:
            copies = (
                copy_into(scratch_like(t, folder), t) for t in trainer.weights.tensors().values()
            )
            self.result = trainer.weights.with_tensors(*copies)
        self.sent_bytes = self.trained_examples = 0
        """The bytes that this rank has sent in training steps, and the examples in those steps."""
        self._facts = [graph.train, graph.valid, graph.test, retracted]
        self._valid_sample = draw_triples(valid, settings.validation_triples)
        entities = len(graph.labels.entities)
        # Each update passes over the whole table, so it waits until training has done as much.
        passes = min(max(sampler.examples // entities, 1), sampler.batch_groups)
        self._averages_per_epoch = passes if settings.averaging else 0
        self._candidates, metric_suffix = draw_candidates(
            entities, None, settings.sample_candidates
        )
        self._metric = f"valid_sample{metric_suffix}/mrr"

    def train_epoch(self, epoch: int) -> Generator[Work, None, None]:
        """Train for the rest of `epoch`, and yield the loss after each group of batches."""
        group, total = self._trainer.weights.group, self._batch_groups
        sent_before, per_epoch = group.sent_bytes, self._averages_per_epoch
        first = int(total * self._progress[0] // self._progress[1])
        averaged = first * per_epoch // total
        try:
            with closing(self._trainer.train(epoch, range(first, total))) as results:
                for done, work in enumerate(results, start=first + 1):
                    self.trained_examples += work.examples
                    self._progress.copy_(torch.tensor([done, total]))
                    if done * per_epoch // total > averaged:
                        self._update_average((epoch - 1) * per_epoch + averaged)
                        averaged += 1
                    yield work._replace(resumable=done < total)
        finally:
            self._progress[0] = 0
            self.sent_bytes += group.sent_bytes - sent_before
            if averaged < per_epoch:  # The time ran out within the epoch.
                self._update_average((epoch - 1) * per_epoch + averaged)

    def _update_average(self, earlier_updates: int) -> None:
        """Move the running average towards the current weights.

        This is the polynomial-decay averaging of Shamir and Zhang, 2013, "Stochastic Gradient
        Descent for Non-smooth Optimization: Convergence Results and Optimal Averaging Schemes".
        """
        rate = 1 / (1 + self._averaging * earlier_updates)
        for name, tensor in self._trainer.weights.tensors().items():
            for average, current in pieces(self.result.tensors()[name], tensor):
                average.lerp_(current.to(average.device), rate)

    def validate(self) -> tuple[float | None, Metrics]:
        """Return the filtered MRR on the validation sample, as a score and as a metric to log."""
        if not len(self._valid_sample):
            return None, {}
        weights = self.result.computed_on(self._trainer.weights.relations.device)
        ranker = Ranker(Scorer(engine_for(weights, self._engine)), self._facts, self._candidates)
        mrr = ranker.rank(self._valid_sample).metrics()["mrr"]
        return mrr, {self._metric: mrr}

    def weights(self) -> Mapping[str, Tensor]:
        """Return the tensors that are validated and saved."""
        return self.result.tensors()

    def state(self) -> Mapping[str, Tensor]:
        """Return the other tensors that a checkpoint needs, under the names that it stores."""
        accumulators = {f"{name}_sums": tensor for name, tensor in self._trainer.state.items()}
        unaveraged = self._trainer.weights.tensors() if self._averaging else {}
        return accumulators | unaveraged | {"place": self._progress}
