"""The torch side of a module: its oracle and known mistakes. Imported only on a cache miss."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from grader.exercise import Call
from grader.loading import load_file

Function = Callable[..., Any]


@dataclass(frozen=True)
class Mistake:
    id: str
    advice: str
    of: str
    ways: tuple[Function, ...]
    rough: bool


@dataclass(frozen=True)
class Variant:
    """One way to make a mistake in one function."""

    index: int
    mistake: Mistake
    compute: Function


def mistake(
    *, of: Function, same_as: Mistake | None = None, rough: bool = False, **choices: Sequence[Any]
) -> Callable[[Function], Mistake]:
    """Declares a wrong version of the oracle `of`. Its name is the id, its docstring the advice.

    same_as: this is another form of that mistake, and shares its id and advice.
    rough: this is a loss of precision, so only the size of the error can be recognised.
    choices: further keyword arguments, with each value that learners are likely to pick.
    """

    def declare(function: Function) -> Mistake:
        picks = itertools.product(*choices.values())
        ways = tuple(partial(function, **dict(zip(choices, pick, strict=True))) for pick in picks)
        if same_as:
            return Mistake(same_as.id, same_as.advice, of.__name__, ways, rough)
        advice = " ".join((function.__doc__ or "").split())
        return Mistake(function.__name__.replace("_", "-"), advice, of.__name__, ways, rough)

    return declare


class Reference:
    def __init__(self, source: Path) -> None:
        torch.set_num_threads(1)  # the arrays are small, and results must not depend on the cores
        self.functions = vars(load_file(source))
        mistakes = [value for value in self.functions.values() if isinstance(value, Mistake)]
        ways = [(one, way) for one in mistakes for way in one.ways]
        self.variants = [Variant(index, one, way) for index, (one, way) in enumerate(ways)]

    def compute(self, call: Call, variant: Variant | None = None) -> list[np.ndarray]:
        """The outputs of the oracle, or of the variant if it is one of this function."""
        name = call.exercise.name
        applies = variant and variant.mistake.of == name
        return _run(
            variant.compute if variant and applies else self.functions[name], _tensors(call)
        )

    def predictions(self, call: Call) -> Iterator[tuple[Variant, list[np.ndarray] | None]]:
        """What each mistake makes of the call; None where it raises."""
        arguments = _tensors(call)
        for variant in self.variants:
            if variant.mistake.of == call.exercise.name:
                try:
                    yield variant, _run(variant.compute, arguments)
                except (RuntimeError, IndexError):  # torch's ways to reject a shape
                    yield variant, None


def _tensors(call: Call) -> dict[str, Any]:
    """The arguments by name, with every float array as a float64 tensor."""
    return call.named | {
        name: torch.from_numpy(array.astype(float if array.dtype.kind == "f" else int, order="C"))
        for name, array in call.arrays.items()
    }


def _run(function: Function, arguments: dict[str, Any]) -> list[np.ndarray]:
    with torch.inference_mode():
        result = function(**arguments)
    return [tensor.numpy() for tensor in (result if isinstance(result, tuple) else [result])]
