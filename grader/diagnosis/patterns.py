"""The size or the setting on which a failure depends."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from grader.core.call import Call
from grader.core.signature import ANY_LEADING
from grader.core.text import listed
from grader.module import compare
from grader.module.evidence import Observation

BLOCK_SIZES = (1024, 512, 256, 128, 64, 32)
SIMILAR_MAGNITUDE = 10
FAR = 4  # times larger or smaller than in every passing call
FAILURES_PER_EXCEPTION = 3
LEADING_AXES = "the number of leading axes"


class Traits(NamedTuple):
    given: frozenset[str]
    amounts: dict[str, float]  # the lengths of axes, and the arguments that are numbers
    axes: set[str]  # which of the amounts are lengths of axes
    kinds: dict[str, tuple[np.dtype, bool]]  # of each array: its type, and if it is contiguous
    magnitudes: dict[str, float]

    def differences(self, other: Traits) -> set[str] | None:
        """The amounts that differ; None if the arrays are unlike in any other way."""
        for name in self.kinds.keys() & other.kinds.keys():
            low, high = sorted((self.magnitudes[name], other.magnitudes[name]))
            if self.kinds[name] != other.kinds[name] or high > SIMILAR_MAGNITUDE * low:
                return None
        shared = self.amounts.keys() & other.amounts.keys()
        return {name for name in shared if self.amounts[name] != other.amounts[name]}


def when_it_fails(observations: Sequence[Observation]) -> list[str]:
    """What all failing calls have and no passing one, if two calls differ in just that."""
    bad = [_traits(one.call) for one in observations if one.problem]
    good = [_traits(one.call) for one in observations if not one.problem]
    for failing in bad:
        for passing in good:
            if found := list(_told_by(failing, passing, bad, good)):
                return found
    return []


def _told_by(
    failing: Traits, passing: Traits, bad: list[Traits], good: list[Traits]
) -> Iterator[str]:
    if (differences := failing.differences(passing)) is None:
        return
    if failing.given == passing.given and len(differences) == 1:
        yield from _by_amount(differences.pop(), bad, good)
    elif not differences and failing.given > passing.given:
        extra = failing.given - passing.given
        if _sets_apart(lambda one: extra <= one.given, bad, good):
            yield f"It fails only in calls that give {listed(sorted(extra))}."
    elif not differences and failing.given < passing.given:
        absent = passing.given - failing.given
        if len(absent) == 1 and _sets_apart(lambda one: not absent & one.given, bad, good):
            yield f"It fails only in calls that leave out {listed(absent)}."


def _sets_apart(has: Callable[[Traits], bool], bad: list[Traits], good: list[Traits]) -> bool:
    """A trait that many right calls have too is not the reason."""
    return all(map(has, bad)) and len(bad) > max(1, FAILURES_PER_EXCEPTION * sum(map(has, good)))


def _by_amount(name: str, bad: list[Traits], good: list[Traits]) -> Iterator[str]:
    if not all(name in one.amounts for one in bad):
        return
    failing = sorted({one.amounts[name] for one in bad})
    passing = sorted({one.amounts[name] for one in good if name in one.amounts})
    # One call is the largest or the smallest in some respect by chance, but not by far.
    is_apart = failing[0] >= FAR * passing[-1] > 0 or 0 <= failing[-1] * FAR <= passing[0]
    if (len(bad) == 1 and not is_apart) or set(failing) & set(passing):
        return
    if name == LEADING_AXES and failing == [0]:
        yield "It fails only when there are no leading axes."
    elif passing[-1] == 1 and name not in bad[0].given and failing[0] > 1:
        return  # along an axis of length 1, most mistakes vanish
    elif len(failing) == 1 and len(bad) > 1:
        yield f"It fails only when {name} is {_number(failing[0])}."
    elif failing[0] > passing[-1]:
        right, wrong = _number(passing[-1]), _number(failing[0])
        or_less = " or less" if len(passing) > 1 else ""
        yield f"It is right when {name} is {right}{or_less}, and wrong from {wrong} on."
    elif failing[-1] < passing[0]:
        right, wrong = _number(passing[0]), _number(failing[-1])
        or_more = " or more" if len(passing) > 1 else ""
        yield f"It is right when {name} is {right}{or_more}, and wrong at {wrong} or less."
    elif name in bad[0].axes:
        for block in BLOCK_SIZES:
            ragged = [size > block and size % block > 0 for size in (*failing, *passing)]
            if ragged == [True] * len(failing) + [False] * len(passing):
                yield f"It fails when {name} is longer than {block} and no multiple of it."
                return


def _number(amount: float) -> str:
    return f"{amount:g}" if isinstance(amount, float) else str(amount)


def _traits(call: Call) -> Traits:
    amounts = {name: arg for name, arg in call.named.items() if isinstance(arg, int | float)}
    lengths = {}
    for axis, size in call.layout.sizes.items():
        if axis == ANY_LEADING:
            amounts[LEADING_AXES] = len(size)
            amounts["the number of rows"] = int(np.prod(size))
        elif axis not in call.named:
            lengths[f"the {axis} axis"] = size[0]
    return Traits(
        frozenset(name for name, arg in call.named.items() if arg is not None),
        amounts | lengths,
        set(lengths),
        {name: (array.dtype, array.flags.c_contiguous) for name, array in call.arrays.items()},
        {name: compare.peak(array) for name, array in call.arrays.items()},
    )
