"""Grades the modules that provide parts, and takes the parts of those that pass."""

from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from engine import int8
from engine.parts import ESSENTIAL, FLOAT32_PARTS, Parts
from engine.passing import NotReady, passing_file
from engine.tracks import NUMPY, Track
from grader.core import paths
from grader.core.text import listed
from grader.grading import course
from grader.grading.course import Assignment
from grader.sandbox.launcher import Launcher


@dataclass(frozen=True)
class Found:
    """A part that passes."""

    function: Callable[..., Any]
    exercise: str
    path: str
    track: Track


@dataclass
class Inventory:
    found: dict[str, Found] = field(default_factory=dict)  # by part
    awaited: dict[str, str] = field(default_factory=dict)  # the module that would provide a part

    @property
    def precision(self) -> str:
        """Of the weights. An inventory has the quantiser only if that was wanted."""
        return "int8" if "quantise_int8" in self.found else "float32"

    @property
    def parts(self) -> Parts:
        parts = Parts(**{name: part.function for name, part in self.found.items()})
        return int8.on_int8(parts) if self.precision == "int8" else parts

    @property
    def keep(self) -> Callable[..., Any]:
        """Puts weights in the form that the part which multiplies by them takes."""
        if self.precision == "int8":
            return int8.keeper(self.found["quantise_int8"].function)
        return self.found["linear"].track.keep

    def credits(self) -> list[str]:
        """A line for each file, with what is taken from it."""
        by_file: dict[str, list[str]] = {}
        for part in self.found.values():
            by_file.setdefault(part.path, []).append(part.exercise)
        return [f"{path}: {listed(names)}" for path, names in by_file.items()]

    def without(self, parts: Set[str]) -> Inventory:
        return Inventory({k: v for k, v in self.found.items() if k not in parts}, self.awaited)

    def until(self, part: str) -> str:
        return f" until module {self.awaited[part]} passes" if part in self.awaited else ""


def take_inventory(
    use: str,
    track: str = NUMPY,
    wanted: Set[str] = FLOAT32_PARTS,
    needed: Set[str] = ESSENTIAL,
    subject: str = "A model",
) -> Inventory:
    """From the folder `use`. Of two modules that pass and provide one part, the later counts.

    needed: those of the wanted parts without which `subject` cannot run
    """
    inventory = Inventory()
    lacks: dict[str, str] = {}  # by module
    with ExitStack() as stack:
        launcher = cache(lambda name: stack.enter_context(Launcher(name)))
        for assignment, library in _providers(track, wanted):
            provides = {k: v for k, v in assignment.module.provides.items() if k in wanted}
            is_needed = bool(provides.keys() & needed - inventory.found.keys())
            if lacks and not is_needed:
                continue
            try:
                file, left_out = passing_file(assignment, use, launcher)
            except NotReady as lack:
                inventory.awaited |= dict.fromkeys(provides, assignment.number)
                if is_needed:
                    lacks[assignment.number] = str(lack)
                continue
            loaded = library.load(file, left_out, has_kernels=assignment.library == "numba")
            for part, exercise in provides.items():
                function = library.on_numpy(getattr(loaded, exercise))
                inventory.found[part] = Found(function, exercise, file.path, library)
    if lacks:
        modules = f"module{'s' if len(lacks) > 1 else ''} {listed(lacks)}"
        raise NotReady("\n".join([f"{subject} needs {modules} to pass first.", *lacks.values()]))
    if absent := needed - inventory.found.keys():
        raise NotReady(
            f"{subject} needs {listed(sorted(absent))}, from a module that is not out yet."
        )
    return inventory


def _providers(track: str, wanted: Set[str]) -> Iterator[tuple[Assignment, Track]]:
    """Each on the track, or in NumPy if it has no such track."""
    chosen, plain = Track(track), Track(NUMPY)
    for folder in paths.module_folders():
        module = course.read_module(folder)
        if module.provides.keys() & wanted:
            library = chosen if track in module.files else plain
            yield course.load(folder.name, library.name), library
