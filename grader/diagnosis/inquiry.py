"""The further questions that a diagnosis may put to the learner's code, once the marks are in."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from grader.core.call import Call
from grader.core.result import CheckResult
from grader.module.caller import Caller, CannotContinue, Session
from grader.module.declaration import Check
from grader.module.evidence import Evidence, Observation
from grader.reference.answer import Answer


@dataclass(eq=False, repr=False)
class Row:
    check: Check
    evidence: Evidence
    result: CheckResult


class Inquiry(NamedTuple):
    session: Session
    track: str
    ladders: Mapping[str, Sequence[Check]]
    run_example: Callable[[Check], Evidence]

    def examples(self, function: str) -> list[Evidence]:
        return list(map(self.run_example, self.ladders.get(function, ())))

    def is_example(self, one: Observation) -> bool:
        ladder = self.ladders.get(one.call.exercise.name, ())
        return any(example.id == one.call.origin[0] for example in ladder)

    def is_right(self, like: Observation, given: dict[str, Any], expected: list[Any]) -> bool:
        """Whether a variation of an observed call gives these outputs. It needs no oracle."""
        positional = len(like.call.args)
        items = list((like.call.named | given).items())
        args = tuple(value for _, value in items[:positional])
        call = Call(like.call.exercise, args, dict(items[positional:]))
        with suppress(CannotContinue):
            return not Caller(self.session).hold_to(call, Answer(expected), like.atol).problem
        return False
