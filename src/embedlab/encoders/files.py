"""Find a pretrained model's files, on the Hugging Face hub or in a folder.

Only settings, vocabularies and safetensors weights are ever downloaded or copied. Pickles and
Python files are not, since loading either runs code.
"""

import hashlib
import os
import shutil
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from embedlab.errors import EmbedlabError

_NEEDED = (
    "config.json",
    "model.safetensors",
    "model-*-of-*.safetensors",
    "model.safetensors.index.json",
    # The tokenizer's files.
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "*.model",
    # How sentence-transformers turns the tokens' vectors into one.
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
)
_OTHER_RUNTIMES = ("onnx/*", "openvino/*")
_GIVE_A_FOLDER = (
    "Without a network, run `hf download {name} --local-dir FOLDER` on another machine, copy the "
    "folder here, and set `encoder` to its path."
)


@dataclass(frozen=True)
class ModelFiles:
    """A pretrained model on this machine's disk."""

    folder: Path
    name: str
    """The model's name on the hub, or the last part of the folder's path."""
    revision: str
    """The commit on the hub, or a hash of the folder's files. Equal revisions are equal models."""

    @classmethod
    def find(cls, encoder: str | os.PathLike[str]) -> Self:
        """Open a folder, or else download `NAME` or `NAME@REVISION` to Hugging Face's cache."""
        text = os.fspath(encoder)
        if os.path.isdir(text):  # noqa: PTH112  (never raises)
            folder = Path(text).resolve()
            _require_weights(folder, text)
            return cls(folder, folder.name, _content_hash(folder))
        name, _, revision = text.partition("@")
        folder = _download(name, revision or None)
        _require_weights(folder, name)
        return cls(folder, name, revision=folder.name)

    @property
    def provenance(self) -> dict[str, str]:
        """The model's name and revision, as manifests and runs record them."""
        return {"encoder_name": self.name, "encoder_revision": self.revision}

    def copy_to(self, folder: Path) -> None:
        """Copy the files that loading needs into `folder`."""
        for name in _needed_files(self.folder):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / name, folder / name)


def _download(name: str, revision: str | None) -> Path:
    """Return the folder of a model in Hugging Face's cache, which is named after its commit."""
    import httpx2
    import huggingface_hub as hub
    from huggingface_hub import errors
    from huggingface_hub.utils.tqdm import tqdm

    class SlowDownloadBar(tqdm):
        """A progress bar that stays hidden if the files are already here."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2, "leave": False})  # type: ignore[no-untyped-call]

    try:
        folder = hub.snapshot_download(
            name,
            revision=revision,
            allow_patterns=list(_NEEDED),
            ignore_patterns=list(_OTHER_RUNTIMES),
            tqdm_class=SlowDownloadBar,
        )
        # Offline, the cache may hold a part that another program fetched, such as the weights
        # without their pooling. The hub has checked that it is whole only if it has this listing.
        hub.get_cached_repo_tree(name, revision=Path(folder).name)
    except errors.HFValidationError:
        problem = "is neither a folder nor the name of a Hugging Face model."
    except errors.RevisionNotFoundError:
        problem = f"has no revision {revision!r}."
    except errors.RepositoryNotFoundError:
        problem = (
            "is not a folder, and Hugging Face has no public model of this name. For a private or "
            "gated one, run `hf auth login`."
        )
    except (OSError, errors.CachedRepoTreeNotFoundError, httpx2.HTTPError) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        problem = (
            f"is not a folder, and could not be downloaded from Hugging Face ({cause}). "
            + _GIVE_A_FOLDER.format(name=name)
        )
    else:
        return Path(folder)
    raise EmbedlabError(f"the encoder {name!r} {problem}")


def _needed_files(folder: Path) -> list[str]:
    """Return the paths, relative to `folder`, of the files that loading needs."""
    paths = [*folder.glob("*"), *folder.glob("[0-9]_*/*")]
    names = sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file())
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in _NEEDED)]


def _require_weights(folder: Path, shown: str) -> None:
    if not (folder / "config.json").is_file():
        raise EmbedlabError(f"the encoder {shown!r} has no config.json, so it is not a model.")
    if not any((folder / f"model.safetensors{index}").is_file() for index in ("", ".index.json")):
        raise EmbedlabError(
            f"the encoder {shown!r} has no model.safetensors. Weights in a pickle, such as "
            "pytorch_model.bin, are not loaded. If you trust the model, load it with transformers "
            "and give the folder that `save_pretrained` writes."
        )


def _content_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in _needed_files(folder):
        with (folder / name).open("rb") as file:
            digest.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return f"sha256-{digest.hexdigest()[:32]}"
