"""The job behind `embedlab tagger suggest`."""

from collections.abc import Sequence
from pathlib import Path

from embedlab.artifacts import kinds
from embedlab.errors import EmbedlabError
from embedlab.jobs.runtime.call import Call, Result
from embedlab.jobs.runtime.inputs import numbered
from embedlab.jobs.runtime.job import running
from embedlab.jobs.tagger.settings import TaggerSuggestSettings
from embedlab.jobs.tagger.unlabelled import read_unlabelled
from embedlab.tagger.entities import annotation_tools
from embedlab.tagger.entities.suggest import suggest as choose
from embedlab.tagger.trained import load


def suggest(
    model: Path, sources: Sequence[Path], out: Path, settings: TaggerSuggestSettings, call: Call
) -> Result:
    """Write the documents that are most worth labelling to `out`, for both annotation tools."""
    texts = numbered("texts", sources)
    inputs = {"model": model, **texts}
    with running(
        "tagger suggest", settings, call, inputs=inputs, out=out, writes=kinds.SUGGESTIONS
    ) as job:
        tagger = load(job.inputs["model"])
        documents = read_unlabelled(job, texts, settings)
        found = choose(
            tagger, (each.text for each in documents), settings.count, reporter=job.reporter
        )
        if not found:
            raise EmbedlabError("all of these texts are in the tagger's corpus.", sources[0])
        named = [(documents[each.index].id, each) for each in found]
        types = [label.removeprefix("B-") for label in tagger.labels["ner"][1::2]]
        annotation_tools.write_doccano(job.folder / "doccano.jsonl", named)
        annotation_tools.write_label_studio(job.folder / "label_studio.json", named)
        annotation_tools.write_label_studio_config(job.folder / "label_studio.xml", types)
        job.result.metrics.update(
            candidates=len(documents),
            documents=len(found),
            words=sum(each.words for each in found),
            entities=sum(len(each.entities) for each in found),
        )
    return job.result
