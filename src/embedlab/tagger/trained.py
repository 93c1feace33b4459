"""A trained tagger, and its folder on disk."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from embedlab.core.errors import EmbedlabError
from embedlab.core.jit import Floats
from embedlab.core.manifest import read_floats, read_json, read_manifest, write_json, write_manifest
from embedlab.core.reporter import Metrics
from embedlab.tagger.decoding import decode, probabilities
from embedlab.tagger.example import Example
from embedlab.tagger.features import Features, Lexicon
from embedlab.tagger.kernels import Arrays, label_scores
from embedlab.tagger.network import Network

KIND = "tagger"


@dataclass(frozen=True, eq=False, repr=False)
class Tagger:
    labels: Mapping[str, Sequence[str]]
    """The labels of each layer that it predicts, in the order of the network's scores."""
    words: Sequence[str]
    """The distinct words of its training set, the most frequent first."""
    word_tags: Mapping[str, Sequence[str | None]]
    """For each layer, the tag that each of `words` had most often."""
    features: Features
    table: Tensor
    """[features, dim], and then the rows of the features' lexicon, if they have one."""
    network: Network
    settings: dict[str, Any]
    metrics: Metrics = field(default_factory=dict)
    """The `train/` metrics, if it has just been trained."""

    def tag(self, words: Sequence[str]) -> dict[str, list[str]]:
        """For each layer, the tag of each of a sentence's words."""
        scores = self._scores(words)
        return {layer: decode(layer, scores[layer], self.labels[layer]) for layer in scores}

    def tag_many(self, sentences: Iterable[Sequence[str]]) -> list[dict[str, list[str]]]:
        return [self.tag(words) for words in sentences]

    def complete(self, example: Example) -> dict[str, list[tuple[str, float]]]:
        """For each layer, each word's tag and its probability. The example's own tags are kept."""
        result = {}
        for layer, scores in self._scores(example.words).items():
            tags = decode(layer, scores, self.labels[layer], example.tags.get(layer))
            chances = probabilities(tags, scores, self.labels[layer])
            result[layer] = list(zip(tags, chances, strict=True))
        return result

    def vectors(self, words: Sequence[str]) -> Floats:
        """[words, dim]: the sum of each word's features, so that unseen words have one too."""
        ids = torch.from_numpy(self.features.ids(words))
        return torch.nn.functional.embedding_bag(ids, self.table.cpu(), mode="sum").numpy()

    def save(self, folder: str | os.PathLike[str]) -> None:
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / "labels.json", self.labels)
        write_json(folder / "features.json", self.features.names)
        learnt, pretrained = np.split(self.table.cpu().numpy(), [len(self.features)])
        np.save(folder / "features.npy", learnt)
        details = {}
        if lexicon := self.features.lexicon:
            write_json(folder / "pretrained.json", list(lexicon.words))
            np.save(folder / "pretrained.npy", pretrained[1:])
            details["pretrained_words"] = len(lexicon.words)
        write_json(folder / "words.json", self.words)
        write_json(folder / "word_tags.json", self.word_tags)
        np.save(folder / "words.npy", self.vectors(self.words))
        # Not `save_file`, which makes a file that only its owner can read.
        (folder / "network.safetensors").write_bytes(save(self.network.state_dict()))
        write_manifest(folder, KIND, settings=self.settings, **details)

    @cached_property
    def _arrays(self) -> Arrays:
        return self.network.arrays(self.table)

    def _scores(self, words: Sequence[str]) -> dict[str, Floats]:
        """[words, labels] for each layer."""
        if isinstance(words, str):
            raise TypeError("give a list of words, such as text.split(), not a string")
        scores = label_scores(self.features.ids(words), *self._arrays)
        by_layer, start = {}, 0
        for layer, labels in self.labels.items():
            by_layer[layer] = scores[:, start : (start := start + len(labels))]
        return by_layer


def load(folder: str | os.PathLike[str]) -> Tagger:
    """Open a tagger's folder. Nothing in it is imported or run."""
    folder = Path(folder)
    manifest = read_manifest(folder, KIND)
    settings = manifest["settings"]
    labels, names, words, word_tags = (
        read_json(folder / f"{n}.json") for n in ("labels", "features", "words", "word_tags")
    )
    has_lexicon = "pretrained_words" in manifest
    lexicon = Lexicon(read_json(folder / "pretrained.json")) if has_lexicon else None
    features, dim = Features(names, lexicon), settings["dim"]
    # Shapes are checked, because the kernel trusts them.
    table = torch.from_numpy(read_floats(folder / "features.npy", (len(features), dim)))
    if lexicon:
        rows = read_floats(folder / "pretrained.npy", (len(lexicon.words), dim))
        table = torch.cat([table, torch.zeros(1, dim), torch.from_numpy(rows)])
    network = Network(dim, sum(map(len, labels.values())))
    path = folder / "network.safetensors"
    try:
        network.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError):
        raise EmbedlabError(
            "this is damaged, or does not fit the labels beside it.", path
        ) from None
    return Tagger(labels, words, word_tags, features, table, network, settings)
