"""The settings that choose a pretrained encoder. They need neither PyTorch nor the hub."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from embedlab.settings import Settings, setting

EncoderDevice = Annotated[
    str,
    Field(description="The device that encodes texts, such as cpu or cuda. auto prefers a GPU."),
]


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


EncoderName = Annotated[str, Field(min_length=1), BeforeValidator(_path_as_text)]
ENCODER_HELP = (
    "A pretrained text encoder: a Hugging Face model, as NAME or NAME@REVISION, or a folder that "
    "holds one."
)


class EncoderChoice(Settings):
    """A base class for the settings of every job that can use a pretrained encoder."""

    encoder: EncoderName | None = setting(None, ENCODER_HELP)

    def files(self) -> dict[str, Path]:
        files = super().files()
        if self.encoder and os.path.isdir(self.encoder):  # noqa: PTH112  (never raises)
            files["encoder"] = Path(self.encoder)
        return files


class EncoderSettings(EncoderChoice):
    """The settings of every job that turns whole texts into vectors."""

    prompt: str | None = setting(
        None,
        "Put this before each text, such as 'passage: '. The default is the encoder's own prompt "
        "for documents.",
    )
    device: EncoderDevice = "cpu"

    @model_validator(mode="after")
    def _check_prompt(self) -> Self:
        if self.prompt is not None and self.encoder is None:
            raise ValueError("`prompt` applies only with an `encoder`.")
        return self
