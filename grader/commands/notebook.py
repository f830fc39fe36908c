"""`grader.grade`, `grader.hint` and `grader.debug` in a notebook's cell.

The judge is a process of its own, so that the kernel gets neither torch nor our settings.
"""

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from grader.core import paths
from grader.core.errors import GraderFault, UsageError
from grader.core.exits import WRONG_USAGE
from grader.core.submission import Submission
from grader.grading import course
from grader.grading.course import Assignment
from grader.grading.exam import Exam
from grader.report import advice, table
from grader.sandbox.launcher import Launcher
from grader.tutor import hints
from grader.tutor.kernel import snapshot
lazy from grader.commands.stuck import debug_submission
lazy from grader.report import page

JUDGE = (
    "import sys; sys.path.append(sys.argv.pop(1))\n"
    "from grader.__main__ import main; sys.exit(main())"
)


def show(what: str, module: str | int, only: str | None, seed: int, track: str) -> None:
    """In the kernel. `what` is "report" or "hint"."""
    with _in_kernel(module, track) as (assignment, source):
        options = [f"--seed={seed}", f"--track={track}", *([f"--only={only}"] if only else [])]
        command = [sys.executable, "-P", "-c", JUDGE, str(paths.PACKAGE.parent)]
        command += ["cell", what, assignment.number, *options]
        done = subprocess.run(command, input=source, capture_output=True, check=False)
        if done.returncode:
            kind = UsageError if done.returncode == WRONG_USAGE else GraderFault
            raise kind(done.stderr.decode(errors="replace").removeprefix("grader: ").strip())
    import_module("IPython.display").display(json.loads(done.stdout), raw=True)


def debug(module: str | int, only: str | None, seed: int, track: str) -> None:
    """In the kernel throughout, since only the kernel can ask the notebook for a line."""
    with _in_kernel(module, track) as (assignment, source), Launcher(track) as launcher:
        submission = Submission(advice.LIVE_NOTEBOOK, source)
        debug_submission(assignment, submission, Path(submission.path), launcher, seed, only)


@contextmanager
def _in_kernel(module: str | int, track: str) -> Iterator[tuple[Assignment, bytes]]:
    ipython: Any = sys.modules.get("IPython")
    if not (shell := ipython and ipython.get_ipython()):
        raise UsageError(f"this works in a notebook; for a file, run `grader grade {module} FILE`")
    try:
        assignment = course.load(str(module), track)
        yield assignment, snapshot(shell, assignment.exercises)
    except UsageError as error:  # IPython shows its own kind without a traceback
        raise ipython.core.error.UsageError(str(error)) from None


def answer(args: Namespace) -> int:
    """In the judge: from a notebook on standard input to what the cell displays."""
    exam = Exam(course.load(args.module, args.track), args.seed, args.only)
    submission = Submission(advice.LIVE_NOTEBOOK, sys.stdin.buffer.read())
    if args.what == "hint":
        shown = {"text/plain": hints.next_hint(exam, submission, args.launcher)}
    else:
        report = exam.grade(submission, args.launcher)
        html = page.fill("cell.html", report=report, table=table)
        shown = {"text/plain": table.render(report), "text/html": html}
    print(json.dumps(shown))
    return 0
