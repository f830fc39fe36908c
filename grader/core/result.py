"""The record of one grading. Every format, from the table to the gradebook, renders it.

Plain records are named tuples throughout, since a dataclass takes four times as long to define.
For the same reason, the dataclasses of a warm grading generate only the methods that are used.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from grader.core.call import Call

Status = Literal["ok", "fail", "error", "timeout", "todo", "skip"]
Verdict = Literal["pass", "fail", "incomplete"]
WRONG: tuple[Status, ...] = ("fail", "error", "timeout")


class Diagnosis(NamedTuple):
    id: str
    message: str


class Frame(NamedTuple):
    """A place in the learner's file."""

    line: int
    function: str
    source: str
    cell: tuple[int, int] | None = None  # in a notebook: the cell's number, and the line in it

    def place(self, path: str) -> str:
        return f"cell {self.cell[0]}, line {self.cell[1]}" if self.cell else f"{path}:{self.line}"


class Raised(NamedTuple):
    """An exception in the learner's code."""

    kinds: tuple[str, ...]  # the names of its class and of that class's bases
    text: str
    deliberate: bool  # from a `raise` of the learner's own


def kinds_of(error: BaseException) -> tuple[str, ...]:
    return tuple(kind.__name__ for kind in type(error).__mro__)


class Mismatch(NamedTuple):
    """An output beside what it should have been."""

    name: str
    axes: tuple[str, ...]
    got: np.ndarray
    expected: np.ndarray
    atol: float


@dataclass(frozen=True)
class Problem:
    """Why a check is not ok."""

    status: Status
    message: str
    cause: Diagnosis | None = None
    call: Call | None = field(default=None, compare=False)
    frames: tuple[Frame, ...] = ()
    printed: str = ""
    raised: Raised | None = None
    wrong_values: bool = False  # the result has the right form, and differs
    mismatches: tuple[Mismatch, ...] = field(default=(), compare=False)
    may_be_chance: bool = False  # a time-out or a crash, which the machine can cause too

    @classmethod
    def of_exception(cls, error: BaseException, call: Call, *, deliberate: bool) -> Self:
        """For a call that was made in this process, and not in a worker."""
        raised = Raised(kinds_of(error), str(error), deliberate)
        return cls("error", str(error), call=call, raised=raised)

    @property
    def function(self) -> str:
        """The exercise that was called."""
        return self.call.exercise.name if self.call else ""


class Distance(NamedTuple):
    """How far apart two results are, and the bound that they are held to."""

    max_abs: float
    max_rel: float
    bound: float

    @property
    def share_of_bound(self) -> float:
        if self.max_abs == 0:
            return 0.0
        return self.max_abs / self.bound if self.bound else float("inf")


class MemoryUse(NamedTuple):
    peak_mib: float
    limit_mib: float


class CheckResult(NamedTuple):
    id: str
    title: str
    task: str
    max_points: int
    error: Distance | None = None  # the worst comparison; its bound is an upper one
    movement: Distance | None = None  # the least of the changes that must exceed their bound
    memory: MemoryUse | None = None
    problem: Problem | None = None
    printed: str = ""  # by its first call that printed

    @property
    def status(self) -> Status:
        return self.problem.status if self.problem else "ok"

    @property
    def points(self) -> int:
        return 0 if self.problem else self.max_points


class Location(NamedTuple):
    """The last step that the learner's code got right, and the one that should come next."""

    frame: Frame
    message: str
    suspect: Frame  # the line at which the values most likely go wrong


class Finding(NamedTuple):
    """One root cause, with all the rows that it breaks."""

    rows: tuple[CheckResult, ...]
    problem: Problem  # on the smallest call that shows it
    diagnosis: Diagnosis | None
    place: Frame | None  # the best line to begin at
    only: str | None  # the check that repeats it, if one does on its own
    clues: tuple[str, ...] = ()
    located: Location | None = None
    yours: Mapping[str, Any] = {}  # the outputs of that call, by name
    expected: Mapping[str, Any] = {}


class Standing(NamedTuple):
    """A report in one line, for an overview of the course."""

    verdict: Verdict
    score: int
    max_score: int
    tally: str  # empty if nothing is written yet


class Report(NamedTuple):
    module: str
    title: str
    track: str
    seed: int
    only: str | None
    sandbox: str
    device: str
    path: str
    is_starter: bool
    name: str
    sha256: str
    versions: dict[str, Any]
    tasks: dict[str, str]
    checks: tuple[CheckResult, ...]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    remarks: tuple[Problem, ...]  # statements at the top level that failed
    unreadable: Diagnosis | None  # if set, the score says nothing about the work
    lines: Sequence[str]  # the code, as in a Listing
    cells: Sequence[tuple[int, int]]

    @property
    def score(self) -> int:
        return sum(check.points for check in self.checks)

    @property
    def max_score(self) -> int:
        return sum(check.max_points for check in self.checks)

    @property
    def verdict(self) -> Verdict:
        # Rows without points decide only when they are all that was asked for.
        deciding = [check for check in self.checks if check.max_points] or self.checks
        if any(check.status in WRONG for check in deciding):
            return "fail"
        return "incomplete" if any(check.problem for check in deciding) else "pass"

    @property
    def diagnoses(self) -> list[Diagnosis]:
        """The first with each id."""
        by_id: dict[str, Diagnosis] = {}
        for finding in self.findings:
            if finding.diagnosis:
                by_id.setdefault(finding.diagnosis.id, finding.diagnosis)
        return list(by_id.values())

    @property
    def tally(self) -> str:
        return f"{sum(check.status == 'ok' for check in self.checks)}/{len(self.checks)} OK"

    @property
    def standing(self) -> Standing:
        begun = any(check.status != "todo" for check in self.checks if check.max_points)
        return Standing(self.verdict, self.score, self.max_score, self.tally if begun else "")

    @property
    def skipped(self) -> list[CheckResult]:
        """The rows with points that could not be run, which is never the learner's doing."""
        return [check for check in self.checks if check.max_points and check.status == "skip"]
