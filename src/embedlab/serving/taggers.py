"""Serves a tagger through `mlflow.pyfunc`, with the same output as `embedlab tagger tag`.

Stored MLflow models name this module as their loader, so it must keep its import path.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from embedlab.errors import EmbedlabError
from embedlab.serving.requesting import answering, rows_of
from embedlab.tagger.entities.documents import tagged_documents
from embedlab.tagger.settings import TagSettings
from embedlab.tagger.tagging import tag_text
from embedlab.tagger.trained import Tagger, load


class ServedTagger:
    """The model object that MLflow calls for each request."""

    def __init__(self, tagger: Tagger) -> None:
        self._tagger = tagger

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any]) -> pd.DataFrame:
        """Tag each row's `text`, and return a `conllu` column, or with `to: jsonl` its `spans`."""
        with answering():
            settings = TagSettings.parse({**params, "format": params["format"] or None})
            texts = [row["text"] for row in rows_of(model_input)]
            for number, text in enumerate(texts, start=1):
                if not isinstance(text, str):
                    raise EmbedlabError(f"row {number} has no text.")
            if settings.to == "jsonl":
                documents = tagged_documents(self._tagger, (("", text) for text in texts))
                return pd.DataFrame(list(documents), columns=["text", "spans"])
            rows = enumerate(texts, start=1)
            return pd.DataFrame({"conllu": [self._tag(*row, settings) for row in rows]})

    def _tag(self, row: int, text: str, settings: TagSettings) -> str:
        try:
            return "".join(sentence.text() for sentence in tag_text(self._tagger, text, settings))
        except EmbedlabError as error:
            raise EmbedlabError(f"row {row}: {error}") from None


def _load_pyfunc(folder: str) -> ServedTagger:
    """Open the tagger in `folder`. MLflow finds this function by its name."""
    return ServedTagger(load(folder))
