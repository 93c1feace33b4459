"""Unpickling that imports nothing and calls nothing."""

import io
import mmap
import pickle
import pickletools
from collections.abc import Iterable
from typing import Any, Self


class Inert:
    """Stands in for every class and function that a pickle names, and records what it is given."""

    name = ""
    arguments: tuple[Any, ...]
    state: Any
    items: dict[Any, Any]
    elements: list[Any]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        self.arguments, self.state, self.items, self.elements = arguments, None, {}, []
        return self

    def __call__(self, *arguments: Any) -> "Inert":
        return Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def append(self, element: Any) -> None:
        self.elements.append(element)

    def extend(self, elements: Iterable[Any]) -> None:
        self.elements.extend(elements)


class Persistent(Inert):
    """A reference to data outside the pickle. Its `arguments` are the parts of its id."""


class _Unpickler(pickle.Unpickler):
    references: list[Persistent]

    def find_class(self, module: str, name: str) -> Any:
        return type("Inert", (Inert,), {"name": f"{module}.{name}"})

    def persistent_load(self, identity: Any) -> Any:
        if identity[0] == "module":  # PyTorch's older format stored a layer's class with its source
            return identity[1]
        self.references.append(reference := Persistent(*identity))
        return reference


def load(stream: mmap.mmap | io.BytesIO) -> tuple[Any, list[Persistent]]:
    """The next pickle of `stream`, and the references in it."""
    start = stream.tell()
    # The unpickler sets memory aside for any length or index that a pickle claims, so these are
    # first checked against what is really there.
    for count, (code, index, _) in enumerate(pickletools.genops(stream)):  # type: ignore[arg-type]
        if code.name.endswith("PUT") and isinstance(index, int) and index > count + 1:
            raise ValueError("a pickle's memo is out of range")
    length = stream.tell() - start
    stream.seek(start)
    unpickler = _Unpickler(io.BytesIO(stream.read(length)), encoding="utf-8", errors="replace")
    unpickler.references = []
    return unpickler.load(), unpickler.references


def members(thing: Any) -> dict[Any, Any]:
    """The items of a mapping, the attributes of an object, or the elements of a list by index."""
    if isinstance(thing, dict):
        return thing
    if isinstance(thing, list | tuple):
        return dict(enumerate(thing))
    if not isinstance(thing, Inert):
        return {}
    if thing.name == "collections.OrderedDict" and thing.arguments:  # as Python 2 wrote it
        return dict(thing.arguments[0])
    return thing.items or (thing.state if isinstance(thing.state, dict) else {})


def member(thing: Any, *keys: str | int) -> Any:
    """`thing[key][key]…`, or None if that leads nowhere."""
    for key in keys:
        thing = members(thing).get(key)
    return thing
