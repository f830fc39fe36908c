"""The oracle in a learner's place, with one known mistake or none. It needs no solution."""

from typing import Any

import numpy as np

from grader.core import values
from grader.core.call import Call
from grader.core.errors import GraderFault
from grader.core.learner import Learner, Reply
from grader.core.result import Problem
from grader.reference.answer import BROKEN
lazy from grader.reference.torch_side import Reference, Variant


class StandIn(Learner):
    def __init__(self, reference: Reference, variant: Variant | None = None) -> None:
        self._reference, self._variant = reference, variant

    def call(self, call: Call) -> Reply | Problem:
        if not call.exercise.has_oracle:
            return Problem("skip", "has no oracle", call=call)
        try:
            return Reply(as_declared(call, self._reference.compute(call, self._variant)))
        except GraderFault:
            raise
        except Exception as error:
            return Problem.of_exception(error, call, deliberate=not isinstance(error, BROKEN))


def as_declared(call: Call, result: Any) -> Any:
    """The oracle's result in the types that a learner has to return."""
    gives = call.signature.gives
    several = len(gives) > 1 and isinstance(result, tuple | list)
    outputs = [
        values.plain(value)
        if output.axes is None or value is None
        else np.asarray(value).astype(call.layout.dtypes[output.name])
        for output, value in zip(gives, result if several else [result], strict=False)
    ]
    return tuple(outputs) if several else outputs[0]
