"""What the definitions in a solution are, for the starters, the leak check and `verify` alike."""

import ast
from dataclasses import dataclass
from typing import Literal

KEPT_WHOLE = ("Worked example", "Supplied:")  # how the docstring of what students get begins

Node = ast.FunctionDef | ast.ClassDef
Role = Literal["exercise", "given", "private"]


@dataclass(frozen=True)
class Definition:
    node: Node
    role: Role
    members: tuple[Definition, ...]  # the methods of a class

    @property
    def name(self) -> str:
        return self.node.name


def definitions(parent: ast.Module | Node) -> tuple[Definition, ...]:
    if isinstance(parent, ast.FunctionDef):
        return ()
    nodes = (node for node in parent.body if isinstance(node, Node))
    return tuple(Definition(node, _role(node), definitions(node)) for node in nodes)


def _role(node: Node) -> Role:
    if (ast.get_docstring(node) or "").startswith(KEPT_WHOLE):
        return "given"
    is_special = node.name.startswith("__") and node.name.endswith("__")
    return "private" if node.name.startswith(("_", "test_")) and not is_special else "exercise"
