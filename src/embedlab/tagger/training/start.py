"""What a training starts from, besides its corpus: pretrained weights, or an earlier tagger."""

import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from embedlab.encoders.files import ModelFiles
from embedlab.errors import EmbedlabError
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.tagger.segmenter.model import Segmenter
from embedlab.tagger.settings import TrainSettings
from embedlab.tagger.trained import Tagger

if TYPE_CHECKING:
    from embedlab.encoders.transformer import Transformer


@dataclass(frozen=True)
class Start:
    """The pretrained and inherited parts of a tagger. By default, there are none."""

    vectors: Vectors | None = None
    transformer: "Transformer | None" = None
    earlier: Tagger | None = None
    """The tagger of a warm start."""
    segmenter: Segmenter | None = None
    """A segmenter to keep, in place of training one."""
    trained_hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """The sentences that these parts have learnt, which are never scored."""
    labelled_hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """The sentences whose entities have been annotated, in any split."""

    @classmethod
    def of(cls, settings: TrainSettings, vectors: Vectors | None, earlier: Tagger | None) -> Self:
        """Load the encoder that `settings` name, or else take over the parts of `earlier`."""
        if earlier is not None:
            return cls._continuing(earlier, settings, vectors)
        if settings.encoder is None:
            return cls(vectors)
        files = ModelFiles.find(settings.encoder)
        from embedlab.encoders.transformer import Transformer  # This takes seconds.

        return cls(vectors, Transformer.load(files))

    @classmethod
    def _continuing(cls, earlier: Tagger, settings: TrainSettings, vectors: Vectors | None) -> Self:
        if vectors or settings.encoder not in (None, earlier.settings.get("encoder")):
            raise EmbedlabError(
                "`init_from` brings its own `encoder` and `vectors`, or none. Leave those out."
            )
        transformer = None
        if earlier.encoder:
            network = copy.deepcopy(earlier.encoder.network)
            transformer = replace(earlier.encoder.transformer, network=network)
        if lexicon := earlier.features.lexicon:
            vectors = Vectors(lexicon.words, earlier.table[len(earlier.features) + 1 :].numpy())
        hashes = earlier.trained_hashes, earlier.labelled_hashes
        return cls(vectors, transformer, earlier, earlier.segmenter, *hashes)
