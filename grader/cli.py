"""Arguments and exit codes. A command's code is imported only when that command runs."""

import importlib
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from grader import __version__
from grader.core import limits, paths
from grader.core.errors import GraderFault, UsageError
from grader.core.exits import FAULT, ctrl_c_held_back, run_command
from grader.core.garbage import never_collected
from grader.core.options import Parser
from grader.core.protocol import TRACKS
from grader.sandbox.launcher import ONE_THREAD, Launcher

SERVICES = {"gradescope": limits.GRADESCOPE_MEMORY_BYTES, "classroom50": limits.MEMORY_BYTES}


def path(text: str) -> Path:
    return Path(text).expanduser()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def points(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def build_parser(only: str | None = None) -> Parser:
    """If `only` names a command, the others are left out, which saves a warm run 7 ms."""
    parser = Parser(prog="grader", description="The autograder of the LLM inference course.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(memory_bytes=limits.MEMORY_BYTES)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, summary: str, **defaults: Any) -> Any:
        if only not in (None, name):
            return lambda *names, **how: None
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(handler=handler, **defaults)
        return sub.add_argument

    def module_and_track(add: Any, **how: Any) -> None:
        add("module", metavar="MOD", help="the module's number, such as 02", **how)
        add("--track", choices=TRACKS, type=str.lower, default="numpy", help="the array library")

    def one_file(add: Any, **how: Any) -> None:
        module_and_track(add, **how)
        add("file", metavar="FILE", nargs="?", type=path, help="default: the one in starter/")
        add("--seed", type=int, default=0, metavar="N", help="draw other inputs")

    def some_rows(add: Any) -> None:
        add("--only", metavar="TEXT", help="a function, or the checks whose id or title holds TEXT")

    def reports(add: Any) -> None:
        some_rows(add)
        for kind in ("json", "junit", "html"):
            add(f"--{kind}", type=path, metavar="PATH", help=f"also write the report as {kind}")

    add = command("grade", "learn:grade", "grade one file, or show progress", with_worker=True)
    one_file(add, nargs="?")
    reports(add)

    add = command("watch", "learn:watch", "grade on every save", with_worker=True)
    one_file(add)
    reports(add)

    add = command("debug", "stuck:debug", "pdb on the smallest failing call", with_worker=True)
    one_file(add)
    some_rows(add)
    add("--save", type=path, metavar="PATH", help="write the call as a script instead")

    add = command("hint", "stuck:hint", "give the next hint", with_worker=True)
    one_file(add)
    some_rows(add)

    add = command("cell", "notebook:answer", "what a notebook's cell runs", with_worker=True)
    add("what", choices=("report", "hint"))
    module_and_track(add)
    add("--seed", type=int, default=0, metavar="N")
    some_rows(add)

    add = command("pytest", "learn:run_pytest", "run the same checks under pytest")
    one_file(add)
    add(
        "--json-report",
        variable="JSON",
        type=path,
        metavar="PATH",
        help="write pytest-json-report's file",
    )

    add = command("mytests", "learn:my_tests", "see which known mistakes your own tests catch")
    add("module", metavar="MOD", help="the module's number, such as 01")
    add("file", metavar="FILE", nargs="?", type=path, help="default: the one in starter/")

    add = command("batch", "teach:batch", "grade a class", with_worker=True)
    module_and_track(add)
    add("source", metavar="FROM", type=path, help="a folder or a zip of submissions")
    add("--out", required=True, type=path, metavar="DIR", help="where the results go")
    add("--seed", type=int, metavar="N", help="default: a new secret one, or DIR's earlier one")
    add("--jobs", type=positive, metavar="N", help="default: one for each core")
    add("--assignment", metavar="TITLE", help="the assignment's title in Canvas")
    add("--out-of", type=points, metavar="N", help="its points in Canvas; default: percentages")
    add("--worksheet", type=path, metavar="CSV", help="Moodle's grading worksheet, to be filled")
    add("--trusted", action="store_true", help="grade even where submissions cannot be confined")

    add = command("term", "teach:term", "turn the batches' results into final marks")
    add("file", metavar="FILE", type=path, help="the term's settings, such as term.toml")
    add("--out", required=True, type=path, metavar="DIR", help="where the marks go")

    add = command("publish", "release:publish", "write or update the students' repository")
    add("folder", metavar="DIR", variable="TO", type=path, help="the students' repository")
    add("--through", metavar="02", help="the last module to release, or all; later runs keep it")
    add("--also", default="", metavar="20,21", help="release these modules out of turn")
    add("--solutions", default="", metavar="01,02", help="release these modules' solutions")

    add = command("init", "release:init", "make a learner's workspace")
    add("folder", metavar="DIR", type=path)

    add = command("bundle", "release:bundle", "build an autograder for a service")
    add("service", choices=SERVICES)
    module_and_track(add)
    add("--out", required=True, type=path, metavar="PATH", help="a zip, or Classroom 50's folder")

    add = command("ci", "services:ci", "grade the begun modules, for GitHub Actions")
    add("--out", type=path, default="reports", metavar="DIR", help="where the reports go")
    add("--list-extras", action="store_true", help="only name the packages that this needs")

    for service, memory_bytes in SERVICES.items():
        how: dict[str, Any] = {"with_worker": True, "memory_bytes": memory_bytes}
        summary = f"what the {service} bundle runs"
        module_and_track(command(service, f"services:{service}", summary, **how))

    add = command("new", "author:new", "start a module")
    add("name", metavar="NAME", help="a number and a topic, such as 20-topic")

    add = command("verify", "author:verify", "prove that a module grades rightly", with_worker=True)
    module_and_track(add, nargs="?")
    add("--seeds", type=positive, default=10, metavar="N", help="how many seeds (default: 10)")

    command("starters", "author:starters", "regenerate starter/, sparing edited files")
    return parser if commands.choices else build_parser()


def _run(argv: Sequence[str] | None) -> int:
    words = sys.argv[1:] if argv is None else argv
    args = build_parser(*words[:1]).parse_args(words)
    track = getattr(args, "track", "numpy")
    if not find_spec(track):
        raise UsageError(f"{track} is not installed; run `make setup TRACK={track}`")
    os.environ.update(ONE_THREAD)  # starting BLAS's threads takes longer than all our arithmetic
    with ExitStack() as stack:
        if getattr(args, "with_worker", False):
            # First, so that the server loads NumPy while this process does.
            args.launcher = stack.enter_context(Launcher(track, args.memory_bytes))
        return int(_import_handler(args.handler)(args))


def _import_handler(name: str) -> Any:
    module, _, function = name.partition(":")
    # Ctrl-C has to wait, since NumPy's compiled modules swallow it while they load.
    with ctrl_c_held_back(), never_collected():
        return getattr(importlib.import_module(f"grader.commands.{module}"), function)


def main(argv: Sequence[str] | None = None) -> int:
    # Many containers turn this off, and compiling our code anew would take a third of a warm run.
    # But on a full disk Python leaves half a .pyc, and then fails on it in every later run.
    sys.dont_write_bytecode = not limits.has_room(paths.PACKAGE, 16 * limits.MIB)
    try:
        return run_command("grader", lambda: _run(argv))
    except Exception as error:
        if not isinstance(error, GraderFault):
            sys.excepthook(type(error), error, error.__traceback__)
        print(f"grader: a fault of the grader, not of the graded file: {error}", file=sys.stderr)
        return FAULT
