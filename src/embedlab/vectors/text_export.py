"""Write the vectors of texts as an export, a block at a time.

Its one table is called `texts`. A row's label is the text's id, its name is the text, and its class
is the text's label. `texts.held_out.json` lists the ids from a test file, if there was one.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from embedlab.encoders.encoder import Encoded, Encoder
from embedlab.io.documents.reading import Documents
from embedlab.io.json_files import read_json, write_json
from embedlab.io.npy_files import write_blocks
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.reporter import Reporter
from embedlab.vectors.export import ExportTable, labels_file
from embedlab.vectors.row_names import as_cell, names_file

TEXTS = "texts"
_HELD_OUT = f"{TEXTS}.held_out.json"
_MAX_NAME_LENGTH = 10_000
_SAMPLE_ROWS = 3000


@dataclass
class Summary:
    """What is counted while an export is written."""

    rows: int
    truncated: int = 0
    cached: int = 0
    bounds: list[float] = field(default_factory=list)
    """The least and the greatest value."""
    sample: list[NDArray[np.float32]] = field(default_factory=list)
    """Every `stride`-th vector, in blocks."""

    @property
    def stride(self) -> int:
        return -(-self.rows // _SAMPLE_ROWS)

    def counted(self, blocks: Iterable[Encoded]) -> Iterator[NDArray[np.float32]]:
        """Yield the vectors of each block, and count it."""
        start = 0
        for block in blocks:
            self.truncated += block.truncated
            self.cached += block.cached
            extremes = [*self.bounds, float(block.vectors.min()), float(block.vectors.max())]
            self.bounds = [min(extremes), max(extremes)]
            self.sample.append(block.vectors[-start % self.stride :: self.stride].copy())
            start += len(block.vectors)
            yield block.vectors

    def sample_table(self, documents: Documents) -> ExportTable:
        """Return the sample, with each vector labelled by the start of its text."""
        chosen = list(islice(documents, 0, None, self.stride))
        labels = [as_cell(document.text[:100]) for document in chosen]
        classes = {text: each.label for text, each in zip(labels, chosen, strict=True)}
        return ExportTable(Vectors(labels, np.concatenate(self.sample)), classes)


def export_texts(
    folder: Path, documents: Documents, encoder: Encoder, device: str, reporter: Reporter
) -> Summary:
    """Encode `documents`, and write the table's files and the encoder into `folder`."""
    summary = Summary(documents.count)
    texts = (document.text for document in documents)
    blocks = summary.counted(
        encoder.stream(texts, documents.count, device=device, reporter=reporter)
    )
    first = next(blocks)
    shape = documents.count, first.shape[1]
    write_blocks(folder / f"{TEXTS}.npy", shape, np.float32, chain([first], blocks))
    _write_rows(folder, documents)
    encoder.save(folder)
    return summary


def _write_rows(folder: Path, documents: Documents) -> None:
    """Write each text's id, its name and its class."""
    paths = [folder / f"{TEXTS}.json", names_file(folder, TEXTS), labels_file(folder, TEXTS)]
    with ExitStack() as stack:
        ids, names, classes = (
            stack.enter_context(path.open("w", encoding="utf-8", newline="")) for path in paths
        )
        names.write("label\tname\n")
        classes.write("label\tclass\n")
        for index, document in enumerate(documents):
            ids.write((",\n" if index else "[\n") + json.dumps(document.id, ensure_ascii=False))
            names.write(f"{document.id}\t{as_cell(document.text.strip()[:_MAX_NAME_LENGTH])}\n")
            if document.label:
                classes.write(f"{document.id}\t{as_cell(document.label)}\n")
        ids.write("\n]\n")
    if "label" not in documents.profile.counts:
        labels_file(folder, TEXTS).unlink()
    if held_out := [document.id for document in documents if document.is_held_out]:
        write_json(folder / _HELD_OUT, held_out)


def is_text_table(folder: Path, name: str) -> bool:
    """Return whether an exported table holds the vectors of texts."""
    return name == TEXTS and names_file(folder, name).is_file()


def held_out_ids(folder: Path) -> set[str]:
    """Return the ids of an export's test texts. There are none unless the user gave a split."""
    path = folder / _HELD_OUT
    return set(read_json(path, list[str])) if path.is_file() else set()


def copy_text_files(source: Path, folder: Path) -> dict[str, str]:
    """Pass an export's encoder and split on to another, and return the encoder's identity."""
    if (source / _HELD_OUT).is_file():
        shutil.copyfile(source / _HELD_OUT, folder / _HELD_OUT)
    return Encoder.pass_on(source, folder)
