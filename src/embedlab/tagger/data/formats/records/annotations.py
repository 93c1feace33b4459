"""Reads entities by character offset, as doccano, Prodigy and Label Studio export them."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.tagger.data.formats.conllu import Sentence
from embedlab.tagger.data.formats.records.offset_units import in_code_points
from embedlab.tagger.data.formats.records.offsets import MarkedSpan, MarkedText, OffsetReader
from embedlab.tagger.data.formats.records.record import Record
from embedlab.tagger.settings import OffsetUnit

_TEXT_KEYS = ("text", "data", "content", "sentence")
_SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations", "ner")
_TASK_KEYS = ("annotations", "completions")
"""Label Studio keeps the work of each of a task's annotators under one of these."""


def read_annotations(
    records: Iterable[Record], path: Path, unit: OffsetUnit | None, profile: Profile
) -> Iterator[Sentence]:
    """Yield the sentences of each text that its annotator did not reject."""
    texts, has_spans = [], False
    profile.read_as(path, "texts with entities by character offset")
    for record in records:
        if record.fields.get("answer") in ("reject", "ignore"):
            profile.add_change(1, "texts were left out, because they were rejected or ignored")
            continue
        if isinstance(record.fields.get("data"), dict):
            text, items = _label_studio_task(record, profile)
            if items is None:
                profile.add_change(1, "texts were left out, because nobody annotated them")
                continue
        else:
            text, items = _text(record, record.fields), _span_items(record)
        has_spans = has_spans or items is not None
        spans = []
        for item in items or []:
            if isinstance(item, dict) and item.get("answer") in ("reject", "ignore"):
                profile.add_change(1, "spans were left out, because they were rejected or ignored")
            else:
                spans.append(_span(item, record))
        texts.append(MarkedText(text, spans, record))
    if texts and not has_spans:
        message = f"no text has a list of entities, under any of {', '.join(_SPAN_KEYS)}."
        raise EmbedlabError(message, path)
    reader = OffsetReader(profile)
    for marked in in_code_points(texts, unit, profile):
        yield from reader.sentences(*marked)
    reader.check(path)


def has_offsets(record: Record) -> bool:
    """Return whether a record has a text with spans, and no tag for each of its tokens."""
    lists = [value for value in record.fields.values() if isinstance(value, list) and value]
    flat = [value for value in lists if not isinstance(value[0], list | dict)]
    has_text = isinstance(record.fields.get("text"), str)
    return has_text and _span_items(record) is not None and len(flat) < 2


def _text(record: Record, fields: dict[str, Any]) -> str:
    texts = [fields[key] for key in _TEXT_KEYS if isinstance(fields.get(key), str)]
    # In Label Studio, the user names the field.
    texts = texts or [value for value in fields.values() if isinstance(value, str)]
    if not texts or (len(texts) > 1 and fields.keys().isdisjoint(_TEXT_KEYS)):
        raise record.error(
            "expected `text` with its entities, or a list of `tokens` with their tags. The keys "
            f"are {', '.join(list(fields)[:20])}."
        )
    return str(texts[0])


def _span_items(record: Record) -> list[Any] | None:
    """Return the record's list of spans, or None if it has no such key."""
    lists = [record.fields[key] for key in _SPAN_KEYS if isinstance(record.fields.get(key), list)]
    # doccano may give the whole text's classes as well, which are plain strings.
    of_spans = [items for items in lists if items and not isinstance(items[0], str)]
    return next(iter(of_spans or [items for items in lists if not items] or lists), None)


def _label_studio_task(record: Record, profile: Profile) -> tuple[str, list[Any] | None]:
    """Return a task's text, and the spans of its ground truth or else its last annotation."""
    annotations = record.fields.get(record.first_key(_TASK_KEYS) or "") or []
    try:
        done = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
        if not done:
            return "", None
        chosen = max(
            reversed(done),
            key=lambda a: (bool(a.get("ground_truth")), str(a.get("updated_at") or "")),
        )
        results = [r for r in chosen["result"] if r.get("type", "labels") == "labels"]
        items, fields = [result["value"] for result in results], record.fields["data"]
        names = {result.get("to_name") for result in results}
    except (AttributeError, KeyError, TypeError):
        raise record.error("expected annotations as Label Studio exports them.") from None
    if len(names) > 1:
        raise record.error("the spans belong to several texts. Export one text for each task.")
    profile.add_change(
        len(done) - 1, "annotations were left out, because their text has a later one"
    )
    named = {name: fields[name] for name in names if isinstance(fields.get(name), str)}
    return _text(record, named or fields), items


def _span(item: Any, record: Record) -> MarkedSpan:
    """Read `[start, end, label]`, or an object that has those under any tool's keys."""
    start = end = label = quoted = None
    if isinstance(item, list) and len(item) == 3:
        start, end, label = item
    elif isinstance(item, dict):
        fields = Record(item, record.path, record.line, record.number)
        start, end, label = (
            item.get(fields.first_key(keys))
            for keys in (
                ("start", "start_offset", "start_char", "begin"),
                ("end", "end_offset", "end_char"),
                ("label", "labels", "type", "tag"),
            )
        )
        quoted = item["text"] if isinstance(item.get("text"), str) else None
    if isinstance(label, list) and len(label) == 1:
        label = label[0]
    if type(start) is not int or type(end) is not int or not isinstance(label, str):
        raise record.error(
            f"expected a span with a start, an end and one label, found {item!r:.80}."
        )
    if not label.strip() or not {"|", "\t", "\r", "\n"}.isdisjoint(label):
        raise record.error(f"the label {label!r} is empty, or has a |, a tab or a line break.")
    return MarkedSpan(start, end, label.strip(), quoted)
