"""Tests the learner's tests: on a correct implementation, then on each known mistake.

They run in this process, unconfined, as they would under pytest: they need torch, and no mark
depends on them.
"""

import contextlib
import gc
import io
import os
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from grader.core.call import Call
from grader.core.errors import BadDeclaration
from grader.core.exercise import Exercise
from grader.grading.course import Assignment
from grader.reference.standin import as_declared
from grader.reference.torch_side import Reference, Variant

PYTEST_OPTIONS = (
    *("-q", "-p", "no:cacheprovider", "--tb=short"),
    "-Wignore::pytest.PytestAssertRewriteWarning",  # it is about the grader, not about the tests
)


class Tally:
    """A pytest plugin."""

    def __init__(self) -> None:
        self.passed = 0

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.passed += report.when == "call" and report.passed


class OwnTests:
    def __init__(self, assignment: Assignment, file: Path, reference: Reference) -> None:
        self._assignment, self._file, self._reference = assignment, file, reference
        os.environ.pop("PYTEST_ADDOPTS", None)  # with -n or --lf, other tests would run, elsewhere
        gc.freeze()  # pytest collects garbage after each run, and torch has a lot of objects

    def on_correct(self) -> tuple[int, str | None]:
        """How many tests passed, and pytest's output unless all did."""
        code, passed, output = self._run(None)
        return passed, None if code == pytest.ExitCode.OK and passed else output

    def on_mistakes(self) -> Iterator[tuple[Variant, bool]]:
        """Each mistake, in the form that a test noticed if one did, and whether one did.

        Some can be made in several functions. Noticing it in one is enough, since a learner may
        well test a helper only through the function that uses it, or the other way round.
        """
        first_forms: dict[str, dict[str, Variant]] = defaultdict(dict)
        for variant in self._reference.variants:
            first_forms[variant.mistake.id].setdefault(variant.mistake.of, variant)
        for by_function in first_forms.values():
            forms = list(by_function.values())
            noticed = next(filter(self._notices, forms), None)
            yield noticed or forms[0], noticed is not None

    def _notices(self, variant: Variant) -> bool:
        return self._run(variant, "-x", "--tb=no")[0] != pytest.ExitCode.OK

    def _run(self, variant: Variant | None, *options: str) -> tuple[int, int, str]:
        stand_in = types.ModuleType(Path(self._assignment.file).stem)
        for exercise in self._assignment.module.exercises:
            setattr(stand_in, exercise.name, self._function(exercise, variant))
        sys.modules[stand_in.__name__] = stand_in
        sys.modules.pop(self._file.stem, None)  # or pytest would reuse the last run's imports
        sys.dont_write_bytecode = True  # a cached file could outlive a quick edit
        arguments = [*PYTEST_OPTIONS, *options, str(self._file)]
        with contextlib.redirect_stdout(io.StringIO()) as output:
            code = pytest.main(arguments, plugins=[tally := Tally()])
        return code, tally.passed, output.getvalue()

    def _function(self, exercise: Exercise, variant: Variant | None) -> Callable[..., Any]:
        def function(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True  # pytest then ends the traceback at the learner's own line
            try:
                given = Call(exercise, args, kwargs).named
            except BadDeclaration:
                takes = ", ".join(exercise.signature.takes)
                raise TypeError(f"{exercise.name} takes only ({takes})") from None
            arrays = {k: np.asarray(v) for k, v in given.items() if _is_array(exercise, k, v)}
            call = Call(exercise, (), given | arrays)
            return as_declared(call, self._reference.compute(call, variant))

        return function


def _is_array(exercise: Exercise, name: str, value: Any) -> bool:
    return bool(exercise.signature.takes.get(name)) and value is not None
