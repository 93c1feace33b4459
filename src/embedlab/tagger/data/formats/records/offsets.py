"""Turns a text and its entities, by character offset, into sentences of tagged words."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.tagger.data.entities import OUTSIDE
from embedlab.tagger.data.example import TextSpan
from embedlab.tagger.data.formats.conllu import Sentence
from embedlab.tagger.data.formats.records.record import Record
from embedlab.tagger.segmenter import plain_rule
from embedlab.tagger.segmenter.locating import located_sentences

_ENOUGH_SPANS = 5


class MarkedSpan(NamedTuple):
    """An entity as a file marks it: of the type `label`, and covering text[start:end]."""

    start: int
    end: int
    label: str
    quoted: str | None = None
    """The entity's text, if the file repeats it."""

    def covers_its_quote(self, text: str) -> bool:
        covered = text[self.start : self.end].strip()
        # Label Studio writes a line break in a span as a backslash and an n.
        return (self.quoted or "").strip() in (covered, covered.replace("\n", r"\n"))


class MarkedText(NamedTuple):
    """A text with its entities, and the record that they are from."""

    text: str
    spans: list[MarkedSpan]
    record: Record


class OffsetReader:
    """Reads the texts of one file, and keeps count of how well their offsets fit."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._spans = self._one_short = self._mid_word = 0

    def sentences(self, text: str, spans: list[MarkedSpan], record: Record) -> Iterator[Sentence]:
        """Yield a text's sentences. No span is cut by the edge of a word or of a sentence."""
        words, sentence_starts = plain_words(text)
        edges = {edge for word in words for edge in word}
        spans = self._checked(text, spans, record)
        every_span = sorted({TextSpan(*span[:3]) for span in spans})
        spans = self._without_overlaps(spans)
        self._spans += len(spans)
        self._one_short += sum(s.end not in edges and s.end + 1 in edges for s in spans)
        self._mid_word += sum(
            _is_mid_word(text, s.start) or _is_mid_word(text, s.end) for s in spans
        )
        cuts = sorted({edge for span in spans for edge in span[:2]} - edges)
        self._profile.add_change(len(cuts), "words were divided at the edge of a span")
        words = [
            piece
            for start, end in words
            for piece in pairwise(
                [start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end]
            )
        ]
        starts = [start for start, _ in words]
        tags = [OUTSIDE] * len(words)
        for span in spans:
            first, stop = bisect_left(starts, span.start), bisect_left(starts, span.end)
            tags[first:stop] = [f"B-{span.label}"] + [f"I-{span.label}"] * (stop - first - 1)
        firsts = [
            index
            for index, start in enumerate(starts)
            if start in sentence_starts and not tags[index].startswith("I-")
        ]

        identifier = record.document_id()
        yield Sentence(record.path, [f"# newdoc id = {identifier}" if identifier else "# newdoc"])
        for first, stop in pairwise([*firsts, len(words)]):
            # The sentences' texts add up to the whole text, with all its whitespace.
            text_start = starts[first] if first else 0
            text_end = starts[stop] if stop < len(words) else len(text)
            own = every_span[
                bisect_left(every_span, (text_start,)) : bisect_left(every_span, (text_end,))
            ]
            sentence = Sentence(
                record.path,
                exact_text=text[text_start:text_end],
                spans=[TextSpan(s.start - text_start, s.end - text_start, s.label) for s in own],
            )
            for (start, end), tag in zip(words[first:stop], tags[first:stop], strict=True):
                word = sentence.new_word(text[start:end])
                word.set_tag("ner", tag)
                if text[end : end + 1].strip():
                    word.set_note("SpaceAfter", "No")
                sentence.add(word, record.line)
            yield sentence

    def check(self, path: Path) -> None:
        """Refuse a file in which most offsets seem to be counted in another way."""
        if self._spans >= _ENOUGH_SPANS and 2 * self._one_short > self._spans:
            message = (
                "most spans end one character before the end of a word. An end must be the offset "
                "after the span's last character, so add 1 to each."
            )
            raise EmbedlabError(message, path)
        if self._spans >= _ENOUGH_SPANS and 2 * self._mid_word > self._spans:
            message = (
                "most spans start or end inside a word. Offsets must count characters from 0, not "
                "bytes or words, in a text with the same line endings as when it was annotated."
            )
            raise EmbedlabError(message, path)

    def _checked(self, text: str, spans: list[MarkedSpan], record: Record) -> list[MarkedSpan]:
        """Return the spans without whitespace at their edges."""
        trimmed = []
        for span in spans:
            if not 0 <= span.start < span.end <= len(text):
                raise record.error(
                    f"the span from {span.start} to {span.end} is not inside the text, which has "
                    f"{len(text):,} characters."
                )
            covered = text[span.start : span.end]
            if span.quoted is not None and not span.covers_its_quote(text):
                raise record.error(
                    f"the span from {span.start} to {span.end} covers {covered[:60]!r}, but says "
                    f"{span.quoted[:60]!r}. The text has changed since it was annotated."
                )
            start = span.end - len(covered.lstrip())
            if covered.strip():
                trimmed.append(MarkedSpan(start, start + len(covered.strip()), span.label))
        blank = len(spans) - len(trimmed)
        self._profile.add_change(blank, "spans were left out, because they cover only whitespace")
        return trimmed

    def _without_overlaps(self, spans: list[MarkedSpan]) -> list[MarkedSpan]:
        """Keep the longest of overlapping spans, or else the first, since a word has one tag."""
        distinct = list(dict.fromkeys(spans))
        self._profile.add_change(len(spans) - len(distinct), "spans were merged with an equal one")
        taken = bytearray(max((span.end for span in distinct), default=0))
        kept = []
        for span in sorted(distinct, key=lambda span: (span.start - span.end, span.start)):
            # A span that was kept is no shorter, so it covers one of this one's ends if any part.
            if not (taken[span.start] or taken[span.end - 1]):
                taken[span.start : span.end] = b"\1" * (span.end - span.start)
                kept.append(span)
        phrase = "spans are scored but not learnt, because they overlap a longer or an earlier one"
        self._profile.add_change(len(distinct) - len(kept), phrase)
        return kept


def _is_mid_word(text: str, offset: int) -> bool:
    """Return whether a lower-case letter follows a letter here. Scripts without case never do."""
    return offset > 0 and text[offset - 1].isalpha() and text[offset : offset + 1].islower()


def plain_words(text: str) -> tuple[list[tuple[int, int]], set[int]]:
    """Return the start and the end of each word, and the offsets at which sentences start."""
    sentences = [sentence.offsets for sentence in located_sentences(text, plain_rule.split)]
    return [word for words in sentences for word in words], {words[0][0] for words in sentences}
