"""Gets the file into a worker, and keeps what that showed."""

from collections.abc import Mapping
from dataclasses import replace

from grader.core import limits, wire
from grader.core.call import Call
from grader.core.exercise import Exercise
from grader.core.result import Diagnosis, Frame, Problem
from grader.core.submission import Listing
from grader.sandbox import incidents
from grader.sandbox.connection import Connection


class Loader:
    def __init__(
        self, connection: Connection, source: bytes, exercises: Mapping[str, Exercise], tries: int
    ) -> None:
        """`tries`: how often a time-out or a crash has to happen before it counts."""
        self._connection, self._source, self._exercises = connection, source, exercises
        self._tries = tries
        self._left_out: dict[int, Problem] = {}  # statements that hang or crash, by line
        self._lines: dict[str, int] = {}
        self.problem: Problem | None = None  # why nothing in the file can be called
        self.unreadable: Diagnosis | None = None
        self.failures: list[Problem] = []
        self.undefined: dict[str, Problem] = {}  # the names that those failures left out

    def load(self) -> None:
        """Into the connection's present worker, which has not seen the file yet."""
        losses = 0
        while problem := self._read() or self._run():
            if problem.may_be_chance:
                self._connection.close()
                if (losses := losses + 1) < self._tries:
                    continue
                if self._leave_out(problem):
                    losses = 0
                    continue
            self.problem = problem
            return

    def _leave_out(self, problem: Problem) -> bool:
        statement = problem.frames[0] if problem.frames else None
        if not statement or len(self._left_out) == limits.STATEMENTS_GIVEN_UP:
            return False
        is_new = statement.line not in self._left_out
        self._left_out[statement.line] = problem
        return is_new

    def _read(self) -> Problem | None:
        """None of the file has run yet, so this answer can be trusted."""
        self.unreadable = None
        if len(self._source) > limits.NOTEBOOK_BYTES:
            return incidents.unreadable("file-too-large")
        details = (self._source,)
        problem = self._connection.ask("read", details, limits.CALL_SECONDS, self._take_listing)
        if problem and problem.status == "timeout":  # a codec such as punycode can take hours
            problem = replace(incidents.unreadable("encoding"), may_be_chance=True)
        if problem and problem.cause and problem.cause.id in incidents.NO_MARK:
            self.unreadable = problem.cause
        return problem

    def _take_listing(self, message: wire.Message) -> Problem | None:
        if "raised" in message:
            return self._connection.exception(message, loading=True)
        if "unreadable" in message:
            return incidents.unreadable(message["unreadable"])
        lines = message["text"].tobytes().decode().split("\n")
        self._connection.listing = Listing(lines, message["cells"].tolist())
        return None

    def _run(self) -> Problem | None:
        wanted = [*self._exercises]
        for name, exercise in self._exercises.items():
            wanted += [f"{name}.{method}" for method in exercise.signatures if method]
        mib = min(len(self._source), limits.SOURCE_BYTES) / limits.MIB
        seconds = limits.CALL_SECONDS + limits.PARSING_SECONDS_PER_MIB * mib
        details = (list(self._left_out), wanted)
        return self._connection.ask("load", details, seconds, self._take_definitions)

    def _take_definitions(self, message: wire.Message) -> Problem | None:
        if "raised" in message:
            return self._connection.exception(message, loading=True)
        self._lines = {name[:80]: int(line) for name, line in message["lines"].items()}
        self.failures, self.undefined = [], {}
        for failure in message["failures"]:
            if error := failure["error"]:
                problem = self._connection.exception(error, loading=True)
            else:
                problem = replace(self._left_out[failure["line"]], may_be_chance=False)
            self.failures.append(problem)
            # A failure that merely follows from an earlier one is told as that one.
            root = self.undefined.get(error and error["undefined"], problem)
            self.undefined |= dict.fromkeys(map(str, failure["names"]), root)
        return None

    def definition(self, call: Call) -> Frame | None:
        name = f"{call.exercise.name}.{call.method}".removesuffix(".")
        line = self._lines.get(name)
        return self._connection.listing.frame(line, name) if line else None

    def why_missing(self, call: Call) -> Problem | None:
        exercise = call.exercise
        if exercise.name in self._lines:
            return None
        if exercise.name in self.undefined:
            return self.undefined[exercise.name]
        others = {name for name in self._lines if "." not in name} - self._exercises.keys()
        empty = not any(map(str.strip, self._connection.listing.lines))
        return incidents.missing(exercise, others, empty=empty)
