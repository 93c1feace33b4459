"""TensorFlow's checkpoints: `PREFIX.index` beside the shards `PREFIX.data-*`."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from embedlab.core.errors import EmbedlabError
from embedlab.core.tensorflow import import_tensorflow
from embedlab.vectors.array_files import as_float32
from embedlab.vectors.checkpoints.matrices import Matrices, Matrix, damaged, is_matrix

_VALUE_ENDING = "/.ATTRIBUTES/VARIABLE_VALUE"


def index_file(path: Path) -> Path | None:
    """The index that is meant by a checkpoint's prefix, one of its files, or its folder."""
    if not path.is_dir():
        prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path.name)
        index = path.parent / f"{prefix}.index"
        return index if index.is_file() and (prefix != path.name or not path.exists()) else None
    indexes = sorted([*path.glob("*.index"), *path.glob("variables/*.index")])
    if len(indexes) > 1 and (state := path / "checkpoint").is_file():
        # Only the name counts, since the folder may have moved since it was written.
        newest = re.search(rb'^model_checkpoint_path: "(?:.*/)?(.*)"', state.read_bytes(), re.M)
        indexes = [i for i in indexes if newest and i.stem.encode() == newest[1]] or indexes
    if len(indexes) > 1:
        message = f"there are several checkpoints here. Name one, such as {indexes[-1].name}."
        raise EmbedlabError(message, path)
    return indexes[0] if indexes else None


def shards(index: Path) -> list[Path]:
    return sorted(p for p in index.parent.iterdir() if p.name.startswith(f"{index.stem}.data-"))


def tensorflow_matrices(index: Path) -> Matrices:
    tf = import_tensorflow()

    def read(name: str, shape: tuple[int, ...], size: int) -> NDArray[np.float32]:
        try:
            if shape[0] * shape[1] * size > sum(shard.stat().st_size for shard in shards(index)):
                raise ValueError("its data files are missing or too short")
            return as_float32(reader.get_tensor(name), index)
        except faults as error:
            raise damaged(index, "TensorFlow checkpoint", error) from None

    faults = (tf.errors.OpError, ValueError, LookupError, RuntimeError)
    try:
        # An absolute path, which TensorFlow cannot take for the address of a remote store.
        reader = tf.train.load_checkpoint(str(index.absolute().with_suffix("")))
        shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    except faults as error:
        raise damaged(index, "TensorFlow checkpoint", error) from None
    return {
        name.removesuffix(_VALUE_ENDING): Matrix(
            shape, dtypes[name].name, partial(read, name, shape, dtypes[name].size)
        )
        for name in sorted(shapes)
        if is_matrix(shape := tuple(shapes[name]), dtypes[name].name)
    }
