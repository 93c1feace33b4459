"""Groups sentences into batches: by word count for tagging, and by similar length for training."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_LENGTH_JITTER = 1.25
"""Lengths are scaled randomly by up to this before sorting, so batches vary by epoch."""

Sentence = TypeVar("Sentence")


def batch_by_words(
    sentences: Iterable[Sentence], max_words: float, size: Callable[[Sentence], int]
) -> Iterator[list[Sentence]]:
    """Yield the sentences in order, in batches of at most `max_words`. A longer one is alone."""
    batch: list[Sentence] = []
    words = 0
    for sentence in sentences:
        if batch and words + size(sentence) > max_words:
            yield batch
            batch, words = [], 0
        batch.append(sentence)
        words += size(sentence)
    if batch:
        yield batch


@dataclass(frozen=True)
class Compounding:
    """A batch-size schedule that starts at `start` and grows by `factor` a step, up to `stop`."""

    start: int
    stop: int
    factor: float

    def __call__(self, step: int) -> int:
        """Return the batch size at `step`, which counts from 0."""
        # Logarithms are compared, because the power would overflow in a long training.
        if step * math.log(self.factor) > math.log(self.stop / self.start) + 1:
            return self.stop
        return min(int(self.start * self.factor**step), self.stop)


def epoch_batches(
    lengths: NDArray[np.int64],
    size_at: Compounding,
    first_step: int,
    rng: np.random.Generator,
    jitter: float = _LENGTH_JITTER,
) -> Iterator[NDArray[np.int64]]:
    """Yield one epoch's batches, as indices into `lengths` [sentences].

    A batch holds sentences of similar length, so it needs little padding. The batch sizes are those
    of the steps from `first_step` on, except that the last batch takes what is left.
    """
    sizes: list[int] = []
    left = len(lengths)
    while left:
        sizes.append(min(size_at(first_step + len(sizes)), left))
        left -= sizes[-1]
    by_length = np.argsort(lengths * rng.uniform(1 / jitter, jitter, len(lengths)), kind="stable")
    # Cut the sorted sentences into batches in a random order of steps, so that sentence length does
    # not follow the step. Then yield the batches in the order of their steps.
    shuffled_steps = rng.permutation(len(sizes))
    batches = np.split(by_length, np.cumsum(np.array(sizes)[shuffled_steps])[:-1])
    for index in np.argsort(shuffled_steps):
        yield batches[index]
