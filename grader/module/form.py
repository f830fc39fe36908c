"""Whether a result is as declared, in a fixed order: type, shape, then dtype."""

from typing import Any

import numpy as np

from grader.core import values
from grader.core.call import Call
from grader.core.result import Diagnosis, Problem
from grader.core.signature import ANY_INTEGER, NOTHING, PLAIN_TYPES, Output
from grader.core.values import Unsent

THE_RESULT_OF = "the result of "

HALF_PRECISION = Diagnosis(
    "half-precision",
    "Your numbers have been through float16 or bfloat16, which keep only 2 or 3 digits. Casting "
    "back does not restore the rest: stay in float32 throughout.",
)
PROMOTED = Diagnosis(
    "dtype-not-float32",
    "float32 goes in and float64 comes out. One float64 array or NumPy scalar promotes a whole "
    "expression, and np.zeros is float64 unless told otherwise.",
)
DTYPE_IGNORED = Diagnosis("dtype-ignored", "The result does not follow the `dtype` argument.")


class Malformed(Exception):
    def __init__(self, message: str, cause: Diagnosis | None = None) -> None:
        self.problem = Problem("fail", message, cause)


def outputs_of(call: Call, result: Any) -> list[Any]:
    """One value for each declared output. Raises Malformed."""
    gives = call.signature.gives
    if len(gives) == 1:
        return [_checked(call, gives[0], result)]
    if not isinstance(result, (tuple, list)) or len(result) != len(gives):
        name, wanted = call.signature.name, ", ".join(output.name for output in gives)
        raise _wrong_type(f"{name} returned {_kind(result)}; it must return ({wanted}).")
    return [_checked(call, output, value) for output, value in zip(gives, result, strict=True)]


def _checked(call: Call, output: Output, value: Any) -> Any:
    if value is None and output.optional:
        return None
    if output.axes is None:
        return _checked_plain(output, values.plain(value), _subject(call, output))
    if type(value) is int:
        value = np.asarray(value)
    has_shape = isinstance(value, np.ndarray) and call.layout.has_shape(output, value.shape)
    if has_shape and _dtype_fits(call, output, value.dtype):
        return value
    raise _malformed_array(call, output, value, _subject(call, output))


def _subject(call: Call, output: Output) -> str:
    name, _, gives = call.signature
    return f"{THE_RESULT_OF}{name}" if len(gives) == 1 else f"{output.name} of {name}"


def _malformed_array(call: Call, output: Output, value: Any, subject: str) -> Malformed:
    is_array = isinstance(value, np.ndarray) or (isinstance(value, Unsent) and not value.type)
    if not is_array or str(value.dtype) == "object":
        return _wrong_type(f"Expected an array of numbers as {subject}, not {_kind(value)}.")
    if not call.layout.has_shape(output, value.shape):
        declared = str(call.layout.shapes[output.name]).replace("None", "any")
        return Malformed(f"{subject} has shape {value.shape}, expected {declared}")
    if isinstance(value, Unsent) and value.dtype == call.layout.dtypes[output.name].name:
        return Malformed(f"{subject} has shape {value.shape}, which is far too large")
    wanted = "integers" if output.type == ANY_INTEGER else call.layout.dtypes[output.name]
    message = f"{subject} has dtype {value.dtype}, expected {wanted}"
    return Malformed(message, _dtype_cause(call, output, str(value.dtype)))


def _checked_plain(output: Output, value: Any, subject: str) -> Any:
    if output == NOTHING:
        raise _wrong_type(f"Expected None as {subject}, not {_kind(value)}.")
    posing_as_number = isinstance(value, bool) and output.type != "bool"
    if not isinstance(value, PLAIN_TYPES[output.type]) or posing_as_number:
        raise _wrong_type(f"Expected a Python {output.type} as {subject}, not {_kind(value)}.")
    if unsent := [leaf for leaf in values.leaves(value) if isinstance(leaf, Unsent)]:
        raise _wrong_type(f"Expected only plain values in {subject}, not {_kind(unsent[0])}.")
    return float(value) if output.type == "float" and isinstance(value, int) else value


def _kind(value: Any) -> str:
    match value:
        case None:
            return "None (is a return missing?)"
        case np.ndarray():
            return "one array"
        case Unsent():
            return f"a {value.type}" if value.type else f"an array of dtype {value.dtype}"
        case tuple() | list():
            return f"a {type(value).__name__} of length {len(value)}"
    return f"a value of type {type(value).__name__}"


def _wrong_type(message: str) -> Malformed:
    return Malformed("", Diagnosis("result-type", message))


def _dtype_fits(call: Call, output: Output, dtype: np.dtype) -> bool:
    if output.type == ANY_INTEGER:
        return dtype.kind in "iu"
    return dtype == call.layout.dtypes[output.name] or is_excused(call, output, dtype)


def is_excused(call: Call, output: Output, dtype: np.dtype) -> bool:
    """Whether it is float64 in the place of float32, where the exercise allows that."""
    promoted = dtype.type is np.float64 and call.layout.dtypes[output.name].type is np.float32
    return promoted and bool(call.exercise.float64_note)


def _dtype_cause(call: Call, output: Output, dtype: str) -> Diagnosis | None:
    wanted = call.layout.dtypes[output.name]
    if "float16" in dtype and wanted in (np.float32, np.float64):
        return HALF_PRECISION
    if "dtype" in call.signature.takes:
        return DTYPE_IGNORED
    return PROMOTED if wanted == np.float32 and dtype == "float64" else None
