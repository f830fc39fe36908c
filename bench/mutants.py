"""`make mutants`: grades each of cosmic-ray's mutants of a solution, and shows those that pass."""

import ast
import difflib
import itertools
import sys
from collections.abc import Iterator

from cosmic_ray import plugins
from cosmic_ray.mutating import mutate_code

from grader.core.exits import run_command
from grader.core.options import Parser
from grader.core.submission import Submission
from grader.grading import course
from grader.grading.exam import Exam
from grader.sandbox.launcher import Launcher


def without_annotations(source: str) -> str:
    """A mutant of `np.ndarray | None` changes nothing, since annotations are not run."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return ast.unparse(tree) + "\n"


def mutants(source: str) -> Iterator[str]:
    for name in plugins.operator_names():
        operator = plugins.get_operator(name)
        if not operator.arguments():  # the others have to be told which variable to change
            tries = (mutate_code(source, operator(), place) for place in itertools.count())
            yield from itertools.takewhile(bool, tries)


def main() -> int:
    parser = Parser("python -m bench.mutants", description="grade every mutant of the solutions")
    parser.add_argument("module", metavar="MOD", nargs="?", help="default: all")
    module = parser.parse_args().module
    for assignment in [course.load(module)] if module else course.load_all():
        source, exam = without_annotations(assignment.solution.read_text("utf-8")), Exam(assignment)
        distinct = sorted(set(mutants(source)) - {source})
        with Launcher() as launcher:
            passing = [
                mutant
                for mutant in distinct
                if exam.grade(Submission("mutant.py", mutant.encode()), launcher).verdict == "pass"
            ]
        print(f"Module {assignment.number}: {len(passing)} of {len(distinct)} mutants pass")
        for mutant in passing:
            changes = difflib.ndiff(source.splitlines(), mutant.splitlines())
            print(*(f"  {line[1:].strip()}" for line in changes if line[0] == "+"), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(run_command("mutants", main))
