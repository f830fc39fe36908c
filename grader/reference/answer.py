"""What the oracle says about one call."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from grader.core import values

BROKEN = (RuntimeError, IndexError)  # torch's ways to reject a shape
SAMPLE_SIZE = 400
SAMPLE_STRIDE = 7919  # a prime, so that the sample follows no axis
EXACT_ATOMS = values.ATOMS - {float}
NO_NUMBERS = np.empty(0)


class Likeness(NamedTuple):
    """Enough of a result to recognise it by; whole results would make the cache huge."""

    form: int  # a checksum of all that has to be equal exactly
    numbers: np.ndarray  # a sample of the rest


class KnownStep(NamedTuple):
    """An intermediate result of the oracle."""

    name: str
    forms: list[np.ndarray]  # none for the function's result itself
    names: list[str]  # what each form is
    after: list[int]  # the indices of the steps that it is computed from
    optional: bool


class Effects(NamedTuple):
    """How the known mistakes would change the result of a call."""

    variants: Sequence[tuple[int, str, str, bool]] = ()  # index, id, advice, and if it is rough
    shifts: Sequence[tuple[float, bool]] = ()  # how far each moves the result, and if to NaN
    breaking: Sequence[int] = ()  # the indices of other variants, which give no well-formed result


class Details(NamedTuple):
    """What each of those variants gives, and the oracle's steps. This is far more to read, and
    is needed for few of the calls that pass."""

    peaks: Sequence[float] = ()  # the largest finite magnitude that it gives
    forms: Sequence[int] = ()  # the `form` of its result's likeness
    predictions: np.ndarray = np.empty((0, 0))  # the `numbers` of that, padded with zeros
    steps: Sequence[KnownStep] = ()


@dataclass(eq=False, repr=False)
class Answer:
    """The right result of a call. What only a diagnosis needs is looked up when it does."""

    outputs: list[Any]
    raised: str = ""  # the name of the exception that is the right result
    look_up: Callable[[str], dict[str, Any]] = field(default=lambda part: {})

    @cached_property
    def effects(self) -> Effects:
        return Effects(**self.look_up("effects"))

    @cached_property
    def details(self) -> Details:
        details = Details(**self.look_up("details"))
        return details._replace(steps=[KnownStep(*step) for step in details.steps])

    @cached_property
    def likeness(self) -> Likeness:
        return likeness_of_exception(self.raised) if self.raised else likeness(self.outputs)


def outline(value: Any, numbers: list[np.ndarray]) -> str:
    """The value as text, less its arrays and floats, which are added to `numbers`."""
    match value:
        case np.ndarray() | float():
            numbers.append(np.asarray(value))
            return f"<{numbers[-1].shape}>"
        case list() | tuple() if values.is_flat(value, EXACT_ATOMS):
            return repr(list(value))
        case list() | tuple():
            return f"[{', '.join(outline(item, numbers) for item in value)}]"
        case dict():
            keys = sorted(value, key=repr)
            return f"{{{', '.join(f'{key!r}: {outline(value[key], numbers)}' for key in keys)}}}"
    return repr(value)


def likeness(outputs: list[Any]) -> Likeness:
    arrays: list[np.ndarray] = []
    form = zlib.crc32(outline(outputs, arrays).encode())
    samples = [array.take(_sample_of(array.size)) for array in arrays]
    return Likeness(form, np.concatenate([NO_NUMBERS, *samples], dtype=np.float64))


@lru_cache(maxsize=1024)
def _sample_of(size: int) -> np.ndarray:
    return np.arange(min(size, SAMPLE_SIZE)) * SAMPLE_STRIDE % max(size, 1)


def likeness_of_exception(name: str) -> Likeness:
    return Likeness(zlib.crc32(f"raises {name}".encode()), NO_NUMBERS)


def padded(numbers: np.ndarray, width: int) -> np.ndarray:
    row = np.zeros(width)
    row[: numbers.size] = numbers[:width]
    return row
