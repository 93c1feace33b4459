"""The settings for preparing a corpus, and for training, scoring and running a tagger."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import field_validator, model_validator

from embedlab.encoders.settings import EncoderChoice
from embedlab.errors import suggest
from embedlab.io.documents.settings import NO_COLUMN, DocumentSettings
from embedlab.plugins import is_plugin, plugin_file
from embedlab.settings import (
    COMMA_LIST,
    Device,
    Encoding,
    Patience,
    Schedule,
    Settings,
    SplitSeed,
    setting,
)

TagLayer = Literal["upos", "xpos", "feats", "ner"]
"""These layers give each word one label from a fixed set."""
Layer = Literal[TagLayer, "lemma", "parse", "segments"]
"""A layer is one kind of annotation that a model can learn. It is not a layer of the network."""
Column = Literal["form", TagLayer, "lemma", "head", "deprel", "_"]
"""These are the things that a column of a column file can hold. `_` skips a column."""
TAG_LAYERS: tuple[TagLayer, ...] = get_args(TagLayer)
LAYERS: tuple[Layer, ...] = get_args(Layer)
TAGS_OF_LAYER: dict[str, tuple[str, ...]] = {layer: (layer,) for layer in LAYERS} | {
    "parse": ("head", "deprel"),
    "segments": ("gap", "token"),
}
"""The keys of `Example.tags` that each layer is learnt from. The first key is required."""
OffsetUnit = Literal["code-points", "utf-16"]
AUGMENTER_NAMES = ("lowercase", "quotes", "punctuation")


class FileSettings(Settings):
    """These settings say how files of sentences are read."""

    columns: Annotated[list[Column] | None, COMMA_LIST] = setting(
        None,
        "Name what each column of a column file holds, such as [form, upos, ner]. Write _ to skip "
        "a column. By default, the columns are inferred from the header or the tags.",
    )
    encoding: Encoding = "utf-8"

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: list[str] | None) -> list[str] | None:
        if columns is None:
            return None
        roles = [role for role in columns if role != "_"]
        if "form" not in roles or len(set(roles)) < len(roles):
            raise ValueError("name form, and nothing twice")
        return columns


class PrepareSettings(FileSettings):
    """These settings say how files become a corpus."""

    format: Literal["conllu", "columns", "records", "spacy"] | None = setting(
        None,
        "Read the files as conllu, columns, records (JSON with offsets or lists of tokens) or "
        "spacy. By default, each file's format is inferred.",
    )
    entity_key: str | None = setting(
        None,
        "The key of CoNLL-U's MISC column, or the column of CoNLL-U Plus, that holds the entity "
        "tags, or none. By default, it is the one whose values are such tags.",
    )
    tag_names: Annotated[list[str] | None, COMMA_LIST] = setting(
        None, "The tags that the numbers 0, 1, 2… stand for, in files whose tags are numbers."
    )
    offsets: OffsetUnit | None = setting(
        None,
        "What the spans' offsets count: code-points, as in Python, or utf-16 units, as in a "
        "browser. By default, it is the one under which the spans fit their words.",
    )
    unmarked_entities: Literal["outside", "unknown"] | None = setting(
        None,
        "In a file that has entities, read a word with no entity tag as outside (O) or as unknown "
        "(neither learnt nor scored). The default is outside if the file has no O, and unknown "
        "otherwise.",
    )
    split_by: Literal["document", "sentence"] = setting(
        "document",
        "Split an unsplit corpus by document or by sentence. With sentence, test sentences share "
        "their documents with training, which inflates the scores.",
    )
    split_seed: SplitSeed = 0


class ScoreSettings(Settings):
    """These settings say how a tagger is scored."""

    ignore_punctuation: bool = setting(
        False, "Leave punctuation out of UAS and LAS, as spaCy does. The UD scorer counts it."
    )


class TrainSettings(EncoderChoice, ScoreSettings, Schedule):
    """These settings say how a tagger is trained. An `encoder` brings its own defaults."""

    layers: Annotated[list[Layer] | None, COMMA_LIST] = setting(
        None,
        f"Learn these layers of annotation: any of {', '.join(LAYERS)}. The default is those of "
        "the first four that the corpus has.",
    )
    gold_preproc: bool = setting(
        True,
        "Train and score on the corpus's own words and sentences. If false, use the model's "
        "segmentation of the raw text instead.",
    )
    patience: Patience = 10
    min_batch_size: int = setting(16, "Put this many sentences in the first batch.", ge=1)
    max_batch_size: int = setting(32, "Let batches grow to this many sentences.", ge=1)
    batch_accel: float = setting(1.001, "Multiply the batch size by this after each batch.", ge=1)
    augment: Annotated[list[str], COMMA_LIST] = setting(
        [],
        f"Apply these augmenters in order, in each epoch. Each is one of "
        f"{', '.join(AUGMENTER_NAMES)}, or your own module:function.",
    )
    dim: int = setting(
        96, "This is the width of the word vectors and of each LSTM.", ge=8, le=2048, multiple_of=8
    )
    depth: int | None = setting(
        None,
        "Stack this many bidirectional LSTMs. The default is 1, or 3 if `layers` has parse.",
        ge=1,
        le=8,
    )
    dropout: float = setting(
        0.35, "Zero this share of the LSTMs' inputs and outputs in training.", ge=0, lt=1
    )
    learning_rate: float = setting(
        0.006,
        "The network's AdamW optimiser starts at this learning rate, which decays linearly to 0.",
        gt=0,
    )
    feature_learning_rate: float = setting(
        0.1,
        "The feature table's Adagrad optimiser starts at this rate, which decays linearly to 0.",
        gt=0,
    )
    encoder_learning_rate: float | None = setting(
        None,
        "The encoder's AdamW optimiser peaks at this rate. The default suits the encoder's size.",
        gt=0,
    )
    frozen_layers: int | None = setting(
        None, "Do not train this many of the encoder's lowest layers. The default is a third.", ge=0
    )
    device: Device = "cpu"
    seed: int = setting(
        0,
        "This seeds the initial weights, the batch order, dropout and the augmenters.",
        ge=0,
        lt=2**63,
    )

    @field_validator("layers")
    @classmethod
    def _check_layers(cls, layers: list[Layer] | None) -> list[Layer] | None:
        """Put the layers in a fixed order, so that the order given does not affect the model."""
        if layers is None:
            return None
        if not layers:
            raise ValueError("name at least one layer")
        return [layer for layer in LAYERS if layer in layers]

    @field_validator("augment")
    @classmethod
    def _check_augmenters(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in AUGMENTER_NAMES and not is_plugin(name):
                raise ValueError(f"no augmenter {name!r}.{suggest(name, AUGMENTER_NAMES, count=1)}")
        return names

    @model_validator(mode="after")
    def _check_batch_sizes(self) -> Self:
        if "min_batch_size" in self.model_fields_set and self.min_batch_size > self.max_batch_size:
            raise ValueError("`min_batch_size` is above `max_batch_size`. Raise that too.")
        return self

    def files(self) -> dict[str, Path]:
        """Return the files that these settings name, including those of custom augmenters."""
        plugins = enumerate(filter(is_plugin, self.augment), start=1)
        return super().files() | {f"augmenter_{n}": plugin_file(name) for n, name in plugins}


class TextSettings(Settings):
    """These settings say where a file of unlabelled documents has its texts."""

    text_columns: Annotated[list[str] | None, COMMA_LIST] = setting(
        None,
        "The column or key of the documents' texts, or several to join with line breaks. The "
        "default is one named like text.",
    )
    id_column: str | None = setting(
        None, "The column or key of their ids, or `none`. The default is one named like id."
    )
    lines: bool | None = setting(None, "Whether each line is one whole document.")
    header: bool | None = setting(
        None, "Whether the first row of a table of documents is a header."
    )
    encoding: Encoding = "utf-8"

    def for_documents(self) -> DocumentSettings:
        """Return the settings of the reader. Any labels that the file has are ignored."""
        own = self.model_dump(include=set(TextSettings.model_fields))
        return DocumentSettings.parse(own | {"label_column": NO_COLUMN})


class TagSettings(TextSettings, FileSettings):
    """These settings say how a file is tagged."""

    format: Literal["conllu", "columns", "text", "lines", "tokens", "records"] | None = setting(
        None,
        "Read the input as conllu, columns, text (running text), lines (one sentence per line), "
        "tokens (the same, with spaces between all words) or records (a table of documents). The "
        "default is text, unless the file's name ends in .conllu, .bio, .jsonl or the like.",
    )
    to: Literal["conllu", "jsonl"] = setting(
        "conllu", "Write conllu, or jsonl: each document with its entities by character offset."
    )
    keep_gold: bool = setting(False, "Fill only the blanks, and keep the tags that are there.")
    confidence: bool = setting(False, "Add each predicted tag's probability to MISC.")

    @model_validator(mode="after")
    def _check_output(self) -> Self:
        if self.to != "jsonl" and (
            self.text_columns or self.id_column or self.lines or self.header
        ):
            raise ValueError("a file of documents needs `to: jsonl`.")
        if self.to == "jsonl" and (self.keep_gold or self.columns):
            raise ValueError("`keep_gold` and `columns` apply to words, and not to jsonl.")
        return self
