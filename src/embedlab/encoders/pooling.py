"""Turn the vectors of a text's tokens into one vector, as the model's own settings say.

The settings are those of sentence-transformers: `modules.json` lists a transformer, a pooling, and
then any dense layers and normalisations, each with a folder of its own.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from embedlab.encoders.files import ModelFiles
from embedlab.errors import EmbedlabError, damaged
from embedlab.io.json_files import read_json


def _weighted_mean(tokens: Tensor, weights: Tensor) -> Tensor:
    return (tokens * weights[..., None]).sum(1) / weights.sum(1, keepdim=True).clamp(min=1e-9)


def _positions(mask: Tensor) -> Tensor:
    """Return each real token's position, counted from 1, and 0 for padding."""
    return mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)


def _token_at(tokens: Tensor, places: Tensor) -> Tensor:
    return tokens.take_along_dim(places[:, None, None], dim=1)[:, 0]


_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda tokens, mask: _token_at(tokens, mask.argmax(1)),
    "max": lambda tokens, mask: tokens.masked_fill(mask[..., None] == 0, -1e9).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda tokens, mask: (
        _weighted_mean(tokens, mask) * mask.sum(1, keepdim=True).sqrt()
    ),
    "weightedmean": lambda tokens, mask: _weighted_mean(tokens, _positions(mask)),
    "lasttoken": lambda tokens, mask: _token_at(tokens, _positions(mask).argmax(1)),
}
"""Each takes the tokens [texts, tokens, width] and a mask of zeros and ones [texts, tokens]."""
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""Most published models choose their poolings by these flags, and newer ones by `pooling_mode`."""
_ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}


class _Module(BaseModel):
    path: str = Field(pattern=r"^[\w-]*$")
    type: str

    @property
    def kind(self) -> str:
        """Return the name of a built-in class, or else the full name of the model's own."""
        is_built_in = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if is_built_in else self.type


class _PoolingConfig(BaseModel):
    model_config = ConfigDict(extra="allow")

    pooling_mode: str | list[str] | None = None
    include_prompt: bool = True

    @property
    def modes(self) -> list[str]:
        if self.pooling_mode is None:
            return [mode for flag, mode in _FLAGS.items() if getattr(self, flag, False)] or ["mean"]
        return [self.pooling_mode] if isinstance(self.pooling_mode, str) else self.pooling_mode


class _DenseConfig(BaseModel):
    in_features: int
    out_features: int
    bias: bool = True
    activation_function: str = "Tanh"
    use_residual: bool = False


class _Normalise(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=-1)


class Pooling(nn.Module):
    """A model's pooling, and the layers that follow it.

    A plain transformer, with no `modules.json`, gets the mean of its tokens, or the last one if it
    is a causal language model. This too follows sentence-transformers.
    """

    def __init__(self, files: ModelFiles, model_config: Any) -> None:
        super().__init__()
        architecture = (model_config.architectures or [""])[0]
        self.modes = ["lasttoken" if architecture.endswith("ForCausalLM") else "mean"]
        self.includes_prompt = True
        self.layers = nn.Sequential()
        if (files.folder / "modules.json").exists():
            self._read_modules(files)

    def forward(self, tokens: Tensor, mask: Tensor, prompt_tokens: int) -> Tensor:
        """Pool `tokens` [texts, tokens, width] to [texts, dim]. `mask` marks the real tokens."""
        weights = mask.float()
        if not self.includes_prompt:
            weights[:, :prompt_tokens] = 0
        pooled = torch.cat([_POOLINGS[mode](tokens, weights) for mode in self.modes], dim=1)
        vectors: Tensor = self.layers(pooled)
        return vectors

    def _read_modules(self, files: ModelFiles) -> None:
        modules = read_json(files.folder / "modules.json", list[_Module])
        kinds = [module.kind for module in modules]
        if kinds[:2] != ["Transformer", "Pooling"] or {*kinds[2:]} - {"Dense", "Normalize"}:
            raise EmbedlabError(
                f"the encoder {files.name!r} is made of {', '.join(kinds)}. embedlab runs a "
                "Transformer and a Pooling, followed by Dense and Normalize layers."
            )
        path = files.folder / modules[1].path / "config.json"
        pooling = read_json(path, _PoolingConfig)
        if unknown := set(pooling.modes) - set(_POOLINGS):
            raise EmbedlabError(f"the pooling {min(unknown)!r} is not supported.", path)
        self.modes, self.includes_prompt = pooling.modes, pooling.include_prompt
        for module in modules[2:]:
            is_dense = module.kind == "Dense"
            self.layers.append(_dense(files.folder / module.path) if is_dense else _Normalise())


def _dense(folder: Path) -> nn.Module:
    config = read_json(folder / "config.json", _DenseConfig)
    activation = _ACTIVATIONS.get(config.activation_function.rpartition(".")[2])
    if activation is None or config.use_residual:
        raise EmbedlabError("this kind of dense layer is not supported.", folder / "config.json")
    path = folder / "model.safetensors"
    if not path.is_file():
        raise EmbedlabError("this is missing, and weights in a pickle are not loaded.", path)
    # The layer takes over the file's tensors, so a wrong size in the config allocates nothing.
    linear = nn.Linear(config.in_features, config.out_features, config.bias, device="meta")
    try:
        weights = {name.removeprefix("linear."): value for name, value in load_file(path).items()}
        linear.load_state_dict(weights, assign=True)
    except (SafetensorError, RuntimeError) as error:
        raise damaged(path, "dense layer", error) from None
    return nn.Sequential(linear.float(), activation())
