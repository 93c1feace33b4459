"""A confusion matrix, held as counts of pairs of labels."""

from collections import Counter

Confusion = Counter[tuple[str, str]]
"""A count for each pair of a gold label and a predicted label."""


def margins(confusion: Confusion) -> tuple[Counter[str], Counter[str]]:
    """Return how often each label is gold, and how often it is predicted."""
    gold: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    for (gold_label, tag), count in confusion.items():
        gold[gold_label] += count
        predicted[tag] += count
    return gold, predicted
