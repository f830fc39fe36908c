"""Processes that each grade one student at a time, and write that student's results."""

import gc
import multiprocessing
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from grader.classroom.choice import Choice, NoMark
from grader.classroom.results import Record, Results
from grader.core.errors import GraderFault
from grader.core.exits import ctrl_c_held_back
from grader.core.result import Report
from grader.core.submission import Submission
from grader.grading import course
from grader.grading.exam import Exam
from grader.sandbox.launcher import Launcher
lazy from grader.report import advice, as_json, page, table

ATTEMPTS = 3  # for one student, before the failure is taken to be more than an accident


@dataclass(frozen=True)
class Job:
    slug: str
    student: Record
    fingerprint: str
    choice: Choice


class Panel(NamedTuple):
    """What all the judges of a batch are told."""

    module: str
    track: str
    results: Results


Ended = tuple[Job, Exception | None]


class Judges:
    """They start at once, so that they are ready by the time that torch has given its answers."""

    def __init__(self, panel: Panel, count: int) -> None:
        self._judges = [_Judge(panel) for _ in range(count)]

    def grade(self, jobs: Iterable[Job]) -> Iterator[Ended]:
        """Yields each job as it ends, with the NoMark or the fault that ended it, if any."""
        idle = list(self._judges)
        running: dict[Any, tuple[_Judge, Job, int]] = {}

        def start(judge: _Judge, job: Job, attempt: int) -> None:
            judge.take(job)
            running[judge.line] = judge, job, attempt

        def until_fewer_than(limit: int) -> Iterator[Ended]:
            while len(running) >= limit:
                for line in wait(list(running)):
                    judge, job, attempt = running.pop(line)
                    error = judge.outcome()
                    if error and not isinstance(error, NoMark) and attempt < ATTEMPTS:
                        start(judge, job, attempt + 1)
                    else:
                        idle.append(judge)
                        yield job, error

        for job in jobs:  # one at a time, so memory stays flat for any class
            yield from until_fewer_than(len(self._judges))
            start(idle.pop(), job, attempt=1)
        yield from until_fewer_than(1)

    def close(self) -> None:
        for judge in self._judges:
            judge.stop()


class _Judge:
    """Not a pool, which fails all its jobs when it loses a process, and whose threads would keep
    the oracle from forking."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # torch and Metal do not survive a fork
        self.line, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(self._panel, theirs), daemon=True)
        resource_tracker.ensure_running()  # now, since starting it lets Ctrl-C through again
        with theirs, ctrl_c_held_back():  # this process decides what it means
            self._process.start()

    def take(self, job: Job) -> None:
        if self.line.closed:
            self._start()
        with suppress(ConnectionError):  # `outcome` reports it
            self.line.send(job)

    def outcome(self) -> Exception | None:
        try:
            error: Exception | None = self.line.recv()
        except EOFError, OSError:
            self.stop()
            return GraderFault("the process that graded this file was killed")
        return error

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.line.close()


def _work(panel: Panel, line: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(Exception):  # the first job meets it again, and reports it
        _warm_up(panel)
    gc.freeze()  # or every search for garbage would go through all the imports
    with suppress(EOFError, ConnectionError):
        while job := line.recv():
            try:
                _grade(panel, job)
            except Exception as error:
                line.send(error)
            else:
                line.send(None)


def _warm_up(panel: Panel) -> None:
    exam, _ = _equipment(panel)
    exam.rehearse()
    page.prepare()


def _grade(panel: Panel, job: Job) -> None:
    report = _mark(panel, job.choice)
    job.choice.confirm(report)
    record = as_json.record(report) | {"student": job.student, "fingerprint": job.fingerprint}
    text = f"{table.render(report)}Reproduce this report: {advice.repeat(report)}\n"
    panel.results.write(job.slug, record, text, page.render(report, job.student["name"]))


def _mark(panel: Panel, choice: Choice) -> Report:
    exam, launcher = _equipment(panel)
    submission = Submission.handed_in(exam.assignment.file, choice.name, choice.source)
    try:
        return exam.mark(submission, launcher)
    except Exception:
        _equipment.cache_clear()  # the next attempt gets a new server
        with launcher:  # and this one is stopped
            raise


@cache
def _equipment(panel: Panel) -> tuple[Exam, Launcher]:
    launcher = Launcher(panel.track)  # its server ends when this process does
    return Exam(course.load(panel.module, panel.track), panel.results.seed), launcher


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
