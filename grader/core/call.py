"""One call of a learner's function or method."""

import reprlib
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from grader.core import values
from grader.core.errors import BadDeclaration
from grader.core.exercise import Exercise
from grader.core.layout import Layout, layout_of
from grader.core.protocol import CONSTRUCTOR
from grader.core.values import Handle

Measure = Literal["", "steps", "time", "memory", "speed"]
Origin = tuple[str, int]  # the id of a check, and how many calls it had made before this one


class Call:
    def __init__(
        self,
        exercise: Exercise,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        method: str = "",
        target: Handle | None = None,
        history: tuple[Call, ...] = (),
        measure: Measure = "",
        origin: Origin = ("", 0),
    ) -> None:
        self.exercise, self.method, self.args, self.kwargs = exercise, method, args, kwargs
        self.target = target  # the object that a method is called on, or that is being made
        self.history = history  # for a call on objects: the check's earlier calls on any object
        self.measure = measure
        self.origin = origin
        self.signature = exercise.signatures[method]

        takes = self.signature.takes
        if len(args) > len(takes) or not kwargs.keys() <= takes.keys():
            raise BadDeclaration(f"a check passes arguments that {self.signature} does not take")
        self.named: dict[str, Any] = dict(zip(takes, args, strict=False)) | kwargs
        self.arrays = {name: arg for name, arg in self.named.items() if isinstance(arg, np.ndarray)}
        self.objects = {arg for arg in (target, *self.named.values()) if isinstance(arg, Handle)}

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.exercise, self.method, self.named)

    @cached_property
    def story(self) -> tuple[Call, ...]:
        """The earlier calls on the same objects."""
        return tuple(call for call in self.history if call.objects & self.objects)

    @cached_property
    def size(self) -> int:
        """How much there is to read, in numbers."""
        arrays = (leaf for leaf in values.leaves(self.named) if isinstance(leaf, np.ndarray))
        sequences = (arg for arg in self.named.values() if isinstance(arg, list | str | bytes))
        return 1 + sum(array.size for array in arrays) + sum(map(len, sequences))

    @property
    def size_with_story(self) -> int:
        return sum(call.size for call in (*self.story, self))

    def __str__(self) -> str:
        name = self.exercise.name
        if self.method not in ("", CONSTRUCTOR):
            name += f".{self.method}"
        return f"{name}({', '.join(_describe(*argument) for argument in self.named.items())})"


_BRIEF = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = 12
_BRIEF.maxstring = _BRIEF.maxother = 60


def _describe(name: str, arg: Any) -> str:
    match arg:
        case np.ndarray():
            dtype = "" if arg.dtype == np.float32 else f" {arg.dtype}"
            return (
                f"{name}: {arg.shape}{dtype}{'' if arg.flags.c_contiguous else ' non-contiguous'}"
            )
        case type():
            return f"{name}={arg.__name__}"
        case float():
            return f"{name}={float(f'{arg:.6g}')}"
        case Handle() | SimpleNamespace():
            return name
        case [first, *_] if callable(first) or isinstance(first, SimpleNamespace):
            return name
    return name if callable(arg) else f"{name}={_BRIEF.repr(arg)}"
