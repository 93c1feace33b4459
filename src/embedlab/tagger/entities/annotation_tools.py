"""Write documents with their entities, in the forms that doccano and Label Studio import."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

from embedlab.io.json_files import write_json
from embedlab.tagger.entities.suggest import Suggestion

_Named = Sequence[tuple[str, Suggestion]]
"""Each document's id, and the document."""


def write_doccano(path: Path, documents: _Named) -> None:
    """Write JSON lines for a sequence labelling project. doccano keeps `source_id` as metadata."""
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for name, document in documents:
            text = document.text
            spans = [
                [_utf16_length(text[: each.start]), _utf16_length(text[: each.end]), each.label]
                for each in document.entities
            ]
            fields = {"text": text, "label": spans, "source_id": name}
            print(json.dumps(fields, ensure_ascii=False), file=file)


def _utf16_length(text: str) -> int:
    """Return the length as JavaScript, and so doccano, counts it: an emoji is two."""
    return len(text.encode("utf-16-le")) // 2


def write_label_studio(path: Path, documents: _Named) -> None:
    """Write a list of tasks, each with the entities as its one prediction."""
    tasks = []
    for name, document in documents:
        results = [
            {
                "id": f"entity-{number}",
                "from_name": "label",
                "to_name": "text",
                "type": "labels",
                "score": each.score,
                "value": {
                    "start": each.start,
                    "end": each.end,
                    "text": each.text,
                    "labels": [each.label],
                },
            }
            for number, each in enumerate(document.entities, start=1)
        ]
        score = fmean([each.score for each in document.entities] or [0.0])
        prediction = {"model_version": "embedlab", "score": round(score, 4), "result": results}
        tasks.append(
            {"data": {"text": document.text, "source_id": name}, "predictions": [prediction]}
        )
    write_json(path, tasks)


def write_label_studio_config(path: Path, types: Iterable[str]) -> None:
    """Write the labelling interface that those tasks need."""
    view = ElementTree.Element("View")
    labels = ElementTree.SubElement(view, "Labels", name="label", toName="text")
    for name in types:
        ElementTree.SubElement(labels, "Label", value=name)
    ElementTree.SubElement(view, "Text", name="text", value="$text")
    ElementTree.indent(view)
    path.write_text(ElementTree.tostring(view, encoding="unicode") + "\n", encoding="utf-8")
