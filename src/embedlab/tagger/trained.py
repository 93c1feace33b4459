"""The trained `Tagger`: how it tags sentences, and how it is saved and loaded."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import atomic_folder
from embedlab.artifacts.manifest import MANIFEST, read_manifest, write_manifest
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json, write_json
from embedlab.io.npy_files import read_array, read_floats
from embedlab.jit.compiler import Floats
from embedlab.numeric.precision import float32_by_default
from embedlab.reporter import Metrics
from embedlab.tagger.data.batches import batch_by_words
from embedlab.tagger.data.entities import spans
from embedlab.tagger.data.example import Example
from embedlab.tagger.data.tokens import example_of
from embedlab.tagger.data.vocabulary import Vocabulary
from embedlab.tagger.decoding.lemmatiser import Lemmatiser
from embedlab.tagger.decoding.tags import Prediction, decode
from embedlab.tagger.decoding.trees import Parser, given_heads
from embedlab.tagger.entities.entity import Entity, entities_at
from embedlab.tagger.entities.probabilities import EntityCalibration
from embedlab.tagger.model.features import Features, Lexicon
from embedlab.tagger.model.network import CompiledNetwork, Network
from embedlab.tagger.segmenter.locating import Located, located_sentences
from embedlab.tagger.segmenter.model import Segmenter, splitter
from embedlab.tagger.settings import TagLayer

if TYPE_CHECKING:
    from embedlab.tagger.model.word_encoder import WordEncoder

BATCH_WORDS = 256
"""A batch of this many words shares the cost of reading the weights, and still fits the cache."""
GROUP_WORDS = 8192
"""This many words are sorted by length together, and go through an encoder together."""

Words = Sequence[str]
Gold = Mapping[str, Sequence[Any]]
"""The tags that a sentence already has, by layer, as in `Example.tags`."""

_NO_GOLD: Gold = {}
_LABELLED = "labelled.npy"
_UNSEEN = "unseen_"
"""This prefixes the names of the files that hold `Tagger.unseen`."""
_Labelled = Literal[TagLayer, "lemma", "deprel"]


@dataclass(frozen=True, eq=False, repr=False)
class Tagger:
    """A trained model that tags sentences. `train` and `load` return one."""

    labels: Mapping[str, Sequence[str]]
    """The labels of each layer that it predicts, in the order of the network's logits."""
    words: Sequence[str]
    """The distinct words of its training set, the most frequent first."""
    word_tags: Mapping[str, Sequence[str | None]]
    """For each layer, this lists the tag that each of `words` had most often in training."""
    lemmatiser: Lemmatiser | None
    trained_hashes: NDArray[np.uint64]
    """The `sentence_hashes` of its training set. Evaluation leaves these sentences out."""
    labelled_hashes: NDArray[np.uint64]
    """Those of every split of its gold corpus. `suggest` does not ask for these again."""
    features: Features
    table: Tensor
    """The embeddings [features, dim], followed by any projected pretrained vectors."""
    network: Network
    segmenter: Segmenter | None
    settings: dict[str, Any]
    """The settings that it was trained with."""
    metrics: Metrics = field(default_factory=dict)
    """The `train/` metrics. They are empty in a tagger that was loaded from disk."""
    unseen: Vocabulary | None = None
    """The test split's words that are in neither train nor dev. A probe is tested on these."""
    encoder: "WordEncoder | None" = None
    """The fine-tuned transformer, if it was trained with an `encoder`."""
    entity_calibration: EntityCalibration = field(default_factory=EntityCalibration)

    def tag(self, words: Sequence[str]) -> dict[str, list[Any]]:
        """Return the tags of one sentence's words, by layer. A tree is `head` and `deprel`."""
        return self.tag_many([words])[0]

    def tag_many(self, sentences: Iterable[Sequence[str]]) -> list[dict[str, list[Any]]]:
        """Tag several sentences.

        This is faster than calling `tag` on each, with the same result.
        """
        given = [(words, _NO_GOLD) for words in sentences]
        tagged: list[dict[str, list[Any]]] = [{}] * len(given)
        for index, predictions in self.predict(given):
            tagged[index] = {layer: prediction.tags for layer, prediction in predictions.items()}
        return tagged

    def annotate(self, text: str) -> list[Example]:
        """Split running text into sentences and words, and tag them. Blank lines end paragraphs."""
        annotated = []
        for _, sentence, predictions in self.read([text]):
            untagged = example_of(sentence.tokens)
            tags = {layer: prediction.tags for layer, prediction in predictions.items()}
            annotated.append(Example(untagged.words, {**tags, **untagged.tags}, sentence.paragraph))
        return annotated

    def entities(self, text: str) -> list[Entity]:
        """Return the entities in running text, by their offsets in it, with probabilities."""
        return self.entities_many([text])[0]

    def entities_many(self, texts: Iterable[str]) -> list[list[Entity]]:
        """Do what `entities` does for several texts, which is faster than one by one."""
        if "ner" not in self.labels:
            raise EmbedlabError("this tagger has no `ner` layer, so it finds no entities.")
        if isinstance(texts, str):
            raise TypeError("give a list of texts, not a string")
        texts, labels = list(texts), self.labels["ner"]
        found: list[list[Entity]] = [[] for _ in texts]
        for index, sentence, predictions in self.read(texts):
            tags, _, logits = predictions["ner"]
            found[index] += entities_at(
                texts[index], sentence.offsets, spans(tags), logits, labels, self.entity_calibration
            )
        return found

    def read(self, texts: Iterable[str]) -> Iterator[tuple[int, Located, dict[str, Prediction]]]:
        """Split and tag `texts`. Yield each sentence in order, after the index of its text."""
        split = splitter(self.segmenter)
        sentences = (
            (index, sentence)
            for index, text in enumerate(texts)
            for sentence in located_sentences(text, split)
        )
        for group in batch_by_words(sentences, GROUP_WORDS, size=lambda each: len(each[1].offsets)):
            found = dict(self.predict([(sentence.words, _NO_GOLD) for _, sentence in group]))
            for position, (index, sentence) in enumerate(group):
                yield index, sentence, found[position]

    def complete(self, example: Example) -> dict[str, list[tuple[Any, float]]]:
        """Return each word's tag and its probability, by layer.

        Tags that the example already has are kept, with a probability of 1.
        """
        [(_, predictions)] = self.predict([(example.words, example.tags)])
        completed = {}
        for layer, prediction in predictions.items():
            predicted = zip(prediction.tags, prediction.probabilities(), strict=True)
            completed[layer] = [
                guess if given is None else (given, 1.0)
                for given, guess in zip(example.layer(layer), predicted, strict=True)
            ]
        return completed

    def predict(
        self, sentences: Sequence[tuple[Words, Gold]]
    ) -> Iterator[tuple[int, dict[str, Prediction]]]:
        """Yield each sentence's index and its predictions by layer, longest sentence first.

        Predicted entities and trees are consistent with the sentence's gold tags.
        """
        lengths = [len(words) for words, _ in sentences]
        order = sorted(range(len(sentences)), key=lambda index: -lengths[index])
        for group in batch_by_words(order, GROUP_WORDS, size=lengths.__getitem__):
            found = self._outputs([sentences[index][0] for index in group])
            for index, outputs in zip(group, found, strict=True):
                yield index, self._decode(outputs, *sentences[index])

    def _outputs(self, sentences: Sequence[Words]) -> Iterator[Floats]:
        """Yield the outputs [words, outputs] of each of `sentences`, given the longest first."""
        added = self.encoder.encode(sentences) if self.encoder else None
        for batch in batch_by_words(sentences, BATCH_WORDS, size=len):
            ids = np.concatenate([self.features.ids(words) for words in batch])
            own, added = (None, None) if added is None else np.split(added, [len(ids)])
            outputs, start = self._compiled.scores(ids, list(map(len, batch)), own), 0
            for words in batch:
                yield outputs[start : start + len(words)]
                start += len(words)

    def vectors(self, words: Sequence[str]) -> Floats:
        """Return the words' vectors [words, dim].

        A vector is the sum of the word's feature embeddings, so unseen words have one too.
        """
        ids = torch.from_numpy(self.features.ids(words))
        return torch.nn.functional.embedding_bag(ids, self.table.cpu(), mode="sum").numpy()

    @property
    def provenance(self) -> dict[str, str]:
        """Return the name and revision of the encoder that it started from, if any."""
        return self.encoder.transformer.files.provenance if self.encoder else {}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tagger to a new folder, or over an earlier output.

        Files that you added to that folder are kept.
        """
        with atomic_folder(Path(folder), kinds.TAGGER) as new:
            self._write(new)

    def _write(self, folder: Path) -> None:
        np.save(folder / "learnt.npy", self.trained_hashes)
        write_json(folder / "labels.json", self.labels)
        write_json(folder / "features.json", self.features.names)
        feature_rows, pretrained = np.split(self.table.cpu().numpy(), [len(self.features)])
        np.save(folder / "features.npy", feature_rows)
        details: dict[str, Any] = dict(self.provenance)
        if lexicon := self.features.lexicon:
            write_json(folder / "pretrained.json", list(lexicon.words))
            np.save(folder / "pretrained.npy", pretrained[1:])
            details["pretrained_words"] = len(lexicon.words)
        self._write_vocabulary(folder, "", Vocabulary(self.words, self.word_tags))
        if self.unseen:
            self._write_vocabulary(folder, _UNSEEN, self.unseen)
        self.network.save(folder / "network.safetensors")
        if self.lemmatiser:
            self.lemmatiser.save(folder)
        if self.segmenter:
            self.segmenter.save(folder)
        if self.encoder:
            self.encoder.save(folder)
        if "ner" in self.labels:
            self.entity_calibration.save(folder)
            np.save(folder / _LABELLED, self.labelled_hashes)
        write_manifest(folder, kinds.TAGGER, settings=self.settings, **details)

    def _write_vocabulary(self, folder: Path, prefix: str, vocabulary: Vocabulary) -> None:
        write_json(folder / f"{prefix}words.json", vocabulary.words)
        write_json(folder / f"{prefix}word_tags.json", vocabulary.tags)
        np.save(folder / f"{prefix}words.npy", self.vectors(vocabulary.words))

    @cached_property
    def _compiled(self) -> CompiledNetwork:
        return self.network.compiled(self.table)

    @cached_property
    def _parser(self) -> Parser:
        assert self.network.biaffine
        return Parser(self.network.biaffine.arrays(), self.labels["deprel"])

    def _decode(self, outputs: Floats, words: Words, gold: Gold) -> dict[str, Prediction]:
        """Turn one sentence's `outputs` [words, outputs] into a prediction for each layer."""
        predictions: dict[str, Prediction] = {}
        start = 0
        for layer, labels in self.labels.items():
            if layer == "deprel":
                predictions |= self._parser.parse(outputs, given_heads(gold))
                continue
            scores = outputs[:, start : start + len(labels)]
            start += len(labels)
            if layer == "ner":
                scores[:, 0] += self.entity_calibration.outside_bias
            if layer == "lemma" and self.lemmatiser:
                upos = predictions["upos"].tags if "upos" in predictions else None
                predictions[layer] = self.lemmatiser.decode(scores, labels, words, upos)
            else:
                predictions[layer] = decode(layer, scores, labels, gold.get(layer))
        return predictions


@float32_by_default()
def load(folder: str | os.PathLike[str]) -> Tagger:
    """Open the tagger that is saved in `folder`. No code in the folder is imported or run."""
    folder = Path(folder)
    manifest = read_manifest(
        folder, kinds.TAGGER, encoder_name=str | None, encoder_revision=str | None
    )
    settings = manifest.get("settings")
    if not isinstance(settings, dict) or any(
        type(settings.get(name)) is not int for name in ("dim", "depth")
    ):
        raise EmbedlabError("this lacks the tagger's settings.", folder / MANIFEST)
    labels = read_json(folder / "labels.json", dict[_Labelled, list[str]])
    names = read_json(folder / "features.json", list[str])
    words, word_tags = _read_vocabulary(folder, "")
    has_unseen = (folder / f"{_UNSEEN}words.json").exists()
    has_lexicon = "pretrained_words" in manifest
    lexicon = Lexicon(read_json(folder / "pretrained.json", list[str])) if has_lexicon else None
    features, dim = Features(names, lexicon), settings["dim"]
    # Shapes are checked, because the compiled kernels do no bounds checks.
    table = torch.from_numpy(read_floats(folder / "features.npy", (len(features), dim)))
    if lexicon:
        rows = read_floats(folder / "pretrained.npy", (len(lexicon.words), dim))
        table = torch.cat([table, torch.zeros(1, dim), torch.from_numpy(rows)])
    network = Network.for_labels(labels, dim, settings["depth"])
    network.load(folder / "network.safetensors")
    segmenter = Segmenter.load(folder) if "segments" in settings.get("layers", ()) else None
    trained_hashes = read_array(folder / "learnt.npy")
    has_labelled = (folder / _LABELLED).exists()
    lemmatiser = Lemmatiser.load(folder) if "lemma" in labels else None
    encoder = None
    if "encoder_revision" in manifest:
        from embedlab.tagger.model.word_encoder import WordEncoder  # This takes seconds.

        encoder = WordEncoder.load(folder, manifest, dim + network.output.out_features)
    return Tagger(
        labels=labels,
        words=words,
        word_tags=word_tags,
        lemmatiser=lemmatiser,
        trained_hashes=trained_hashes,
        labelled_hashes=read_array(folder / _LABELLED) if has_labelled else trained_hashes,
        features=features,
        table=table,
        network=network,
        segmenter=segmenter,
        settings=settings,
        unseen=_read_vocabulary(folder, _UNSEEN) if has_unseen else None,
        encoder=encoder,
        entity_calibration=EntityCalibration.load(folder),
    )


def _read_vocabulary(folder: Path, prefix: str) -> Vocabulary:
    words = read_json(folder / f"{prefix}words.json", list[str])
    tags = read_json(folder / f"{prefix}word_tags.json", dict[_Labelled, list[str | None]])
    return Vocabulary(words, tags)
