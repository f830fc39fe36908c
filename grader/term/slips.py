"""Remarks on values that are allowed, but are more often a slip than meant."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from grader.grading.course import FULL_MARKS
from grader.term.adjustments import Adjustment
from grader.term.batches import BatchFolder
from grader.term.marks import Final, moment, shown
from grader.term.plan import Module


def in_settings(module: Module, marks: Iterable[Final]) -> Iterator[str]:
    if 0 < (rate := module.late_percent_per_day) < 1:
        yield (
            f"Module {module.number} loses only {shown(rate)}% a day; for {shown(100 * rate)}%, "
            f"write late_percent_per_day = {shown(100 * rate)}."
        )
    states = Counter(mark.state for mark in marks)
    if module.due and states["late"] > states["graded"]:
        yield (
            f"Module {module.number}: most of the work is late; "
            f"is the due date, {moment(module.due)}, right?"
        )


def in_score(
    adjustment: Adjustment, module: Module, batches: Sequence[BatchFolder]
) -> Iterator[str]:
    out_of = float(module.out_of or batches[0].out_of or FULL_MARKS)
    if (score := adjustment.score) and score <= out_of < FULL_MARKS:
        row = adjustment.rows["score"]
        if not row.get("score").endswith("%"):
            yield (
                f"{row.where}: the score counts as {shown(score)} of {FULL_MARKS}, not of "
                f"{out_of:g}. If you mean that, write {shown(score)}%."
            )
