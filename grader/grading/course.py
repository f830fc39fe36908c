"""Finds the modules, and puts together what is needed to grade one."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from grader.core import paths
from grader.core.errors import UsageError
from grader.core.exercise import Exercise
from grader.core.loading import load_file, load_in_order
from grader.core.text import listed, one_line
from grader.module.declaration import Check, Module, Track

FULL_MARKS = 100


@dataclass(eq=False, repr=False)
class Assignment:
    """One module on one track."""

    folder: Path
    module: Module
    track: str
    tasks: dict[str, str]
    checks: tuple[Check, ...]
    ladders: Mapping[str, list[Check]]  # the examples, by exercise
    least_atol: Mapping[str, float]

    @property
    def number(self) -> str:
        return number_of(self.folder)

    @property
    def file(self) -> str:
        return self.module.files[self.track]

    @property
    def library(self) -> str:
        """What the learner's file is written in."""
        return self.module.library if self.track == "numpy" else self.track

    @property
    def starter(self) -> Path:
        return paths.workspace() / "starter" / self.file

    @property
    def solution(self) -> Path:
        return paths.COURSE / "solutions" / self.file

    @cached_property
    def exercises(self) -> dict[str, Exercise]:
        return {exercise.name: exercise for exercise in self.module.exercises}

    @cached_property
    def examples(self) -> list[Check]:
        return [check for ladder in self.ladders.values() for check in ladder]

    @property
    def scored_functions(self) -> list[str]:
        return [exercise.name for exercise in self.module.exercises if not exercise.stepping_stone]

    @property
    def points(self) -> int:
        return sum(check.points for check in self.checks)

    def function_named(self, only: str | None) -> str | None:
        """ONLY= names a row, or else an exercise, or else some text in rows."""
        is_row = any(check.id == only for check in self.checks)
        return only if only in self.exercises and not is_row else None

    def select(self, only: str | None) -> tuple[Check, ...]:
        """The check with this id, or else all whose id, title or task holds the text.

        Which checks call a function shows only when they run, so its name selects them all.
        """
        if only is None or self.function_named(only):
            return self.checks
        text = only.lower()
        chosen = [check for check in self.checks if check.id == text] or [
            check
            for check in self.checks
            if text in f"{check.id}|{check.title}|{check.task}".lower()
        ]
        if not chosen:
            known = ", ".join(check.id for check in self.checks)
            raise UsageError(f"no check matches '{one_line(only)}'; there are: {known}")
        return tuple(chosen)


def number_of(folder: Path) -> str:
    return folder.name.partition("-")[0]


def read_module(folder: Path) -> Module:
    module: Module = load_in_order(folder, ("supplied", "checks", "examples"))["checks"].module
    return module


def find_folder(name: str) -> Path:
    """`2`, `02` and `02-attention` all name the same module."""
    folders = paths.module_folders()
    for folder in folders:
        if name.zfill(2) in (number_of(folder), folder.name):
            return folder
    known = listed(folder.name for folder in folders)
    if paths.is_published_copy() and name.partition("-")[0].isdigit():
        raise UsageError(
            f"module {one_line(name)} is not out yet in this copy, which has {known}. "
            "`make update` brings in what your instructor has released"
        )
    raise UsageError(f"there is no module '{one_line(name)}'; the course has {known}")


def load(name: str, track: str = "numpy") -> Assignment:
    folder = find_folder(name)
    module = read_module(folder)
    if track not in module.files:
        known = listed(module.files)
        raise UsageError(f"module {number_of(folder)} has no {track} track; it has {known}")
    return _on_track(folder, module, track)


def load_all(track: str = "numpy") -> list[Assignment]:
    modules = ((folder, read_module(folder)) for folder in paths.module_folders())
    return [_on_track(folder, module, track) for folder, module in modules if track in module.files]


def _on_track(folder: Path, module: Module, track: str) -> Assignment:
    changes: Track = Track() if track == "numpy" else load_file(folder / f"track_{track}.py").track
    tasks = [*module.tasks, *changes.tasks]
    checks = [check for task in tasks for check in task.checks if check.id not in changes.without]
    if track != "numpy":
        checks = _rescaled(checks)
    titles = {task.id: task.title for task in tasks}
    ladders = {
        name: [example for example in ladder if example.id not in changes.without]
        for name, ladder in module.ladders.items()
    }
    return Assignment(folder, module, track, titles, tuple(checks), ladders, changes.least_atol)


def _rescaled(checks: list[Check]) -> list[Check]:
    """Whole points in the same proportions, which sum to full marks again."""
    running = [0, *itertools.accumulate(check.points for check in checks)]
    bounds = [round(FULL_MARKS * points / running[-1]) for points in running]
    shares = (stop - start for start, stop in itertools.pairwise(bounds))
    return [check._replace(points=share) for check, share in zip(checks, shares, strict=True)]
