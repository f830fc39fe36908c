"""The objections to a module that can be found without running it."""

import ast
import inspect
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from grader.core import paths
from grader.core.exercise import Exercise
from grader.core.signature import Signature
from grader.grading.course import FULL_MARKS, Assignment
from grader.publishing.contents import students_files
from grader.publishing.leaks import REMEDY, Leak
from grader.publishing.outline import Definition, definitions
from grader.report.table import TITLE_WIDTH
from grader.tutor import hints

CITED_SECTION = re.compile(r"sections?\s(\d+\.\d+)")


def about_rows(assignment: Assignment) -> Iterator[str]:
    if (total := assignment.points) != FULL_MARKS:
        yield f"the points sum to {total}"
    ids = Counter(check.id for check in (*assignment.checks, *assignment.examples))
    yield from (f"two checks are called {name}" for name, count in ids.items() if count > 1)
    for check in assignment.checks:
        if not 0 < len(check.title) <= TITLE_WIDTH:
            yield f"{check.id} needs a title: a docstring of 1 to {TITLE_WIDTH} characters"
    builds_on = (name for check in assignment.checks for name in check.builds_on)
    for name in {*builds_on, *assignment.module.ladders} - assignment.exercises.keys():
        yield f"{name} is named by a check or by examples, but is no exercise"


def about_solution(assignment: Assignment) -> Iterator[str]:
    defined = {one.name: one for one in definitions(ast.parse(assignment.solution.read_bytes()))}
    for exercise in assignment.module.exercises:
        found = defined.pop(exercise.name, None)
        if not exercise.methods:
            yield from _about_function(found, exercise.signature)
        elif not found or not isinstance(found.node, ast.ClassDef):
            yield f"the solution has no class {exercise.name}"
        else:
            methods = {one.name: one for one in found.members}
            for name, signature in exercise.signatures.items():
                yield from _about_function(methods.pop(name, None), signature, is_method=True)
            yield from _undeclared(methods)
    yield from _undeclared(defined)


def _about_function(
    found: Definition | None, signature: Signature, *, is_method: bool = False
) -> Iterator[str]:
    node = found.node if found and isinstance(found.node, ast.FunctionDef) else None
    if not node or [arg.arg for arg in node.args.args[is_method:]] != list(signature.takes):
        how = "; write it out with `def`, also if it is __init__" if is_method and not node else ""
        yield f"the solution has no {'method' if is_method else 'function'} {signature}{how}"
    elif not ast.get_docstring(node):
        yield f"{node.name} needs a docstring: it is all that the starter tells"


def _undeclared(defined: Mapping[str, Definition]) -> Iterator[str]:
    for name, definition in defined.items():
        if definition.role == "exercise":
            yield f"{name} is not declared; declare it, or call it _{name} to keep it private"


def about_oracle(exercise: Exercise, oracle: Mapping[str, Any]) -> Iterator[str]:
    if not exercise.has_oracle:
        return
    found = oracle.get(exercise.name)
    if not _accepts(found, exercise.signature):
        yield f"oracle.py has no {exercise}"
    for name, signature in exercise.methods.items():
        if not _accepts(getattr(found, name, None), signature, "self"):
            yield f"oracle.py has no {exercise.name}.{signature}"


def about_unused_mistakes(assignment: Assignment) -> Iterator[str]:
    """What gives advice but is neither marked nor used would be ignored without a word."""
    source = (assignment.folder / "oracle.py").read_text("utf-8")
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.decorator_list:
            is_used = len(re.findall(rf"\b{node.name}\b", source)) > 1
            gives_advice = CITED_SECTION.search(ast.get_docstring(node) or "")
            if gives_advice and not is_used and node.name not in assignment.exercises:
                yield f"nothing uses {node.name} in oracle.py; is it missing its @mistake?"


def _accepts(function: Any, signature: Signature, *first: str) -> bool:
    try:
        inspect.signature(function).bind(*first, **signature.takes)
    except TypeError:
        return False
    return True


def about_advice(advice: Mapping[str, str]) -> Iterator[str]:
    lessons = (folder / "README.md" for folder in paths.module_folders())
    text = "\n".join(path.read_text("utf-8") for path in lessons if path.exists())
    sections = set(re.findall(r"^#+ (\d+\.\d+)", text, re.MULTILINE))
    for cause, message in advice.items():
        if not (cited := CITED_SECTION.findall(message)):
            yield f'the advice for {cause} needs a "See section N.M"'
        yield from (f"{cause}: no lesson has a section {n}" for n in cited if n not in sections)


def about_hints(assignment: Assignment) -> Iterator[str]:
    known = set(assignment.exercises)
    for name, exercise in assignment.exercises.items():
        known |= {f"{name}.{method}" for method in exercise.signatures if method}
    for name, texts in hints.read(assignment).items():
        if name not in known:
            yield f"{hints.FILE} names {name}, which is no exercise or method"
        is_list = isinstance(texts, list) and all(isinstance(t, str) and t.strip() for t in texts)
        if not is_list or len(texts) not in (2, 3):
            yield f"{name} needs a list of two or three hints"


def about_publishing(assignment: Assignment) -> Iterator[str]:
    try:
        files = students_files()
    except Leak as leak:
        yield from (*leak.places, REMEDY)
        return
    lesson = (assignment.folder / "README.md").read_text("utf-8")
    for link in re.findall(r"\]\(([^):#]+)[)#]", lesson):
        if posixpath.normpath(f"modules/{assignment.folder.name}/{link}") not in files:
            yield f"the lesson links to {link}, which students do not get"
