"""The rules about method: no loops, no side effects, and a bound on memory."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from grader.core import limits
from grader.core.call import Call, Measure
from grader.core.learner import Reply
from grader.core.result import Diagnosis, MemoryUse, Problem
from grader.core.text import listed

Leading = tuple[int, ...]  # the lengths of the leading axes of a call
Measuring = Callable[[Leading, Measure], Reply]
Announcing = Callable[[Iterable[Leading]], None]  # that the steps of these are counted next

# Lengths for a leading axis. Any loop over rows shows in the first series; a loop over blocks of
# rows needs the second, on which a recursion would already have overflowed.
GROWTH = ((2, 24, 48), (24, 1100, 2200))
# A slow result counts only if each longer input confirms it.
TIMED_ROWS = (5000, 20_000, 80_000)
TINY_ROW = 4  # numbers
# The time for a row, in empty passes of a Python loop over rows, from which on it is a loop. NumPy
# itself takes longer over a batch of one-row matrices.
PASSES_FOR_ONE_AXIS, PASSES_FOR_TWO_AXES = 3, 8

MUTATES_INPUT = Diagnosis(
    "mutates-input",
    "Your code changes a value that belongs to its caller. `*=`, `out=`, a list's `sort` and "
    "assignment to a slice work in place, also through a view; asarray and reshape do not copy.",
)
RESULT_OVERWRITTEN = Diagnosis(
    "result-overwritten",
    "A later call overwrites a result that the caller still holds. Return a new array.",
)
TOO_MUCH_MEMORY = Diagnosis(
    "too-much-memory",
    "Your values are right, but this row is about memory. Look for a temporary array that grows "
    "with the input; what your file keeps from its import counts too.",
)


def python_loop(
    name: str, measure: Measuring, announce: Announcing, *, timed: bool
) -> Problem | None:
    """The worker counts steps, which is exact. The judge takes the time, for itself."""
    message = _growing_steps(measure, announce) or (_slow_rows(measure) if timed else None)
    advice = (
        f"{name} runs Python code for each slice of a leading axis: a loop, a comprehension, "
        "recursion or apply_along_axis. One array operation covers them all."
    )
    return Problem("fail", message, Diagnosis("python-loop", advice)) if message else None


def has_tiny_rows(arguments: Callable[..., tuple[Any, ...]]) -> bool:
    """On longer rows, honest arithmetic takes as long as a loop does."""
    sizes = [sum(np.size(argument) for argument in arguments(rows)) for rows in (1, 2)]
    return sizes[1] - sizes[0] <= TINY_ROW


def _growing_steps(measure: Measuring, announce: Announcing) -> str | None:
    counts: dict[Leading, int] = {}

    def steps(leading: Leading) -> int:
        if leading not in counts:
            counts[leading] = int(measure(leading, "steps").measured or 0)
        return counts[leading]

    for lengths in GROWTH:
        ladders = [
            (axis, [tuple(length if i == axis else 2 for i in range(rank)) for length in lengths])
            for rank in (1, 2, 3)
            for axis in range(rank)
        ]
        announce(dict.fromkeys(one for _, some in ladders for one in some[:2] if one not in counts))
        for axis, (short, long, longer) in ladders:
            # Growing twice tells a loop from a branch that depends on the size.
            if steps(short) < steps(long) < steps(longer):
                return (
                    f"{steps(short):,} Python steps become {steps(longer):,} "
                    f"when axis {axis} grows from {short[axis]} to {longer[axis]}"
                )
    return None


def _slow_rows(measure: Measuring) -> str | None:
    def is_slow(leading: Leading) -> bool:
        reply = measure(leading, "time")
        if len(reply.printed) >= limits.PRINTED_BYTES:  # printing every row is no loop
            return False
        passes = PASSES_FOR_ONE_AXIS if len(leading) == 1 else PASSES_FOR_TWO_AXES
        return (reply.measured or 0) / max(leading) > passes * _seconds_for_a_pass()

    for before, after in (((), ()), ((), (1,)), ((1,), ())):
        if all(is_slow((*before, rows, *after)) for rows in TIMED_ROWS):
            return f"{TIMED_ROWS[-1]:,} tiny rows take as much CPU time as a Python loop does"
    return None


def _seconds_for_a_pass() -> float:
    """On this machine, as busy as it is now."""
    rows = np.empty((2000, 2))
    start = time.thread_time()
    for _ in rows:
        pass
    return (time.thread_time() - start) / len(rows) or 1.0  # a coarse clock convicts nobody


def side_effect(call: Call, reply: Reply) -> Problem:
    name = call.signature.name
    if changed := [one for one in reply.changed if one not in call.exercise.changes]:
        message, cause = f"{name} changed its argument {listed(changed)}", MUTATES_INPUT
    else:
        message = f"{name} changed an earlier result of {reply.overwritten[0]}"
        cause = RESULT_OVERWRITTEN
    return Problem("fail", message, cause, call, printed=reply.printed)


def too_much_memory(use: MemoryUse) -> Problem | None:
    if use.peak_mib <= use.limit_mib:
        return None
    message = (
        f"it held {use.peak_mib:.0f} MiB at once, beside its arguments and its result; "
        f"the limit is {use.limit_mib:g} MiB"
    )
    return Problem("fail", message, TOO_MUCH_MEMORY)
