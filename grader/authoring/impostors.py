"""Stand-ins that do no work, or do it with side effects. A sound module fails them all."""

from typing import Any

import numpy as np

from grader.core.call import Call
from grader.core.learner import Learner, Reply
from grader.core.result import Problem
from grader.core.signature import Output, as_returned

EMPTY = {"bool": False, "int": 0, "float": 0.0, "str": "", "bytes": b"", "list": [], "dict": {}}


class Zeros(Learner):
    description = "zeros"

    def call(self, call: Call) -> Reply | Problem:
        outputs = [
            EMPTY.get(output.type) if output.axes is None else self._array(call, output)
            for output in call.signature.gives
        ]
        return Reply(as_returned(outputs))

    def _array(self, call: Call, output: Output) -> np.ndarray:
        shape = tuple(1 if size is None else size for size in call.layout.shapes[output.name])
        return np.asarray(self.numbers(call, shape)).astype(call.layout.dtypes[output.name])

    def numbers(self, call: Call, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape)


class Echo(Zeros):
    description = "the input"

    def numbers(self, call: Call, shape: tuple[int, ...]) -> Any:
        return next((one for one in call.arrays.values() if one.shape == shape), np.zeros(shape))


class Noise(Zeros):
    description = "noise"

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def numbers(self, call: Call, shape: tuple[int, ...]) -> Any:
        return self._rng.uniform(0, 5, shape)


class Meddler(Learner):
    """Answers as another does, except that one exercise overwrites its earlier results."""

    def __init__(self, honest: Learner, exercise: str) -> None:
        self._honest, self._exercise = honest, exercise

    def call(self, call: Call) -> Reply | Problem:
        reply = self._honest.call(call)
        if isinstance(reply, Reply) and call.exercise.name == self._exercise:
            return reply._replace(overwritten=(self._exercise,))
        return reply
