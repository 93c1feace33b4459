"""Optional text for each id of a vocabulary, such as the names of a graph's entities."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from embedlab.errors import EmbedlabError
from embedlab.io.label_arrays import Names

_MAX_LISTED = 10
"""The error for an ambiguous name lists at most this many labels."""


class Texts:
    """A text or None for each id. Unlike labels, texts may repeat.

    Saved texts are memory-mapped. `Texts()` has no text for any id, and takes no memory.
    """

    def __init__(self, array: Any = None) -> None:
        self.array: Any = array
        """The texts as Arrow strings [ids] with nulls, or None if no id has a text."""

    @classmethod
    def of(cls, texts: Any) -> Self:
        """Take the text of each id from the Arrow strings `texts`. An empty one means none."""
        return cls.by_id(len(texts), np.arange(len(texts)), texts)

    @classmethod
    def by_id(cls, size: int, ids: NDArray[Any], texts: Any) -> Self:
        """Give each of `ids` [n], in a vocabulary of `size`, its text from the Arrow `texts` [n].

        Empty texts and the id -1 are ignored. If an id has several texts, the first is kept.
        """
        if isinstance(texts, pa.ChunkedArray):
            texts = texts.combine_chunks()
        lengths = compute.binary_length(texts).fill_null(0).to_numpy()
        usable = np.flatnonzero((ids >= 0) & (lengths > 0))
        if not len(usable):
            return cls()
        rows = np.full(size, len(ids))
        np.minimum.at(rows, ids[usable], usable)
        indices = pa.array(rows, mask=rows == len(ids))
        return cls(texts.cast(pa.large_string()).take(indices))

    @classmethod
    def by_label(cls, vocabulary: Names, labels: Any, texts: Any) -> Self:
        """Give each of the Arrow `labels` its text, and ignore those outside `vocabulary`."""
        return cls.by_id(len(vocabulary), vocabulary.ids(Names(labels)), texts)

    @classmethod
    def joined(cls, parts: Sequence["Texts"], sizes: Sequence[int]) -> Self:
        """Concatenate the texts of vocabularies of these `sizes`."""
        if not any(parts):
            return cls()
        arrays = [
            part.array if part else pa.nulls(size, pa.large_string())
            for part, size in zip(parts, sizes, strict=True)
        ]
        return cls(pa.concat_arrays(arrays))

    def __bool__(self) -> bool:
        return self.array is not None

    def __getitem__(self, index: int) -> str | None:
        return None if self.array is None else self.array[index].as_py()

    def __reduce__(self) -> Any:
        return Texts, (self.array,)

    @property
    def count(self) -> int:
        """Return how many ids have a text."""
        return 0 if self.array is None else len(self.array) - int(self.array.null_count)

    def take(self, ids: NDArray[Any]) -> "Texts":
        """Return the texts of `ids` [n], in that order. The id -1 has none."""
        if self.array is None:
            return self
        return Texts.of(self.array.take(pa.array(ids, mask=ids < 0)))

    def filled_from(self, other: "Texts") -> "Texts":
        """Return these texts, with those of `other` for the ids that have none."""
        if not (self and other):
            return self or other
        return Texts(compute.coalesce(self.array, other.array))

    def find(self, text: str) -> list[int]:
        """Return the ids that have `text`. If none has it exactly, letter case is ignored."""
        if self.array is None:
            return []
        keys, ids = self._index
        key = hash(_folded(text))
        same_hash = ids[keys.searchsorted(key) : keys.searchsorted(key, "right")].tolist()
        alike = [index for index in same_hash if _folded(self[index] or "") == _folded(text)]
        exact = [index for index in alike if _composed(self[index] or "") == _composed(text)]
        return exact or alike

    def suggest(self, unknown: str) -> str:
        """Return a spelling hint for an error message, as `Names.suggest` does."""
        return "" if self.array is None else Names(self.array.drop_null().unique()).suggest(unknown)

    @cached_property
    def _index(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """Return the sorted hashes of the case-folded texts, and the id that each belongs to."""
        ids = np.flatnonzero(self.array.is_valid().to_numpy(zero_copy_only=False))
        hashes = (hash(_folded(text)) for text in Names(self.array.drop_null()))
        keys = np.fromiter(hashes, np.int64, len(ids))
        order = np.argsort(keys, kind="stable")
        return keys[order], ids[order]

    def save(self, path: Path) -> None:
        """Write the texts as an Arrow IPC file. Without any text, no file is written."""
        if self.array is not None:
            batch = pa.record_batch([self.array], names=["text"])
            with pa.ipc.new_file(str(path), batch.schema) as writer:
                writer.write_batch(batch)

    @classmethod
    def load(cls, path: Path, size: int) -> Self:
        """Memory-map the texts of `size` ids from the file that `save` wrote, if there is one."""
        if not path.exists():
            return cls()
        try:
            array = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0).column(0)
            # Arrow trusts a file's offsets, so damaged ones would be read out of bounds.
            array.validate(full=True)
        except (pa.ArrowException, OSError, ValueError, IndexError):
            raise EmbedlabError("this file is damaged.", path) from None
        if array.type != pa.large_string() or len(array) != size:
            raise EmbedlabError("this file must hold one text for each label.", path)
        return cls(array)


def find_id(
    kind: str,
    text: str,
    labels: Names,
    names: Texts,
    path: Path | None = None,
    line: int | None = None,
    describe: Callable[[int], str] = lambda _: "",
) -> int:
    """Return the id that has `text` as its label, or else the only id that has it as its name.

    Errors say which `kind` of thing was looked for, and point to `path` and `line`. For an
    ambiguous name they list its labels, each with what `describe` says about its id.
    """
    # An accented letter can be one code point (NFC) or two (NFD). Both look the same to the user.
    for spelling in (text, _composed(text), unicodedata.normalize("NFD", text)):
        found = labels.find(spelling)
        if found is not None:
            return found
    named = names.find(text)
    if len(named) == 1:
        return named[0]
    if not named:
        hints = [labels.suggest(text), names.suggest(text)]
        hint = next((hint for hint in hints if "Did you mean" in hint), hints[0])
        raise EmbedlabError(f"unknown {kind} {text!r}.{hint}", path, line)
    listed = []
    for index in named[:_MAX_LISTED]:
        details = describe(index)
        listed.append(f"{labels[index]!r} ({details})" if details else repr(labels[index]))
    if len(named) > _MAX_LISTED:
        listed.append(f"and {len(named) - _MAX_LISTED:,} more")
    message = f"the name {text!r} is ambiguous. Give the {kind}'s label: {', '.join(listed)}."
    raise EmbedlabError(message, path, line)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _folded(text: str) -> str:
    return _composed(text).casefold()
