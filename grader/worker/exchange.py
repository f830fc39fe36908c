"""Turns the judge's arguments into the learner's values, and results back into messages."""

import mmap
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from grader.core import limits, values, wire
from grader.core.protocol import ARGUMENTS, PROGRESS, Order, Place, Swap
from grader.worker.backends import NumpyBackend
from grader.worker.channel import Channel

WIDEST_INTEGER = 128  # bits
ITEM_BYTES = 64


class Exchange:
    def __init__(self, backend: NumpyBackend, channel: Channel) -> None:
        self._backend, self._channel = backend, channel
        self._shared = mmap.mmap(ARGUMENTS, 0)
        os.close(ARGUMENTS)
        self._views: dict[int, np.ndarray] = {}
        self.objects: dict[int, Any] = {}
        self.result_bytes = 0  # roughly what the results take on the wire

    def show_progress(self, index: int) -> None:
        self._shared[PROGRESS] = index

    def arguments(self, order: Order) -> dict[str, Any]:
        own = order.given.copy()
        for name, place in order.placed.items():
            own[name] = self._backend.to_learner(self.view(place))
        for name, tree in order.packed.items():
            own[name] = values.unpack(tree, self._argument)
        return own

    def _argument(self, leaf: Any) -> Any:
        match leaf:
            case {"placed": place}:
                return self._backend.to_learner(self.view(place))
            case {"dtype": name}:
                return self._backend.to_learner(np.dtype(name).type)
            case {"object": number}:
                return self.objects[number]
            case {"function": number}:
                return self._judges_function(number)
        return self._backend.to_learner(leaf.copy())  # an array that such a function returned

    def view(self, place: Place) -> np.ndarray:
        """An array in the memory that is shared with the judge.

        Where the judge has refilled a place, this is the same array as before, as a real KV cache
        is. So a cache keyed on an array's identity goes stale every time, not just by chance.
        """
        offset, shape, name, strides = place
        view, dtype = self._views.get(offset), wire.dtype_named(name)
        if view is None or view.shape != shape or view.dtype != dtype or not view.flags.writeable:
            view = self._views[offset] = np.ndarray(shape, dtype, self._shared, offset, strides)
        return view

    def swap(self, swaps: list[Swap]) -> None:
        memory = self._shared
        for first, second, size in swaps:
            one, other = slice(first, first + size), slice(second, second + size)
            memory[one], memory[other] = memory[other], memory[one]

    def _judges_function(self, number: int) -> Callable[..., Any]:
        def supplied(*args: Any, **kwargs: Any) -> Any:
            self._channel.send({"function": number, "arguments": self.result((args, kwargs))})
            answer = self._channel.receive() or {"refused": "the grader has gone"}
            if "refused" in answer:
                raise ValueError(answer["refused"])
            return values.unpack(answer["returned"], self._argument)

        return supplied

    def result(self, value: Any) -> Any:
        """A tree for the wire, whose arrays are copies."""
        room = limits.RESULT_BYTES

        def leaf(item: Any) -> np.ndarray | wire.Message:
            nonlocal room
            array = self._backend.from_learner(item)
            if not isinstance(array, np.ndarray):
                return array
            if not wire.carries(array) or array.nbytes > room:
                return {"dtype": str(array.dtype), "shape": array.shape}
            room -= array.nbytes
            return array.copy()

        items = _weight(value, limits.RESULT_ITEMS, values.DEEPEST // 2)
        if items > limits.RESULT_ITEMS:
            return {"type": f"very large {type(value).__name__}"}
        tree = values.pack(value, leaf)
        self.result_bytes += limits.RESULT_BYTES - room + ITEM_BYTES * items
        return tree


def _weight(value: Any, most: int, depth: int) -> int:
    """Roughly how many items it holds. The count stops once it is past `most`."""
    if isinstance(value, (str, bytes)):
        return 1 + len(value) // 4
    if isinstance(value, int):
        return 1 if value.bit_length() <= WIDEST_INTEGER else most + 1
    if not isinstance(value, (list, tuple, dict)):
        return 1
    if not depth or len(value) > most:
        return most + 1
    if type(value) is list and values.is_flat(value, frozenset([int])):
        widest = max(map(int.bit_length, value), default=0)
        return 1 + len(value) if widest <= WIDEST_INTEGER else most + 1
    total = 1
    for item in value.items() if isinstance(value, dict) else value:
        if total > most:
            break
        total += _weight(item, most - total, depth - 1)
    return total
