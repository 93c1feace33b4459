"""The `device` setting."""

import torch

from embedlab.core.errors import EmbedlabError


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise EmbedlabError(f"PyTorch finds no device {name!r} here. Use `device: cpu`.") from None
    return device
