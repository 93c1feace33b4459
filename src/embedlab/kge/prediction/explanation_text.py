"""Put an answer's reasons into lines of text for people, with display names."""

import textwrap

from embedlab.kge.data.labels import Labels
from embedlab.kge.rules.reasons import Reason, Similar


def explanation_text(labels: Labels, reasons: list[Reason], similar: list[Similar]) -> str:
    """Return each rule on a line, with its facts indented below it."""
    if not reasons and similar and similar[0].description:
        heading = "No rule fires. The most similar descriptions of entities that have this answer:"
        return "\n".join([heading, *map(_described, similar)])
    if not reasons:
        alike = ", ".join(f"{each.name or each.label} ({each.similarity:.2f})" for each in similar)
        if not alike:
            return "No rule fires, and no other entity is known to have this answer."
        return f"No rule fires. The most similar entities that have this answer: {alike}."
    lines = []
    for reason in reasons:
        lines.append(
            f"{reason.rule} (confidence {reason.confidence:.2f}, support {reason.support:,})"
        )
        lines += [f"  {fact_text(labels, *fact)}" for fact in reason.facts]
    return "\n".join(lines)


def fact_text(labels: Labels, head: str, relation: str, tail: str) -> str:
    """Return a fact, which is given by its labels, as `aspirin → treats → pain`."""
    head, tail = (labels.display_name(labels.entity(label)) for label in (head, tail))
    return f"{head} → {labels.display_relation(labels.relation(relation))} → {tail}"


def _described(similar: Similar) -> str:
    text = textwrap.shorten(similar.description or "", 120, placeholder="…")
    return f"  {similar.label} ({similar.similarity:.2f}): {text}"
