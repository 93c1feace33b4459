"""Decides whether a file's offsets count code points, as Python does, or UTF-16 units.

Tools that run in a browser count UTF-16 units, in which a character such as an emoji is two. No
format says which it uses, so the reading wins under which more spans fit their text.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from embedlab.io.profile import Profile
from embedlab.tagger.data.formats.records.offsets import MarkedSpan, MarkedText, plain_words
from embedlab.tagger.settings import OffsetUnit


class _Fit(NamedTuple):
    """The number of span edges in one text that fit under each reading, and of all its edges."""

    code_points: int
    utf16: int
    edges: int


def in_code_points(
    texts: Sequence[MarkedText], unit: OffsetUnit | None, profile: Profile
) -> list[MarkedText]:
    """Return one file's `texts` with Python's offsets. Without a `unit`, the spans decide."""
    converted = {
        index: other
        for index, marked in enumerate(texts)
        if (other := _from_utf16(marked)).spans != marked.spans
    }
    if unit is None:
        converted = {index: converted[index] for index in _in_utf16(texts, converted)}
    elif unit == "code-points":
        converted = {}
    profile.add_change(len(converted), "texts had offsets in UTF-16 units, as browsers count")
    return [converted.get(index, marked) for index, marked in enumerate(texts)]


def _in_utf16(texts: Sequence[MarkedText], converted: dict[int, MarkedText]) -> list[int]:
    """Return which of the texts that have two readings count UTF-16 units.

    A text follows its file, unless just one reading fits it wholly, as where exports were joined.
    """
    fits = {
        index: _Fit(_fitting_edges(texts[index]), _fitting_edges(other), 2 * len(other.spans))
        for index, other in converted.items()
    }
    lead = sum(fit.utf16 - fit.code_points for fit in fits.values())
    found = []
    for index, fit in fits.items():
        is_settled = max(fit.code_points, fit.utf16) == fit.edges and fit.code_points != fit.utf16
        own_lead = fit.utf16 - fit.code_points if is_settled else lead
        if own_lead > 0:
            found.append(index)
        elif own_lead == 0 and any(span.quoted is None for span in texts[index].spans):
            raise texts[index].record.error(
                "this text has a character such as an emoji, and its offsets could count that as "
                "one or as two. Set `offsets` to utf-16 for a file from doccano or another tool in "
                "a browser, and to code-points for one that Python wrote."
            )
    return found


def _fitting_edges(marked: MarkedText) -> int:
    """Count the edges of spans that cover what they quote, or else that are edges of words."""
    text, count = marked.text, 0
    edges = {edge for word in plain_words(text)[0] for edge in word}
    for span in marked.spans:
        if span.end > len(text):
            return -1
        if span.quoted is None:
            count += (span.start in edges) + (span.end in edges)
        else:
            count += 2 * span.covers_its_quote(text)
    return count


def _from_utf16(marked: MarkedText) -> MarkedText:
    if max(marked.text, default="") <= "\uffff":
        return marked
    units = list(accumulate((2 if each > "\uffff" else 1 for each in marked.text), initial=0))

    def converted(span: MarkedSpan) -> MarkedSpan:
        if span.start < 0 or span.end < 0:  # This is refused later, with the file's own numbers.
            return span
        return span._replace(start=bisect_left(units, span.start), end=bisect_left(units, span.end))

    return marked._replace(spans=list(map(converted, marked.spans)))
