"""Grades the grader: proves a module to its author, or says what it lacks."""

from collections.abc import Iterator
from contextlib import closing

from grader.authoring import impostors, paperwork, wrong_versions
from grader.core.result import Problem, Report
from grader.core.submission import Submission
from grader.core.text import counted, listed
from grader.grading.course import FULL_MARKS, Assignment
from grader.grading.exam import OFFICIAL_TRIES, Exam
from grader.publishing.starters import is_untouched, make_starter
from grader.reference.standin import StandIn
from grader.sandbox.launcher import Launcher
from grader.sandbox.learner import SandboxedLearner
from grader.tutor import hints

MOST_FOR_NOTHING = 10
Verdict = tuple[str, list[str]]  # a claim, and the objections to it


class Verification:
    def __init__(self, assignment: Assignment, launcher: Launcher, seeds: int) -> None:
        self._assignment, self._launcher, self._seeds = assignment, launcher, seeds
        self._advice = {c.suspect.id: c.suspect.message for c in assignment.checks if c.suspect}

    def run(self) -> Iterator[Verdict]:
        assignment = self._assignment
        folder = assignment.folder
        needed = (folder / "README.md", folder / "oracle.py", assignment.solution)
        missing = [f"{p.parent.name}/{p.name} is missing" for p in needed if not p.exists()]
        yield "the lesson, the oracle and the solution exist", missing
        if missing:
            return
        self._source = assignment.solution.read_bytes()
        self._exam = Exam(assignment, cached=False)
        self._reference = self._exam.oracle.reference
        rows = counted(len(assignment.checks), "row")
        yield f"{rows} give {FULL_MARKS} points", list(paperwork.about_rows(assignment))
        unfit = list(paperwork.about_solution(assignment))
        for exercise in assignment.module.exercises:
            unfit += paperwork.about_oracle(exercise, self._reference.functions)
        unfit += paperwork.about_unused_mistakes(assignment)
        yield "the solution and the oracle have the declared functions", unfit
        if unfit:
            return
        yield self._solution()
        if assignment.examples:
            yield "the solution passes the examples", self._examples()
        yield "the starter exists and scores 0", list(self._starter())
        yield self._doing_nothing()
        yield "side effects are caught", list(self._side_effects())
        yield from self._mistakes()
        yield from self._wrong_versions()
        objections = list(paperwork.about_advice(self._advice))
        yield "all advice points to a section of a lesson", objections
        if (folder / hints.FILE).exists():
            yield "hints come in twos or threes, by exercise", [*paperwork.about_hints(assignment)]
        objections = list(paperwork.about_publishing(assignment))
        yield "students get the whole lesson, and no solution", objections

    def _grade(self, source: bytes, seed: int = 0) -> Report:
        exam = Exam(self._assignment, seed, cached=False) if seed else self._exam
        return exam.grade(Submission(self._assignment.file, source), self._launcher, OFFICIAL_TRIES)

    def _solution_as_learner(self) -> closing[SandboxedLearner]:
        submission = Submission(self._assignment.file, self._source)
        return closing(self._exam.confined(submission, self._launcher))

    def _solution(self) -> Verdict:
        objections: dict[str, str] = {}
        tightest = (0.0, "all are exact")
        for seed in range(self._seeds):
            for check in self._grade(self._source, seed).checks:
                if problem := check.problem:
                    objections.setdefault(check.id, f"{check.id}, seed {seed}: {_why(problem)}")
                elif check.error and check.error.bound:
                    tightest = max(tightest, (check.error.share_of_bound, check.id))
        claim = f"the solution passes on {counted(self._seeds, 'seed')}"
        share, where = tightest
        return f"{claim}, using up to {share:.0%} of a tolerance ({where})", [*objections.values()]

    def _examples(self) -> list[str]:
        objections = []
        with self._solution_as_learner() as learner:
            session = self._exam.session(learner)
            for example in self._assignment.examples:
                evidence = self._exam.run(example, session)
                if evidence.problem:
                    objections.append(f"{example.id}: {_why(evidence.problem)}")
                for one in (one for one in evidence.observations if one.answer.details.steps):
                    *steps, last = one.answer.details.steps
                    if last.forms or not all(step.forms for step in steps):
                        name = one.call.exercise.name
                        objections.append(f"every step of {name} needs a value, except the last")
        return list(dict.fromkeys(objections))

    def _starter(self) -> Iterator[str]:
        path, fresh = self._assignment.starter, make_starter(self._source)
        present = path.read_bytes() if path.exists() else b""
        if present != fresh and is_untouched(present):
            yield f"starter/{path.name} is missing or out of date: run `make starters`"
        for check in self._grade(fresh).checks:
            if check.status != "todo" and (check.max_points or check.problem):
                why = _why(check.problem) if check.problem else "does it call the learner?"
                yield f"{check.id} is {check.status} on the starter: {why}"

    def _doing_nothing(self) -> Verdict:
        kinds = (impostors.Zeros, impostors.Echo, impostors.Noise)
        best = max((self._exam.examine(kind()) for kind in kinds), key=lambda report: report.score)
        earning = [f"{check.id} gives it {check.points}" for check in best.checks if check.points]
        returned = listed(kind.description for kind in kinds).replace(" and ", " or ")
        claim = f"returning {returned} scores {best.score}, of at most {MOST_FOR_NOTHING}"
        return claim, earning if best.score > MOST_FOR_NOTHING else []

    def _side_effects(self) -> Iterator[str]:
        """Only where there is something to spoil: an array that a function takes."""
        with self._solution_as_learner() as learner:
            for name in self._assignment.scored_functions:
                exercise = self._assignment.exercises[name]
                axes = exercise.signature.takes.values()
                if exercise.methods or all(one is None for one in axes):
                    continue
                meddler = impostors.Meddler(learner, name)
                if self._exam.examine(meddler, tries=OFFICIAL_TRIES).verdict != "fail":
                    yield f'no check calls t.had_no_side_effects("{name}")'

    def _mistakes(self) -> Iterator[Verdict]:
        # Lost precision shows only in float64, which other tracks do without.
        on_numpy = self._assignment.track == "numpy"
        variants = [one for one in self._reference.variants if on_numpy or not one.mistake.rough]
        if not variants:
            if any(exercise.has_oracle for exercise in self._assignment.module.exercises):
                yield "known mistakes are caught and named", ["oracle.py declares no @mistake"]
            return
        objections: list[str] = []
        lowest = (FULL_MARKS, "none")
        for variant in variants:
            mistake = variant.mistake
            self._advice[mistake.id] = mistake.advice
            report = self._exam.examine(StandIn(self._reference, variant))
            lost = sum(c.max_points for c in report.checks if c.status not in ("ok", "skip"))
            lowest = min(lowest, (FULL_MARKS - lost, mistake.id))
            form = f"{mistake.id} in {mistake.of} (form {mistake.ways.index(variant.compute) + 1})"
            is_optional = self._assignment.exercises[mistake.of].stepping_stone
            objections += _misjudged(report, mistake.id, form, is_optional=is_optional)
        kinds = len({variant.mistake.id for variant in variants})
        claim = _caught(kinds, "known mistake", f" in {counted(len(variants), 'form')}")
        yield f"{claim}; the costliest, {lowest[1]}, leaves {lowest[0]} points", objections

    def _wrong_versions(self) -> Iterator[Verdict]:
        """Invariants and bounds on memory can only be proved on real code."""
        solution = self._assignment.solution
        versions, objections = wrong_versions.read(solution), []
        unproved = {one.name for one in self._assignment.module.exercises if not one.has_oracle}
        for number, version in enumerate(versions, 1):
            report = self._grade(version.applied_to(solution.read_text("utf-8-sig")).encode())
            objections += _misjudged(report, version.cause, f"version {number}, {version.cause},")
            unproved -= {finding.problem.function for finding in report.findings}
            self._advice |= {d.id: d.message for d in report.diagnoses if d.id == version.cause}
        file = wrong_versions.file_beside(solution).name
        objections += [
            f"{name} has no oracle, so it needs a wrong version in {file}" for name in unproved
        ]
        if versions or objections:
            yield _caught(len(versions), "wrong version"), objections


def _caught(count: int, noun: str, how: str = "") -> str:
    return f"{counted(count, noun)}{how} {'is' if count == 1 else 'are'} caught and named"


def _misjudged(report: Report, cause: str, what: str, *, is_optional: bool = False) -> list[str]:
    named = [diagnosis.id for diagnosis in report.diagnoses]
    if report.verdict != "fail" and not (is_optional and report.findings):
        return [f"{what} passes: add an input that exposes it"]
    if named != [cause]:
        return [f"{what} is named {named}: add an input that sets it apart"]
    return []


def _why(problem: Problem) -> str:
    return f"{problem.message} {problem.cause.message if problem.cause else ''}".strip()
