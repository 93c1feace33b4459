"""Run `embedlab vectors embed`, which encodes texts with a pretrained model and exports them."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.artifacts.manifest import write_manifest
from embedlab.encoders.encoder import Encoder
from embedlab.io.documents.reading import Documents
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.job import running
from embedlab.reporter import prefixed
from embedlab.vectors.plots import draw_table
from embedlab.vectors.settings import EmbedSettings
from embedlab.vectors.text_export import TEXTS, export_texts

log = logging.getLogger(__name__)


def embed(sources: Sequence[Path], out: Path, settings: EmbedSettings, call: Call) -> Result:
    """Write a vector for each text of `sources` to the export `out`, and record the run."""
    inputs = numbered("source", sources)
    with running(
        "vectors embed", settings, call, inputs=inputs, out=out, writes=kinds.VECTORS
    ) as job:
        documents = Documents([job.inputs[role] for role in inputs], settings)
        job.record_profile(documents.profile)
        encoder = Encoder.open(
            settings.encoder, prompt=settings.prompt, query_prompt=settings.query_prompt
        )
        job.run.settings(encoder.provenance)
        start = time.perf_counter()
        summary = export_texts(job.folder, documents, encoder, settings.device, job.reporter)
        seconds = time.perf_counter() - start
        # This count differs between two runs on the same input, so it is not a metric.
        if summary.cached:
            log.info(f"{summary.cached:,} of {summary.rows:,} vectors were in the cache.")

        sample = summary.sample_table(documents)
        draw_table(sample, TEXTS, job.attachments / f"{TEXTS}.png", summary.rows)
        shape = {"rows": summary.rows, "dim": sample.vectors.matrix.shape[1]}
        job.ranges[TEXTS] = summary.bounds
        counts = shape | {"truncated": summary.truncated, "seconds": seconds}
        job.result.metrics.update(prefixed(TEXTS, counts))
        write_manifest(
            job.folder,
            kinds.VECTORS,
            file_format="npy",
            tables={TEXTS: shape},
            settings=settings.portable(),
            **encoder.provenance,
        )
    return job.result
