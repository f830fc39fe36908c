"""Loads the learner's file, then answers calls.

Nothing here is trusted once that file has run, since it can rewrite all of it. It sees arguments
and returns values; expected values, the seed and the score stay with the judge.
"""

import io
import timeit
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import redirect_stdout
from copy import deepcopy
from typing import Any

import numpy as np

from grader.core import values, wire
from grader.core.protocol import CONSTRUCTOR, Order
from grader.worker import errors
from grader.worker.backends import DryRun, NumpyBackend
from grader.worker.channel import Channel
from grader.worker.exchange import Exchange
from grader.worker.imports import ImportRule
from grader.worker.loops import StepCounter
from grader.worker.program import Failure, Program
from grader.worker.recorder import NOTE, Recorder
from grader.worker.source import Cell, Unreadable, read_cells

RESULTS_WATCHED = 4
FAILURES_TOLD = 20
LARGEST_UNCOMPILED = 5000  # numbers in the arguments


class Worker:
    def __init__(self, backend: NumpyBackend, channel: Channel) -> None:
        self._backend = backend
        self.exchange = Exchange(backend, channel)
        self._rule = ImportRule(backend.allowed, backend.banned)
        backend.report_compiling(channel.pause_clock)
        self._cells: list[Cell] = []
        self._left_out: list[int] = []
        self._program = Program(self._rule)
        self._recording: tuple[Recorder, Program] | None = None
        self._dry_run: DryRun | None = None
        self._earlier: deque[tuple[str, Any, np.ndarray]] = deque(maxlen=RESULTS_WATCHED)

    def answer(self, action: str, details: tuple[Any, ...]) -> wire.Message:
        self._rule.violation = None
        try:
            reply: wire.Message = getattr(self, action)(*details)
            if self._rule.violation:  # the learner caught it and carried on
                raise self._rule.violation
        except BaseException as error:
            return self._describe(self._rule.violation or error)
        return reply

    def _describe(self, error: BaseException) -> wire.Message:
        return errors.describe(error, self._rule) | self._backend.explain(error)

    def read(self, content: bytes) -> wire.Message:
        try:
            self._cells = read_cells(content)
        except Unreadable as why:
            return {"unreadable": str(why)}
        return {
            "text": np.frombuffer(self._text().encode(errors="replace"), np.uint8),
            "cells": np.array([(c.number, c.first_line) for c in self._cells if c.number], int),
        }

    def _text(self) -> str:
        return "\n".join(cell.code for cell in self._cells)

    def load(self, left_out: list[int], wanted: list[str]) -> wire.Message:
        self._left_out = left_out
        self._program.run(self._cells, left_out)
        lines = self._program.definitions()
        others = [name for name in lines if "." not in name and name not in wanted][:200]
        return {
            "lines": {name: lines[name] for name in (*wanted, *others) if name in lines},
            "failures": list(map(self._failure, self._program.failures[:FAILURES_TOLD])),
        }

    def _failure(self, failure: Failure) -> wire.Message:
        error = failure.error and self._describe(failure.error)
        return {"line": failure.line, "names": failure.names[:100], "error": error}

    def call(self, *details: Any) -> wire.Message:
        order = Order(*details)
        self.exchange.swap(order.swaps)
        try:
            return self._call(order)
        finally:
            self.exchange.swap(order.swaps)  # back, to where the judge looks for changes

    def _call(self, order: Order) -> wire.Message:
        function, own, args, kwargs = self._prepare(self._program, order)
        if self._backend.compiles and not order.on_objects:
            self._try_uncompiled(order.name, args, kwargs)
        containers = _containers(own, order)
        counter = StepCounter() if order.measure == "steps" else None
        try:
            result = counter.run(function, args, kwargs) if counter else function(*args, **kwargs)
        except TypeError:
            if parameters := errors.parameters_if_unfit(function, args, kwargs):
                return {"parameters": parameters}
            raise
        result = self._kept_if_new(result, order)
        reply = {
            "value": self.exchange.result(result),
            "reshaped": self._show_changes(own, order, containers),
            "overwritten": self._overwritten(),
        }
        if not order.on_objects:  # what an object returns may be a view of its state
            self._watch(order.name, result, reply["value"], own)
        if counter:
            counter.run_watching_rows(function, args, kwargs)
            reply["measured"] = counter.steps
        elif order.measure == "speed":
            reply["measured"] = min(timeit.repeat(lambda: function(*args, **kwargs), number=1))
        else:
            return reply
        self._earlier.clear()  # whatever the further calls changed shows as a changed argument
        return reply

    def _try_uncompiled(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> None:
        if sum(map(np.size, (*args, *kwargs.values()))) > LARGEST_UNCOMPILED:
            return
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            if not self._dry_run:
                plain = self._load_uncompiled(Program(self._rule))
                self._dry_run = self._backend.dry_run(
                    plain.module, self._program.module, self._text()
                )
            self._dry_run(name, deepcopy(args), deepcopy(kwargs))

    def _load_uncompiled(self, program: Program, *rewrite: Any) -> Program:
        with self._backend.uncompiled():
            program.run(self._cells, self._left_out, *rewrite)
        return program

    def record(self, *details: Any) -> wire.Message:
        order = Order(*details)
        if not self._recording:
            recorder = Recorder(self._backend, self._text().split("\n"))
            program = Program(self._rule)
            setattr(program.module, NOTE, recorder.note)
            self._recording = recorder, self._load_uncompiled(program, recorder.rewrite)
        recorder, program = self._recording
        function, _, args, kwargs = self._prepare(program, order)
        recorder.start()
        try:
            result = self._kept_if_new(function(*args, **kwargs), order)
        except Exception as error:
            return recorder.failure(error)
        return recorder.success(result)

    def _prepare(
        self, program: Program, order: Order
    ) -> tuple[Callable[..., Any], dict[str, Any], list[Any], dict[str, Any]]:
        """What to call; its arguments by name; and the same as they are passed."""
        if order.method in ("", CONSTRUCTOR):
            function = getattr(program.module, order.name)
        else:
            function = getattr(self.exchange.objects[order.target], order.method)
        own, count = self.exchange.arguments(order), order.positional
        return function, own, list(own.values())[:count], dict(list(own.items())[count:])

    def _kept_if_new(self, result: Any, order: Order) -> Any:
        if order.method != CONSTRUCTOR:
            return result
        self.exchange.objects[order.target] = result
        return None

    def _show_changes(self, own: dict[str, Any], order: Order, before: dict[str, Any]) -> list[str]:
        """The judge looks into the shared memory itself. This names what cannot show there."""
        changed = [name for name, now in _containers(own, order).items() if now != before[name]]
        for name, place in order.placed.items():
            if (shared := self.exchange.view(place)) is own[name]:
                continue
            now = self._backend.as_numpy(own[name])
            if now.shape == shared.shape and now.dtype == shared.dtype:
                shared[...] = now  # the backend works on a copy
            else:
                changed.append(name)
        return changed

    def _overwritten(self) -> list[str]:
        now = self._backend.as_numpy
        names = [name for name, live, was in self._earlier if not wire.same_bits(now(live), was)]
        if names:
            self._earlier.clear()
        return names

    def _watch(self, name: str, result: Any, sent: Any, own: dict[str, Any]) -> None:
        parts = result if isinstance(result, (tuple, list)) else [result]
        copies = sent.get("tuple", ()) if isinstance(sent, dict) else sent
        for part, copy in zip(parts, copies if parts is result else [sent], strict=False):
            # A view of an argument changes when the judge refills that.
            if isinstance(copy, np.ndarray) and not self._backend.is_view_of(part, own.values()):
                self._earlier.append((name, part, copy))


def _containers(own: dict[str, Any], order: Order) -> dict[str, Any]:
    """What each list and dict holds now. Arrays and functions in them count by their identity."""
    kinds = (list, dict, set)
    return {name: values.pack(own[name], id) for name in order.packed if type(own[name]) in kinds}
