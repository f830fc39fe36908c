"""From the bytes of a script or a notebook to Python code."""

import ast
import importlib.util
import json
import re
from typing import NamedTuple

from grader.core import limits

# A line for IPython: a magic or a shell command, perhaps assigned, or a request for help.
MAGIC = re.compile(r"^([ \t]*)(?:(?:\w+ *= *)?[%!].*|\?*[\w.]+\?+)$", re.MULTILINE)
CONFLICT = re.compile(r"^(<{7}|>{7})( |\r?$)", re.MULTILINE)


class Unreadable(Exception):
    """Its argument is the id of the diagnosis."""


class Cell(NamedTuple):
    number: int  # in a notebook, among all its cells; 0 for a script
    first_line: int
    code: str


def read_cells(content: bytes) -> list[Cell]:
    """A script is one cell."""
    if content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and b'"cells"' in content:
        return _notebook(content)
    if len(content) > limits.SOURCE_BYTES:
        raise Unreadable("file-too-large")
    try:
        code = importlib.util.decode_source(content)
    except SyntaxError, UnicodeError, LookupError:
        raise Unreadable("encoding") from None
    if "\0" in code:
        raise Unreadable("encoding")
    if _has_conflict(code) and not _parses(code):
        raise Unreadable("merge-conflict")
    return [Cell(0, 1, code)]


def _notebook(content: bytes) -> list[Cell]:
    cells, line = [], 1
    try:
        for number, cell in enumerate(json.loads(content)["cells"], 1):
            if cell["cell_type"] == "code":
                code = "\n".join(re.split(r"\r\n?|\n", "".join(cell["source"])))
                cells.append(Cell(number, line, _without_magics(code)))
                line += code.count("\n") + 1
    except ValueError, TypeError, KeyError, RecursionError:
        conflict = _has_conflict(content.decode(errors="replace"))
        raise Unreadable("merge-conflict" if conflict else "notebook") from None
    if sum(len(cell.code) for cell in cells) > limits.SOURCE_BYTES:
        raise Unreadable("file-too-large")
    return cells


def _without_magics(code: str) -> str:
    """In code that parses, a line that starts with % or != continues an expression."""
    return MAGIC.sub(r"\1pass", code) if MAGIC.search(code) and not _parses(code) else code


def _has_conflict(text: str) -> bool:
    return bool(CONFLICT.search(text))


def _parses(code: str) -> bool:
    try:
        ast.parse(code)
    except SyntaxError, ValueError, MemoryError, RecursionError:
        return False
    return True
