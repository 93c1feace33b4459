"""Load a pretrained transformer and its tokenizer, without running any code of the model's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from safetensors.torch import save
from transformers.utils import logging as transformers_logging

from embedlab.encoders.files import ModelFiles
from embedlab.errors import EmbedlabError
from embedlab.io.json_files import read_json

_LOCAL_AND_SAFE: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_UNSTATED_LIMIT = 512
"""A model that states no limit reads this many tokens."""


@dataclass(frozen=True)
class Transformer:
    """A pretrained network that gives each token a vector, and its tokenizer."""

    files: ModelFiles
    tokenizer: Any
    network: Any
    """The `transformers` model, in float32 and in evaluation mode."""

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        """Load the model, and refuse one that would not compute what its authors trained."""
        _refuse_own_code(files)
        with _loading(files):
            config = transformers.AutoConfig.from_pretrained(files.folder, **_LOCAL_AND_SAFE)
            tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, **_LOCAL_AND_SAFE)
            loader: Any = transformers.AutoModel
            if config.is_encoder_decoder:
                loader = transformers.AutoModelForTextEncoding
            network, report = loader.from_pretrained(
                files.folder,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                output_loading_info=True,
                **_LOCAL_AND_SAFE,
            )
        # transformers fills in missing weights at random, and makes up an empty vocabulary.
        missing = sorted(name for name in report["missing_keys"] if not name.startswith("pooler."))
        if missing:
            raise _unusable(files, f"its weights lack {missing[0]}")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise _unusable(files, "it has no tokenizer.json or vocabulary")
        if hasattr(network, "pooler"):
            network.pooler = None  # Only the tokens' vectors are used.
        return cls(files, tokenizer, network.eval())

    def save(self, folder: Path) -> None:
        """Write the tokenizer and the current weights to a new folder, which `load` can read."""
        self.tokenizer.save_pretrained(folder)
        self.network.config.save_pretrained(folder)
        # Tied weights must be copied apart. `save_file` would let only the owner read the file.
        weights = {name: weight.clone() for name, weight in self.network.state_dict().items()}
        (folder / "model.safetensors").write_bytes(save(weights, {"format": "pt"}))

    @property
    def max_tokens(self) -> int:
        """Return the most tokens that the model reads at once, including its special ones."""
        positions = getattr(self.network.config, "max_position_embeddings", -1)
        if positions < 0:
            stated = int(self.tokenizer.model_max_length)
            return stated if stated < 10**6 else _UNSTATED_LIMIT
        # RoBERTa numbers its positions from after the padding id.
        reserved = getattr(getattr(self.network, "embeddings", None), "padding_idx", -1) + 1
        return int(min(self.tokenizer.model_max_length, positions - reserved))

    def padded(self, token_ids: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the ids padded on the right, and the mask of the real ones, as [texts, tokens]."""
        lengths = torch.tensor([len(ids) for ids in token_ids])
        longest, filler = int(lengths.max()), self.tokenizer.pad_token_id or 0
        rows = torch.tensor([ids + [filler] * (longest - len(ids)) for ids in token_ids])
        return rows, torch.arange(longest) < lengths[:, None]


def _refuse_own_code(files: ModelFiles) -> None:
    """Refuse a model whose settings name code, or weights in another file.

    transformers would otherwise fall back on a built-in class that computes something else.
    """
    config = read_json(files.folder / "config.json", dict[str, Any])
    names_kernel = any("_implementation" in key and "/" in str(config[key]) for key in config)
    if "auto_map" in config or names_kernel:
        raise _unusable(files, "it needs code of its own, which is never run")
    if "transformers_weights" in config or (files.folder / "adapter_config.json").exists():
        raise _unusable(files, "it takes weights from other files than model.safetensors")


@contextmanager
def _loading(files: ModelFiles) -> Iterator[None]:
    """Silence transformers' reports and progress bars, and word its errors as the user's."""
    verbosity = transformers_logging.get_verbosity()
    shows_progress = transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # Its parsers raise many kinds, and tokenizers a bare Exception.
        raise _unusable(files, str(error).strip().partition("\n")[0].rstrip(".")) from error
    finally:
        transformers_logging.set_verbosity(verbosity)
        if shows_progress:
            transformers_logging.enable_progress_bar()


def _unusable(files: ModelFiles, cause: str) -> EmbedlabError:
    return EmbedlabError(f"the encoder {files.name!r} cannot be loaded: {cause}.")
