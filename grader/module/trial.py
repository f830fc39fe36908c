"""The `t` that a check receives. docs/authoring.md lists what it can do."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from grader.core.call import Call, Measure
from grader.core.errors import BadDeclaration
from grader.core.learner import Reply
from grader.core.protocol import CONSTRUCTOR
from grader.core.result import Diagnosis, Mismatch, Problem
from grader.core.signature import as_returned
from grader.core.values import Handle
from grader.module import compare, rules
from grader.module.caller import Caller, Question, Refusal, exercise_named
from grader.module.inputs import Inputs
from grader.module.objects import Method, Proxy, as_argument
from grader.reference.answer import Answer

Target = str | Method  # a function's name, or a method of an object from `new`


class Trial(Inputs):
    def __init__(self, caller: Caller, seed: int, check: str) -> None:
        super().__init__(seed, check)
        self._caller, self._check = caller, check
        self._history: tuple[Call, ...] = ()
        self._calls = 0

    def matches_oracle(self, target: Target, /, *args: Any, atol: float, **kwargs: Any) -> None:
        """Makes the call, and compares each output with the oracle's."""
        self._caller.put(Question(for_oracle(self._prepare(target, args, kwargs)), atol))

    def call(self, target: Target, /, *args: Any, **kwargs: Any) -> Any:
        """The result, whose type, shape and dtype are known to be as declared."""
        return as_returned(self._caller.result(self._prepare(target, args, kwargs)))

    def plan(self, target: Target, /, *args: Any, **kwargs: Any) -> Call:
        """A call that is not made yet, for `results`."""
        return self._prepare(target, args, kwargs)

    def results(self, planned: Iterable[Call]) -> list[Any]:
        """What `call` would give for each in turn, in a fraction of the time."""
        self._caller.session.learner.expect(calls := list(planned))
        return [as_returned(self._caller.result(call)) for call in calls]

    def accepts(
        self,
        kind: type[Exception],
        but: str,
        cause: Diagnosis | None,
        target: Target,
        /,
        *args: Any,
    ) -> Any:
        """Like `call`. If the learner refuses it by raising `kind`, `but` says why it is legal."""
        call = self._prepare(target, args, {})
        return as_returned(self._caller.result(call, Refusal(kind, but, cause)))

    def new(self, name: str, /, *args: Any, **kwargs: Any) -> Proxy:
        """An object of the learner's class. The check ends where it first goes wrong."""
        if not (constructor := self._constructor(name)):
            raise BadDeclaration(f"t.new needs a class, but {name} declares no methods")
        self.call(constructor, *args, **kwargs)
        return Proxy(constructor.exercise, constructor.handle, self.call)

    def raises(self, kind: type[Exception], target: Target, /, *args: Any, **kwargs: Any) -> None:
        """The name of a class stands for its constructor."""
        constructor = self._constructor(target) if isinstance(target, str) else None
        call = self._prepare(constructor or target, args, kwargs)
        if call.exercise.has_oracle:
            self._caller.consult_oracle(for_oracle(call), 0, kind.__name__)
        else:
            self._caller.hold_to(call, Answer([], kind.__name__), 0)

    def close(self, got: np.ndarray, expected: Any, claim: str, *, atol: float) -> None:
        """`claim` says what is being compared, as in "each row's sum"."""
        expected = np.broadcast_to(expected, got.shape)
        self._caller.compare([Mismatch(claim, (), got, expected, self._caller.tolerance(atol))])

    def differs(self, one: np.ndarray, other: np.ndarray, claim: str, *, by: float) -> None:
        movement = compare.distance(compare.widest_gap(one, other), other, by)
        self._caller.evidence.movements.append(movement)
        if np.isnan(one).any() or np.isnan(other).any():
            self._caller.fail(Problem("fail", f"{claim}: the result holds NaN"))
        elif movement.max_abs <= by:
            message = f"{claim}: changed by {movement.max_abs:.2g}, expected over {by:g}"
            self._caller.fail(Problem("fail", message))

    def require(self, holds: object, otherwise: str, cause: Diagnosis | None = None) -> None:
        """An invariant. If it does not hold, the check ends, and `otherwise` says what was seen."""
        self._caller.evidence.has_invariants = True
        if not holds:
            raise self._caller.object_to(Problem("fail", otherwise, cause))

    def fits_in_memory(
        self, target: Target, /, *args: Any, mib: float, atol: float, **kwargs: Any
    ) -> None:
        """Like `matches_oracle`, and the call may hold `mib` beside its arguments and result."""
        call = for_oracle(self._prepare(target, args, kwargs, "memory"))
        self._caller.put(Question(call, atol, mib))

    @property
    def shows_speed(self) -> bool:
        """False for an official mark, where nobody would read it."""
        return self._caller.session.shows_speed

    def seconds(self, target: Target, /, *args: Any, **kwargs: Any) -> float:
        """The best time of a few calls, as the worker tells it: for a `note`, never for points."""
        self._caller.result(self._prepare(target, args, kwargs, "speed"))
        return (self._caller.reply and self._caller.reply.measured) or math.inf

    def note(self, text: str) -> None:
        self._caller.session.notes.append(text)

    def has_no_loop(self, name: str, arguments: Callable[..., tuple[Any, ...]]) -> None:
        """`arguments(*leading)` gives the function's arguments for those leading axes."""
        announced: dict[rules.Leading, Call] = {}

        def prepare(leading: rules.Leading, what: Measure) -> Call:
            return self._prepare(name, arguments(*leading), {}, what)

        def announce(shapes: Iterable[rules.Leading]) -> None:
            announced.update((leading, prepare(leading, "steps")) for leading in shapes)
            self._caller.session.learner.expect([*announced.values()])

        def measure(leading: rules.Leading, what: Measure) -> Reply:
            call = announced.pop(leading) if leading in announced else prepare(leading, what)
            self._caller.result(call)
            return self._caller.reply or Reply(None)

        timed = self._caller.session.times_loops and rules.has_tiny_rows(arguments)
        if problem := rules.python_loop(name, measure, announce, timed=timed):
            self._caller.fail(problem)

    def had_no_side_effects(self, *names: str) -> None:
        """Fails if any call so far, in any check, changed an argument or an earlier result.

        Only this check loses points for it, or one `*=` would cost a function all its marks.
        """
        seen = [one for one in self._caller.session.meddling if one[0].exercise.name in names]
        if seen:
            call, reply = max(seen, key=lambda one: one[0].origin[0] == self._check)
            self._caller.evidence.repeats_alone = call.origin[0] == self._check
            self._caller.evidence.add(rules.side_effect(call, reply))

    def _constructor(self, name: str) -> Method | None:
        exercise = exercise_named(self._caller.session.exercises, name)
        handle = Handle(name, self._calls + 1)
        return Method(exercise, handle, CONSTRUCTOR, self.call) if exercise.methods else None

    def _prepare(
        self, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any], measure: Measure = ""
    ) -> Call:
        if isinstance(target, Method):
            exercise, method, handle = target.exercise, target.name, target.handle
        else:
            exercise = exercise_named(self._caller.session.exercises, target)
            method, handle = "", None
            if exercise.methods:
                raise BadDeclaration(f"{target} is a class: make an object of it with t.new")
        on_objects = handle or any(isinstance(arg, Proxy) for arg in (*args, *kwargs.values()))
        call = Call(
            exercise,
            tuple(map(as_argument, args)),
            {name: as_argument(arg) for name, arg in kwargs.items()},
            method,
            handle,
            self._history if on_objects else (),
            measure,
            (self._check, self._calls),
        )
        self._calls += 1
        if on_objects:
            self._history += (_frozen(call),)
        return call


def for_oracle(call: Call) -> Call:
    if not call.exercise.has_oracle:
        raise BadDeclaration(f"{call.exercise.name} has no oracle; judge it with t.require")
    return _frozen(call)


def _frozen(call: Call) -> Call:
    """The call is kept, as evidence and to be made again."""
    for array in call.arrays.values():
        array.flags.writeable = False
    return call
