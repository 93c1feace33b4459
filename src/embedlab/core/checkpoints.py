"""The state of an unfinished training, on disk."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

log = logging.getLogger(__name__)


class Checkpoint:
    """The latest state of one training, as a single file in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "state.safetensors"

    def save(self, tensors: Mapping[str, Tensor], notes: Any) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # One fixed name, so that kills do not pile up half-written files.
        partial = self._path.with_suffix(".partial")
        save_file(dict(tensors), partial, metadata={"notes": json.dumps(notes)})
        partial.replace(self._path)

    def restore(self, tensors: Mapping[str, Tensor]) -> Any:
        """Fill `tensors` in place and return the notes, or None if there is no checkpoint."""
        if not self._path.exists():
            return None
        try:
            file = safe_open(self._path, framework="pt")
        except SafetensorError:
            log.warning("%s is damaged, so training starts afresh.", self._path)
            return None
        with file:
            for name, tensor in tensors.items():
                tensor.detach().copy_(file.get_tensor(name))
            return json.loads(file.metadata()["notes"])
