"""Serve a probe through `mlflow.pyfunc`, with the same answers as `arrays predict`.

Stored MLflow models name this module as their loader, so it must keep its import path.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from embedlab.arrays.probing.classifier import Classifier
from embedlab.errors import EmbedlabError
from embedlab.serving.requesting import answering, rows_of


class ServedProbe:
    """The model object that MLflow calls for each request."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any]) -> pd.DataFrame:
        """Classify each row's `text` or, if the probe has no encoder, its `vector`."""
        classifier, rows = self._classifier, rows_of(model_input)
        with answering():
            if params["top"] < 1:
                raise EmbedlabError("`top` must be at least 1.")
            if not rows:
                probabilities = np.empty((0, len(classifier.classes)))
            elif classifier.encoder:
                texts = [_text(number, row) for number, row in enumerate(rows, start=1)]
                probabilities = classifier.text_probabilities(texts)
            else:
                vectors = [self._vector(number, row) for number, row in enumerate(rows, start=1)]
                probabilities = classifier.probabilities(vectors)
        answers = classifier.answers(probabilities, params["top"])
        return pd.DataFrame(answers, columns=["label", "probability", "probabilities"])

    def _vector(self, number: int, row: Mapping[str, Any]) -> Any:
        width = len(self._classifier.weights)
        if np.shape(row["vector"]) != (width,):
            raise EmbedlabError(f"the vector of row {number} must have {width:,} numbers.")
        return row["vector"]


def _text(number: int, row: Mapping[str, Any]) -> str:
    text = row["text"]
    if not isinstance(text, str) or not text.strip():
        raise EmbedlabError(f"row {number} has no text.")
    return text


def _load_pyfunc(folder: str) -> ServedProbe:
    """Open the probe in `folder`. MLflow finds this function by its name."""
    classifier = Classifier.load(folder)
    if classifier.encoder:  # Load its weights now, and not during the first request.
        classifier.text_probabilities(["text"])
    return ServedProbe(classifier)
