"""How arrays reach the learner's code and come back, for each track."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from grader.sandbox import limits, wire


class NumpyBackend:
    label = "NumPy"
    allowed = "numpy"
    banned: tuple[str, ...] = ()
    device = "cpu"

    def folders(self) -> list[Path]:
        """What a confined worker must still be able to read."""
        package = Path(np.__file__).parent
        return [package, package.with_name("numpy.libs")]

    def to_learner(self, value: Any, strides: list[int] | None, previous: Any) -> Any:
        """An argument of the learner's own, laid out in memory as the check had it.

        The previous call's array is refilled if it fits, as a real KV cache is. So a cache keyed
        on an array's identity goes stale every time, not when the allocator happens to make it.
        """
        if not isinstance(value, np.ndarray):
            return value
        if strides is None:
            if not _can_hold(previous, value):
                return value.copy()
            previous[...] = value
            return previous
        reaches = [(size - 1) * stride for size, stride in zip(value.shape, strides, strict=True)]
        memory = np.full(sum(map(abs, reaches)) + value.itemsize, 0xFF, np.uint8)  # gaps read NaN
        start = -sum(reach for reach in reaches if reach < 0)
        view = np.ndarray(value.shape, value.dtype, memory, start, strides)
        view[...] = value
        return view

    def is_view_of(self, result: Any, arguments: Iterable[Any]) -> bool:
        return any(np.may_share_memory(result, a) for a in arguments if isinstance(a, np.ndarray))

    def as_numpy(self, value: Any) -> np.ndarray:
        return np.asarray(value)

    def from_learner(self, value: Any) -> np.ndarray | wire.Message:
        """The value as an array that the wire can carry, or else a description of it."""
        if not isinstance(value, np.ndarray | np.generic | int) or isinstance(value, bool):
            return describe(value)
        array = np.asarray(value)
        if not wire.carries(array) or array.nbytes > limits.RESULT_BYTES:
            return {"dtype": str(array.dtype), "shape": array.shape}
        return array


def _can_hold(array: Any, value: np.ndarray) -> bool:
    fits = isinstance(array, np.ndarray) and (array.shape, array.dtype) == (value.shape, value.dtype)
    return fits and bool(array.flags.carray)  # contiguous and writeable


def describe(value: Any) -> wire.Message:
    return {"type": "None" if value is None else type(value).__name__}


BACKENDS = {"numpy": NumpyBackend}
