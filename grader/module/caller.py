"""Makes a check's calls, and turns what happens into evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from grader.core import limits
from grader.core.call import Call
from grader.core.errors import BadDeclaration
from grader.core.exercise import Exercise
from grader.core.learner import Learner, Reply
from grader.core.result import Diagnosis, Distance, MemoryUse, Mismatch, Problem
from grader.core.text import listed
from grader.module import compare, form, rules
from grader.module.evidence import Evidence, Observation, is_idle
from grader.reference.answer import Answer
from grader.reference.cache import Oracle, OracleMissing

NO_ERROR = Distance(0, 0, 0)


class Refusal(NamedTuple):
    """An exception that the learner must raise elsewhere, but not here."""

    kind: type[Exception]
    but: str  # why not
    cause: Diagnosis | None


class CannotContinue(Exception):
    """Ends a check early, with the problem already recorded."""


class Question(NamedTuple):
    """A call whose result is held against the oracle's."""

    call: Call
    atol: float
    mib: float | None = None  # the memory that it may hold, if that is measured


@dataclass(eq=False, repr=False)
class Session:
    """What the checks of one grading share."""

    exercises: Mapping[str, Exercise]
    learner: Learner
    oracle: Oracle
    least_atol: Mapping[str, float]  # by function, for a track with coarser kernels
    times_loops: bool  # whether the track is one whose speed on tiny rows is known
    shows_speed: bool = False
    meddling: list[tuple[Call, Reply]] = field(default_factory=list)  # calls with side effects
    notes: list[str] = field(default_factory=list)


def exercise_named(exercises: Mapping[str, Exercise], name: str) -> Exercise:
    if name not in exercises:
        raise BadDeclaration(f"a check calls {name}, but the module has {listed(exercises)}")
    return exercises[name]


class Caller:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.evidence = Evidence()
        self.reply: Reply | None = None  # to the latest call
        self._latest: Call | None = None
        self._waiting = False
        self._objection: Problem | None = None  # of a lent function, during the latest call

    def result(self, call: Call, refusal: Refusal | None = None) -> list[Any]:
        """The outputs, known to be well formed."""
        if isinstance(outcome := self._outcome(call), Problem):
            raised = outcome.raised
            if refusal and raised and raised.deliberate and refusal.kind.__name__ in raised.kinds:
                message = f"{outcome.message}\n{refusal.but}"
                outcome = replace(outcome, message=message, cause=refusal.cause)
            raise self.stop(outcome)
        if call.exercise.has_oracle and not call.objects:
            idle, name = self.evidence.idle, call.exercise.name
            arrays = [one for one in outcome if isinstance(one, np.ndarray)]
            idle[name] = call if idle.get(name, call) and is_idle(call, arrays) else None
        return outcome

    def put(self, question: Question) -> None:
        problem = self.consult_oracle(question.call, question.atol).problem
        if question.mib is not None and self.reply and not problem:
            use = MemoryUse((self.reply.measured or 0) / limits.MIB, question.mib)
            self.evidence.memory.append(use)
            if problem := rules.too_much_memory(use):
                self.fail(problem)

    def consult_oracle(self, call: Call, atol: float, expected: str = "") -> Observation:
        outcome = self._outcome(call)
        try:
            answer = self.session.oracle.answer(call, expected)
        except OracleMissing as missing:
            if isinstance(outcome, Problem) and not expected:
                raise self.stop(outcome) from None
            raise self.stop(Problem("skip", str(missing))) from None
        return self._observe(call, answer, atol, outcome)

    def hold_to(self, call: Call, answer: Answer, atol: float) -> Observation:
        return self._observe(call, answer, atol, self._outcome(call))

    def compare(self, pairs: list[Mismatch]) -> tuple[Distance, Problem | None]:
        worst, wrong = NO_ERROR, []
        if gaps := [compare.widest_gap(pair.got, pair.expected) for pair in pairs]:
            widest = pairs[gaps.index(max(gaps))]
            worst = compare.distance(max(gaps), widest.expected, widest.atol)
            wrong = [pair for pair, gap in zip(pairs, gaps, strict=True) if gap > pair.atol]
        self.evidence.errors.append(worst)
        if not wrong:
            return worst, None
        message = "\n".join(map(compare.describe, wrong))
        problem = Problem("fail", message, wrong_values=True, mismatches=tuple(wrong))
        return worst, self.evidence.add(self._at_latest(problem), worst.share_of_bound)

    def tolerance(self, atol: float) -> float:
        if atol == 0 or not self.session.least_atol:  # what is exact stays exact on every track
            return max(0, atol)
        return max(atol, *(self.session.least_atol.get(f, 0) for f in self.evidence.functions), 0)

    def fail(self, problem: Problem) -> Problem:
        return self.evidence.add(self._at_latest(problem))

    def object_to(self, problem: Problem) -> CannotContinue:
        """From inside a lent function, the problem waits for the learner's line."""
        if self._waiting:
            self._objection = self._objection or problem
        else:
            self.fail(problem)
        return CannotContinue(problem.message)

    def stop(self, problem: Problem) -> CannotContinue:
        self.evidence.add(problem)
        return CannotContinue()

    def _outcome(self, call: Call) -> list[Any] | Problem:
        reply = self._ask(call)
        if isinstance(reply, Problem):
            # After a plain exception, further calls are cheap and add to the evidence.
            if reply.cause or reply.status != "error":
                raise self.stop(reply)
            return reply
        if reply.overwritten or not call.exercise.changes.issuperset(reply.changed):
            self.session.meddling.append((call, reply))
        try:
            outputs = form.outputs_of(call, reply.value)
        except form.Malformed as malformed:
            return self._at_latest(malformed.problem)
        if note := call.exercise.float64_note:
            for output, value in zip(call.signature.gives, outputs, strict=True):
                if isinstance(value, np.ndarray) and form.is_excused(call, output, value.dtype):
                    self.session.notes.append(note)
        return outputs

    def _ask(self, call: Call) -> Reply | Problem:
        if self._waiting:
            raise BadDeclaration("a function that is passed to the learner cannot call the learner")
        self.evidence.functions.add(call.exercise.name)
        self._latest, self._waiting = call, True
        try:
            reply = self.session.learner.call(call)
        finally:
            self._waiting = False
        self.reply = reply if isinstance(reply, Reply) else None
        self.evidence.printed = self.evidence.printed or reply.printed
        if objection := self._objection:
            frames = reply.frames if isinstance(reply, Problem) else ()
            raise self.stop(replace(objection, call=call, frames=frames, printed=reply.printed))
        return reply

    def _observe(
        self, call: Call, answer: Answer, atol: float, outcome: list[Any] | Problem
    ) -> Observation:
        atol, error = self.tolerance(atol), None
        if isinstance(outcome, Problem):
            as_expected = outcome.raised is not None and answer.raised in outcome.raised.kinds
            if answer.raised and outcome.raised:
                due = f"Here it must raise {answer.raised}."
                outcome = replace(outcome, message=f"{outcome.message}\n{due}")
            outputs, problem = None, None if as_expected else self.evidence.add(outcome)
        elif difference := compare.difference_in_form(call, outcome, answer):
            outputs, problem = outcome, self.fail(Problem("fail", difference, wrong_values=True))
        else:
            outputs = outcome
            error, problem = self.compare(compare.pairs(call, outputs, answer, atol))
        observation = Observation(call, answer, atol, outputs, error, problem)
        self.evidence.observations.append(observation)
        if problem and call.objects:  # from here on, its state is not the oracle's
            raise CannotContinue
        return observation

    def _at_latest(self, problem: Problem) -> Problem:
        return replace(problem, call=self._latest, printed=self.reply.printed if self.reply else "")
