"""Reads the folder that a batch wrote, and changes nothing in it."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from grader.classroom import moodle
from grader.classroom.entry import composed
from grader.classroom.gradebook import Gradebook, Mark
from grader.classroom.results import Record, read_record
from grader.classroom.settings import MARKER
from grader.classroom.tables import read_table
from grader.classroom.worksheet import Worksheet
from grader.core.errors import UsageError
from grader.term.people import Person
from grader.term.plan import Module

AGAIN = "run that batch again"


@dataclass(frozen=True, eq=False)
class HandIn:
    batch: BatchFolder
    who: Person
    mark: Mark
    time: str  # in ISO form, or empty
    time_source: str
    was_replaced: bool  # the file has changed since that time was read
    participant: str  # its row in Moodle's worksheet


class BatchFolder:
    def __init__(self, folder: Path, module: Module) -> None:
        self.folder, self._prefix = folder, module.prefix
        settings, gradebook = read_record(folder / MARKER), folder / "gradebook.csv"
        if not settings or not gradebook.exists():
            raise UsageError(f"{folder} is not the OUT of a batch that ran to its end")
        if settings.get("module") != module.number:
            theirs = f"module {settings.get('module')}"
            raise UsageError(f"{folder} holds the results of {theirs}, not of {module.number}")
        self.title: str = settings.get("title") or f"Module {module.number}"
        self.out_of: float | None = settings.get("out_of")
        # The download is older still. Copying the folder can only make this later.
        self.ended = datetime.fromtimestamp(gradebook.stat().st_mtime, UTC)
        self.worksheet: Worksheet | None = moodle.find_worksheet(folder)
        self.participants = {
            id: Person(name, "moodle", email=email)
            for id, (name, email) in (
                self.worksheet.participants() if self.worksheet else {}
            ).items()
        }
        self.gradebook = Gradebook(())
        self.hand_ins = self._read("results", self.gradebook)
        self.set_aside = self._read("earlier", Gradebook(()))
        self._require_whole(gradebook)

    def _read(self, records: str, gradebook: Gradebook) -> list[HandIn]:
        hand_ins = []
        for path in sorted(self.folder.glob(f"{records}/[!.]*.json")):
            try:
                # The gradebook spells it so, whatever the locale and the file system do.
                slug = composed(os.fsencode(path.stem).decode(errors="replace"))
                gradebook.add(slug, record := read_record(path))
                hand_ins.append(self._hand_in(gradebook.marks[-1], record))
            except KeyError, TypeError:
                raise UsageError(f"{path} is damaged; {AGAIN}") from None
        return hand_ins

    def _hand_in(self, mark: Mark, record: Record) -> HandIn:
        stamp = record["student"].get("submitted")
        sheet = self.worksheet if mark.system == "moodle" else None
        participant = mark.id if sheet and sheet.has_row(mark.id, mark.name) else ""
        email = self.participants[participant].email if participant else ""
        return HandIn(
            self,
            self._who(mark, record["student"].get("email") or email),
            mark,
            time=stamp["time"] if stamp else "",
            time_source=stamp["source"] if stamp else "",
            was_replaced=bool(stamp and "submission" in record)
            and stamp["sha256"] != record["submission"]["sha256"],
            participant=participant,
        )

    def _who(self, mark: Mark, email: str) -> Person:
        """Moodle's id is of no use, since it belongs to one assignment."""
        if mark.system == "canvas":
            return Person(mark.name, "canvas", canvas_id=mark.id)
        if mark.system == "gradescope" and "@" in mark.id:
            return Person(mark.name, "gradescope", email=mark.id)
        if mark.system == "gradescope":
            return Person(mark.name, "gradescope", number=mark.id, email=email)
        if mark.system:
            return Person(mark.name, mark.system, email=email)
        return Person(mark.name.removeprefix(self._prefix), "")

    def _require_whole(self, gradebook: Path) -> None:
        """Otherwise a student whom the batch did not reach would seem to have handed in nothing."""
        header, *rows = list(read_table(gradebook).rows.values()) or [[]]
        listed = [dict(zip(header, row, strict=False)) for row in rows]
        expected = {row.get("feedback"): row.get("score") for row in listed}
        found = {
            f"feedback/{mark.slug}.html": "" if mark.score is None else str(mark.score)
            for mark in self.gradebook.marks
        }
        if found != expected:
            raise UsageError(
                f"{gradebook} disagrees with the results beside it. If it was edited, move the "
                f"changes to the adjustments file. Then {AGAIN}"
            )
