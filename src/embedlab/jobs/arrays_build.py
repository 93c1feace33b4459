"""The job that builds labelled arrays, from tables or from vectors."""

from pathlib import Path

from embedlab.arrays.building import Built, from_tables, from_vectors
from embedlab.arrays.dataset import DATA, Dataset
from embedlab.arrays.settings import BuildSettings
from embedlab.core import kinds
from embedlab.core.errors import EmbedlabError, suggest
from embedlab.core.manifest import kind_of
from embedlab.jobs.call import Call, Result
from embedlab.jobs.inputs import numbered
from embedlab.jobs.job import running
from embedlab.vectors import formats
from embedlab.vectors.exporting import labels_file
from embedlab.vectors.labels import LabelIndex

_FOR_TABLES = ("outputs", "label_columns", "skip_columns", "header", "separator")


def build(source: Path, out: Path, settings: BuildSettings, call: Call) -> Result:
    inputs = numbered("source", [source, *formats.companions(source)])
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
        built.save(job.folder, settings)
        data = Dataset.open(job.folder)
        job.ranges[DATA] = data.feature_range()
        job.result.metrics.update(data.counts())
        if classes := sum(len(names or ()) for names in built.classes.values()):
            job.result.metrics["classes"] = classes
    return job.result


def _from_vector_file(source: Path, labels: Path | None, settings: BuildSettings) -> Built:
    for key in _FOR_TABLES:
        if getattr(settings, key) is not None and (key, settings.outputs) != ("outputs", 1):
            raise EmbedlabError(f"`{key}` applies to a table, not to vectors and their labels.")
    if kind_of(source) == kinds.VECTORS:
        files = formats.exported_files(source)
        name = settings.table or (next(iter(files)) if len(files) == 1 else "")
        if name not in files:
            raise EmbedlabError(f"set `table` to one of this export's.{suggest('', files)}", source)
        if not labels:
            if not (labels := labels_file(source, name)).exists():
                raise EmbedlabError(f"{name} has no labels of its own. Give --labels FILE.", source)
            settings = settings.model_copy(update={"labels_encoding": "utf-8"})
        vectors = formats.read(files[name])
    else:
        vectors = formats.read(source, settings.encoding)
    assert labels
    return from_vectors(vectors, LabelIndex(vectors.labels).get, labels, settings)
