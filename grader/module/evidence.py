"""What one check found."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from grader.core.call import Call
from grader.core.result import Distance, MemoryUse, Problem
from grader.core.text import listed
from grader.reference.answer import Answer, Likeness, likeness, likeness_of_exception

ENOUGH_IDS = 8  # fewer can all be right by chance


@dataclass(eq=False, repr=False)
class Observation:
    """One call that was held against the oracle: the evidence for a diagnosis."""

    call: Call
    answer: Answer
    atol: float
    outputs: list[Any] | None  # None if there was no well-formed result
    error: Distance | None
    problem: Problem | None

    @cached_property
    def likeness(self) -> Likeness | None:
        """None if the call broke by accident."""
        if self.outputs is not None:
            return likeness(self.outputs)
        if not self.problem:
            return self.answer.likeness
        raised = self.problem.raised
        return likeness_of_exception(raised.kinds[0]) if raised and raised.deliberate else None

    @property
    def is_telling(self) -> bool:
        """Whether the right result of this call is hard to come by without the right code."""
        hard = any(one.dtype.kind == "f" or one.size >= ENOUGH_IDS for one in self._arrays)
        return hard and not self.is_idle

    @cached_property
    def is_idle(self) -> bool:
        return is_idle(self.call, self._arrays)

    @property
    def _arrays(self) -> list[np.ndarray]:
        return [one for one in self.answer.outputs if isinstance(one, np.ndarray)]


@dataclass(eq=False, repr=False)
class Evidence:
    functions: set[str] = field(default_factory=set)
    observations: list[Observation] = field(default_factory=list)
    errors: list[Distance] = field(default_factory=list)
    movements: list[Distance] = field(default_factory=list)
    memory: list[MemoryUse] = field(default_factory=list)
    printed: str = ""
    has_invariants: bool = False
    repeats_alone: bool = True
    # By function, if it was called for a property: its last call while all gave an idle result.
    idle: dict[str, Call | None] = field(default_factory=dict)
    _problems: list[tuple[float, Problem]] = field(default_factory=list)

    def add(self, problem: Problem, severity: float = math.inf) -> Problem:
        # What was found wrong outranks what could not be run.
        self._problems.append((0 if problem.status in ("todo", "skip") else severity, problem))
        return problem

    @property
    def problem(self) -> Problem | None:
        """The worst thing that happened."""
        if self._problems:
            return max(self._problems, key=lambda ranked: ranked[0])[1]
        if idle := {name: call for name, call in self.idle.items() if call}:
            message = f"{listed(idle)} gave only a constant or an argument, which proves nothing"
            return Problem("fail", message, call=next(iter(idle.values())))
        return None

    @property
    def may_be_chance(self) -> bool:
        return any(problem.may_be_chance for _, problem in self._problems)

    @property
    def is_about_method(self) -> bool:
        """Whether the check passes without any value being right."""
        return not self.errors and not self.has_invariants


def is_idle(call: Call, outputs: list[np.ndarray]) -> bool:
    """Zeros, NaN and the identity have many of the properties of a right answer."""
    arguments = call.arrays.values()
    return any(_is_blank(one) or any(_are_equal(one, a) for a in arguments) for one in outputs)


def _is_blank(array: np.ndarray) -> bool:
    if array.size == 0:
        return False
    if math.isnan(first := array.item(0)):
        return bool(np.isnan(array).all())
    return array.size > 1 and first == array.item(-1) and bool((array == first).all())


def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    """One entry settles nearly all cases, ten times as fast as NumPy does."""
    if one.shape != other.shape or (one.size and one.item(-1) != other.item(-1)):
        return False
    return np.array_equal(one, other)
