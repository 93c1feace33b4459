"""The settings of the commands that export, search and quantise embedding tables."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import model_validator

from embedlab.encoders.settings import ENCODER_HELP, EncoderName, EncoderSettings
from embedlab.io.documents.settings import DocumentSettings
from embedlab.settings import COMMA_LIST, Bits, Encoding, Settings, setting

Format = Literal["npy", "text", "word2vec", "word2vec-binary", "parquet", "projector"]
Metric = Literal["cosine", "dot", "l2", "l1"]


class ExtractSettings(Settings):
    """These settings choose which vectors to export, and the format to write them in."""

    format: Format | None = setting(
        None,
        "Write the vectors as npy, text, word2vec, word2vec-binary, parquet or projector. "
        "The default is text for OpenNMT and eole checkpoints, and npy otherwise.",
    )
    tables: Annotated[list[str] | None, COMMA_LIST] = setting(
        None,
        "Export only these tables, such as entities. "
        "By default, all are exported except OpenNMT's word feature tables.",
    )
    tensor: str | None = setting(None, "Export the checkpoint's matrix that has this name.")
    vocabulary: Path | None = setting(
        None,
        "Read the matrix's row labels from this JSON vocabulary, or file of one label per line.",
    )
    first_row: int | None = setting(
        None,
        "The vocabulary's first label belongs to this row, counted from 0. "
        "Use it for a vocabulary that has no ids and is shorter than the matrix.",
        ge=0,
    )
    fairseq: bool = setting(
        False,
        "Number a vocabulary that has no ids as fairseq and XLM-R do: "
        "<s>, <pad>, </s> and <unk> first, and then its other labels.",
    )
    top: int | None = setting(
        None, "Export only this many rows: a graph's most connected, or otherwise the first.", ge=1
    )
    keep: Path | None = setting(
        None, "Export only the labels in this file, which has one per line."
    )
    layer: str | None = setting(
        None, "Write the tags of this tagger layer to the labels file. The default is its first."
    )
    encoding: Encoding = "utf-8"

    @model_validator(mode="after")
    def _check_numbering(self) -> Self:
        if self.fairseq and self.first_row is not None:
            raise ValueError("set either `fairseq` or `first_row`, but not both.")
        return self

    def files(self) -> dict[str, Path]:
        files = super().files()
        if self.vocabulary:
            from embedlab.vectors.checkpoints.vocabularies import added_tokens_file  # It is slow.

            if added := added_tokens_file(self.vocabulary):
                files["added_tokens"] = added
        return files


class EmbedSettings(DocumentSettings, EncoderSettings):
    """These settings choose the texts to embed, and the encoder."""

    encoder: EncoderName = setting("sentence-transformers/all-MiniLM-L6-v2", ENCODER_HELP)
    query_prompt: str | None = setting(
        None,
        "Put this before the text of each later search, such as 'query: '. The default is the "
        "encoder's own prompt for queries.",
    )


class SimilarSettings(Settings):
    """These settings control the search for nearest neighbours."""

    metric: Metric = setting("cosine", "Compare vectors by cosine, dot, l2 or l1.")
    top: int = setting(10, "Return this many neighbours for each label.", ge=1)
    queries: Path | None = setting(
        None, "Find the neighbours of each label or text in this file, which has one per line."
    )
    as_text: bool | None = setting(
        None,
        "Whether the queries are new texts, for an export of `vectors embed`. By default they are, "
        "unless each is the id of a text.",
    )
    encoding: Encoding = "utf-8"


class QuantiseSettings(Settings):
    """These settings control fixed-point quantisation, and how its loss is measured."""

    bits: Bits = setting(8, "Store each value in 8 or 16 bits.")
    scales: Literal["auto", "table", "row"] = setting(
        "auto",
        "Use one scale for the whole table, or one for each row. "
        "With auto, each row gets its own if a shared scale would cost any row half of its bits.",
    )
    c_header: bool = setting(False, "Write each table as a C header too.")
    metric: Metric = setting(
        "cosine", "Measure how many neighbours are kept by this metric: cosine, dot, l2 or l1."
    )
    sample: int = setting(1000, "Compare the neighbours of at most this many rows.", ge=1)
    encoding: Encoding = "utf-8"
