"""Notes the value of each expression in the learner's code, much as pytest rewrites asserts."""

import ast
import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from grader.core import limits, wire
from grader.worker.backends import NumpyBackend
from grader.worker.errors import learners_last

NOTE = "__note__"
LARGEST_VALUE = 50_000  # numbers
MOST_VALUES = 5000
MOST_RESULTS = 8
MOST_NOTES = 30_000
NOTHING: wire.Message = {
    "expressions": [],
    "lines": [],
    "results": [],
    "failed_at": 0,
    "operands": [],
}
NOTED = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Call),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.ListComp),
)
LITERALS = (ast.Constant, ast.JoinedStr, ast.TemplateStr)
# Fields that are not run as ordinary expressions, or whose form Python prescribes.
UNTOUCHED = {"annotation", "returns", "decorator_list", "pattern", "bases", "type_params"}


class TooLong(BaseException):
    """Ends a recording that would keep the learner waiting. No `except Exception` stops it."""


class Recorder:
    def __init__(self, backend: NumpyBackend, lines: list[str]) -> None:
        self._backend, self._lines = backend, lines
        self._nodes: list[ast.expr] = []
        self._parts: list[list[int]] = []  # of each node: those whose numbers go into it
        self._measured: set[int] = set()  # the nodes of which only the shape or type is read
        self._changed: set[int] = set()  # the nodes that stand for a variable after a statement
        self.start()

    def start(self) -> None:
        self._ran: dict[int, int | None] = {}  # for each node, the one that made its latest value
        self._makers: dict[int, tuple[int, Any]] = {}  # by id; held, so that no id is used twice
        self._values: dict[int, list[np.ndarray]] = {}
        self._sources: dict[int, set[int | None]] = {}
        self._shapes: dict[int, tuple[int, ...]] = {}
        self._room, self._count = limits.RESULT_BYTES, 0
        self._patience = MOST_NOTES

    def note(self, index: int, value: Any) -> Any:
        self._patience -= 1
        if self._patience < 0:
            raise TooLong
        maker = self._ran[index] = self._makers.get(id(value), (None,))[0]
        if (array := self._backend.numbers_in(value, LARGEST_VALUE)) is None:
            return value
        if hasattr(value, "shape"):
            self._shapes[index] = array.shape
        # Reading a variable computes nothing, so only its shape is of use.
        is_read = isinstance(self._nodes[index], ast.Name) and index not in self._changed
        fits = array.size <= LARGEST_VALUE and array.nbytes <= self._room
        if fits and not is_read and self._count < MOST_VALUES:
            self._values.setdefault(index, []).append(array.copy())
            sources = self._sources.setdefault(index, set())
            sources.update([maker], map(self._ran.get, self._parts[index]))
            self._ran[index], self._makers[id(value)] = index, (index, value)
            self._room -= array.nbytes
            self._count += 1
        return value

    def success(self, result: Any) -> wire.Message:
        places: dict[int | None, int] = {index: place for place, index in enumerate(self._values)}
        expressions = [
            (
                self._nodes[index].lineno,
                self._text(self._nodes[index]),
                values,
                [places[source] for source in self._sources[index] - {None, index}],
            )
            for index, values in self._values.items()
        ]
        parts = result[:MOST_RESULTS] if isinstance(result, tuple) else [result]
        arrays = (self._backend.numbers_in(part, LARGEST_VALUE) for part in parts)
        return NOTHING | {
            "expressions": expressions,
            "lines": list(dict.fromkeys(self._nodes[index].lineno for index in self._ran)),
            "results": [a if a is not None and a.size <= LARGEST_VALUE else None for a in arrays],
        }

    def failure(self, error: BaseException) -> wire.Message:
        if not (last := learners_last(error)):
            return NOTHING
        positions = last.tb_frame.f_code.co_positions()
        _, end_line, _, end = next(itertools.islice(positions, last.tb_lasti // 2, None))
        operands = dict(self._operands(last.tb_lineno, (end_line or 0, end or 0)))
        return NOTHING | {"failed_at": last.tb_lineno, "operands": [*operands.items()]}

    def _operands(self, line: int, end: tuple[int, int]) -> Iterator[tuple[str, tuple[int, ...]]]:
        """The outermost arrays that were computed inside the expression that failed, which ends
        at `end`; where a statement failed, those on its line."""
        failed = [
            node
            for index, node in enumerate(self._nodes)
            if (node.end_lineno, node.end_col_offset) == end and index not in self._shapes
        ]
        inside = [
            index
            for index in self._shapes
            if (
                _holds(failed[0], self._nodes[index])
                if failed
                else self._nodes[index].lineno == line
            )
        ]
        for index in inside:
            node = self._nodes[index]
            if not any(other != index and _holds(self._nodes[other], node) for other in inside):
                yield self._text(node), self._shapes[index]

    def _text(self, node: ast.expr) -> str:
        lines = [line.encode() for line in self._lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return " ".join(b" ".join(lines).decode(errors="replace").split())[:200]

    def rewrite(self, statement: ast.stmt) -> ast.stmt:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            with suppress(RecursionError):  # what is rewritten so far still runs
                self._rewrite_fields(statement)
        return statement

    def _rewrite_fields(self, node: ast.AST) -> None:
        for name in node._fields:
            if name in UNTOUCHED:
                continue
            if isinstance(child := getattr(node, name, None), list):
                setattr(node, name, [new for item in child for new in self._rewritten(item)])
            elif isinstance(child, ast.AST) and child._fields:
                setattr(node, name, self._rewritten(child)[0])

    def _rewritten(self, node: Any) -> list[Any]:
        if not isinstance(node, ast.AST) or isinstance(node, LITERALS):
            return [node]
        changed, first_part = _changed_in_place(node), len(self._nodes)
        self._rewrite_fields(node)
        if isinstance(node, NOTED) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return [self._noted(node, first_part)]
        if changed:
            self._changed.add(len(self._nodes))
            variable = ast.copy_location(ast.Name(changed.id, ast.Load()), changed)
            return [node, ast.copy_location(ast.Expr(self._noted(variable, first_part)), node)]
        return [node]

    def _noted(self, node: ast.expr, first_part: int) -> ast.expr:
        place = {name: getattr(node, name) for name in node._attributes}
        index = ast.Constant(len(self._nodes), **place)
        inside = range(first_part, len(self._nodes))
        if _reads_only_form(node):
            self._measured.update(inside)
        self._parts.append([part for part in inside if part not in self._measured])
        self._nodes.append(node)
        return ast.Call(ast.Name(NOTE, ast.Load(), **place), [index, node], [], **place)


def _reads_only_form(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(attr="shape" | "ndim" | "size" | "dtype"):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in ("len", "ones_like", "zeros_like", "empty_like")
    return False


def _changed_in_place(statement: ast.AST) -> ast.Name | None:
    """The variable in `x += ...`, `x[...] = ...` or `np.put_along_axis(x, ...)`."""
    match statement:
        case ast.AugAssign(target=target) | ast.Assign(targets=[ast.Subscript() as target]):
            while isinstance(target, ast.Subscript):
                target = target.value
        case ast.Expr(value=ast.Call(args=[target, *_])):
            pass
        case _:
            return None
    return target if isinstance(target, ast.Name) else None


def _holds(outer: ast.expr, inner: ast.expr) -> bool:
    starts_before = (outer.lineno, outer.col_offset) <= (inner.lineno, inner.col_offset)
    ends = [(node.end_lineno or 0, node.end_col_offset or 0) for node in (outer, inner)]
    return starts_before and ends[0] >= ends[1]
