"""Read the unlabelled texts that `tagger suggest` and `tagger distil` are given."""

from collections.abc import Iterable

from embedlab.io.documents.reading import Document, Documents
from embedlab.jobs.runtime.job import Job
from embedlab.tagger.settings import TextSettings


def read_unlabelled(job: Job, roles: Iterable[str], settings: TextSettings) -> list[Document]:
    """Read the job's inputs of these `roles`, and show how they were understood."""
    documents = Documents([job.inputs[role] for role in roles], settings.for_documents())
    job.record_profile(documents.profile)
    return list(documents)
