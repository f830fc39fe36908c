"""What the checks ask on one seed, as far as that is the same for every file."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from grader.grading.course import Assignment
from grader.module.caller import Question
from grader.module.declaration import Check
from grader.module.rehearsal import rehearse
from grader.reference.cache import Oracle

EXAMPLES_SEED = 0  # the same tiny calls for everyone, whatever the checks' seed


class Questions:
    def __init__(self, assignment: Assignment, seed: int) -> None:
        self._assignment, self._seed = assignment, seed
        self._rehearsed: dict[Check, list[Question] | None] = {}

    def seed_of(self, check: Check) -> int:
        return EXAMPLES_SEED if check in self._assignment.examples else self._seed

    def of(self, check: Check) -> list[Question] | None:
        """None if the check has to run in full for each file."""
        if check not in self._rehearsed:
            with np.errstate(all="ignore"):
                questions = rehearse(check, self._assignment.exercises, self.seed_of(check))
            self._rehearsed[check] = questions
        return self._rehearsed[check]

    def may_call(self, check: Check, function: str) -> bool:
        questions = self.of(check)
        return questions is None or any(one.call.exercise.name == function for one in questions)

    def chores(self, checks: Iterable[Check], oracle: Oracle) -> Iterator[object]:
        """Draws inputs and reads answers ahead of time, one question in each step."""
        with suppress(Exception):  # a broken check fails again when its turn comes
            for check in checks:
                for question in self.of(check) or ():
                    yield oracle.recall(question.call), question.call.layout
