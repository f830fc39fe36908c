"""A learner's file as the checks see it: something that answers calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grader.core.call import Call
from grader.core.result import Diagnosis, Frame, Problem
from grader.core.submission import Listing


class Reply(NamedTuple):
    value: Any
    changed: tuple[str, ...] = ()  # arguments that the call changed
    overwritten: tuple[str, ...] = ()  # functions whose earlier results it changed
    measured: float | None = None  # what the call's `measure` asked for, where it can be had
    printed: str = ""


@dataclass(eq=False, repr=False)
class Expression:
    """A piece of the learner's code, and each value that it had during one call."""

    frame: Frame
    text: str
    values: tuple[np.ndarray, ...]
    order: int  # its place among the recording's expressions, by when it first had a value
    sources: tuple[int, ...]  # the places of those that it was computed from


class Recording(NamedTuple):
    expressions: tuple[Expression, ...]
    lines: tuple[Frame, ...] = ()  # those that ran, in the order in which they first did
    results: tuple[Any, ...] = ()  # of the call, where they are arrays
    failed_at: int = 0  # the line of an exception
    operands: tuple[tuple[str, tuple[int, ...]], ...] = ()  # on that line, with their shapes


class Learner:
    """The defaults are those of a stand-in, which has no file."""

    sandbox = "none"
    device = "cpu"
    listing = Listing()
    unreadable: Diagnosis | None = None  # set if no mark can be given for this file
    remarks: tuple[Problem, ...] = ()  # the statements that failed while the file loaded

    def expect(self, calls: Sequence[Call]) -> None:
        """These come next, unless one fails. So they may be made before they are asked for."""

    def meanwhile(self, chores: Iterator[object]) -> None:
        """Short steps that may be taken while a later call is waited for."""

    def call(self, call: Call) -> Reply | Problem:
        raise NotImplementedError

    def definition(self, call: Call) -> Frame | None:
        """Where the function or method begins."""
        return None

    def record(self, call: Call) -> Recording | None:
        """Makes the call again, and notes the value of each expression."""
        return None
