"""The TensorBoard projector's pair of files: the vectors, and the metadata that labels them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from embedlab.core.errors import EmbedlabError
from embedlab.core.text import read_lines
from embedlab.core.vectors import Vectors
from embedlab.vectors.text_files import read_rows, write_rows

_ENDINGS = ("vectors.tsv", "tensors.tsv", "tensor.tsv")


def metadata_file(path: Path) -> Path | None:
    """The other file of the pair, if `path` is named as the first."""
    for ending in _ENDINGS:
        if path.name.lower().endswith(ending):
            return path.with_name(path.name[: -len(ending)] + "metadata.tsv")
    return None


def write_projector(path: Path, vectors: Vectors) -> None:
    with path.open("wb") as file:
        write_rows(file, None, vectors.matrix, separator="\t", lossless=True)
    write_metadata(path, vectors.labels, {})


def write_metadata(path: Path, labels: Sequence[str], classes: Mapping[str, str]) -> None:
    """The projector wants a header if, and only if, there are several columns."""
    lines = list(labels)
    if classes:
        lines = ["label\tclass", *(f"{label}\t{classes.get(label, '')}" for label in labels)]
    metadata = metadata_file(path)
    assert metadata is not None
    metadata.write_bytes("".join(f"{line}\n" for line in lines).encode())


def read_projector(path: Path, encoding: str) -> Vectors:
    metadata = metadata_file(path)
    assert metadata is not None
    if not metadata.is_file():
        raise EmbedlabError(f"its labels should be beside it, in {metadata.name}.", path)
    lines = [line.rstrip("\r\n") for line in read_lines(metadata, encoding) if line.strip()]
    if lines and "\t" in lines[0].rstrip("\t"):
        del lines[0]
    _, matrix = read_rows(path, encoding, labelled=False)
    return Vectors([line.partition("\t")[0] for line in lines], matrix)
