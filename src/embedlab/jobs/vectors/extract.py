"""Run `embedlab vectors extract`, which exports the embedding tables of a model or checkpoint."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from embedlab.artifacts import kinds
from embedlab.artifacts.atomic import atomic_file
from embedlab.artifacts.manifest import kind_of, write_manifest
from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered, on_disk
from embedlab.jobs.runtime.job import Job, running
from embedlab.jobs.vectors.model_tables import graph_model_tables, tagger_tables
from embedlab.vectors.export import (
    TAGGER_TABLE,
    ExportTable,
    Source,
    export,
    finite_range,
    is_taggers_table,
    read_classes,
    read_unseen,
    select,
    unseen_name,
)
from embedlab.vectors.formats.registry import read, refuse_foreign_labels
from embedlab.vectors.row_names import names_file, read_names
from embedlab.vectors.settings import ExtractSettings
from embedlab.vectors.sources import OpenedSource, open_source, source_files
from embedlab.vectors.text_export import TEXTS, copy_text_files


def candidates(source: Path, settings: ExtractSettings) -> list[dict[str, Any]]:
    """Describe each table and matrix that could be exported, without writing or recording
    anything.
    """
    with on_disk(source_files(source)[0]) as local:
        return _open(local, settings).candidates()


def extract(source: Path, out: Path, settings: ExtractSettings, call: Call) -> Result:
    """Export the tables of `source` to the new output folder `out`, and record the run."""
    inputs = numbered("source", source_files(source))
    with running(
        "vectors extract", settings, call, inputs=inputs, out=out, writes=kinds.VECTORS
    ) as job:
        write_manifest(job.folder, kinds.VECTORS, **_write(job, settings))
    return job.result


def extract_into(source: Path, folder: Path, settings: ExtractSettings, call: Call) -> Result:
    """Add the vector files to a user's own folder, replacing only files of the same names."""
    if folder.exists() and not folder.is_dir():
        raise EmbedlabError("this is not a folder.", folder)
    inputs = numbered("source", source_files(source))
    with running("vectors extract", settings, call, inputs=inputs) as job:
        _write(job, settings)
        files = sorted(filter(Path.is_file, job.folder.iterdir()))
        _refuse_replacing([folder / file.name for file in files], job.inputs.values())
        for file in files:
            refuse_foreign_labels(folder / file.name)
        for file in files:
            with atomic_file(folder / file.name) as partial:
                shutil.copyfile(file, partial)
        job.run.attach(job.folder, kinds.ARTIFACTS[kinds.VECTORS])
        job.result.outputs["out"] = str(folder)
    return job.result


def _open(path: Path, settings: ExtractSettings) -> OpenedSource:
    """Open one of embedlab's own models or exports, or else another tool's file or folder."""
    kind = kind_of(path)
    if kind == kinds.TAGGER:
        return OpenedSource(path, tagger_tables(path, settings.layer))
    if settings.layer:
        raise EmbedlabError("`layer` applies only to a tagger, which this is not.", path)
    if kind == kinds.GRAPH_MODEL:
        return OpenedSource(path, graph_model_tables(path))
    if kind not in (None, kinds.VECTORS):
        raise EmbedlabError(f"this is a folder of kind {kind!r}, which has no vectors.", path)
    opened = open_source(path, settings)
    if kind == kinds.VECTORS and opened.source:
        tables = {
            name: replace(
                table.read(),
                unseen=read_unseen(path, name),
                names=read_names(names_file(path, name)),
            )
            for name, table in opened.source.tables.items()
        }
        return replace(opened, source=Source.of(tables))
    if opened.source and (words := _taggers_words(path)):
        # Without these, a probe of the new export would be scored on words that were learnt.
        tables = {
            name: replace(table.read(), classes=words.classes, unseen=words.unseen)
            for name, table in opened.source.tables.items()
        }
        return replace(opened, source=replace(opened.source, tables=Source.of(tables).tables))
    return opened


def _taggers_words(path: Path) -> ExportTable | None:
    """Return the table with its tags and unseen words, if the file holds a tagger's words."""
    folder, name = path.parent, path.name.partition(".")[0]
    if path.is_dir() or path.name.startswith(unseen_name(name)):
        return None
    if is_taggers_table(folder, name):
        return ExportTable(read(path), read_classes(folder, name), unseen=read_unseen(folder, name))
    if path.name == f"{TAGGER_TABLE}.npy" and kind_of(folder) == kinds.TAGGER:
        return tagger_tables(folder, None).tables[TAGGER_TABLE].read()
    return None


def _write(job: Job, settings: ExtractSettings) -> dict[str, Any]:
    """Write the tables to the job's folder, log their metrics, and return the manifest's
    entries.
    """
    from embedlab.vectors.plots import draw_table

    local = job.local(settings)
    source = _open(job.inputs["source"], local).choose(local)
    format = settings.format or source.format
    job.run.settings({"format": format})
    tables = {}
    for name, table in select(source, local).items():
        changed_labels = export(job.folder, name, table, format, verbatim=source.verbatim)
        draw_table(table, name, job.attachments / f"{name}.png")
        job.ranges[name] = finite_range(name, table.vectors.matrix)
        rows, dim = table.vectors.matrix.shape
        tables[name] = {"rows": rows, "dim": dim}
        job.result.metrics.update({f"{name}/rows": rows, f"{name}/dim": dim})
        if table.unseen:
            job.result.metrics[f"{name}/unseen_rows"] = len(table.unseen.vectors.labels)
        if changed_labels:
            job.result.metrics[f"{name}/respelt"] = changed_labels
    details = {"file_format": format, "tables": tables, "settings": settings.portable()}
    return (
        details | copy_text_files(job.inputs["source"], job.folder) if TEXTS in tables else details
    )


def _refuse_replacing(destinations: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise an error if a destination is an input, or is in an input folder that has a manifest.

    The second case protects files such as a model's own tables.
    """
    sources = {path.resolve() for path in inputs}
    for path in filter(Path.exists, destinations):
        if path.resolve() in sources or (path.parent.resolve() in sources and kind_of(path.parent)):
            raise EmbedlabError("this is an input of the export. Choose another folder.", path)
