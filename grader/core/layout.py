"""The shapes and dtypes that a declaration prescribes, given those of the arguments."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from grader.core.errors import BadDeclaration
from grader.core.exercise import Exercise
from grader.core.signature import ANY_INTEGER, ANY_LEADING, Output, Signature

Shape = tuple[int | None, ...]  # None for a length that depends on the data
Arrays = tuple[tuple[str, tuple[int, ...], np.dtype], ...]  # each with its parameter's name
Integers = tuple[tuple[str, int], ...]


class Layout:
    def __init__(
        self, signature: Signature, arrays: Arrays, integers: Integers, dtype: Any
    ) -> None:
        # What each axis name stands for; "..." may stand for several sizes.
        self.sizes: dict[str, tuple[int, ...]] = {name: (size,) for name, size in integers}
        for name, shape, _ in arrays:
            self._read_sizes(signature, name, shape)
        # These three are by name, for each output that is an array.
        self.shapes: dict[str, Shape] = {}
        self.dtypes: dict[str, np.dtype] = {}
        self.axes: dict[str, tuple[str, ...]] = {}
        for output in signature.gives:
            if (axes := output.axes) is not None:
                self.shapes[output.name] = sum(map(self._sizes_of, axes), ())
                self.dtypes[output.name] = _dtype_of(output, arrays, dtype)
                self.axes[output.name] = self._one_name_each(axes)

    def has_shape(self, output: Output, shape: tuple[int, ...]) -> bool:
        if None not in (declared := self.shapes[output.name]):
            return shape == declared
        pairs = zip(declared, shape, strict=False)
        return len(declared) == len(shape) and all(want in (None, size) for want, size in pairs)

    def _read_sizes(self, signature: Signature, name: str, whole: tuple[int, ...]) -> None:
        if (axes := signature.takes[name]) is None:
            return
        shape = whole
        if axes[:1] == (ANY_LEADING,) and (leading := len(shape) - len(axes) + 1) >= 0:
            self.sizes[ANY_LEADING], axes, shape = shape[:leading], axes[1:], shape[leading:]
        if len(axes) != len(shape):
            raise BadDeclaration(
                f"{signature.name} declares {name}[{' '.join(axes)}], "
                f"but a check passes the shape {whole}"
            )
        self.sizes.update((axis, (size,)) for axis, size in zip(axes, shape, strict=True))

    def _sizes_of(self, axis: str) -> Shape:
        if axis in self.sizes:
            return self.sizes[axis]
        product = 1
        for operator, name in re.findall(r"([*/]?)(\w+)", axis):
            if not name.isdigit() and name not in self.sizes:
                return (None,)
            factor = int(name) if name.isdigit() else self.sizes[name][0]
            product = product // factor if operator == "/" else product * factor
        return (product,)

    def _one_name_each(self, axes: tuple[str, ...]) -> tuple[str, ...]:
        if axes[:1] != (ANY_LEADING,):
            return axes
        return (*(f"axis {i}" for i in range(len(self._sizes_of(ANY_LEADING)))), *axes[1:])


def _dtype_of(output: Output, arrays: Arrays, asked: Any) -> np.dtype:
    """The declared one, or else the `dtype` argument, or else the widest float, from float32 up."""
    if output.type:
        return np.dtype(np.int64 if output.type == ANY_INTEGER else output.type)
    floats = (dtype for *_, dtype in arrays if dtype.kind == "f")
    return np.result_type(asked) if asked else np.result_type(np.float32, *floats)


def layout_of(exercise: Exercise, method: str, arguments: Mapping[str, Any]) -> Layout:
    arrays, integers = [], []
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            arrays.append((name, value.shape, value.dtype))
        elif type(value) is int:
            integers.append((name, value))
    return _shared_layout(exercise, method, tuple(arrays), tuple(integers), arguments.get("dtype"))


@lru_cache(maxsize=1024)  # each file of a class is called with the same shapes
def _shared_layout(
    exercise: Exercise, method: str, arrays: Arrays, integers: Integers, dtype: Any
) -> Layout:
    return Layout(exercise.signatures[method], arrays, integers, dtype)
