"""A pretrained encoder that turns texts into vectors, and the copy of it that an output keeps."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from embedlab.artifacts.kinds import ENCODER_FOLDER, ENCODER_SUMMARY
from embedlab.encoders.cache import Entry, VectorCache
from embedlab.encoders.files import ModelFiles
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json, write_json
from embedlab.io.text import NOT_TEXT, label_text
from embedlab.reporter import SILENT, Reporter

if TYPE_CHECKING:
    from embedlab.encoders.network import TextNetwork

log = logging.getLogger(__name__)

_BLOCK_TEXTS, _BLOCK_CHARACTERS = 8192, 2**22
"""Texts are sorted by length, encoded and cached in blocks of at most this size."""
_TASK = "encoding texts"


class _ModelPrompts(BaseModel):
    """The prompts in a model's `config_sentence_transformers.json`."""

    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None

    def first_of(self, *names: str) -> str:
        found = (self.prompts.get(name) for name in (*names, self.default_prompt_name or ""))
        return next(filter(None, found), "")


class _Summary(BaseModel):
    name: str
    revision: str = Field(pattern=r"^[\w-]+$")  # It names the cache's file.
    prompt: str
    query_prompt: str


@dataclass(frozen=True)
class Encoded:
    """The vectors of some texts."""

    vectors: NDArray[np.float32]
    """A vector for each text, [texts, dim]."""
    truncated: int
    """How many texts were cut to the encoder's length."""
    cached: int
    """How many texts had their vector in the cache."""


@dataclass(frozen=True)
class Encoder:
    """A pretrained text encoder, with the pooling and normalisation that its authors chose."""

    files: ModelFiles
    prompt: str
    """What is put before each text."""
    query_prompt: str
    """What is put before a search query instead."""

    @classmethod
    def open(
        cls,
        encoder: str | os.PathLike[str],
        *,
        prompt: str | None = None,
        query_prompt: str | None = None,
    ) -> Self:
        """Open a Hugging Face model, given as `NAME` or `NAME@REVISION`, or a folder of one.

        The prompts default to the model's own.
        """
        files = ModelFiles.find(encoder)
        path = files.folder / "config_sentence_transformers.json"
        own = read_json(path, _ModelPrompts) if path.exists() else _ModelPrompts()
        if prompt is None:
            prompt = own.first_of("document", "passage", "corpus")
        if query_prompt is None:
            query_prompt = own.first_of("query")
        return cls(files, prompt, query_prompt)

    def encode(
        self,
        texts: Sequence[str],
        *,
        queries: bool = False,
        device: str = "cpu",
        cache: bool = True,
        reporter: Reporter = SILENT,
    ) -> Encoded:
        """Return the vectors of one or more `texts`.

        `queries` says that they are search queries, which some models prompt differently. Without
        `cache`, no vector is read from the disk or written to it.
        """
        if isinstance(texts, str) or not len(texts):
            raise EmbedlabError("expected a list of one or more texts.")
        blocks = list(
            self.stream(
                texts, len(texts), queries=queries, device=device, cache=cache, reporter=reporter
            )
        )
        return Encoded(
            np.concatenate([block.vectors for block in blocks]),
            sum(block.truncated for block in blocks),
            sum(block.cached for block in blocks),
        )

    def stream(
        self,
        texts: Iterable[str],
        count: int,
        *,
        queries: bool = False,
        device: str = "cpu",
        cache: bool = True,
        reporter: Reporter = SILENT,
    ) -> Iterator[Encoded]:
        """Yield the vectors of `count` texts in order, a block at a time, in constant memory."""
        prompt = self.query_prompt if queries else self.prompt
        store = VectorCache(self.files.revision, prompt) if cache else None
        done = truncated = 0

        def show_progress(done_in_block: int) -> None:
            reporter.progress(_TASK, done + done_in_block, count)

        for block in _blocks(texts):
            entries = store.get(block) if store else {}
            cached = sum(text in entries for text in block)
            if new := [text for text in dict.fromkeys(block) if text not in entries]:
                computed = self._compute(new, prompt, device, show_progress)
                entries |= computed
                if store:
                    store.put(computed)
            show_progress(len(block))
            vectors = np.stack([np.frombuffer(entries[text].vector, np.float32) for text in block])
            encoded = Encoded(vectors, sum(entries[text].is_truncated for text in block), cached)
            done, truncated = done + len(block), truncated + encoded.truncated
            yield encoded
        if truncated:
            log.warning(
                f"{truncated:,} of {done:,} texts are longer than the encoder reads, and were cut "
                "to its length."
            )

    def _compute(
        self, texts: list[str], prompt: str, device: str, progress: Callable[[int], None]
    ) -> dict[str, Entry]:
        vectors, is_truncated = _network(self.files, device).encode(texts, prompt, progress)
        if not np.isfinite(vectors).all():
            raise EmbedlabError(f"the encoder {self.files.name!r} gives NaN or infinite values.")
        entries = map(Entry, map(np.ndarray.tobytes, vectors), is_truncated.tolist())
        return dict(zip(texts, entries, strict=True))

    @property
    def provenance(self) -> dict[str, str]:
        """The model's name and revision, as manifests and runs record them."""
        return self.files.provenance

    def save(self, folder: Path) -> None:
        """Copy the encoder into an existing output folder, which can then encode offline."""
        self.files.copy_to(folder / ENCODER_FOLDER)
        summary = _Summary(
            name=self.files.name,
            revision=self.files.revision,
            prompt=self.prompt,
            query_prompt=self.query_prompt,
        )
        write_json(folder / ENCODER_SUMMARY, summary.model_dump())

    @classmethod
    def pass_on(cls, source: Path, folder: Path) -> dict[str, str]:
        """Copy the encoder of the output `source`, if any, to `folder`, and return its identity."""
        encoder = cls.saved_in(source)
        if encoder is None:
            return {}
        encoder.save(folder)
        return encoder.provenance

    @classmethod
    def saved_in(cls, folder: Path) -> Self | None:
        """Return the encoder that `save` copied into `folder`, or None if it has none."""
        if not (folder / ENCODER_SUMMARY).is_file() or not (folder / ENCODER_FOLDER).is_dir():
            return None
        summary = read_json(folder / ENCODER_SUMMARY, _Summary)
        files = ModelFiles((folder / ENCODER_FOLDER).resolve(), summary.name, summary.revision)
        return cls(files, summary.prompt, summary.query_prompt)


@lru_cache(maxsize=4)
def _network(files: ModelFiles, device: str) -> "TextNetwork":
    """Load the weights. Importing transformers takes seconds, so this waits for a new text."""
    from embedlab.encoders.network import TextNetwork
    from embedlab.training.devices import find_device

    return TextNetwork(files, find_device(device))


def _blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    block: list[str] = []
    characters = 0
    for text in texts:
        if NOT_TEXT.search(text):
            raise EmbedlabError(f"{text[:60]!r} is not valid Unicode text.")
        # The spaces around a text, and how its accents and line ends are stored, say nothing.
        block.append(label_text(text).replace("\r\n", "\n"))
        characters += len(text)
        if len(block) == _BLOCK_TEXTS or characters >= _BLOCK_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block
