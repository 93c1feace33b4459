"""The job behind `embedlab tagger distil`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered, on_disk
from embedlab.jobs.runtime.job import running
from embedlab.jobs.runtime.origins import training_data
from embedlab.jobs.tagger.evaluate import record_scores
from embedlab.jobs.tagger.settings import TaggerDistilSettings
from embedlab.jobs.tagger.unlabelled import read_unlabelled
from embedlab.reporter import prefixed
from embedlab.tagger.data.overlap import untrained
from embedlab.tagger.data.prepare import read_corpus
from embedlab.tagger.evaluation.evaluate import score
from embedlab.tagger.settings import PrepareSettings, TextSettings
from embedlab.tagger.trained import load
from embedlab.tagger.training import distil as distilling
from embedlab.tagger.training.defaults import RESOLVED_SETTINGS
from embedlab.tagger.training.words import starts_from_text

log = logging.getLogger(__name__)


def distil(
    teacher: Path,
    sources: Sequence[Path],
    gold: Sequence[Path],
    out: Path,
    settings: TaggerDistilSettings,
    call: Call,
) -> Result:
    """Train the student, save it in `out`, and score it beside the teacher.

    Without `gold`, the corpus is the one that the teacher's run was given.
    """
    reading: PrepareSettings = settings
    if not gold:
        corpus_keys = set(PrepareSettings.model_fields) - set(TextSettings.model_fields)
        if given := corpus_keys & settings.model_fields_set:
            raise EmbedlabError(f"`{min(given)}` applies to a corpus that you give as --corpus.")
        gold, reading = _corpus_of(teacher)
        settings = settings.model_copy(update=reading.model_dump(include=corpus_keys))
        log.info(f"The gold corpus is the teacher's: {', '.join(map(str, gold))}.")
    texts, corpus_inputs = numbered("texts", sources), numbered("corpus", gold)
    with running(
        "tagger distil",
        settings,
        call,
        inputs={"teacher": teacher, **texts, **corpus_inputs},
        out=out,
        writes=kinds.TAGGER,
        unlogged=RESOLVED_SETTINGS,
    ) as job:
        corpus = read_corpus([job.inputs[role] for role in corpus_inputs], reading)
        unlabelled = [document.text for document in read_unlabelled(job, texts, settings)]
        slow = load(job.inputs["teacher"])
        student = distilling.distil(
            slow, unlabelled, corpus, settings, reporter=job.reporter, checkpoints=job.checkpoints
        )
        chosen = {key: student.settings[key] for key in RESOLVED_SETTINGS}
        job.run.settings({key: value for key, value in chosen.items() if value is not None})
        student.save(job.folder)
        job.result.metrics.update(student.metrics)
        raw = starts_from_text(settings, [*corpus.dev, *corpus.test])
        record_scores(job, student, corpus, settings, raw=raw, boundaries=False)
        # The student's hashes include the teacher's, so both are scored on the same sentences.
        if test := untrained(corpus.test, student.trained_hashes):
            scores = score(slow, test, raw=raw, ignore_punctuation=settings.ignore_punctuation)
            speed = {"words_per_second": scores.words_per_second or 0}
            job.result.metrics.update(prefixed("teacher/test", scores.headline() | speed))
    return job.result


def _corpus_of(teacher: Path) -> tuple[list[Path], PrepareSettings]:
    """Return the files that the teacher was trained on, and how they were read, from its run."""
    with on_disk(teacher) as folder:
        found = training_data(folder, "corpus", PrepareSettings)
    if found is None:
        message = "its corpus has changed or moved, or its run is not here. Give it as --corpus."
        raise EmbedlabError(message, teacher)
    return found
