"""One recorded call, with the learner's values matched against the oracle's steps."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from operator import mul

import numpy as np

from grader.core.call import Call
from grader.core.learner import Expression, Recording
from grader.module import compare
from grader.module.evidence import Observation
from grader.reference.answer import Answer, KnownStep

MOST_AXES_PERMUTED = 5
RELATIVE_SLACK, SLACK_OF_PEAK = 4e-6, 1e-6  # a few float32 roundings
STANDS_FOR_INFINITY = 1e8  # a mask's filling must not widen the slack of the other entries
RAGGED_SIZES = 3
CALLS_KEPT = 256  # a class's files fail on the same calls


class Numbers:
    """An array, as something to be recognised in another shape."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    @cached_property
    def _magnitudes(self) -> np.ndarray:
        magnitudes = np.abs(self.array, dtype=float).ravel()
        return np.asarray(magnitudes[magnitudes < STANDS_FOR_INFINITY])

    @cached_property
    def _total(self) -> float:
        """Nearly all pairs differ in this already, and a class's batch compares millions."""
        return float(self._magnitudes.sum())

    @cached_property
    def _slack(self) -> np.ndarray:
        own = RELATIVE_SLACK * np.abs(self.array, dtype=float).ravel()
        shared = SLACK_OF_PEAK * float(self._magnitudes.max(initial=0))
        return np.where(np.isfinite(own), own + shared, 0)

    @cached_property
    def is_plain(self) -> bool:
        """All zeros, or all ones, turn up in any code."""
        first = float(self.array.flat[0]) if self.array.size else 0.0
        return first.is_integer() and bool((self.array == first).all())

    def equals(self, other: Numbers) -> bool:
        return self._resembles(other) and self._is_close(other.array)

    def is_in(self, other: Numbers) -> bool:
        """Whether the other has these numbers, with the axes merged, split or in another order."""
        if not self._resembles(other):
            return False
        if _is_regrouped(self.array.shape, other.array.shape) and self._is_close(other.array):
            return True
        value, shape = other.array.squeeze(), self.array.squeeze().shape
        if sorted(value.shape) != sorted(shape) or not 1 < value.ndim <= MOST_AXES_PERMUTED:
            return False
        turned = map(value.transpose, itertools.permutations(range(value.ndim)))
        return any(one.shape == shape and self._is_close(one) for one in turned)

    def _resembles(self, other: Numbers) -> bool:
        is_as_large = self.array.size == other.array.size
        return is_as_large and math.isclose(self._total, other._total, rel_tol=1e-3)

    def _is_close(self, value: np.ndarray) -> bool:
        return bool((compare.gaps(value.ravel(), self.array.ravel()) <= self._slack).all())


def _is_regrouped(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Merging and splitting axes can make (6, 2) of (2, 3, 2), but never (3, 2) of (2, 3)."""
    cuts = sorted({*itertools.accumulate(shape, mul), *itertools.accumulate(other, mul)} - {0})
    return all(later % cut == 0 for cut, later in itertools.pairwise(cuts))


@lru_cache(CALLS_KEPT)
def _forms_of(answer: Answer) -> list[list[Numbers]]:
    return [list(map(Numbers, step.forms)) for step in answer.details.steps]


@lru_cache(CALLS_KEPT)
def ambiguity(call: Call, answer: Answer) -> int:
    """How many steps have nothing of their own on this call, as when eps is too small to show."""
    seen, count = list(map(Numbers, call.arrays.values())), 0
    for forms in _forms_of(answer):
        count += any(form.is_plain or any(map(form.equals, seen)) for form in forms[:1])
        seen += forms
    return count


class Trace:
    def __init__(self, observation: Observation, recording: Recording) -> None:
        self.observation, self.recording = observation, recording
        self.steps = observation.answer.details.steps
        self.expressions = recording.expressions
        self.telling: set[int] = set()  # the steps that one would not match by chance on this call
        self.matches: dict[int, dict[Expression, str]] = {}  # by step: who has it, by which name
        self.roles: dict[Expression, str] = {}  # the first argument or step that each one equals
        self.sizes: dict[str, int] = {}  # of each such role
        self._by_size = _by_size(self.expressions)

        seen = []
        for name, argument in observation.call.named.items():
            if isinstance(argument, np.ndarray | float):
                seen.append(Numbers(np.asarray(argument)))
                self._holders(seen[-1], name)
        for index, step in enumerate(self.steps):
            for place, form in enumerate(_forms_of(observation.answer)[index]):
                holders = self._holders(form, step.names[place])
                if form.is_plain or any(map(form.equals, seen)):
                    continue
                # If its main form says nothing here, a learner who uses that would seem to lack it.
                if place == 0:
                    self.telling.add(index)
                if holders:
                    seen.append(form)
                    named = dict.fromkeys(holders, step.names[place])
                    self.matches[index] = named | self.matches.get(index, {})

    def _holders(self, form: Numbers, role: str) -> list[Expression]:
        found = [one for one, value in self._by_size.get(form.array.size, ()) if form.is_in(value)]
        self.roles = dict.fromkeys(found, role) | self.roles
        self.sizes[role] = form.array.size
        return found

    def before(self, index: int) -> set[int]:
        """The steps that this one is computed from."""
        earlier = set(self.steps[index].after)
        for step in reversed(range(index)):
            if step in earlier:
                earlier.update(self.steps[step].after)
        return earlier

    @cached_property
    def reached(self) -> set[str]:
        """The steps that the code holds, and those that it must have got right on the way."""
        indices = set(self.matches).union(*map(self.before, self._vouching))
        return {self.steps[index].name for index in indices}

    @cached_property
    def _vouching(self) -> list[int]:
        """A by-product such as a row's maximum is often right though the row is not."""
        return [index for index in self.matches if not self._is_by_product(self.steps[index])]

    def _is_by_product(self, step: KnownStep) -> bool:
        sizes = (self.steps[parent].forms[0].size for parent in step.after)
        return step.optional and step.forms[0].size < max(sizes, default=0)

    def sources(self, expression: Expression) -> list[Expression]:
        return [self.expressions[order] for order in expression.sources]

    def feeding(self, expressions: Iterable[Expression]) -> set[Expression]:
        """These, and all that went into them."""
        found, waiting = set(), list(expressions)
        while waiting:
            if (one := waiting.pop()) not in found:
                found.add(one)
                waiting += self.sources(one)
        return found

    @cached_property
    def doubtful(self) -> list[Expression]:
        """In order: those that are no argument and no step, and that lead to no step either."""
        sound: set[Expression] = set()
        for index in self._vouching:
            holders = sorted(self.matches[index], key=lambda one: one.order)
            # What is made straight from the arguments may come round again by chance.
            sound |= self.feeding(holders if self.steps[index].after else holders[:1])
        return [one for one in self.expressions if one not in sound and one not in self.roles]

    def attempts_at(self, index: int, among: Iterable[Expression]) -> list[Expression]:
        """Those that are as large as a step, and are not computed from the steps beside it."""
        forms = self.steps[index].forms or self.observation.answer.outputs
        sizes = {getattr(form, "size", 1) for form in forms}
        beside = self.matches.keys() - self.before(index)
        others = {one for step in beside for one in self.matches[step]}
        as_large = (one for one in among if sum(value.size for value in one.values) in sizes)
        return [one for one in as_large if not (others and others & self.feeding([one]))]

    @cached_property
    def is_ragged(self) -> bool:
        """Code that works on pieces of many lengths holds no step whole."""
        sizes = ({value.size for value in one.values} for one in self.expressions)
        return any(len(distinct) >= RAGGED_SIZES for distinct in sizes)


def _by_size(expressions: Sequence[Expression]) -> dict[int, list[tuple[Expression, Numbers]]]:
    found: dict[int, list[tuple[Expression, Numbers]]] = {}
    for expression in expressions:
        for value in _readings(expression.values):
            found.setdefault(value.size, []).append((expression, Numbers(value)))
    return found


def _readings(values: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Each value; and for an expression in a loop, all its values together."""
    yield from values
    if len(values) > 1 and len({value.shape for value in values}) == 1:
        yield np.array(values)
    elif len(values) > 1:
        yield np.concatenate(values, axis=None)
