"""The settings of the `arrays` commands that do more than the library's functions."""

from embedlab.arrays.settings import ProbeSettings
from embedlab.encoders.settings import EncoderDevice
from embedlab.io.documents.settings import DocumentSettings
from embedlab.jobs.runtime.registry_settings import RegistrySettings
from embedlab.settings import setting


class ArraysProbeSettings(RegistrySettings, ProbeSettings):
    """The settings of `arrays probe`, and of each entry under `probes` in `params.yaml`."""


class ArraysPredictSettings(DocumentSettings):
    """The settings of `arrays predict`."""

    text: str | None = setting(None, "Classify this one text, in place of a file.", pattern=r"\S")
    top: int = setting(3, "List the probabilities of this many classes for each row.", ge=1)
    device: EncoderDevice = "cpu"
