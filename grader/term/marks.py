"""The rules that turn a score into a final mark. Each mark keeps the steps that led to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from decimal import ROUND_HALF_UP, Decimal
from typing import Literal

from grader.classroom.dates import read_date
from grader.classroom.stamps import UNCOMMITTED
from grader.core.errors import UsageError
from grader.core.text import counted, one_line
from grader.grading.course import FULL_MARKS
from grader.term.adjustments import Adjustment
from grader.term.batches import BatchFolder, HandIn
from grader.term.owners import Owners
from grader.term.people import Person
from grader.term.plan import Module

SECONDS_A_DAY = 24 * 60 * 60
State = Literal["graded", "late", "by hand", "absent", "open", "waiting"]
CLOCKS = {
    "gradescope": "by Gradescope's clock",
    "moodle": "by Moodle's clock",
    "commit": "by the date of a commit, which the student can set",
}
GRADED_EARLY = "The batch was graded before that; run it again afterwards."
# What is worth knowing about a time. Each follows a number of hand-ins in the summary.
NO_TIME = "with no time, and so no penalty (docs/term.md says where times come from)"
ON_TIME_IN_CANVAS = "with no time, but not marked late by Canvas"
FROM_COMMIT = "timed by a commit, whose date the student can set"
REPLACED = "with a file that was replaced after its time was read"


@dataclass(frozen=True, slots=True)
class Final:
    value: Decimal | None  # None while it is open or waiting, which is not 0
    state: State
    steps: tuple[str, ...]
    comment: str = ""  # for the student, so without the instructor's reasons
    hand_in: HandIn | None = None
    caveat: str = ""


class _InDoubt(Exception):
    """The hand-in may be late, and nothing tells by how much."""


def final_mark(person: Person, module: Module, owners: Owners, adjustment: Adjustment) -> Final:
    mark = _Marking(person, module, owners, adjustment).from_the_work()
    if adjustment.score is None:
        return mark
    value = rounded(adjustment.score)
    instead = "open" if mark.value is None else shown(mark.value)
    step = f"Set by hand to {shown(value)} ({adjustment.origin('score')}); otherwise {instead}."
    steps = mark.steps[:1] if mark.value is None else mark.steps
    comment = f"Your mark was set by hand to {shown(value)}/{FULL_MARKS}."
    return Final(value, "by hand", (*steps, step), comment, mark.hand_in)


def weighted_mean(marks: Sequence[Final], modules: Sequence[Module]) -> Decimal | None:
    """Of the marks that are settled."""
    pairs = zip(marks, modules, strict=True)
    settled = [(mark.value, module.weight) for mark, module in pairs if mark.value is not None]
    weights = sum(weight for _, weight in settled)
    return rounded(sum(value * weight for value, weight in settled) / weights) if weights else None


def rounded(value: Decimal) -> Decimal:
    return value.quantize(Decimal("0.01"), ROUND_HALF_UP)


def shown(value: Decimal | None) -> str:
    return "" if value is None else f"{value.normalize():f}"


def moment(time: datetime) -> str:
    return time.isoformat(" ", "seconds" if time.second else "minutes")


@dataclass(frozen=True)
class _Marking:
    person: Person
    module: Module
    owners: Owners
    adjustment: Adjustment

    @property
    def due(self) -> datetime | None:
        return self.adjustment.due or self.module.due

    def from_the_work(self) -> Final:
        if doubt := self.owners.doubts.get(self.person):
            return Final(None, "open", (f"{doubt}.", "Say whose it is under [owners]."))
        work = self.owners.work.get(self.person, [])
        # A clone that is graded on both tracks may have a file for only one of them.
        work = [one for one in work if one.mark.verdict != "missing"] or work
        if not (marks := list(map(self._of, work))):
            return self._without_work()
        if still_open := next((mark for mark in marks if mark.value is None), None):
            return still_open
        best = max(marks, key=lambda mark: mark.value or 0)
        if len(marks) > 1:
            step = f"This is the best of {', '.join(shown(mark.value) for mark in marks)}."
            return replace(best, steps=(*best.steps, step))
        return best

    def _without_work(self) -> Final:
        if reason := next(self.owners.reasons_to_expect_work(self.person), None):
            return Final(None, "open", (f"No hand-in was found, but {reason}.",))
        if self.adjustment.submitted:
            origin = self.adjustment.origin("submitted")
            return Final(None, "open", (f"No hand-in was found, but one has a time ({origin}).",))
        steps = ("Nothing was handed in.", *self._deadline())
        if self._is_early(self.owners.batches):
            return Final(None, "waiting", (*steps, GRADED_EARLY))
        return Final(Decimal(0), "absent", steps, "Nothing was handed in.")

    def _is_early(self, batches: Sequence[BatchFolder]) -> bool:
        return any(self.due and batch.ended <= self.due for batch in batches)

    def _deadline(self) -> list[str]:
        if self.adjustment.due:
            return [f"Extended to {moment(self.adjustment.due)} ({self.adjustment.origin('due')})."]
        return [f"Due {moment(self.due)}."] if self.due else []

    def _of(self, hand_in: HandIn) -> Final:
        mark = hand_in.mark
        if mark.score is None:
            steps = (f"Not graded ({mark.verdict}): {mark.note}.",)
            return Final(None, "open", steps, hand_in=hand_in)
        scored = f"{mark.file} scored {mark.score}."
        if not mark.score and mark.verdict == "incomplete" and self._is_early([hand_in.batch]):
            # Every clone holds a starter, so this is no more than nothing handed in.
            return Final(
                None, "waiting", (scored, *self._deadline(), GRADED_EARLY), hand_in=hand_in
            )
        graded = Final(Decimal(mark.score), "graded", (scored,), mark.comment, hand_in)
        if not self.due or not mark.score:
            return graded
        try:
            time, told, caveat = self._time(hand_in, self.module.zone or self.due.tzinfo)
        except _InDoubt as doubt:
            if not self.module.late_percent_per_day:
                return replace(graded, steps=(scored, f"{doubt}."))
            advice = "Give the time in the column submitted of the adjustments file."
            return Final(None, "open", (scored, f"{doubt}.", advice), hand_in=hand_in)
        graded = replace(graded, steps=(scored, told, *self._deadline()), caveat=caveat)
        days = math.ceil((time.timestamp() - self.due.timestamp()) / SECONDS_A_DAY) if time else 0
        return self._late(graded, mark.score, days) if days > 0 else graded

    def _late(self, graded: Final, score: int, days: int) -> Final:
        percent = min(days * self.module.late_percent_per_day, Decimal(100))
        value = rounded(score * (100 - percent) / 100)
        step = f"{counted(days, 'day')} late: {shown(percent)}% off {score} leaves {shown(value)}."
        steps, comment = (*graded.steps, step), f"{graded.comment} {step}"
        return replace(graded, value=value, state="late", steps=steps, comment=comment)

    def _time(self, hand_in: HandIn, zone: tzinfo | None) -> tuple[datetime | None, str, str]:
        """When it was handed in, a sentence that says so, and a caveat."""
        if time := self.adjustment.submitted:
            return time, f"Handed in {moment(time)} ({self.adjustment.origin('submitted')}).", ""
        if hand_in.time:
            time, source = datetime.fromisoformat(hand_in.time), hand_in.time_source
        elif time := self._time_in_worksheet(hand_in):
            source = "moodle"
        elif hand_in.time_source == UNCOMMITTED:
            if self._is_early([hand_in.batch]):
                return None, "It was never committed, but was graded before the deadline.", ""
            raise _InDoubt("The file holds work that is in no commit, so its time is not known")
        elif hand_in.mark.late:
            raise _InDoubt("Canvas marks it late, but its download does not say by how much")
        elif hand_in.mark.system == "canvas":
            return None, "Canvas does not mark it late.", ON_TIME_IN_CANVAS
        else:
            return None, "Its time is not known, so it is taken to be on time.", NO_TIME
        if not time.tzinfo:
            self._require_moodles_zone()
            time = time.replace(tzinfo=zone)
        told = f"Handed in {moment(time.astimezone(zone))}, {CLOCKS[source]}."
        if hand_in.was_replaced:
            return time, f"{told} The file was replaced after that time was read.", REPLACED
        return time, told, FROM_COMMIT if source == "commit" else ""

    def _time_in_worksheet(self, hand_in: HandIn) -> datetime | None:
        """For the members of a team, and for results that were written without times."""
        worksheet = hand_in.batch.worksheet
        if hand_in.mark.system != "moodle" or not worksheet or not worksheet.has_times:
            return None
        row = self.owners.participants[hand_in.batch].get(self.person) or hand_in.participant
        if not (text := worksheet.submitted(row) if row else ""):
            raise _InDoubt("Moodle's worksheet has no time for it, and may be older than the work")
        if not (time := read_date(text)):
            raise _InDoubt(f"Moodle's date '{one_line(text)}' is not in English or Russian")
        return time

    def _require_moodles_zone(self) -> None:
        """A deadline is often written in UTC by someone whose Moodle shows local time."""
        is_in_utc = self.due and not self.due.utcoffset()
        if is_in_utc and not self.module.timezone and self.module.late_percent_per_day:
            raise UsageError(
                f"Moodle's times for module {self.module.number} have no zone; set timezone in the "
                'term\'s file to that of your Moodle profile, such as "Europe/London"'
            )
