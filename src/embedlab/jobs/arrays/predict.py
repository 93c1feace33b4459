"""The job behind `arrays predict`, which classifies new texts or vectors with a probe."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embedlab.arrays.probing.classifier import Classifier
from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import kind_of
from embedlab.encoders.encoder import Encoder
from embedlab.errors import EmbedlabError
from embedlab.io.documents.reading import Documents
from embedlab.io.documents.settings import NO_COLUMN
from embedlab.io.npy_files import read_array
from embedlab.io.tables import column_key, open_table
from embedlab.jobs.arrays.settings import ArraysPredictSettings
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import on_disk
from embedlab.jobs.runtime.job import running
from embedlab.numeric.memmap import row_blocks
from embedlab.reporter import SILENT, Reporter
from embedlab.vectors.formats import registry

_VECTOR_ENDINGS = (".npy", ".vec", ".bin", ".vectors.tsv")
_Row = dict[str, Any]


def prediction_rows(
    probe: Path, source: Path | None, settings: ArraysPredictSettings, reporter: Reporter = SILENT
) -> list[_Row]:
    """Return a row with the class of each text or vector of `source`, or of the setting `text`."""
    with on_disk(probe) as folder, on_disk(source) if source else nullcontext() as local:
        classifier = Classifier.load(folder)
        if local is None:
            assert settings.text
            found = classifier.text_probabilities([settings.text], device=settings.device)
            return classifier.answers(found, settings.top)
        rows, blocks = _read(classifier, local, settings, reporter)
        answers = (
            answer
            for block in blocks
            for answer in classifier.answers(classifier.probabilities(block), settings.top)
        )
        return [row | answer for row, answer in zip(rows, answers, strict=True)]


def predict(
    probe: Path, source: Path | None, out: Path, settings: ArraysPredictSettings, call: Call
) -> Result:
    """Write the classes to `predictions.csv` in `out`, and record the run."""
    inputs = {"probe": probe, "source": source} if source else {"probe": probe}
    with running(
        "arrays predict", settings, call, inputs=inputs, out=out, writes=kinds.PREDICTIONS
    ) as job:
        local = job.inputs["probe"], job.inputs.get("source")
        rows = prediction_rows(*local, settings, job.reporter)
        job.save_table("predictions", rows, in_output=True)
        job.result.metrics["predictions"] = len(rows)
    return job.result


def _read(
    classifier: Classifier, source: Path, settings: ArraysPredictSettings, reporter: Reporter
) -> tuple[Iterable[_Row], Iterator[NDArray[Any]]]:
    """Return what identifies each example of `source`, and their features in blocks of rows."""
    holds_vectors = kind_of(source) in (kinds.VECTORS, kinds.QUANTISED) or source.name.endswith(
        _VECTOR_ENDINGS
    )
    if classifier.encoder and not holds_vectors:
        documents = Documents([source], settings.model_copy(update={"label_column": NO_COLUMN}))
        texts = (document.text for document in documents)
        encoded = classifier.encoder.stream(
            texts, documents.count, device=settings.device, reporter=reporter
        )
        rows = [{"id": document.id, "text": document.text} for document in documents]
        return rows, (block.vectors for block in encoded)
    ids: Sequence[str] | None = None
    matrix: NDArray[Any]
    if classifier.feature_names and not holds_vectors:
        matrix = _named_features(source, classifier.feature_names, settings)
    elif source.suffix == ".npy" and not registry.companions(source):
        matrix = np.atleast_2d(read_array(source))
    else:
        _refuse_other_encoder(classifier, source)
        vectors = registry.read(source, settings.encoding)
        ids, matrix = vectors.labels, vectors.matrix
    if not len(matrix):
        raise EmbedlabError("there are no examples.", source)
    if not (is_finite := np.isfinite(matrix).reshape(len(matrix), -1).all(axis=1)).all():
        raise EmbedlabError(
            f"row {is_finite.argmin() + 1} has a missing or infinite value.", source
        )
    names = ids or map(str, range(1, len(matrix) + 1))
    return ({"id": name} for name in names), (block for _, block in row_blocks(matrix))


def _refuse_other_encoder(classifier: Classifier, source: Path) -> None:
    """Refuse the vectors of another encoder, which may well have the same width."""
    own, other = classifier.encoder, Encoder.saved_in(source if source.is_dir() else source.parent)
    if own and other and (own.files.revision, own.prompt) != (other.files.revision, other.prompt):
        raise EmbedlabError(
            f"these vectors are not from the probe's encoder and prompt ({own.files.name} at "
            f"{own.files.revision}). Give the texts themselves.",
            source,
        )


def _named_features(
    path: Path, names: Sequence[str], settings: ArraysPredictSettings
) -> NDArray[np.float64]:
    """Read the columns `names` of a table, in that order, as [rows, features]."""
    wanted = [column_key(name) for name in names]
    table = open_table(
        path,
        is_header=lambda keys: wanted[0] in keys,
        separator=settings.separator,
        encoding=settings.encoding,
    )
    keys = table.keys or []
    for name, key in zip(names, wanted, strict=True):
        if keys.count(key) != 1:
            problem = f"the probe needs exactly one column {name!r}."
            raise table.refuse(problem, "Give the table the header that it was trained with.")
    columns, rows = [keys.index(key) for key in wanted], []
    for line, cells in table.rows():
        try:
            rows.append(np.array([cells[column] for column in columns], np.float64))
        except ValueError as error:
            message = f"expected numbers with a decimal point ({error})."
            raise EmbedlabError(message, path, line) from None
    return np.array(rows)
