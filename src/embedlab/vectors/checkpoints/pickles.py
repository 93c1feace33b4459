"""Unpickling that imports nothing and calls nothing."""

import io
import mmap
import pickle
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, ClassVar, Self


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


class _Tuple(tuple[Any, ...]):
    """Hashing a plain tuple follows its nesting, which a small pickle can make endless."""

    __slots__ = ()
    __hash__, __eq__ = object.__hash__, object.__eq__


def _with_safe_tuple(load: Callable[[Any], None]) -> Callable[[Any], None]:
    def load_tuple(unpickler: Any) -> None:
        load(unpickler)
        unpickler.stack[-1] = _Tuple(unpickler.stack[-1])

    return load_tuple


@lru_cache(1000)
def _stand_in(name: str) -> type[Inert]:
    return type("Inert", (Inert,), {"name": name})


_STEPS = pickle._Unpickler.dispatch
_TUPLES = pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3


class _Unpickler(pickle._Unpickler):
    """The one in Python, since that in C sets memory aside for any length that a pickle claims."""

    dispatch: ClassVar = {
        **_STEPS,
        **{code: _with_safe_tuple(_STEPS[code]) for code in _TUPLES},
        pickle.BYTEARRAY8[0]: _STEPS[pickle.BINBYTES8[0]],
    }
    references: list[Persistent]

    def find_class(self, module: str, name: str) -> Any:
        return _stand_in(f"{module}.{name}")

    def persistent_load(self, identity: Any) -> Any:
        if identity[0] == "module":  # PyTorch's older format stored a layer's class with its source
            return identity[1]
        self.references.append(reference := Persistent(*identity))
        return reference


def load(stream: mmap.mmap | io.BytesIO) -> tuple[Any, list[Persistent]]:
    """The next pickle of `stream`, and the references in it."""
    unpickler = _Unpickler(stream, encoding="utf-8", errors="replace")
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
        pairs = thing.arguments[0] if isinstance(thing.arguments[0], list) else []
        keyed = (pair for pair in pairs if isinstance(pair, list | tuple) and len(pair) == 2)
        return {key: value for key, value in keyed if isinstance(key, str | int)}
    return thing.items or (thing.state if isinstance(thing.state, dict) else {})


def member(thing: Any, *keys: str | int) -> Any:
    """`thing[key][key]…`, or None if that leads nowhere."""
    for key in keys:
        thing = members(thing).get(key)
    return thing
