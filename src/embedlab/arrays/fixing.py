"""Giving a SeeDot program's declarations the values of a trained model."""

import logging
import math
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from embedlab.arrays.dataset import DATA, Dataset
from embedlab.arrays.program import Declaration, Number, Program, literal
from embedlab.arrays.settings import GATES
from embedlab.core.errors import EmbedlabError, located, nearest, suggest
from embedlab.core.npy_files import read_array
from embedlab.core.ranges import Ranges, array_range

log = logging.getLogger(__name__)

# A sigmoid in single precision, as other tools write it, is not stale.
_SCALAR_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Fix:
    content: bytes
    ranges: Ranges
    """Of each declaration. A scalar has [v, v]."""
    changes: list[dict[str, Any]]
    """The `line`, `name`, `old` and `new` of each declaration that was stale."""
    weights: list[Path]
    """The files that SeeDot's compiler needs beside the program."""


def fix(
    program: Program, model: Path, data: Dataset, data_range: list[float], gates: Collection[str]
) -> Fix:
    """`gates` names the scalars that take a sigmoid. All faults are reported at once."""
    _check_gates(program, gates)
    ranges, changes, faults, weights = {}, [], [], []
    replaced: dict[Number, float] = {}
    for declared in program.declarations:
        try:
            if declared.shape is None:
                values = _scalar(declared, model, gates, program.path)
            elif declared.name == DATA:
                what = f"features after {data.outputs} label column(s)"
                _check_size(declared, data.features, what, data.paths["train"])
                values = _scalable(data_range)
            else:
                weights.append(model / f"{declared.name}.npy")
                values = _scalable(_tensor(declared, weights[-1]))
        except EmbedlabError as error:
            faults.append(located(f"{declared.name}: {error}", program.path, declared.line))
            continue
        if not values:
            continue
        ranges[declared.name] = [values[0], values[-1]]
        if stale := _stale(declared, values):
            replaced |= stale
            old = [program.text[number.start : number.end] for number in declared.numbers]
            changes.append(_change(declared, old, [literal(value) for value in values]))
    if faults:
        raise EmbedlabError("\n".join(faults))
    if DATA not in ranges:
        log.warning(located(f"{DATA} is not declared, so the data is not used.", program.path))
    return Fix(program.with_numbers(replaced), ranges, changes, weights)


def _check_gates(program: Program, gates: Collection[str]) -> None:
    """A mistyped name would leave a gate without its sigmoid."""
    scalars = [declared.name for declared in program.declarations if declared.shape is None]
    for gate in gates:
        if gate and gate not in GATES and not any(_is_gate(name, [gate]) for name in scalars):
            message = f"`sigmoid` names {gate!r}, which is no scalar of this program."
            log.warning(located(message + suggest(gate, scalars), program.path))


def _is_gate(name: str, gates: Collection[str]) -> bool:
    return name in gates or name.rstrip("0123456789") in gates


def _stale(declared: Declaration, values: list[float]) -> dict[Number, float]:
    tolerance = _SCALAR_TOLERANCE if declared.shape is None else 0
    return {
        number: value
        for number, value in zip(declared.numbers, values, strict=True)
        if number.value is None or not math.isclose(number.value, value, rel_tol=tolerance)
    }


def _change(declared: Declaration, old: list[str], new: list[str]) -> dict[str, Any]:
    form = "{}" if declared.shape is None else "[{}, {}]"
    shown = {"old": form.format(*old), "new": form.format(*new)}
    return {"line": declared.line, "name": declared.name, **shown}


def _tensor(declared: Declaration, path: Path) -> list[float]:
    if not path.is_file():
        close = nearest(path.stem, (other.stem for other in path.parent.glob("*.npy")), count=1)
        raise EmbedlabError("no such file." + "".join(f" Is it {c}.npy?" for c in close), path)
    array = read_array(path, mode="r")
    _check_size(declared, array.size, "values", path)
    return array_range(array, path)


def _check_size(declared: Declaration, found: int, what: str, path: Path) -> None:
    """Higher ranks are stored flattened, so only the number of values can be compared."""
    size = math.prod(declared.shape or ())
    if found != size or not size:
        raise EmbedlabError(f"this has {found:,} {what}, for {size:,} declared.", path)


def _scalable(bounds: list[float]) -> list[float]:
    if not any(bounds):
        raise EmbedlabError("every value is 0, and SeeDot's compiler cannot scale such a range.")
    return bounds


def _scalar(
    declared: Declaration, model: Path, gates: Collection[str], source: Path
) -> list[float]:
    """The value from the model or, where it has none, from the program. An integer has none."""
    name, written = declared.name, declared.numbers[0].value
    path, gamma = model / f"{name}.npy", model / "gamma.npy"
    squared = name == "g2" and not path.exists() and gamma.exists()  # ProtoNN saves γ and uses γ²

    def warn(message: str) -> None:
        log.warning(located(f"{name} is left as it is: {message}", source, declared.line))

    if written is None:
        if squared or path.exists():
            warn("it is an integer. Give it a decimal point, to take the model's value.")
        return []
    if not (squared or path.exists()):
        warn(f"there is no {path}.")
        value = written
    elif squared:
        value = (root := _tensor(declared, gamma)[0]) * root
        value = max(value, sys.float_info.min) if root else 0.0
    else:
        value = float(_tensor(declared, path)[0])
        if _is_gate(name, gates):
            value = _sigmoid(value)
    if not math.isfinite(value):
        raise EmbedlabError("the value is too large for a float.")
    return [value]


def _sigmoid(value: float) -> float:
    """It neither overflows nor reaches 0."""
    small = math.exp(-abs(value))
    return max((1 if value >= 0 else small) / (1 + small), sys.float_info.min)
