"""The learner's file, confined. Whatever it does, a call gives a Reply or a Problem."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile

import numpy as np

from grader.core import limits, values, wire
from grader.core.call import Call
from grader.core.exercise import Exercise
from grader.core.learner import Learner, Recording, Reply
from grader.core.result import Frame, Problem
from grader.core.submission import Submission
from grader.core.text import one_line
from grader.sandbox import incidents
from grader.sandbox.connection import Connection
from grader.sandbox.launcher import Launcher
from grader.sandbox.lending import received
from grader.sandbox.loading import Loader
from grader.sandbox.meter import MemoryWatch, cpu_seconds
from grader.sandbox.recording import read_recording

LONGEST_SERIES = 64
SMALL_CALL_BYTES = 2**18


class SandboxedLearner(Learner):
    """One worker serves all calls, so that stale caches show. It is replaced when it is lost."""

    def __init__(
        self,
        launcher: Launcher,
        submission: Submission,
        exercises: Mapping[str, Exercise],
        *,
        tries: int = 1,
        printed_bytes: int = limits.PRINTED_BYTES,
    ) -> None:
        """`tries`: how often a time-out or a crash has to happen before it counts."""
        self._launcher, self._exercises, self._tries = launcher, exercises, tries
        self._timeouts = Counter[str]()
        self._expected: list[Call] = []
        self._answered: dict[Call, Reply | Problem] = {}  # before the check has asked
        self.causes: dict[Call, str] = {}  # in order, each with the id of what stopped it, or ""
        self._connection = Connection(launcher, one_line(submission.path), printed_bytes)
        self._loader = Loader(self._connection, submission.source, exercises, tries)
        greeting = self._connection.worker.greeting
        self.sandbox, self.device = greeting["sandbox"], greeting["device"]
        self._loader.load()
        self.listing = self._connection.listing
        self.unreadable = self._loader.unreadable
        self.remarks = tuple(dict.fromkeys(self._loader.failures))

    def close(self) -> None:
        self._connection.close()

    def definition(self, call: Call) -> Frame | None:
        return self._loader.definition(call)

    def expect(self, calls: Sequence[Call]) -> None:
        self._expected, self._answered = [*takewhile(_may_go_in_a_series, calls)], {}

    def meanwhile(self, chores: Iterator[object]) -> None:
        self._launcher.chores = chain(self._launcher.chores, chores)

    def call(self, call: Call) -> Reply | Problem:
        while call not in self._answered:  # twice, if the worker is lost in a later call
            self._answered |= self._attempt(call)
        outcome = self._answered.pop(call)
        self.causes[call] = ""
        if isinstance(outcome, Problem):
            self._take_note_of(call, outcome)  # only now, or it would bear on the calls before it
        return outcome

    def _take_note_of(self, call: Call, problem: Problem) -> None:
        self.causes[call] = problem.cause.id if problem.cause else ""
        self._timeouts[call.exercise.name] += problem.status == "timeout"
        if problem.may_be_chance:
            self.close()  # what this call still holds would starve the other functions

    def _attempt(self, call: Call) -> dict[Call, Reply | Problem]:
        if problem := self._unavailable(call):
            return {call: problem}
        if call.measure == "memory":
            return {call: self._measuring_memory(call)}
        if call.measure == "time":
            return {call: self._measuring_time(call)}
        return self._make_series(self._series_from(call))

    def _series_from(self, call: Call) -> list[Call]:
        """With the small calls that come next, since a round trip takes longer than they do."""
        if call not in self._expected:
            return [call]
        coming = self._expected[self._expected.index(call) :][:LONGEST_SERIES]
        return [*takewhile(lambda one: one.exercise is call.exercise, coming)]

    def record(self, call: Call) -> Recording | None:
        if self._unavailable(call):
            return None
        read = partial(read_recording, self._connection.listing)
        for one in (*call.history, call):
            order, _ = self._connection.worker.lender.order(one)
            outcome = self._connection.ask("record", order, limits.CALL_SECONDS, read)
            if isinstance(outcome, Problem):
                return None
        return outcome if isinstance(outcome, Recording) else None

    def _unavailable(self, call: Call) -> Problem | None:
        if not self._connection.is_open and not self._loader.problem:
            self._loader.load()
        return self._loader.problem or self._loader.why_missing(call)

    def _make(self, call: Call) -> Reply | Problem:
        return self._make_series([call])[call]

    def _make_series(self, calls: list[Call]) -> dict[Call, Reply | Problem]:
        connection, worker = self._connection, self._connection.worker
        lent = [worker.lender.order(call, is_queued=call is not calls[0]) for call in calls]
        orders, loans = zip(*lent, strict=True)
        replies = [partial(self._reply, call) for call in calls]
        answers = connection.ask_in_a_row("call", orders, self._seconds(calls[0]), replies)
        outcomes, last = {}, max(answers)
        if len(answers) < len(calls):
            worker.shared.go_on_from(loans[last])
            self._expected = []  # the others go singly, or they would be lent over and over
        for index, outcome in answers.items():
            printed = connection.printed if index == last else ""
            if isinstance(outcome, Problem):
                outcome = replace(outcome, call=calls[index], printed=printed)
            elif (changed := loans[index].changed()) or printed:
                changed = list(dict.fromkeys([*changed, *outcome.changed]))
                outcome = outcome._replace(changed=tuple(changed), printed=printed)
            outcomes[calls[index]] = outcome
        if calls[0] not in outcomes and any(call.objects for call in calls):  # lost with the worker
            return {calls[0]: outcomes[calls[last]]}
        return outcomes

    def _measuring_time(self, call: Call) -> Reply | Problem:
        pid = self._connection.worker.pid
        before = cpu_seconds(pid)
        outcome = self._make(call)
        after = cpu_seconds(pid)
        if isinstance(outcome, Problem) or before is None or after is None:
            return outcome
        return outcome._replace(measured=after - before)

    def _measuring_memory(self, call: Call) -> Reply | Problem:
        """In a new worker, watched from before it sees the file, so that a buffer made at import
        counts. A compiler's memory must not count, so there the worker that has compiled serves."""
        if not self._connection.backend.compiles:
            self.close()
        is_new = not self._connection.is_open
        worker = self._connection.worker
        watch, arguments_before = MemoryWatch(worker.pid), worker.shared.used
        if is_new:
            self._loader.load()
            if self._loader.problem or self._connection.worker is not worker:
                return self._loader.problem or incidents.WORKER_REPLACED
            for earlier in call.history:
                if isinstance(outcome := self._make(earlier), Problem) and not outcome.raised:
                    return outcome
        watch.forget_peak()
        if isinstance(reply := self._make(call), Problem):
            return reply
        if (peak := watch.peak()) is None:
            peak = watch.beyond_start(self._connection.close())
        arrays = (leaf for leaf in values.leaves(reply.value) if isinstance(leaf, np.ndarray))
        results = 2 * sum(array.nbytes for array in arrays)  # the worker sends a copy
        arguments = worker.shared.used - arguments_before
        return reply._replace(measured=max(0, peak - arguments - results))

    def _seconds(self, call: Call) -> float:
        hurried = (
            call.exercise.stepping_stone
            or self._timeouts.get(call.exercise.name, 0) >= self._tries
            or self._connection.seconds_used > limits.FILE_SECONDS
        )
        return limits.SHORT_CALL_SECONDS if hurried else limits.CALL_SECONDS

    def _reply(self, call: Call, message: wire.Message) -> Reply | Problem:
        if "raised" in message:
            problem = self._connection.exception(message)
            if root := self._loader.undefined.get(message["undefined"]):
                return incidents.left_undefined(root, problem)
            return problem
        if "parameters" in message:
            return incidents.changed_signature(call.signature, str(message["parameters"]))
        return Reply(
            received(message["value"]),
            changed=tuple(name for name in message["reshaped"] if name in call.named),
            overwritten=tuple(name for name in message["overwritten"] if name in self._exercises),
            measured=_amount(message["measured"]) if call.measure in ("steps", "speed") else None,
        )


def _may_go_in_a_series(call: Call) -> bool:
    """What a lent function objects to has to be held against its own call."""
    is_small = sum(array.nbytes for array in call.arrays.values()) <= SMALL_CALL_BYTES
    lends = any(callable(one) and not isinstance(one, type) for one in call.named.values())
    return is_small and not lends and call.measure in ("", "steps")


def _amount(value: float) -> float:
    if not 0 <= value < 1e18:
        raise ValueError("not an amount")
    return value
