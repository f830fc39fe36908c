"""Where and when an error shows, for when it matches no known mistake.

Among a few dozen calls, some pattern always separates the failing ones by chance. So each clue is
confirmed on a second call that differs in just that one thing.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from grader.core.result import Mismatch
from grader.core.signature import ANY_LEADING
from grader.diagnosis.inquiry import Inquiry
from grader.diagnosis.patterns import when_it_fails
from grader.module import compare
from grader.module.evidence import Observation

ENOUGH_ENTRIES = 4  # with fewer, any two results look related
MOST_ROWS = 12
MOST_RUNS = 3
FACTOR_FIT = 50  # how much nearer than the expected values their multiple has to be


def clues(shown: Observation, observations: Sequence[Observation], inquiry: Inquiry) -> list[str]:
    """`observations` are all the calls of the exercise that `shown` is a failure of."""
    failing = [one for one in observations if one.problem]
    found = list(_about_values(shown, failing))
    if shown.call.objects or shown.answer.raised:
        return found
    if twin := _earlier_twin(shown, observations):
        found.append(f"It is exactly your result for an earlier call, {twin.call}.")
    if _needs_contiguous(shown, inquiry):
        return [*found, "It is right on contiguous copies of the same arguments."]
    if row := _needs_one_row(shown, failing, inquiry):
        return [*found, f"It is right for one {row} at a time, and wrong for several at once."]
    return [*found, *when_it_fails(observations)]


def constant_factor(mismatch: Mismatch) -> float | None:
    got, expected = (one.astype(float).ravel() for one in (mismatch.got, mismatch.expected))
    if np.count_nonzero(expected) < ENOUGH_ENTRIES:
        return None
    factor = float(np.sum(got * expected) / np.sum(expected * expected))
    left_over = compare.gaps(got, factor * expected).max()
    return factor if left_over < compare.gaps(got, expected).max() / FACTOR_FIT else None


def _mismatches(name: str, failing: Sequence[Observation]) -> list[Mismatch]:
    problems = (one.problem for one in failing if one.problem)
    return [one for problem in problems for one in problem.mismatches if one.name == name]


def _about_values(shown: Observation, failing: Sequence[Observation]) -> Iterator[str]:
    if not shown.problem or not shown.problem.mismatches:
        return
    for output in shown.call.signature.gives:
        if output.axes is not None and not _mismatches(output.name, failing):
            yield f"{output.name} is right."
    this = shown.problem.mismatches[0]
    others = [one for one in _mismatches(this.name, failing) if one is not this]
    factors = [constant_factor(one) for one in others if one.got.size >= ENOUGH_ENTRIES]
    if factors and None not in factors:
        if (factor := constant_factor(this) or factors[0]) is not None:
            always = all(math.isclose(factor, other or 0, rel_tol=1e-3) for other in factors)
            times = f"{factor:.6g}" if always else "a factor that depends on the call"
            yield f"Your {this.name} is the expected one times {times}."
    elif others:
        named = {axis for output in shown.call.signature.gives for axis in output.axes or ()}
        yield from _where([this, *others], named)


def _where(mismatches: list[Mismatch], named_axes: set[str]) -> Iterator[str]:
    """The places along an axis that are wrong in every failing call that has them."""
    for axis in mismatches[0].axes:
        if axis not in named_axes or not all(axis in one.axes for one in mismatches):
            continue
        flags = sorted((_wrong_along(one, axis) for one in mismatches), key=len)
        *shorter, longest = flags
        if longest.all() or len(runs := _runs(longest)) > MOST_RUNS:
            continue
        is_confirmed = not all(one.all() for one in shorter)
        if is_confirmed and all(np.array_equal(one, longest[: len(one)]) for one in shorter):
            yield f"The error is only at {axis} {', '.join(runs)} (of 0-{len(longest) - 1})."
        elif all(one[-1] and not one[:-1].any() for one in flags):
            yield f"The error is only at the last {axis}."


def _wrong_along(mismatch: Mismatch, axis: str) -> np.ndarray:
    wrong = compare.gaps(mismatch.got, mismatch.expected) > mismatch.atol
    along = np.moveaxis(wrong, mismatch.axes.index(axis), 0)
    return np.asarray(along.reshape(len(along), -1).any(axis=1))


def _runs(flags: np.ndarray) -> list[str]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [f"{start}" if stop - start == 1 else f"{start}-{stop - 1}" for start, stop in edges]


def _earlier_twin(shown: Observation, observations: Sequence[Observation]) -> Observation | None:
    """A right answer to another question: a stale cache, or an argument that is not read."""
    for one in observations[: observations.index(shown)]:
        if one.problem or not one.outputs or not shown.outputs:
            continue
        if all(map(np.array_equal, one.outputs, shown.outputs, strict=False)) and one.is_telling:
            return one
    return None


def _needs_contiguous(shown: Observation, inquiry: Inquiry) -> bool:
    views = {name: a for name, a in shown.call.arrays.items() if not a.flags.c_contiguous}
    copies = {name: np.ascontiguousarray(view) for name, view in views.items()}
    expected = shown.answer.outputs
    # The second call rules out that merely asking again mends it.
    return (
        bool(views)
        and inquiry.is_right(shown, copies, expected)
        and not inquiry.is_right(shown, views, expected)
    )


def _needs_one_row(
    shown: Observation, failing: Sequence[Observation], inquiry: Inquiry
) -> str | None:
    """Makes the call again for each slice of the results' first axis, and names that axis."""
    call = shown.call
    first_axes = {(output.axes or ("",))[0] for output in call.signature.gives}
    if len(first_axes) != 1 or (axis := first_axes.pop()) not in call.layout.sizes:
        return None
    sliced = [name for name in call.arrays if (call.signature.takes[name] or ())[:1] == (axis,)]
    rows = [math.prod(one.call.layout.sizes.get(axis, ())) for one in failing]
    if not sliced or min(rows) < 2 or math.prod(call.layout.sizes[axis]) > MOST_ROWS:
        return None
    for row in np.ndindex(call.layout.sizes[axis]):
        at: tuple[Any, ...] = (*row, ...) if axis == ANY_LEADING else (slice(row[0], row[0] + 1),)
        given = {name: call.arrays[name][at] for name in sliced}
        if not inquiry.is_right(shown, given, [output[at] for output in shown.answer.outputs]):
            return None
    return "row" if axis == ANY_LEADING else f"{axis} entry"
