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
from embedlab.jobs.tagger.task import TaggerTask
from embedlab.jobs.training.plan import train_as_asked
from embedlab.tagger.data.prepare import read_corpus
from embedlab.tagger.trained import load
from embedlab.tagger.training.defaults import RESOLVED_SETTINGS
from embedlab.tagger.training.train import min_model_bytes
from embedlab.vectors.formats.registry import read


def train(sources: Sequence[Path], out: Path, settings: TaggerTrainSettings, call: Call) -> Result:
    """Train a tagger on the corpus in `sources`, save it in `out`, and score it on dev and test."""
    inputs = numbered("corpus", sources)
    with running(
        "tagger train",
        settings,
        call,
        inputs=inputs,
        out=out,
        writes=kinds.TAGGER,
        unlogged=(*RESOLVED_SETTINGS, *settings.undecided),
    ) as job:
        corpus = read_corpus([job.inputs[role] for role in inputs], settings)
        with encoding_setting(None):  # The `encoding` setting applies to the corpus only.
            vectors = read(job.inputs["vectors"]) if settings.vectors else None
        earlier = load(job.inputs["init_from"]) if settings.init_from else None
        task = TaggerTask(corpus, settings, vectors, earlier)
        if task.start.transformer:
            job.run.settings(task.start.transformer.files.provenance)
        job.require_space(min_model_bytes(corpus, task.resolve({})))
        tagger = train_as_asked(job, task)
        tagger.save(job.folder)
        job.result.metrics.update(tagger.metrics)
        record_scores(job, tagger, corpus, settings, raw=task.from_text, boundaries=True)
    return job.result


def tune(sources: Sequence[Path], out: Path, settings: TaggerTrainSettings, call: Call) -> Result:
    """Run `train` as a search, even if the settings ask for none."""
    return train(sources, out, settings.for_search(), call)
