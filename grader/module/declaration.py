"""What a module's checks.py declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from grader.core.exercise import Exercise
from grader.core.result import Diagnosis
from grader.module.trial import Trial

CheckFunction = Callable[[Trial], None]


class Check(NamedTuple):
    id: str
    title: str
    task: str
    points: int
    run: CheckFunction
    builds_on: tuple[str, ...] = ()
    suspect: Diagnosis | None = None


def _id_of(run: CheckFunction) -> str:
    return run.__name__.replace("_", "-")


@dataclass(eq=False, repr=False)
class Task:
    id: str
    title: str
    checks: list[Check] = field(default_factory=list)

    def check(
        self, *, points: int, builds_on: Sequence[str] = (), suspect: Diagnosis | None = None
    ) -> Callable[[CheckFunction], CheckFunction]:
        """Adds a row. The function's name is its id, and the docstring's first line its title.

        points: with 0, the row gives feedback and never changes the verdict.
        builds_on: functions that the ones under test probably call, and that may be to blame.
        suspect: the cause to name when the function fails no other kind of row.
        """

        def declare(run: CheckFunction) -> CheckFunction:
            title = (run.__doc__ or "").partition("\n")[0]
            check = Check(_id_of(run), title, self.id, points, run, tuple(builds_on), suspect)
            self.checks.append(check)
            return run

        return declare


@dataclass(eq=False, repr=False)
class TaskList:
    tasks: list[Task] = field(default_factory=list, kw_only=True)

    def task(self, id: str, title: str) -> Task:
        self.tasks.append(Task(id, title))
        return self.tasks[-1]


@dataclass(eq=False, repr=False)
class Module(TaskList):
    title: str
    files: Mapping[str, str]  # the learner's file, by track
    exercises: Sequence[Exercise]
    own_tests: str | None = None  # a file of tests that the learner writes
    # Where the lesson explains one of the grader's own diagnoses, as in {"python-loop": "1.1"}.
    sections: Mapping[str, str] = field(default_factory=dict)
    # The parts of the engine that a passing file supplies, as in {"norm": "rms_norm"}.
    provides: Mapping[str, str] = field(default_factory=dict)
    library: str = "numpy"  # or "numba", which the learner may then import too
    ladders: dict[str, list[Check]] = field(default_factory=dict, init=False)

    def examples(self, of: str) -> Callable[[CheckFunction], CheckFunction]:
        """Adds tiny calls with round numbers, written like a check. They make no row and carry no
        points: when the exercise fails, the smallest one that fails too is shown whole."""

        def declare(run: CheckFunction) -> CheckFunction:
            self.ladders.setdefault(of, []).append(Check(_id_of(run), "", "", 0, run))
            return run

        return declare

    @property
    def all_files(self) -> list[str]:
        return [*self.files.values(), *filter(None, [self.own_tests])]


@dataclass(eq=False, repr=False)
class Track(TaskList):
    """All that track_<name>.py changes in a module. Its own tasks add rows."""

    least_atol: Mapping[str, float] = field(default_factory=dict)  # by function
    without: Sequence[str] = ()  # the ids of the checks that do not apply
