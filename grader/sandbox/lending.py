"""A call as a request for a worker, and what comes back as values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from grader.core import values, wire
from grader.core.call import Call
from grader.core.errors import BadDeclaration, GraderFault
from grader.core.protocol import Order
from grader.core.text import listed, one_line
from grader.core.values import Handle, Unsent
from grader.sandbox.arguments import Loan, SharedArguments


class Lender:
    """Arrays go into shared memory. Functions stay here, and the worker asks to have them run."""

    def __init__(self, shared: SharedArguments) -> None:
        self._shared = shared
        self._functions: list[Callable[..., Any]] = []

    def order(self, call: Call, *, is_queued: bool = False) -> tuple[Order, Loan]:
        loan = self._shared.begin_call(is_queued=is_queued)
        on_objects = bool(call.objects)
        given, placed, packed = dict.fromkeys(call.named), {}, {}
        for name, value in call.named.items():
            if type(value) in values.ATOMS:
                given[name] = value
            elif isinstance(value, np.ndarray) and wire.carries(value):
                # An object may keep what it is given, so that is never refilled.
                placed[name] = self._shared.place(name, value, refill=not on_objects)
            else:
                packed[name] = values.pack(value, partial(self._lend, name))
        order = Order(
            name=call.exercise.name,
            method=call.method,
            target=call.target.number if call.target else 0,
            on_objects=on_objects,
            given=given,
            placed=placed,
            packed=packed,
            swaps=loan.swaps,
            positional=len(call.args),
            measure=call.measure,
        )
        return order, loan

    def _lend(self, parameter: str | None, leaf: Any) -> Any:
        """Without a parameter, an array travels in the message itself."""
        match leaf:
            case np.ndarray() if wire.carries(leaf):
                if not parameter:
                    return leaf
                return {"placed": self._shared.place(parameter, leaf, refill=False)}
            case np.generic():
                return leaf.item()
            case type() if issubclass(leaf, np.generic):
                return {"dtype": leaf.__name__}
            case Handle():
                return {"object": leaf.number}
            case _ if callable(leaf):
                self._functions.append(leaf)
                return {"function": len(self._functions) - 1}
        what = f"an array of {leaf.dtype}" if isinstance(leaf, np.ndarray) else type(leaf).__name__
        raise BadDeclaration(
            f"a check passes {what}, which cannot reach the learner. Pass arrays of "
            f"{listed(wire.DTYPES)}; numbers, text, bytes or None; lists, tuples, dicts or "
            "SimpleNamespaces of those; functions; or objects from t.new"
        )

    def run_function(self, message: wire.Message) -> wire.Message:
        """What a lent function rejects becomes an exception on the learner's line."""
        function = self._functions[message["function"]]
        try:
            args, kwargs = received(message["arguments"])
            returned = function(*args, **kwargs)
        except GraderFault:
            raise
        except Exception as error:
            return {"refused": one_line(str(error), 400)}
        return {"returned": values.pack(returned, partial(self._lend, None))}


def received(tree: Any) -> Any:
    return values.unpack(tree, _received_leaf)


def _received_leaf(leaf: Any) -> np.ndarray | Unsent:
    if isinstance(leaf, np.ndarray):
        return leaf
    kind, dtype = (one_line(leaf.get(key, ""), 60) for key in ("type", "dtype"))
    return Unsent(kind, dtype, tuple(map(int, leaf.get("shape", ())[:32])))
