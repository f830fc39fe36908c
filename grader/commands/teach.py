"""Grading a class, and its final marks."""

from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from grader.classroom import download, moodle
from grader.classroom.choice import Chooser
from grader.classroom.judges import Judges, Panel
from grader.classroom.results import Results
from grader.classroom.roster import read_roster
from grader.classroom.settings import Settings
from grader.core import limits, paths
from grader.core.errors import GraderFault, UsageError
from grader.core.files import sole_writer
from grader.core.text import counted, listed
from grader.grading import course
from grader.grading.course import Assignment
from grader.grading.soundness import require_sound
from grader.reference.cache import torch_version
from grader.sandbox.selftest import holes
lazy from grader.classroom.batch import Batch
lazy from grader.classroom.overviews import write_overviews
lazy from grader.term.output import Output
lazy from grader.term.plan import read_plan
lazy from grader.term.term import Term


def batch(args: Namespace) -> int:
    assignment = course.load(args.module, args.track)
    worksheet = moodle.find_worksheet(args.out, args.worksheet)
    if args.out.resolve().is_relative_to(args.source.resolve()):
        raise UsageError(f"{args.out} lies inside {args.source}; put the results beside it")
    if not torch_version():
        raise GraderFault("torch is not installed, so there can be no marks; run `make setup`")
    with download.opened(args.source) as listing:
        students, ignored = read_roster(listing, Chooser(assignment))
        if not students:
            only = f", only {listed(ignored[:5])}" if ignored else ""
            raise UsageError(f"{args.source} holds no submissions{only}")
        if not args.trusted:
            _require_confinement(args, assignment)
        with sole_writer(args.out):
            settings = _settings(args, assignment)
            results, slugs = Results(args.out, settings.seed), [one.slug for one in students]
            panel = Panel(assignment.number, assignment.track, results)
            with closing(Judges(panel, min(args.jobs or limits.cores(), len(students)))) as judges:
                require_sound(assignment, args.launcher, settings.seed)
                settings.claim(args.out)
                if worksheet:
                    moodle.keep_worksheet(worksheet, results)
                gone = results.set_aside_all_but(slugs)
                work = Batch(assignment, students, results, worksheet)
                work.run(judges)
            copies = work.copies.found()
            remarks = write_overviews(assignment, slugs, copies, results, settings, worksheet)

    print(*remarks, sep="\n")
    if ignored:
        print(f"Not taken for a student's work: {listed(ignored)}.")
    if gone:
        print(
            f"Moved to earlier/: {counted(gone, 'result')} of students no longer in the download."
        )
    print(f"Graded {work.graded:,} now; {work.unchanged:,} unchanged. Seed {results.seed}.")
    print(f"Marks: {args.out / 'gradebook.csv'}\nOverview: {args.out / 'index.html'}")
    return 0


def term(args: Namespace) -> int:
    marks = Term(read_plan(args.file))
    with sole_writer(args.out):
        output = Output(marks, args.out)
        output.write()
    print(marks.as_text())
    if output.uploads:
        print(f"To upload, in {args.out}: {listed(output.uploads)}")
    print(f"Marks: {args.out / 'term.csv'}\nOverview: {args.out / 'index.html'}")
    return 0


def _require_confinement(args: Namespace, assignment: Assignment) -> None:
    secrets = (assignment.folder / "checks.py", assignment.solution, paths.cache_folder())
    if found := holes(args.launcher, (*secrets, Path.home(), args.source, args.out)):
        raise UsageError(
            f"nothing was graded: on this machine a submission could {listed(found[:4])}. "
            "Grade on Linux 5.13 or later with libseccomp (a virtual machine will do). Only if "
            "you would run every one of these files yourself, add --trusted (make: TRUSTED=yes)."
        )


def _settings(args: Namespace, assignment: Assignment) -> Settings:
    """The folder's, apart from those that the command gives."""
    kept, remarks = Settings.of(args.out, assignment.number, assignment.track)
    for remark in remarks:
        print(remark)
    return replace(
        kept,
        seed=kept.seed if args.seed is None else args.seed,
        title=args.assignment or kept.title,
        out_of=args.out_of or kept.out_of,
    )
