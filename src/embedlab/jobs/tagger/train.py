"""The job behind `embedlab tagger train`."""

from collections.abc import Sequence
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.io.text import encoding_setting
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.job import running
from embedlab.jobs.tagger.evaluate import record_scores
from embedlab.jobs.tagger.settings import TaggerTrainSettings
from embedlab.tagger.data.prepare import read_corpus
from embedlab.tagger.trained import load
from embedlab.tagger.training.defaults import RESOLVED_SETTINGS, resolve
from embedlab.tagger.training.start import Start
from embedlab.tagger.training.train import min_model_bytes, train_resolved
from embedlab.tagger.training.words import starts_from_text
from embedlab.vectors.formats.registry import companions, read


def train(sources: Sequence[Path], out: Path, settings: TaggerTrainSettings, call: Call) -> Result:
    """Train a tagger on the corpus in `sources`, save it in `out`, and score it on dev and test."""
    corpus_inputs = numbered("corpus", sources)
    label_files = companions(settings.vectors) if settings.vectors else []
    inputs = corpus_inputs | numbered("vector_labels", label_files)
    with running(
        "tagger train",
        settings,
        call,
        inputs=inputs,
        out=out,
        writes=kinds.TAGGER,
        unlogged=RESOLVED_SETTINGS,
    ) as job:
        corpus = read_corpus([job.inputs[role] for role in corpus_inputs], settings)
        with encoding_setting(None):  # The `encoding` setting applies to the corpus only.
            vectors = read(job.inputs["vectors"]) if settings.vectors else None
        earlier = load(job.inputs["init_from"]) if settings.init_from else None
        start = Start.of(settings, vectors, earlier)
        resolved = resolve(settings, corpus, start)
        job.run.settings(resolved.model_dump(include=set(RESOLVED_SETTINGS), exclude_none=True))
        if start.transformer:
            job.run.settings(start.transformer.files.provenance)
        job.require_space(min_model_bytes(corpus, resolved))
        tagger = train_resolved(corpus, resolved, start, job.reporter, job.checkpoints)
        tagger.save(job.folder)
        job.result.metrics.update(tagger.metrics)
        raw = starts_from_text(settings, [*corpus.dev, *corpus.test])
        record_scores(job, tagger, corpus, settings, raw=raw, boundaries=True)
    return job.result
