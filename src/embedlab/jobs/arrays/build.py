"""The job behind `arrays build`, which makes labelled arrays from tables or from vectors."""

from pathlib import Path

import numpy as np

from embedlab.arrays.data.assembly import BuiltArrays
from embedlab.arrays.data.build import (
    from_learnt_vectors,
    from_tables,
    from_text_vectors,
    from_vectors,
    labelled_vectors,
)
from embedlab.arrays.data.dataset import DATA, Dataset
from embedlab.arrays.settings import BuildSettings
from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import kind_of
from embedlab.encoders.encoder import Encoder
from embedlab.errors import EmbedlabError, suggest
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.job import running
from embedlab.jobs.vectors.model_tables import tagger_tables
from embedlab.numeric.labelled_vectors import Vectors
from embedlab.vectors.export import (
    TAGGER_TABLE,
    is_taggers_table,
    labels_file,
    read_unseen,
    unseen_name,
)
from embedlab.vectors.formats import registry
from embedlab.vectors.labels import LabelIndex
from embedlab.vectors.row_names import names_file, read_names
from embedlab.vectors.text_export import TEXTS, held_out_ids, is_text_table

_TABLE_SETTINGS = (
    "outputs",
    "label_columns",
    "skip_columns",
    "keep_columns",
    "group",
    "header",
    "separator",
)
"""These settings are rejected when the source is a vector file."""


def build(source: Path, out: Path, settings: BuildSettings, call: Call) -> Result:
    """Build `train.npy` and `test.npy` in `out`, from a table, vector file or vector export."""
    inputs = numbered("source", [source, *registry.companions(source)])
    with running(
        "arrays build", settings, call, inputs=inputs, out=out, writes=kinds.ARRAYS
    ) as job:
        local, labels = job.inputs["source"], job.inputs.get("labels")
        exported = kind_of(local) == kinds.VECTORS
        if settings.table and not exported:
            raise EmbedlabError("`table` applies to a folder that `vectors extract` wrote.", source)
        if labels or exported:
            built = _from_vector_file(local, labels, settings)
        else:
            built = from_tables(local, settings)
        provenance = {}
        if exported or local.name.startswith(f"{TEXTS}."):
            provenance = Encoder.pass_on(local if exported else local.parent, job.folder)
        built.save(job.folder, settings, **provenance)
        job.run.settings(provenance)
        data = Dataset.open(job.folder)
        job.run.settings({"dtype": data.arrays["train"].dtype.name})
        job.ranges[DATA] = data.feature_range()
        job.result.metrics.update(data.counts() | built.left_out)
        if classes := sum(len(names or ()) for names in built.classes.values()):
            job.result.metrics["classes"] = classes
    return job.result


def _from_vector_file(source: Path, labels: Path | None, settings: BuildSettings) -> BuiltArrays:
    """Build arrays from a vector file, or from one table of a `vectors extract` output."""
    for key in _TABLE_SETTINGS:
        if key == "outputs" and settings.outputs == 1:  # Vectors do have one label column.
            continue
        if getattr(settings, key) is not None:
            raise EmbedlabError(f"`{key}` applies to a table, not to vectors and their labels.")
    if kind_of(source) == kinds.VECTORS:
        files = registry.exported_files(source)
        name = settings.table or (next(iter(files)) if len(files) == 1 else "")
        if name not in files:
            message = f"set `table` to one of this export's tables.{suggest('', files)}"
            raise EmbedlabError(message, source)
        folder, vectors = source, registry.read(files[name])
        if not (labels or labels_file(source, name).exists()):
            raise EmbedlabError(f"{name} has no labels of its own. Give --labels FILE.", source)
    else:
        folder, vectors = source.parent, registry.read(source, settings.encoding)
        name = source.name.removesuffix(registry.format_of(source).ending)
    if not labels:
        settings = settings.model_copy(update={"labels_encoding": "utf-8"})
    labels = labels or labels_file(folder, name)
    if is_text_table(folder, name):
        examples = labelled_vectors(vectors, LabelIndex(vectors.labels).get, labels, settings)
        texts = read_names(names_file(folder, name))
        return from_text_vectors(examples, texts, held_out_ids(folder), settings)
    in_model = name == TAGGER_TABLE and kind_of(folder) == kinds.TAGGER
    if in_model or is_taggers_table(folder, name):
        return _from_taggers_words(vectors, folder, name, labels, settings)
    return from_vectors(vectors, LabelIndex(vectors.labels).get, labels, settings)


def _from_taggers_words(
    words: Vectors, folder: Path, name: str, labels: Path, settings: BuildSettings
) -> BuiltArrays:
    """Build arrays from a tagger's word vectors, and test on words that it never saw.

    `words` are the vectors of its training words, and `folder` is the tagger or its export, in
    which they are the table `name`.
    """
    exported_tags = labels_file(folder, name)
    uses_exported_tags = exported_tags.exists() and labels.samefile(exported_tags)
    if uses_exported_tags:
        classes = settings.classes is not False  # Even `NA` is a tag here.
        settings = settings.model_copy(update={"labels_encoding": "utf-8", "classes": classes})
    elif not settings.learnt_labels:
        return from_vectors(words, LabelIndex(words.labels).get, labels, settings)

    if kind_of(folder) == kinds.TAGGER:
        unseen = tagger_tables(folder, None).tables[name].read().unseen
    else:
        unseen = read_unseen(folder, name)
    if unseen and unseen.vectors.matrix.shape[1] != words.matrix.shape[1]:
        raise EmbedlabError("the unseen words here are another tagger's. Export again.", folder)
    labelled = [(words, labels)]
    if unseen and not uses_exported_tags:
        labelled = [(_concatenate(words, unseen.vectors), labels)]
    elif unseen and unseen.classes:
        labelled.append((unseen.vectors, labels_file(folder, unseen_name(name))))
    parts = [
        labelled_vectors(vectors, LabelIndex(vectors.labels).get, path, settings)
        for vectors, path in labelled
    ]
    new_words = set(unseen.vectors.labels if unseen else ()).difference(words.labels)
    return from_learnt_vectors(parts, new_words, settings)


def _concatenate(first: Vectors, second: Vectors) -> Vectors:
    return Vectors([*first.labels, *second.labels], np.concatenate([first.matrix, second.matrix]))
