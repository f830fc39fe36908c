"""What a function takes and gives, read from a line such as `f(x[... d], k) -> y[... d]`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from grader.core import wire
from grader.core.errors import BadDeclaration
from grader.core.text import listed

ANY_LEADING = "..."
ANY_INTEGER = "int"
PLAIN_TYPES: dict[str, type | tuple[type, ...]] = {
    "bool": bool,
    "int": int,
    "float": (float, int),
    "str": str,
    "bytes": bytes,
    "list": (list, tuple),
    "dict": dict,
}

_LINE = re.compile(r"(?P<name>\w+) ?\((?P<takes>.*)\)(?: ?-> ?(?P<gives>.+))?")
_ITEM = re.compile(
    r"(?P<name>\w+) ?(?:\[(?P<axes>[^\[\]]*)\])?(?: ?: ?(?P<type>\w+)(?P<optional> ?\| ?None)?)?"
)
_AXIS = re.compile(r"\w+([*/]\w+)*")


class Output(NamedTuple):
    name: str
    axes: tuple[str, ...] | None  # None for a plain Python value
    type: str = ""  # for an array, empty if it follows the arguments
    optional: bool = False  # whether it may be None


NOTHING = Output("the result", None, "None", optional=True)


class Signature(NamedTuple):
    name: str
    takes: dict[str, tuple[str, ...] | None]  # each parameter's axes, if it has any
    gives: tuple[Output, ...]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.takes)})"


def as_returned(outputs: Sequence[Any]) -> Any:
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def parse(declaration: str) -> Signature:
    line = " ".join(declaration.split())
    try:
        if not (parts := _LINE.fullmatch(line)):
            raise ValueError("write it as name(parameters) -> results")
        takes = {item["name"]: _parameter(item) for item in _items(parts["takes"])}
        if parts["gives"] in (None, "None"):
            return Signature(parts["name"], takes, (NOTHING,))
        gives = tuple(map(_output, _items(parts["gives"].strip("()"))))
        if any(ANY_LEADING in (output.axes or ()) for output in gives) and not any(
            ANY_LEADING in (axes or ()) for axes in takes.values()
        ):
            raise ValueError('a result has "...", but no parameter has')
        return Signature(parts["name"], takes, gives)
    except ValueError as why:
        raise BadDeclaration(f"cannot read the exercise `{line}`: {why}") from None


def _items(text: str) -> Iterator[re.Match[str]]:
    names = set()
    for written in filter(None, map(str.strip, text.split(","))):
        if not (item := _ITEM.fullmatch(written)):
            raise ValueError(
                f"`{written}` is not a name, with any axes in brackets and separated by spaces"
            )
        if item["name"] in names:
            raise ValueError(f"{item['name']} stands twice")
        names.add(item["name"])
        yield item


def _axes(item: re.Match[str]) -> tuple[str, ...] | None:
    if item["axes"] is None:
        return None
    axes = tuple(item["axes"].split())
    for axis in axes[1:] if axes[:1] == (ANY_LEADING,) else axes:
        if axis == ANY_LEADING:
            raise ValueError(f'in {item["name"]}, "..." can only come first')
        if not _AXIS.fullmatch(axis):
            raise ValueError(f"the axis `{axis}` may hold only names, whole numbers, * and /")
    return axes


def _parameter(item: re.Match[str]) -> tuple[str, ...] | None:
    if item["type"]:
        raise ValueError(f"the parameter {item['name']} takes its type from what a check passes")
    return _axes(item)


def _output(item: re.Match[str]) -> Output:
    name, axes, kind = item["name"], _axes(item), item["type"] or ""
    if axes is None and kind in PLAIN_TYPES:
        return Output(name, None, kind, bool(item["optional"]))
    if kind not in ("", ANY_INTEGER, *wire.DTYPES):
        raise ValueError(
            f"{name} cannot be of type {kind}; an array can be {listed(wire.DTYPES)}, "
            f"and a result without brackets also {listed(PLAIN_TYPES)}"
        )
    return Output(name, axes or (), kind, bool(item["optional"]))
