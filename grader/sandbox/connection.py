"""Asks workers about one file. Whatever the file does, the answer is a value or a Problem."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from grader.core import wire
from grader.core.protocol import FILE_NAME
from grader.core.result import Frame, Problem, Raised
from grader.core.submission import Listing
from grader.core.text import harmless, one_line
from grader.sandbox import incidents
from grader.sandbox.launcher import Launcher
from grader.sandbox.meter import WorkerLost
from grader.sandbox.process import WorkerProcess
from grader.worker.libraries import BACKENDS

type Interpreter[T] = Callable[[wire.Message], T | Problem]

FRAMES_SHOWN = 5
# The learner's code can put anything in a message, and that is never our fault.
NONSENSE = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


class Connection:
    def __init__(self, launcher: Launcher, path: str, printed_bytes: int) -> None:
        self._launcher, self._path, self._printed_bytes = launcher, path, printed_bytes
        self.backend = BACKENDS[launcher.library]
        self._worker: WorkerProcess | None = None
        self.listing = Listing()
        self.printed = ""  # during the last request
        self.seconds_used = 0.0

    @property
    def is_open(self) -> bool:
        return self._worker is not None

    @property
    def worker(self) -> WorkerProcess:
        """A new one, if the last was lost."""
        self._worker = self._worker or WorkerProcess(self._launcher, self._printed_bytes)
        return self._worker

    def close(self) -> int:
        """Returns the most memory that the worker ever held."""
        worker, self._worker = self._worker, None
        return worker.stop().peak_bytes if worker else 0

    def ask[T](
        self, action: str, details: tuple[Any, ...], seconds: float, interpret: Interpreter[T]
    ) -> T | Problem:
        """`action` names a method of the worker, and `details` are its arguments."""
        return self.ask_in_a_row(action, [details], seconds, [interpret])[0]

    def ask_in_a_row[T](
        self,
        action: str,
        series: Sequence[tuple[Any, ...]],
        seconds: float,
        interpreters: Sequence[Interpreter[T]],
    ) -> dict[int, T | Problem]:
        """By their place in the series. The worker answers the first few; if it is lost, only the
        one that it was busy with has an outcome. Any prints are from the last one."""

        def interpret(message: wire.Message) -> dict[int, T | Problem]:
            if not 0 < len(replies := message["replies"]) <= len(series):
                raise ValueError("not what was asked")
            return {index: interpreters[index](reply) for index, reply in enumerate(replies)}

        worker = self.worker
        try:
            message = worker.ask((action, [*map(tuple, series)], self._printed_bytes), seconds)
            while "function" in message or "paused" in message:
                message = worker.go_on(self._distrusting(self._serve, message))
            outcomes = self._distrusting(interpret, message)
        except WorkerLost as lost:
            self._worker = None
            problem = incidents.lost(lost, self._launcher.memory_bytes)
            index = min(worker.shared.progress, len(series) - 1)
            outcomes = {index: replace(problem, frames=self._frames(lost.frames))}
        self.seconds_used += worker.meter.used
        self.printed = self._as_text(worker.printed) if worker.printed else ""
        return outcomes

    def _serve(self, message: wire.Message) -> wire.Message:
        if "function" in message:
            return self.worker.lender.run_function(message)
        self.worker.meter.is_paused = self.backend.compiles and message["paused"] is True
        return {}

    def _distrusting[T](self, read: Callable[[wire.Message], T], message: wire.Message) -> T:
        try:
            return read(message)
        except NONSENSE:
            self.close()
            raise WorkerLost("garbage") from None

    def exception(self, message: wire.Message, *, loading: bool = False) -> Problem:
        kinds = tuple(one_line(str(kind), 60) for kind in message["raised"][:20])
        raised = Raised(kinds, one_line(str(message["text"]), 400), message["deliberate"] is True)
        allowed = self.backend.label
        problem = incidents.raised(raised, allowed, self._launcher.memory_bytes, loading=loading)
        return replace(problem, frames=self._frames(message["frames"]))

    def _frames(self, places: tuple[tuple[int, str], ...]) -> tuple[Frame, ...]:
        """The outermost and the innermost few, each once: a runaway recursion repeats itself."""
        frames = list(dict.fromkeys(self.listing.frame(int(n), str(name)) for n, name in places))
        del frames[1 : 1 - FRAMES_SHOWN]
        return tuple(frames)

    def _as_text(self, printed: bytes) -> str:
        """Warnings cite the name under which the worker runs every file."""
        text = re.sub(
            rf"{re.escape(FILE_NAME)}:(\d{{1,9}})",
            lambda cited: self.listing.frame(int(cited[1]), "").place(self._path),
            printed.decode(errors="replace"),
        )
        cut = len(printed) > self._printed_bytes
        return harmless(text, len(text) - cut)
