"""How far a well-formed result is from the expected one."""

import math
from typing import Any

import numpy as np

from grader.core.call import Call
from grader.core.result import Distance, Mismatch
from grader.core.text import one_line
from grader.reference.answer import Answer, outline


def difference_in_form(call: Call, outputs: list[Any], answer: Answer) -> str | None:
    """What differs among all that has no tolerance: lengths, text, integers, exceptions."""
    if answer.raised:
        return f"it returned, where it must raise {answer.raised}"
    for output, got, expected in zip(call.signature.gives, outputs, answer.outputs, strict=True):
        if isinstance(got, np.ndarray) and isinstance(expected, np.ndarray):
            if got.shape != expected.shape:
                return f"{output.name} has shape {got.shape}, expected {expected.shape}"
        elif outline(got, []) != outline(expected, []):
            return f"{output.name}: {_first_difference(got, expected)}"
    return None


def _first_difference(got: Any, expected: Any) -> str:
    if type(got) is not type(expected) or len(f"{got!r}{expected!r}") < 100:
        return f"yours {one_line(repr(got), 100)}, expected {one_line(repr(expected), 100)}"
    if not isinstance(got, list | tuple | str | bytes):
        got, expected = repr(got), repr(expected)
    same = (outline(a, []) == outline(b, []) for a, b in zip(got, expected, strict=False))
    at = next((i for i, agree in enumerate(same) if not agree), min(len(got), len(expected)))
    yours, theirs = (one_line(repr(value[at : at + 8]), 100) for value in (got, expected))
    return f"from index {at} on, yours {yours}, expected {theirs}"


def pairs(call: Call, outputs: list[Any], answer: Answer, atol: float) -> list[Mismatch]:
    """The numbers of two results that agree in form. Integers are compared exactly."""
    found = []
    for output, got, expected in zip(call.signature.gives, outputs, answer.outputs, strict=True):
        axes = call.layout.axes.get(output.name, ())
        for one, other in zip(_numbers_in(got), _numbers_in(expected), strict=True):
            bound = atol if one.dtype.kind == "f" else 0
            found.append(Mismatch(output.name, axes, one, other, bound))
    return found


def _numbers_in(value: Any) -> list[np.ndarray]:
    if isinstance(value, np.ndarray):
        return [value]
    numbers: list[np.ndarray] = []
    outline(value, numbers)
    return numbers


def gaps(got: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """|got - expected|. Equal infinities are 0 apart, and NaN is infinitely far from all."""
    gap = np.asarray(np.abs(np.asarray(got, np.float64) - expected))
    if math.isnan(largest(gap)):
        return np.where(np.isnan(gap), np.where(got == expected, 0, np.inf), gap)
    return gap


def largest(magnitudes: np.ndarray) -> float:
    """NaN if there is one. On small arrays, `max` takes five times as long."""
    return float(magnitudes.item(magnitudes.argmax())) if magnitudes.size else 0.0


def peak(values: np.ndarray) -> float:
    """The largest finite magnitude."""
    magnitudes = np.abs(values, dtype=np.float64)
    found = largest(magnitudes)
    return found if math.isfinite(found) else largest(magnitudes[np.isfinite(magnitudes)])


def widest_gap(got: np.ndarray, expected: np.ndarray) -> float:
    found = largest(np.abs(np.asarray(got, np.float64) - expected))
    return largest(gaps(got, expected)) if math.isnan(found) else found


def distance(max_abs: float, expected: np.ndarray, bound: float) -> Distance:
    """max_rel is relative to the largest expected entry, so entries near 0 cannot inflate it."""
    return Distance(max_abs, max_abs / (peak(expected) or 1) if max_abs else 0.0, bound)


def describe(mismatch: Mismatch) -> str:
    got, expected = mismatch.got, mismatch.expected
    gap = gaps(got, expected)
    worst = np.unravel_index(gap.argmax(), gap.shape)
    digits = 7 if got.dtype == np.float32 and gap[worst] > 1e-6 else 15
    values = f"yours {got[worst].item():.{digits}g}, expected {expected[worst].item():.{digits}g}"
    if got.ndim == 0:
        return f"{mismatch.name}: {values}"
    wrong, undefined = np.count_nonzero(gap > mismatch.atol), np.count_nonzero(np.isnan(got))
    by = f" by more than {mismatch.atol:.2g}" if mismatch.atol else ""
    nans = f" ({undefined:,} are NaN)" if undefined else ""
    return (
        f"{mismatch.name}: {wrong:,} of {gap.size:,} entries differ{by}{nans}\n"
        f"worst at {list(map(int, worst))}: {values}"
    )
