"""Runs a module's checks on one file, and makes the report."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import cache, partial
from importlib.util import find_spec
lazy from importlib.metadata import version

import numpy as np

from grader import __version__
from grader.core import limits, paths
from grader.core.errors import GraderFault, UsageError
from grader.core.learner import Learner
from grader.core.result import CheckResult, Finding, Report
from grader.core.submission import Submission
from grader.core.text import one_line
from grader.diagnosis.inquiry import Inquiry, Row
from grader.grading import merit
from grader.grading.course import Assignment
from grader.grading.questions import Questions
from grader.grading.spare_core import SpareCore
from grader.module.caller import Caller, CannotContinue, Session
from grader.module.declaration import Check
from grader.module.evidence import Evidence
from grader.module.trial import Trial
from grader.reference.cache import Oracle, torch_version
from grader.reference.standin import StandIn
from grader.sandbox.launcher import Launcher
from grader.sandbox.learner import SandboxedLearner
lazy from grader.diagnosis.findings import diagnose

NO_FILE = Submission("", b"")
OFFICIAL_TRIES = 2


class Exam:
    """One module's checks on one seed, for any number of files."""

    def __init__(
        self, assignment: Assignment, seed: int = 0, only: str | None = None, cached: bool = True
    ) -> None:
        self.assignment, self._seed, self._only = assignment, seed, only
        self._checks = assignment.select(only)
        self.oracle = Oracle(assignment.folder, paths.cache_folder() if cached else None)
        self._is_filled = not cached
        self._questions = Questions(assignment, seed)
        self._chores = self._questions.chores([*self._checks, *assignment.examples], self.oracle)

    def rehearse(self) -> None:
        """Does now what the first file would otherwise wait for."""
        for _ in self._chores:
            pass

    def grade(self, submission: Submission, launcher: Launcher, tries: int = 1) -> Report:
        """`tries`: how often a time-out or a crash has to happen before it counts."""
        printed = limits.PRINTED_BYTES_ON_REQUEST if self._only else limits.PRINTED_BYTES
        with closing(self.confined(submission, launcher, tries, printed)) as learner:
            return self.examine(learner, submission, tries)

    def confined(
        self,
        submission: Submission,
        launcher: Launcher,
        tries: int = 1,
        printed_bytes: int = limits.PRINTED_BYTES,
    ) -> SandboxedLearner:
        launcher, exercises = launcher.serving(self.assignment.library), self.assignment.exercises
        launcher.chores = self._chores
        return SandboxedLearner(
            launcher, submission, exercises, tries=tries, printed_bytes=printed_bytes
        )

    def mark(self, submission: Submission, launcher: Launcher) -> Report:
        """For a score that others will see: neither the machine nor we must lower it."""
        report = self.grade(submission, launcher, OFFICIAL_TRIES)
        if report.skipped and (problem := report.skipped[0].problem):
            raise GraderFault(f"{report.skipped[0].title} {problem.message}")
        return report

    def examine(self, learner: Learner, submission: Submission = NO_FILE, tries: int = 1) -> Report:
        assignment, session = self.assignment, self.session(learner)
        session.shows_speed = tries == 1 and isinstance(learner, SandboxedLearner)
        with closing(SpareCore()) as spare_core:
            rows = merit.settle(self._rows(session, tries, spare_core))
            notes = tuple(dict.fromkeys(session.notes))
            unfinished = [row.check for row in rows if row.result.problem]
            findings = self._diagnose(rows, session) if unfinished else ()
            if self._needs_filling:
                self._fill_cache([*unfinished, *assignment.examples])
        return Report(
            module=assignment.number,
            title=assignment.module.title,
            track=assignment.track,
            seed=self._seed,
            only=self._only,
            sandbox=learner.sandbox,
            device=learner.device,
            path=one_line(submission.path),
            is_starter=bool(submission.sent_as)
            or submission.path == paths.as_typed(assignment.starter),
            name=one_line(submission.name),
            sha256=submission.sha256,
            versions=versions(assignment.library),
            tasks=assignment.tasks,
            checks=tuple(row.result for row in rows),
            findings=findings,
            notes=notes,
            remarks=learner.remarks,
            unreadable=learner.unreadable,
            lines=learner.listing.lines,
            cells=learner.listing.cells,
        )

    def session(self, learner: Learner) -> Session:
        assignment = self.assignment
        times_loops = assignment.library == "numpy"
        return Session(
            assignment.exercises, learner, self.oracle, assignment.least_atol, times_loops
        )

    @np.errstate(all="ignore")  # a learner's results are full of NaN and overflow
    def run(self, check: Check, session: Session) -> Evidence:
        """A row's check, or a function of examples."""
        caller, questions = Caller(session), self._questions.of(check)
        session.learner.expect([question.call for question in questions or ()])
        with suppress(CannotContinue):
            if questions is None:
                check.run(Trial(caller, self._questions.seed_of(check), check.id))
            for question in questions or ():
                caller.put(question)
        return caller.evidence

    def _rows(self, session: Session, tries: int, spare_core: SpareCore) -> list[Row]:
        rows, function = [], self.assignment.function_named(self._only)
        backwards = reversed([*self._checks, *self.assignment.examples])  # to meet us halfway
        for check in self._checks:
            if function and not self._questions.may_call(check, function):
                continue
            row = self._row(check, session, tries)
            if function is None or function in row.evidence.functions:
                rows.append(row)
            if row.result.problem and tries == 1:
                session.learner.meanwhile(_reading_for_diagnosis(row))
            # The other libraries want every core for the learner's code.
            if self._needs_filling and self.assignment.library == "numpy":
                spare_core.start(partial(self._fill_cache, backwards))
        if function and not rows:
            raise UsageError(f"no check gets as far as calling {function}; grade the whole module")
        return rows

    def _row(self, check: Check, session: Session, tries: int) -> Row:
        for _ in range(tries):
            if not (evidence := self.run(check, session)).may_be_chance:
                break
        result = CheckResult(
            check.id,
            check.title,
            check.task,
            check.points,
            error=max(evidence.errors, key=lambda error: error.share_of_bound, default=None),
            movement=min(evidence.movements, key=lambda one: one.share_of_bound, default=None),
            memory=max(evidence.memory, key=lambda use: use.peak_mib / use.limit_mib, default=None),
            problem=evidence.problem,
            printed=evidence.printed,
        )
        return Row(check, evidence, result)

    @np.errstate(all="ignore")
    def _diagnose(self, rows: list[Row], session: Session) -> tuple[Finding, ...]:
        run_example = partial(self.run, session=session)
        inquiry = Inquiry(session, self.assignment.track, self.assignment.ladders, run_example)
        return diagnose(rows, inquiry, self.assignment.module.sections)

    @property
    def _needs_filling(self) -> bool:
        return bool(self.oracle.misses) and not self._is_filled

    def _fill_cache(self, checks: Iterable[Check]) -> None:
        """While torch is loaded, works out all that a later run may ask for."""
        self._is_filled = True
        session = self.session(StandIn(self.oracle.reference))
        for check in checks:
            self.run(check, session)


def _reading_for_diagnosis(row: Row) -> Iterator[object]:
    yield diagnose  # which imports it
    for one in row.evidence.observations:
        yield one.answer.effects
        if one.problem:
            yield one.answer.details


@cache
def versions(library: str) -> dict[str, str | None]:
    found = {
        "grader": __version__,
        "torch": torch_version(),
        "numpy": np.__version__,
        "python": sys.version.partition(" ")[0],
    }
    if library not in found:
        found[library] = version(library) if find_spec(library) else None
    return found
