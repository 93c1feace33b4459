"""The job behind `embedlab tagger evaluate`, and the scoring that training shares with it."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from embedlab.artifacts import kinds
from embedlab.artifacts.fingerprints import fingerprint
from embedlab.errors import EmbedlabError
from embedlab.io.plots import draw_confusion
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.job import Job, running
from embedlab.jobs.tagger.report import REPORT, write_report
from embedlab.jobs.tagger.settings import TaggerEvaluateSettings
from embedlab.reporter import prefixed
from embedlab.tagger.data.corpus import Corpus
from embedlab.tagger.data.example import Example
from embedlab.tagger.data.overlap import untrained
from embedlab.tagger.data.prepare import read_held_out
from embedlab.tagger.evaluation.evaluate import score_held_out
from embedlab.tagger.settings import ScoreSettings
from embedlab.tagger.trained import Tagger, load


def evaluate(
    model: Path,
    sources: Sequence[Path],
    out: Path | None,
    settings: TaggerEvaluateSettings,
    call: Call,
) -> Result:
    """Score a tagger. With `out`, also write its report to that folder."""
    inputs = numbered("corpus", sources)
    with running(
        "tagger evaluate",
        settings,
        call,
        inputs={"model": model, **inputs},
        out=out,
        writes=kinds.EVALUATION,
    ) as job:
        tagger = load(job.inputs["model"])
        corpus = read_held_out(
            [job.inputs[role] for role in inputs], settings, whole=settings.whole
        )
        if settings.raw and not any(e.has("gap") for e in (*corpus.dev, *corpus.test)):
            message = "`raw` needs raw text, which comes from `# text` or SpaceAfter=No."
            raise EmbedlabError(message, sources[0])
        rows = record_scores(
            job, tagger, corpus, settings, raw=settings.raw, boundaries=not tagger.labels
        )
        if not job.result.metrics:
            layers = ", ".join(tagger.settings["layers"])
            message = f"no dev or test sentence has tags to score for {layers}."
            raise EmbedlabError(message, sources[0])
        if settings.by_label:
            job.result.tables["by_label"] = rows
        if out:
            for file in filter(Path.is_file, job.attachments.iterdir()):
                shutil.copy(file, job.folder)
            job.result.outputs["page"] = str(out / REPORT)
    return job.result


def record_scores(
    job: Job,
    tagger: Tagger,
    corpus: Corpus,
    settings: ScoreSettings,
    *,
    raw: bool,
    boundaries: bool,
) -> list[dict[str, Any]]:
    """Record the dev and test scores and the report, and return the scores of each label.

    With `boundaries`, a segmenter is scored even where the other layers get gold words.
    """
    rows: list[dict[str, Any]] = []
    drawn: set[str] = set()
    by_split = {}
    for split in ("dev", "test"):
        examples = corpus.split(split)
        scores = score_held_out(
            tagger,
            examples,
            raw=raw,
            ignore_punctuation=settings.ignore_punctuation,
            boundaries=boundaries,
        )
        if (scores.with_trained or scores).headline():
            job.result.metrics.update(prefixed(split, scores.metrics()))
        if scores.headline():
            by_split[split] = scores
            scored = untrained(examples, tagger.trained_hashes)
            job.record_scored("corpus", {split: _fingerprint(scored)})
        rows += [{"split": split, **row} for row in scores.by_label()]
        # Errors are studied on dev, so that the test set stays unseen.
        for layer, confusion in scores.confusions.items():
            if confusion and layer not in drawn:
                path = job.attachments / f"confusion_{layer}.png"
                draw_confusion(confusion, f"{layer} on {split}", path)
                drawn.add(layer)
    job.save_table("by_label", rows)
    write_report(job.attachments, by_split)
    return rows


def _fingerprint(examples: Sequence[Example]) -> str:
    return fingerprint((example.words, example.tags) for example in examples)
