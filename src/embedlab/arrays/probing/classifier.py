"""A saved probe as a classifier of new vectors or texts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, FiniteFloat, NonNegativeInt, PositiveFloat

from embedlab.arrays.data.dataset import CLASSES, holds_normalised
from embedlab.arrays.data.journal import in_journal
from embedlab.arrays.normalising import Statistics
from embedlab.arrays.probing.probe import Probe, softmax
from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import kind_of, read_manifest
from embedlab.encoders.encoder import Encoder
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json, write_json
from embedlab.io.npy_files import read_array
from embedlab.reporter import SILENT, Reporter

_INPUTS = "inputs.json"


class _Inputs(BaseModel):
    """What a probe must know, besides its weights, to take data as the user has it."""

    learnt_columns: list[NonNegativeInt]
    feature_names: list[str] | None
    mean: list[FiniteFloat] | None
    std: list[PositiveFloat] | None


@dataclass(frozen=True)
class Classifier:
    """A probe, with the encoder and the normalisation that its training data went through."""

    classes: list[str]
    """The names of the classes, in the order of the columns of probabilities."""
    weights: NDArray[np.floating[Any]]
    bias: NDArray[np.floating[Any]]
    statistics: Statistics | None
    feature_names: list[str] | None
    encoder: Encoder | None
    """The encoder of the training texts, or None if the probe was not trained on texts."""

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Load the folder that `arrays probe` wrote."""
        folder = Path(folder)
        read_manifest(folder, kinds.PROBE)
        if not (folder / _INPUTS).is_file():
            raise EmbedlabError(
                "this probe does not record how its features were normalised, so it cannot take "
                "new ones. Run `embedlab arrays probe` again.",
                folder,
            )
        inputs = read_json(folder / _INPUTS, _Inputs)
        names: list[str] = next(
            iter(read_json(folder / CLASSES, dict[str, list[str]]).values()), []
        )
        weights, bias = read_array(folder / "W.npy"), read_array(folder / "B.npy")
        statistics, columns = None, inputs.learnt_columns
        if inputs.mean and inputs.std:
            statistics = Statistics(np.array(inputs.mean), np.array(inputs.std))
        lists = (inputs.mean, inputs.std, inputs.feature_names)
        if (
            weights.shape[1:] != (len(names),)
            or bias.shape != (1, len(names))
            or max(columns, default=len(names)) >= len(names)
            or any(len(values) != len(weights) for values in lists if values)
        ):
            raise EmbedlabError(f"W.npy, B.npy, {CLASSES} and {_INPUTS} do not agree.", folder)
        return cls(
            [names[column] for column in columns],
            weights[:, columns],
            bias[:, columns],
            statistics,
            inputs.feature_names,
            Encoder.saved_in(folder),
        )

    def probabilities(self, vectors: ArrayLike) -> NDArray[np.float64]:
        """Return the probabilities [rows, classes] for `vectors` [rows, features].

        Give them as they were before `arrays normalise`.
        """
        features = np.asarray(vectors, np.float64)
        if features.shape[1:] != self.weights.shape[:1]:
            raise EmbedlabError(
                f"the probe takes rows of {len(self.weights):,} numbers, and these have the shape "
                f"{features.shape}."
            )
        if not (is_finite := np.isfinite(features).all(axis=1)).all():
            raise EmbedlabError(f"row {is_finite.argmin() + 1} has a missing or infinite value.")
        if self.statistics:
            features = self.statistics.apply(features)
        return softmax(features @ self.weights + self.bias)

    def text_probabilities(
        self, texts: Sequence[str], *, device: str = "cpu", reporter: Reporter = SILENT
    ) -> NDArray[np.float64]:
        """Return the probabilities [texts, classes] for new `texts`."""
        if self.encoder is None:
            raise EmbedlabError("this probe was not trained on texts, so it takes only vectors.")
        encoded = self.encoder.encode(texts, device=device, cache=False, reporter=reporter)
        return self.probabilities(encoded.vectors)

    def answers(self, probabilities: NDArray[np.float64], top: int) -> list[dict[str, Any]]:
        """Return each row's `label` and `probability`, and its `top` classes' `probabilities`."""
        rows = []
        for row in probabilities:
            best = np.argsort(-row, kind="stable")[:top].tolist()
            shares = {self.classes[index]: float(f"{row[index]:.4g}") for index in best}
            label, probability = next(iter(shares.items()))
            rows.append({"label": label, "probability": probability, "probabilities": shares})
        return rows


def save_inputs(probe: Probe, source: Path, folder: Path) -> dict[str, str]:
    """Record in the probe's `folder` how the arrays in `source` were made from the user's data.

    Return the identity of their encoder, if they have one.
    """
    is_normalised = holds_normalised(source) or in_journal(source / "train.npy")
    statistics = Statistics.load(source) if is_normalised else None
    kind = kind_of(source)
    inputs = _Inputs(
        learnt_columns=np.flatnonzero(probe.is_learnt).tolist(),
        feature_names=read_manifest(source, kind).get("feature_names") if kind else None,
        mean=statistics.mean.tolist() if statistics else None,
        std=statistics.std.tolist() if statistics else None,
    )
    write_json(folder / _INPUTS, inputs.model_dump())
    return Encoder.pass_on(source, folder)
