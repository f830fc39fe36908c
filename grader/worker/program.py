"""Runs a file's top level, one statement at a time, so that a failing one spares the others."""

import __future__

import ast
import builtins
import re
import sys
import types
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from grader.core.protocol import FILE_NAME
from grader.worker.imports import ImportRule
from grader.worker.source import Cell


class Failure(NamedTuple):
    """A statement that did not run to its end."""

    line: int
    names: list[str]  # that it would have defined
    error: BaseException | None  # None if it was left out


class Program:
    def __init__(self, rule: ImportRule, filename: str = FILE_NAME) -> None:
        self._rule, self._filename = rule, filename
        self.module = types.ModuleType("submission")
        self.module.__file__ = filename
        own_builtins = vars(builtins) | {"__import__": rule.learners_import}
        vars(self.module)["__builtins__"] = own_builtins
        self.failures: list[Failure] = []

    def run(
        self,
        cells: Sequence[Cell],
        left_out: Collection[int] = (),
        rewrite: Callable[[ast.stmt], ast.stmt] = lambda statement: statement,
    ) -> None:
        """Raises SyntaxError if a script does not parse; in a notebook that costs only the cell.

        left_out: a line from each statement that is known to hang or crash
        """
        sys.modules[self.module.__name__] = self.module  # dataclasses look themselves up here
        self._rule.loading = True
        try:
            for cell in cells:
                for statement, code in self._compile(cell, rewrite):
                    self._execute(statement, code, left_out)
        finally:
            self._rule.loading = False

    def _compile(
        self, cell: Cell, rewrite: Callable[[ast.stmt], ast.stmt]
    ) -> list[tuple[ast.stmt, types.CodeType]]:
        try:
            return list(_statements(cell, self._filename, rewrite))
        except SyntaxError as error:
            if not cell.number:
                raise
            names = re.findall(r"^(?:def|class) +(\w+)", cell.code, re.MULTILINE)
            self.failures.append(Failure(error.lineno or cell.first_line, names, error))
            return []

    def _execute(
        self, statement: ast.stmt, code: types.CodeType, left_out: Collection[int]
    ) -> None:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        if known := [line for line in left_out if first <= line <= (statement.end_lineno or 0)]:
            self.failures.append(Failure(known[0], list(_defined_by(statement)), None))
            return
        try:
            exec(code, vars(self.module))
        except BaseException as error:
            self.failures.append(Failure(first, list(_defined_by(statement)), error))

    def definitions(self) -> dict[str, int]:
        """The line of each callable, and as `Class.method` of each method; 0 where unknown."""
        lines = {}
        for name, value in list(vars(self.module).items()):
            if callable(value):
                lines[name] = self._first_line(value)
            if isinstance(value, type) and value.__module__ == self.module.__name__:
                methods = {key: getattr(value, key, None) for key in dir(value)}
                lines |= {f"{name}.{k}": self._first_line(m) for k, m in methods.items() if m}
        return lines

    def _first_line(self, function: Any) -> int:
        function = (
            vars(function).get("py_func", function) if hasattr(function, "__dict__") else None
        )
        code = function.__code__ if isinstance(function, types.FunctionType) else None
        return code.co_firstlineno if code and code.co_filename == self._filename else 0


def _statements(
    cell: Cell, filename: str, rewrite: Callable[[ast.stmt], ast.stmt]
) -> Iterator[tuple[ast.stmt, types.CodeType]]:
    flags = 0
    try:
        for statement in ast.parse("\n" * (cell.first_line - 1) + cell.code, filename).body:
            alone = ast.Module([rewrite(statement)], [])
            code = compile(alone, filename, "exec", flags, dont_inherit=True)
            flags |= code.co_flags & __future__.annotations.compiler_flag
            yield statement, code
    except MemoryError, RecursionError:  # how the parser gives up
        place = (filename, cell.first_line, 0, "")
        raise SyntaxError("an expression in this file is nested too deeply", place) from None


def _defined_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.Name(id=name, ctx=ast.Store()):
            yield name
        case ast.alias(name=name, asname=alias):
            yield alias or name.partition(".")[0]
        case ast.stmt() | ast.Tuple() | ast.List() | ast.withitem() | ast.ExceptHandler():
            for child in ast.iter_child_nodes(node):
                yield from _defined_by(child)
