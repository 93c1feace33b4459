"""Offsets that count code points, and offsets that count UTF-16 units."""

import random
from pathlib import Path

import pytest

from embedlab import EmbedlabError, tagger
from embedlab.tagger.data.prepare import read_held_out
from tests.tagger.corpora import write_jsonl

TIE = ("😀😀😀😀 has flu and gout", "flu")
"""Read in the wrong unit, this span covers the whole of another word."""


def record(unit, text, *entities):
    def offset(position):
        return len(text[:position].encode("utf-16-le")) // 2 if unit == "utf-16" else position

    starts = map(text.index, entities)
    pairs = zip(starts, entities, strict=True)
    return {"text": text, "label": [[offset(s), offset(s + len(e)), "X"] for s, e in pairs]}


def entities_in(records, **settings):
    path = write_jsonl(Path("notes.jsonl"), records)
    corpus = read_held_out([path], tagger.PrepareSettings(**settings), whole=True)
    return [each.text[span.start : span.end] for each in corpus.test for span in each.spans]


@pytest.mark.parametrize("unit", ["utf-16", "code-points"])
def test_a_text_that_fits_both_units_follows_its_file(unit, workdir):
    texts = [TIE, ("😀我有哮喘病了", "哮喘"), ("😀 asthma and gout or flu", "asthma", "gou")]
    expected = ["flu", "哮喘", "asthma", "gou"]
    assert entities_in([record(unit, *each) for each in texts]) == expected


@pytest.mark.parametrize("unit", ["utf-16", "code-points"])
def test_a_file_that_fits_both_units_needs_the_setting(unit, workdir):
    with pytest.raises(EmbedlabError, match=r"notes.jsonl:1: .* Set `offsets`"):
        entities_in([record(unit, *TIE)])
    assert entities_in([record(unit, *TIE)], offsets=unit) == ["flu"]


def test_exports_that_were_joined_keep_their_own_units(workdir):
    units = random.Random(0).choices(["utf-16", "code-points"], k=20)
    records = [record(unit, f"{n} 😀 has asthma now", "asthma") for n, unit in enumerate(units)]
    assert entities_in(records) == ["asthma"] * 20
