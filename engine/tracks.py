"""Loads a learner's file by the grader's rules, so that what passes also runs."""

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import chdir, contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from grader.core.errors import UsageError
from grader.core.submission import Submission
from grader.worker.imports import ImportRule
from grader.worker.libraries import BACKENDS
from grader.worker.program import Program
from grader.worker.source import read_cells
lazy from engine.compiling import WithNumba

NUMPY = "numpy"


class Track:
    """The array library of a file. Between the parts, the engine's arrays are always NumPy's."""

    def __init__(self, name: str) -> None:
        if not find_spec(name):
            raise UsageError(f"{name} is not installed; run `make setup TRACK={name}`")
        self.name, self._backend = name, BACKENDS[name]()

    def load(
        self, file: Submission, left_out: Collection[int], has_kernels: bool = False
    ) -> ModuleType:
        """left_out: the lines of top-level statements that hang or crash"""
        # Grading has shown that it needs nothing banned, and a ban would bind this whole process.
        rule = _with_numba(file) if has_kernels else ImportRule(self._backend.allowed, banned=())
        program = Program(rule, str(Path(file.path).absolute()))
        # The folder, and NumPy's handling of overflow, are put back afterwards.
        with _away_from_the_terminal(file.path), chdir(Path.cwd()), np.errstate():
            program.run(read_cells(file.source), left_out)
        return program.module

    def keep(self, weights: np.ndarray) -> Any:
        """In the library's own form, so that no call has to convert them."""
        return self._backend.to_learner(weights)

    def on_numpy(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self.name == NUMPY:
            return function

        def bridged(*args: Any, **kwargs: Any) -> Any:
            result = function(*map(self._backend.to_learner, args), **kwargs)
            is_several = isinstance(result, tuple | list)
            return tuple(map(np.array, result)) if is_several else np.array(result)

        return bridged


def _with_numba(file: Submission) -> ImportRule:
    if not find_spec("numba"):
        raise UsageError("Numba is not installed; `make generate QUANT=int8` installs it")
    return WithNumba(file)


@contextmanager
def _away_from_the_terminal(path: str) -> Iterator[None]:
    """A file's own experiments neither print into the text, nor read what the user types."""
    before = sys.stdin, sys.stdout, sys.stderr, sys.argv
    nowhere = Path(os.devnull).open("r+", encoding="utf-8")  # noqa: SIM115  (a logger may keep it)
    sys.stdin = sys.stdout = sys.stderr = nowhere
    sys.argv = [path]
    try:
        yield
    finally:
        sys.stdin, sys.stdout, sys.stderr, sys.argv = before
