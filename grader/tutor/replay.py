"""Makes one of the grader's calls again in this process, unconfined, where a debugger sees it."""

import io
import linecache
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from grader.core import signature, values
from grader.core.call import Call, Origin
from grader.core.errors import GraderFault, UsageError
from grader.core.learner import Learner, Reply
from grader.core.protocol import CONSTRUCTOR
from grader.core.result import Problem
from grader.core.submission import Submission
from grader.core.values import Handle
from grader.grading import course
from grader.grading.exam import Exam
from grader.reference.answer import Answer
from grader.sandbox.launcher import Launcher
from grader.worker.imports import ForbiddenImport, ImportRule
from grader.worker.libraries import BACKENDS
from grader.worker.program import Program
from grader.worker.source import read_cells


class Reached(BaseException):
    """Ends a check just before the wanted call."""

    def __init__(self, call: Call) -> None:
        self.call = call


class LocalLearner(Learner):
    def __init__(
        self, source: bytes, filename: str, library: str, failed: Iterable[Problem]
    ) -> None:
        """`failed`: the statements that could not run confined, which are not tried here."""
        self._backend = BACKENDS[library]()
        self._objects: dict[Handle, Any] = {}
        self._wanted: Origin | None = None
        cells = read_cells(source)
        if any(cell.number for cell in cells):  # a debugger must list the code, not the JSON
            lines = [f"{line}\n" for cell in cells for line in cell.code.split("\n")]
            linecache.cache[filename] = (0, None, lines, filename)
        # Nothing of the track's own library is banned, since the checks here use its kernels.
        program = Program(ImportRule(self._backend.allowed, banned=()), filename)
        with _unattended(), self._backend.uncompiled():  # a debugger cannot enter compiled code
            program.run(cells, [problem.frames[0].line for problem in failed if problem.frames])
        self.module = program.module

    def reach(self, exam: Exam, origin: Origin) -> Call | None:
        """Runs the check up to that call, which rebuilds its objects and lent functions."""
        self._wanted = origin
        for check in (*exam.assignment.checks, *exam.assignment.examples):
            if check.id == origin[0]:
                try:
                    with _unattended(), np.errstate(all="ignore"):
                        exam.run(check, exam.session(self))
                except Reached as reached:
                    return reached.call
        return None

    def call(self, call: Call) -> Reply | Problem:
        if call.origin == self._wanted:
            raise Reached(call)
        try:
            result = self.bound(call)()
        except (Exception, ForbiddenImport) as error:
            return Problem.of_exception(error, call, deliberate=True)
        if call.target and call.method == CONSTRUCTOR:
            self._objects[call.target], result = result, None
        return Reply(self.from_learner(result))

    def bound(self, call: Call) -> Callable[[], Any]:
        """The learner's function or method, with arguments of its own."""
        if call.target and call.method != CONSTRUCTOR:
            function = getattr(self._objects[call.target], call.method)
        else:
            function = getattr(self.module, call.exercise.name)
        return partial(function, *self.to_learner(call.args), **self.to_learner(call.kwargs))

    def to_learner(self, value: Any) -> Any:
        return values.converted(value, self._leaf_to_learner)

    def from_learner(self, value: Any) -> Any:
        def leaf(item: Any) -> Any:
            array = self._backend.from_learner(item)
            return array.copy() if isinstance(array, np.ndarray) else item

        return values.converted(value, leaf)

    def _leaf_to_learner(self, leaf: Any) -> Any:
        match leaf:
            case np.ndarray():
                return self._backend.to_learner(_copy_with_strides(leaf))
            case np.generic():
                return leaf.item()
            case type():
                return self._backend.to_learner(leaf)
            case Handle():
                return self._objects[leaf]
        return self._lent(leaf) if callable(leaf) else leaf

    def _lent(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def supplied(*args: Any, **kwargs: Any) -> Any:
            try:
                returned = function(*self.from_learner(args), **self.from_learner(kwargs))
            except Exception as error:
                raise ValueError(str(error)) from None  # as under grading
            return self.to_learner(returned)

        return supplied


def _copy_with_strides(array: np.ndarray) -> np.ndarray:
    """A mistake may show only on an argument that is not contiguous."""
    if array.flags.c_contiguous:
        return array.copy()
    low, high = np.lib.array_utils.byte_bounds(array)
    start = array.ctypes.data - low
    copy = np.ndarray(array.shape, array.dtype, bytearray(high - low), start, array.strides)
    copy[...] = array
    return copy


@contextmanager
def on_breakpoint(hook: Callable[..., None]) -> Iterator[None]:
    before, sys.breakpointhook = sys.breakpointhook, hook
    try:
        yield
    finally:
        sys.breakpointhook = before


@contextmanager
def _unattended() -> Iterator[None]:
    """What leads up to the call neither prints nor stops."""
    unread = io.StringIO()
    with redirect_stdout(unread), redirect_stderr(unread), on_breakpoint(lambda *_, **__: None):
        yield


def answer_to(call: Call, exam: Exam) -> Answer | None:
    """None where the checks judge by rules alone, or torch is missing."""
    if call.exercise.has_oracle and call.method != CONSTRUCTOR:
        with suppress(GraderFault):
            return exam.oracle.answer(call)
    return None


def as_returned(answer: Answer | None) -> Any:
    """In the form in which the learner's function should return it."""
    if not answer or not answer.outputs:
        return None
    return signature.as_returned(answer.outputs)


def rebuild(
    module: str, file: str, origin: Origin, *, track: str, seed: int
) -> tuple[Callable[[], Any], Any]:
    """For a saved script: the call, ready to be made, and its expected result."""
    exam, submission = Exam(course.load(module, track), seed), Submission.read(Path(file))
    with Launcher(track) as launcher:
        confined = exam.confined(submission, launcher)
        confined.close()
    learner = LocalLearner(submission.source, file, exam.assignment.library, confined.remarks)
    if not (call := learner.reach(exam, origin)):
        raise UsageError(f"{origin[0]} no longer gets as far as this call; save the script again")
    return learner.bound(call), learner.to_learner(as_returned(answer_to(call, exam)))
