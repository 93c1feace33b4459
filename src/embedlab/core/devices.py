"""The `device` setting."""

import torch

from embedlab.core.errors import EmbedlabError


def find_device(name: str) -> torch.device:
    """The device called `name`, with its index. `auto` is a GPU if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError):
        cpu_only = name.startswith("cuda") and not torch.backends.cuda.is_built()
        cause = ", as this build of it has no CUDA" if cpu_only else ""
        message = f"PyTorch finds no device {name!r} here{cause}. Use `device: auto` or `cpu`."
        raise EmbedlabError(message) from None
    return probe.device
