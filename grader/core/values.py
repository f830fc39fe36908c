"""Nested Python values as trees that the wire can carry without losing their types."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

DEEPEST = 16
ATOMS = frozenset([type(None), bool, int, float, str, bytes])

Convert = Callable[[Any], Any]


@dataclass(frozen=True)
class Handle:
    """Stands for an object of the learner's class, which lives in the worker."""

    exercise: str
    number: int


@dataclass(frozen=True)
class Unsent:
    """A learner's value that the wire cannot carry: of another type, or too large."""

    type: str = ""  # empty for an array
    dtype: str = ""
    shape: tuple[int, ...] = ()


def is_flat(items: Iterable[Any], kinds: frozenset[type] = ATOMS) -> bool:
    """Whether all are of these types. A long list of tokens is then handled in one piece."""
    return kinds.issuperset(map(type, items))


def pack(value: Any, other: Convert, depth: int = 0) -> Any:
    """`other` packs whatever is no atom or container, such as an array."""
    if type(value) in ATOMS:
        return value
    if depth > DEEPEST:
        raise ValueError("nested too deeply")
    if isinstance(value, list):
        return list(value) if is_flat(value) else [pack(item, other, depth + 1) for item in value]
    if isinstance(value, tuple):
        return {"tuple": pack(list(value), other, depth)}
    if isinstance(value, set) and is_flat(value):
        return {"set": sorted(value, key=repr)}
    if isinstance(value, dict):
        return {"dict": pack([*map(list, value.items())], other, depth)}
    if isinstance(value, SimpleNamespace):
        return {"fields": pack([*map(list, vars(value).items())], other, depth)}
    return other(value)


def unpack(tree: Any, other: Convert, depth: int = 0) -> Any:
    """`other` undoes what the `other` of `pack` did."""
    if type(tree) in ATOMS:
        return tree
    if depth > DEEPEST:
        raise ValueError("nested too deeply")
    if type(tree) is list:
        return list(tree) if is_flat(tree) else [unpack(item, other, depth + 1) for item in tree]
    if type(tree) is dict:
        for tag, items in tree.items():
            if tag in _CONTAINERS and type(items) is list:
                return _CONTAINERS[tag](unpack(items, other, depth))
    return other(tree)


_CONTAINERS: dict[str, Convert] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "fields": lambda items: SimpleNamespace(**dict(items)),
}


def converted(value: Any, convert: Convert) -> Any:
    """The same containers, with `convert` applied to all that is no atom."""
    if type(value) in ATOMS:
        return value
    if isinstance(value, list):
        return list(value) if is_flat(value) else [converted(item, convert) for item in value]
    if isinstance(value, tuple):
        return tuple(converted(list(value), convert))
    if isinstance(value, dict):
        return dict(converted(list(value.items()), convert))
    if isinstance(value, SimpleNamespace):
        return SimpleNamespace(**converted(vars(value), convert))
    return convert(value)


def leaves(value: Any) -> list[Any]:
    """All that is no atom or container."""
    found: list[Any] = []
    pack(value, found.append)
    return found


def plain(value: Any) -> Any:
    """With Python's numbers in the place of NumPy's."""
    return converted(value, lambda leaf: leaf.item() if _is_scalar(leaf) else leaf)


def _is_scalar(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic) and leaf.ndim == 0
