"""The learner's file, confined. Whatever it does, a call gives a Reply or a Problem."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from grader.core import limits, values, wire
from grader.core.call import Call
from grader.core.exercise import Exercise
from grader.core.learner import Expression, Learner, Recording, Reply
from grader.core.result import Frame, Problem
from grader.core.submission import Submission
from grader.core.text import one_line
from grader.sandbox import incidents
from grader.sandbox.connection import Connection
from grader.sandbox.launcher import Launcher
from grader.sandbox.lending import received
from grader.sandbox.loading import Loader
from grader.sandbox.meter import MemoryWatch, cpu_seconds

QUEUED_BYTES = 2**18  # of the arguments of a call; larger ones gain nothing by it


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
        self._exercises, self._tries = exercises, tries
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
        self._expected, self._answered = list(calls), {}

    def call(self, call: Call) -> Reply | Problem:
        outcome = self._answered.pop(call, None) or self._unavailable(call) or self._attempt(call)
        cause = outcome.cause if isinstance(outcome, Problem) else None
        self.causes[call] = cause.id if cause else ""
        return outcome

    def _attempt(self, call: Call) -> Reply | Problem:
        if call.measure == "memory":
            outcomes = {call: self._measuring_memory(call)}
        else:
            outcomes = self._make([call, *self._followers(call)])
        last, outcome = next(reversed(outcomes.items()))
        if isinstance(outcome, Problem):
            self._timeouts[last.exercise.name] += outcome.status == "timeout"
            if outcome.may_be_chance:
                self.close()  # what this call still holds would starve the other functions
        self._answered = outcomes
        return outcomes.pop(call)

    def _followers(self, call: Call) -> list[Call]:
        """The expected calls that go to the worker with this one. Sending each by itself would
        take longer than most calls do."""
        if call.measure or call not in self._expected:
            return []
        return list(takewhile(self._can_queue, self._expected[self._expected.index(call) + 1 :]))

    def _can_queue(self, call: Call) -> bool:
        is_small = sum(array.nbytes for array in call.arrays.values()) <= QUEUED_BYTES
        return is_small and not call.measure and not self._loader.why_missing(call)

    def record(self, call: Call) -> Recording | None:
        if self._unavailable(call):
            return None
        for one in (*call.history, call):
            order, _ = self._connection.worker.lender.order(one)
            outcome = self._connection.ask("record", order, limits.CALL_SECONDS, self._recording)
            if isinstance(outcome, Problem):
                return None
        return outcome if isinstance(outcome, Recording) else None

    def _unavailable(self, call: Call) -> Problem | None:
        if not self._connection.is_open and not self._loader.problem:
            self._loader.load()
        return self._loader.problem or self._loader.why_missing(call)

    def _make(self, calls: list[Call]) -> dict[Call, Reply | Problem]:
        """In a row, up to the first that fails or prints."""
        connection, worker = self._connection, self._connection.worker
        lent = {call: worker.lender.order(call, is_queued=call is not calls[0]) for call in calls}
        connection.queue("call", (order for order, _ in lent.values()))
        outcomes = {}
        for call, (_, loan) in lent.items():
            outcomes[call], worker.shared.latest = self._next_outcome(call), loan
            if connection.has_stopped:
                self._expected = []  # the others would be lent again and again
                break
        for one, outcome in outcomes.items():
            printed = connection.printed if one is call else ""
            if isinstance(outcome, Problem):
                outcomes[one] = replace(outcome, call=one, printed=printed)
            # A worker that was lost in a call has not swapped the arguments back.
            elif connection.is_open and ((changed := lent[one][1].changed()) or printed):
                changed = list(dict.fromkeys([*changed, *outcome.changed]))
                outcomes[one] = outcome._replace(changed=tuple(changed), printed=printed)
        return outcomes

    def _next_outcome(self, call: Call) -> Reply | Problem:
        pid = self._connection.worker.pid
        before = cpu_seconds(pid) if call.measure == "time" else None
        outcome = self._connection.next_answer(self._seconds(call), partial(self._reply, call))
        if before is None or isinstance(outcome, Problem) or (after := cpu_seconds(pid)) is None:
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
                if (
                    isinstance(outcome := self._make([earlier])[earlier], Problem)
                    and not outcome.raised
                ):
                    return outcome
        watch.forget_peak()
        if isinstance(reply := self._make([call])[call], Problem):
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

    def _recording(self, message: wire.Message) -> Recording | None:
        if "raised" in message:
            return None
        listing, count = self._connection.listing, len(message["expressions"])
        ran = {int(line): listing.frame(int(line), "") for line in message["lines"]}
        expressions = tuple(
            Expression(
                ran[int(line)],
                one_line(text, 100),
                tuple(array for array in arrays if isinstance(array, np.ndarray)),
                order,
                tuple(source for source in map(int, sources) if 0 <= source < count),
            )
            for order, (line, text, arrays, sources) in enumerate(message["expressions"])
        )
        operands = tuple(
            (one_line(text, 50), tuple(map(int, shape[:32]))) for text, shape in message["operands"]
        )
        results, failed_at = tuple(message["results"]), int(message["failed_at"])
        return Recording(expressions, tuple(ran.values()), results, failed_at, operands[:6])


def _amount(value: float) -> float:
    if not 0 <= value < 1e18:
        raise ValueError("not an amount")
    return value
