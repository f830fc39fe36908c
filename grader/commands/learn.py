"""The learner's commands."""

import importlib
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
lazy import shutil

lazy import pytest

from grader.core import paths
from grader.core.errors import UsageError
from grader.core.exits import FAULT
from grader.core.result import Report, Standing
from grader.core.submission import Submission
from grader.core.text import counted, listed, one_line
from grader.grading import course
from grader.grading.course import Assignment
from grader.grading.exam import Exam
from grader.grading.passes import LastScore
from grader.report import advice, table
lazy from grader.authoring.own_tests import OwnTests
lazy from grader.commands.watching import saves
lazy from grader.publishing.starters import is_untouched
lazy from grader.report import screen

RENDERERS = {"json": "as_json", "junit": "junit", "html": "page"}


def grade(args: Namespace) -> int:
    if args.module is None:
        return _progress(args)
    assignment = course.load(args.module, args.track)
    exam = Exam(assignment, args.seed, args.only)
    report = _grade_and_write(exam, file_to_grade(assignment, args.file), args)
    print(table.render(report, table.wants_colour()), end="")
    return report.verdict != "pass"


def watch(args: Namespace) -> int:
    assignment = course.load(args.module, args.track)
    file = file_to_grade(assignment, args.file)
    exam = Exam(assignment, args.seed, args.only)
    before = None
    for _ in saves(file):
        with suppress(FileNotFoundError):  # between an editor's two renames; the second is coming
            report = _grade_and_write(exam, file, args)
            if table.is_terminal():
                size = shutil.get_terminal_size()
                print(screen.render(report, before, size, table.wants_colour()), flush=True)
            else:
                print(f"{table.render(report)}{screen.WAITING}\n", flush=True)
            before = report
    return 0


def run_pytest(args: Namespace) -> int:
    assignment = course.load(args.module, args.track)
    file = file_to_grade(assignment, args.file)
    options = [f"--submission={file}", f"--track={args.track}", f"--grader-seed={args.seed}"]
    if args.json_report:
        _refuse_to_overwrite(args.json_report, file)
        options += ["--json-report", f"--json-report-file={args.json_report}"]
    options.append("-Wignore::pytest.PytestAssertRewriteWarning")  # for our own, loaded plugin
    code = pytest.main(["-q", "-p", "no:cacheprovider", str(assignment.folder), *options])
    return min(code, FAULT)  # pytest has further codes, which the grader does not


def my_tests(args: Namespace) -> int:
    assignment = course.load(args.module)
    if not (name := assignment.module.own_tests) and not args.file:
        raise UsageError(f"module {assignment.number} asks for no tests; name a file of yours")
    file = file_to_grade(assignment, args.file or assignment.starter.with_name(str(name)))
    reference = Exam(assignment).oracle.reference

    tests = OwnTests(assignment, file, reference)
    passed, complaint = tests.on_correct()
    if complaint is not None:
        print(f"{complaint}\nYour tests must run and pass on a correct implementation first.")
        return 1
    print(f"On a correct implementation: {counted(passed, 'test')} passed.\n")
    outcomes = [(variant.mistake, caught) for variant, caught in tests.on_mistakes()]
    for mistake, caught in outcomes:
        print(f"{'[OK ] ' if caught else '[MISS]'} {mistake.id:<26} in {mistake.of}")
        if not caught:
            print(*table.wrap(f'  The grader says of it: "{mistake.advice}"'), sep="\n")
    missed = [mistake.id for mistake, caught in outcomes if not caught]
    summary = f"Your tests catch {len(outcomes) - len(missed)} of {len(outcomes)}"
    if missed:
        summary += f"; none notices {listed(missed)}"
    print("", *table.wrap(f"{summary}."), sep="\n")
    return bool(missed)


def file_to_grade(assignment: Assignment, given: Path | None) -> Path:
    path = given or assignment.starter
    if path.is_file():
        return path
    folder = path if path.is_dir() else path.parent
    if beside := sorted(file.name for file in folder.glob("*.py"))[:8]:
        exists = f"that folder has {listed(beside)}"
    elif assignment.starter.is_file():
        exists = f"the starter is {paths.as_typed(assignment.starter)}"
    else:
        exists = "`grader init DIR` makes a workspace with the starters"
    raise UsageError(one_line(f"there is no file {paths.as_typed(path)}; {exists}", 600))


def _grade_and_write(exam: Exam, file: Path, args: Namespace) -> Report:
    outputs = {name: path for kind, name in RENDERERS.items() if (path := getattr(args, kind))}
    for path in outputs.values():
        _refuse_to_overwrite(path, file)
    report = _grade_and_remember(exam, Submission.read(file), args)
    for name, path in outputs.items():
        renderer = importlib.import_module(f"grader.report.{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(renderer.render(report), encoding="utf-8")
    return report


def _grade_and_remember(exam: Exam, submission: Submission, args: Namespace) -> Report:
    last_score = LastScore(exam.assignment, submission, args.seed)
    last_score.remember(report := exam.grade(submission, args.launcher))
    return report


def _refuse_to_overwrite(output: Path, graded: Path) -> None:
    if output.suffix.lower() == ".py" or output.resolve() == graded.resolve():
        raise UsageError(f"a report would overwrite {output}; give it another name")


def _progress(args: Namespace) -> int:
    if args.only or any(getattr(args, kind) for kind in RENDERERS):
        raise UsageError("name a module, as in `make grade MOD=01`, to use these options")
    unfinished = []
    for assignment in course.load_all(args.track):
        standing, number = _standing(assignment, args), assignment.number
        print(table.progress_line(number, assignment.module.title, standing, table.wants_colour()))
        if standing.verdict != "pass":
            unfinished.append(advice.as_typed("grade", number, args.track, args.seed))
    print(f"Next: {unfinished[0]}" if unfinished else "Every module passes.")
    return 0  # an overview: an unfinished course is no error


def _standing(assignment: Assignment, args: Namespace) -> Standing:
    submission = Submission.read(file_to_grade(assignment, None))
    # An untouched starter needs no worker, nor the packages of a module that is far ahead.
    if is_untouched(submission.source):
        return Standing("incomplete", 0, assignment.points, tally="")
    known = LastScore(assignment, submission, args.seed).recall()
    return known or _grade_and_remember(Exam(assignment, args.seed), submission, args).standing
