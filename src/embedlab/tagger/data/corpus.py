"""The `Corpus`, which holds sentences in three splits, and its prepared folder on disk."""

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import atomic_folder
from embedlab.artifacts.manifest import read_manifest, write_manifest
from embedlab.errors import EmbedlabError
from embedlab.io.profile import Profile
from embedlab.reporter import Metrics
from embedlab.tagger.data.entities import spans
from embedlab.tagger.data.example import Example, TextSpan

SPLITS = ("train", "dev", "test")

_FIELDS = ("words", "tags", "paragraph", "document", "text", "spans")


@dataclass(frozen=True)
class Corpus:
    """A corpus holds sentences in three splits, each a list of `Example`s."""

    train: Sequence[Example]
    """The model is trained on these sentences."""
    dev: Sequence[Example] = ()
    """These sentences are used for early stopping."""
    test: Sequence[Example] = ()
    """These sentences are kept for the final scores, and never affect the weights."""
    profile: Profile = field(default_factory=Profile, compare=False, repr=False)
    """This records how the files were understood. It is empty for a prepared folder."""

    def split(self, name: str) -> Sequence[Example]:
        """Return the split called `name`: train, dev or test."""
        return {"train": self.train, "dev": self.dev, "test": self.test}[name]

    def counts(self) -> Metrics:
        """Return the numbers of sentences, words and entities, as metrics."""
        examples = [*self.train, *self.dev, *self.test]
        return {
            "sentences": len(examples),
            "words": sum(map(len, examples)),
            "entities": sum(len(spans(example.layer("ner"))) for example in examples),
            **{f"{name}/sentences": len(self.split(name)) for name in SPLITS},
        }

    def save(
        self, folder: str | os.PathLike[str], *, settings: Mapping[str, Any] | None = None
    ) -> None:
        """Write a prepared corpus, which `read_corpus` opens. `settings` are only recorded."""
        # The format is JSON lines, because CoNLL-U cannot tell "no features" from "unannotated".
        with atomic_folder(Path(folder), kinds.CORPUS) as new:
            for name in SPLITS:
                with (new / f"{name}.jsonl").open("w", encoding="utf-8", newline="\n") as file:
                    for example in self.split(name):
                        fields = {key: getattr(example, key) for key in _FIELDS}
                        fields = {key: value for key, value in fields.items() if value is not None}
                        print(json.dumps(fields, ensure_ascii=False), file=file)
            write_manifest(new, kinds.CORPUS, settings=settings)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a folder that `save` wrote."""
        folder = Path(folder)
        read_manifest(folder, kinds.CORPUS)
        train, dev, test = (list(_read_examples(folder / f"{name}.jsonl")) for name in SPLITS)
        return cls(train, dev, test)


def _read_examples(path: Path) -> Iterator[Example]:
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                fields = json.loads(line)
                tags = {
                    layer: row if layer == "head" else _interned(row)
                    for layer, row in fields["tags"].items()
                }
                source = fields["paragraph"], fields.get("document"), fields.get("text")
                gold = [TextSpan(*span) for span in fields["spans"]] if "spans" in fields else None
                yield Example(_interned(fields["words"]), tags, *source, gold)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
                message = "this is not a sentence as `tagger prepare` writes it. Prepare it again."
                raise EmbedlabError(message, path, number) from None


def _interned(texts: list[Any]) -> list[Any]:
    """Intern the strings, so that memory holds one copy of each distinct word or tag."""
    return [None if text is None else sys.intern(text) for text in texts]
