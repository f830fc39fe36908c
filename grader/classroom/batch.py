"""Brings a results folder up to date with a class's submissions."""

import json
from collections.abc import Iterator

from tqdm import tqdm

from grader.classroom.choice import Chooser, NoMark
from grader.classroom.copies import CopyFinder
from grader.classroom.judges import Job, Judges
from grader.classroom.results import Record, Results
from grader.classroom.roster import Student
from grader.classroom.stamps import stamp, time_of
from grader.classroom.worksheet import Worksheet
from grader.core import files
from grader.core.text import one_line
from grader.grading.course import FULL_MARKS, Assignment
from grader.grading.passes import conditions
from grader.report import as_json, page

ABOUT_STUDENT = ("name", "id", "system", "email", "late", "notes")


class Batch:
    def __init__(
        self,
        assignment: Assignment,
        students: list[Student],
        results: Results,
        worksheet: Worksheet | None,
    ) -> None:
        self._assignment, self._students, self._results = assignment, students, results
        self._grader = conditions(assignment, results.seed)
        self._worksheet = worksheet
        self.copies = CopyFinder(assignment)
        self.graded = self.unchanged = 0

    def run(self, judges: Judges) -> None:
        with tqdm(total=len(self._students), unit=" students", disable=None) as progress:
            for job, error in judges.grade(self._jobs(progress)):
                if isinstance(error, NoMark):
                    self._not_graded(job.slug, job.student, error.verdict, error.reason)
                elif error:
                    reason = f"a fault of the grader, so run it again: {one_line(repr(error))}"
                    self._not_graded(job.slug, job.student, "fault", reason)
                else:
                    self.graded += 1
                progress.update()

    def _jobs(self, progress: tqdm) -> Iterator[Job]:
        """Settles those who need no grading on the way."""
        chooser = Chooser(self._assignment)
        for student in self._students:
            about: Record = {key: getattr(student, key) for key in ABOUT_STUDENT} | {"file": ""}
            try:
                choice = chooser.choose(student.files)
            except NoMark as no_mark:
                self._not_graded(student.slug, about, no_mark.verdict, no_mark.reason)
                progress.update()
                continue
            about |= {"file": choice.name, "notes": [*student.notes, *choice.notes]}
            sha256 = files.fingerprint(choice.source)
            about["submitted"] = self._stamp(student, choice.name, choice.source)
            self.copies.add(student, choice.source)
            inputs = json.dumps([self._grader, sha256, choice.doubt, about])
            fingerprint = files.fingerprint(inputs.encode())
            if self._results.is_current(student.slug, fingerprint):
                self.unchanged += 1
                progress.update()
            else:
                yield Job(student.slug, about, fingerprint, choice)

    def _stamp(self, student: Student, file: str, content: bytes) -> Record | None:
        earlier = self._results.read(student.slug).get("student", {}).get("submitted")
        return stamp(*time_of(student, file, content, self._worksheet), content, earlier)

    def _not_graded(self, slug: str, student: Record, verdict: str, reason: str) -> None:
        record = {
            "schema": as_json.SCHEMA,
            "module": self._assignment.number,
            "track": self._assignment.track,
            "seed": self._results.seed,
            "verdict": verdict,
            "score": None,
            "max_score": FULL_MARKS,
            "diagnoses": [],
            "checks": [],
            "student": student | {"notes": [reason, *student["notes"]]},
        }
        notice = f"Not graded: {reason}"
        self._results.write(slug, record, notice + "\n", page.notice(student["name"], notice))
