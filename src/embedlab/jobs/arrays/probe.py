"""The job behind `arrays probe`. It has its own module because scikit-learn is slow to import."""

import logging
from itertools import compress
from pathlib import Path

from embedlab.arrays.data.dataset import (
    CLASSES,
    DATA,
    TEST_LABELS_LEARNT,
    Dataset,
    class_names,
    leakage_flags,
)
from embedlab.arrays.probing.classifier import save_inputs
from embedlab.arrays.probing.fitting import fit, label_column, scored_rows
from embedlab.arrays.probing.scoring import score
from embedlab.artifacts import kinds
from embedlab.artifacts.fingerprints import fingerprint
from embedlab.artifacts.manifest import write_manifest
from embedlab.io.json_files import write_json
from embedlab.io.plots import draw_confusion
from embedlab.jobs.arrays.settings import ArraysProbeSettings
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.job import running

log = logging.getLogger(__name__)


def probe(source: Path, out: Path, settings: ArraysProbeSettings, call: Call) -> Result:
    """Fit and score a linear probe, and write its weights and SeeDot program to `out`."""
    inputs = {"source": source}
    with running("arrays probe", settings, call, inputs=inputs, out=out, writes=kinds.PROBE) as job:
        data = Dataset.open(job.inputs["source"], outputs=settings.outputs)
        column = label_column(data, settings)
        if TEST_LABELS_LEARNT in leakage_flags(job.inputs["source"]):
            scored = None
            log.warning(
                "There is no test score, since these vectors are from a tagger that was trained "
                "on the test words. `embedlab arrays build` says how to get one."
            )
        else:
            scored = scored_rows(data, settings)
        fitted = fit(data, settings)
        fitted.save(job.folder)
        name, classes = class_names(job.inputs["source"], column)
        names = [classes.get(label, str(label)) for label in fitted.labels.tolist()]
        write_json(job.folder / CLASSES, {name: names})
        job.ranges[DATA] = fitted.data_range
        provenance = save_inputs(fitted, job.inputs["source"], job.folder)
        chosen = {"regularisation": fitted.regularisation}
        job.run.settings(chosen | provenance)
        write_manifest(job.folder, kinds.PROBE, settings=settings.portable() | chosen, **provenance)
        scores = score(fitted, data, column, scored, classes)
        job.result.metrics.update(scores.metrics)
        if scored is not None:
            job.result.tables["by_class"] = scores.by_class
            job.save_table("by_class", scores.by_class)
            draw_confusion(scores.confusion, name, job.attachments / "confusion.png")
            rows = compress(data.arrays["test"], scored)
            job.record_scored("source", {"test": fingerprint(row.tobytes().hex() for row in rows)})
    return job.result
