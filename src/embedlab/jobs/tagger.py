"""The jobs behind `embedlab tagger`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from embedlab.core.errors import EmbedlabError
from embedlab.core.manifest import write_manifest
from embedlab.core.reporter import prefixed
from embedlab.core.sheets import write_csv
from embedlab.core.text import STANDARD_INPUT
from embedlab.jobs.call import Call, Result
from embedlab.jobs.inputs import numbered, on_disk
from embedlab.jobs.job import Job, running
from embedlab.jobs.tagger_settings import TaggerEvaluateSettings, TaggerTrainSettings
from embedlab.tagger.corpus import Corpus
from embedlab.tagger.preparing import read_corpus, read_held_out
from embedlab.tagger.settings import PrepareSettings, TagSettings

if TYPE_CHECKING:  # `prepare` runs without torch
    from embedlab.tagger.trained import Tagger


def prepare(sources: Sequence[Path], out: Path, settings: PrepareSettings, call: Call) -> Result:
    inputs = numbered("source", sources)
    with running("tagger prepare", settings, call, inputs=inputs, out=out) as job:
        corpus = read_corpus(_local(job, inputs), settings)
        corpus.save(job.folder, settings=settings.portable())
        job.result.metrics.update(corpus.counts())
    return job.result


def train(sources: Sequence[Path], out: Path, settings: TaggerTrainSettings, call: Call) -> Result:
    from embedlab.tagger import training
    from embedlab.vectors.formats import companions, read

    files = numbered("corpus", sources)
    beside = companions(settings.vectors) if settings.vectors else []
    inputs = files | numbered("vector_labels", beside)
    with running("tagger train", settings, call, inputs=inputs, out=out, publish_as="model") as job:
        corpus = read_corpus(_local(job, files), settings)
        vectors = read(job.inputs["vectors"]) if settings.vectors else None
        resolved = training.resolve(settings, corpus)
        job.run.settings({"layers": resolved.layers, "epochs": resolved.epochs})
        tagger = training.train(
            corpus, resolved, vectors=vectors, reporter=job.reporter, checkpoints=job.checkpoints
        )
        tagger.save(job.folder)
        job.result.metrics.update(tagger.metrics)
        _score(job, tagger, corpus)
    return job.result


def evaluate(
    model: Path, sources: Sequence[Path], settings: TaggerEvaluateSettings, call: Call
) -> Result:
    from embedlab.tagger.trained import load

    inputs = numbered("corpus", sources)
    with running("tagger evaluate", settings, call, inputs={"model": model, **inputs}) as job:
        tagger = load(job.inputs["model"])
        corpus = read_held_out(_local(job, inputs), settings, whole=settings.whole)
        rows = _score(job, tagger, corpus)
        if not job.result.metrics:
            message = f"no dev or test sentence has tags to score for {', '.join(tagger.labels)}."
            raise EmbedlabError(message, sources[0])
        if settings.by_label:
            job.result.tables["by_label"] = rows
    return job.result


def tagged_text(model: Path, source: Path, settings: TagSettings) -> Iterator[str]:
    """Each sentence as CoNLL-U, as soon as it is read. This is a filter, so it makes no run."""
    from embedlab.tagger.tagging import tag_file
    from embedlab.tagger.trained import load

    with on_disk(model) as folder:
        tagger = load(folder)
        yield from (sentence.text() for sentence in tag_file(tagger, source, settings))


def tag(model: Path, source: Path, out: Path, settings: TagSettings, call: Call) -> Result:
    from embedlab.tagger.tagging import tag_file
    from embedlab.tagger.trained import load

    inputs = {"model": model} | ({} if source == STANDARD_INPUT else {"source": source})
    with running("tagger tag", settings, call, inputs=inputs, out=out) as job:
        tagger = load(job.inputs["model"])
        counts = job.result.metrics
        counts.update(sentences=0, words=0)
        with (job.folder / "tagged.conllu").open("w", encoding="utf-8", newline="\n") as file:
            for sentence in tag_file(tagger, job.inputs.get("source", source), settings):
                file.write(sentence.text())
                counts["sentences"] += bool(sentence.words)
                counts["words"] += len(sentence.words)
        write_manifest(job.folder, "tagged text", settings=settings.portable())
    return job.result


def _local(job: Job, inputs: Mapping[str, Path]) -> list[Path]:
    return [job.inputs[role] for role in inputs]


def _score(job: Job, tagger: "Tagger", corpus: Corpus) -> list[dict[str, Any]]:
    """Record the dev and test scores, and return the scores of each label."""
    from embedlab.tagger.pictures import draw_confusion
    from embedlab.tagger.scoring import evaluate

    rows: list[dict[str, Any]] = []
    drawn: set[str] = set()
    for split in ("dev", "test"):
        scores = evaluate(tagger, corpus.split(split))
        if scores.headline():
            job.result.metrics.update(prefixed(split, scores.metrics()))
        rows += [{"split": split, **row} for row in scores.by_label()]
        # Errors are studied on dev, so that the test set stays unseen.
        for layer, confusion in scores.confusions.items():
            if confusion and layer not in drawn:
                path = job.attachments / f"confusion_{layer}.png"
                draw_confusion(confusion, f"{layer} on {split}", path)
                drawn.add(layer)
    if rows:
        write_csv(job.attachments / "by_label.csv", list(rows[0]), rows)
    return rows
