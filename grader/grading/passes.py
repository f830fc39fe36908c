"""Remembers how a file did, so that an overview or a model need not wait for it to be graded.

No mark comes from here: an official one is always worked out anew.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from grader.core import paths
from grader.core.files import fingerprint, read_quickly, write_atomically
from grader.core.result import Report, Standing
from grader.core.submission import Submission
from grader.grading.course import Assignment
from grader.grading.exam import versions


class _Memo:
    """About one file. It lapses when the file, the module, the grader or a library changes."""

    def __init__(self, assignment: Assignment, file: Submission, seed: int = 0) -> None:
        key = [file.sha256, assignment.track, conditions(assignment, seed)]
        self._key = fingerprint(json.dumps(key).encode())

    def _read[T](self, kind: str, rebuild: Callable[[Any], T]) -> T | None:
        """None if nothing is stored, or nothing that `rebuild` can use."""
        with suppress(OSError, ValueError, TypeError):
            return rebuild(json.loads(self._path(kind).read_bytes()))
        return None

    def _write(self, kind: str, value: Any) -> None:
        with suppress(OSError):  # a cache that cannot be written costs only time
            write_atomically(self._path(kind), json.dumps(value))

    def _path(self, kind: str) -> Path:
        return paths.cache_folder() / f"{self._key}-{kind}"


class Pass(_Memo):
    """That a file passes, and the lines of the top-level statements that it passed without."""

    def recall(self) -> list[int] | None:
        return self._read("passed", list)

    def remember(self, left_out: list[int]) -> None:
        self._write("passed", left_out)


class Lacks(_Memo):
    """What the engine said about a file that does not pass. A later pass outranks it."""

    def recall(self) -> list[str] | None:
        return self._read("lacks", list)

    def remember(self, lines: list[str]) -> None:
        self._write("lacks", lines)


class LastScore(_Memo):
    """A file's line in the overview. If it passes and all of it loads, that is a `Pass` too."""

    def recall(self) -> Standing | None:
        return self._read("score", lambda fields: Standing(**fields))

    def remember(self, report: Report) -> None:
        """Only if all the rows were asked for, and all that count could be run."""
        if report.only is not None or report.skipped:
            return
        self._write("score", report.standing._asdict())
        self._write("passed", [] if report.verdict == "pass" and not report.remarks else None)


def conditions(assignment: Assignment, seed: int) -> str:
    """Changes whenever anything but the submission could change a mark or its feedback."""
    code = [path.read_bytes() for path in sorted(assignment.folder.glob("*.py"))]
    settings = json.dumps([seed, versions(assignment.library)]).encode()
    return fingerprint(b"".join([settings, *code, _grader_source()]))


@cache
def _grader_source() -> bytes:
    """Through `os`, since pathlib would add 5 ms to every grading."""
    files = []
    for parent, folders, names in os.walk(paths.PACKAGE):
        folders[:] = sorted(set(folders) - {"__pycache__", "_course"})
        files += [f"{parent}/{name}" for name in sorted(names) if name.endswith((".py", ".html"))]
    return b"".join(map(read_quickly, files))
