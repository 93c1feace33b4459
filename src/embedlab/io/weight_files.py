"""The weights of a PyTorch module as a safetensors file, which holds no code."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from embedlab.errors import EmbedlabError, damaged


def write_weights(path: Path, module: nn.Module) -> None:
    """Write the module's weights. The library's `save_file` would let only the owner read them."""
    path.write_bytes(save(module.state_dict()))


def read_weights(path: Path, module: nn.Module, what: str) -> None:
    """Load a file's weights into `module`, whose shapes they must have. Errors call it `what`."""
    try:
        module.load_state_dict(load_file(path))
    except SafetensorError as error:
        raise damaged(path, what, error) from None
    except RuntimeError:
        raise EmbedlabError(f"this {what} does not fit the files beside it.", path) from None
