"""Words for every way in which a call can end without a result."""

import signal
from collections.abc import Collection
from dataclasses import replace
lazy import difflib

from grader.core import limits
from grader.core.exercise import Exercise
from grader.core.result import Diagnosis, Problem, Raised, Status
from grader.core.signature import Signature
from grader.core.text import one_line
from grader.sandbox.meter import WorkerLost

UNREADABLE = {
    "encoding": "Python cannot read this file as text: it is not UTF-8 and declares no encoding "
    "that fits. Save it again as UTF-8 (in most editors: Save As, then Encoding).",
    "merge-conflict": "The file holds git's conflict markers (<<<<<<< and >>>>>>>). Between each "
    "pair, keep the lines that you want, and delete the markers.",
    "notebook": "This notebook is damaged: it is not the JSON that Jupyter writes. Save it again.",
    "file-too-large": f"The file is over the limit of {limits.SOURCE_BYTES // limits.MIB} MiB of "
    f"code, or {limits.NOTEBOOK_BYTES // limits.MIB} MiB for a notebook with its outputs. Remove "
    "any data that was pasted into it.",
}
NO_MARK = {"encoding", "merge-conflict", "notebook"}  # the work inside may well be right

TOO_MANY_THREADS = Diagnosis("threads", f"Your code started over {limits.THREADS} threads.")
EXITED = Diagnosis(
    "exit",
    "Your code ends the process. Return a result instead, and put any script code under "
    '`if __name__ == "__main__":`.',
)
BY_EXCEPTION = {
    "SystemExit": EXITED,
    "SyntaxError": Diagnosis(
        "syntax-error", "Python cannot parse this code, so none of it could run."
    ),
    "OutOfBounds": Diagnosis(
        "out-of-bounds",
        "An index is past the end of its axis. Compiled code does not check that: it would read or "
        "overwrite other memory in silence.",
    ),
    "Race": Diagnosis(
        "race",
        "The passes of a prange loop run at the same time, so what they both write is right only "
        "by luck. Give each pass its own scratch array and its own part of the result.",
    ),
    "Unwritten": Diagnosis(
        "never-written",
        "np.empty holds whatever was in that memory before. Set every element before you read it, "
        "add to it or return it.",
    ),
    "NumbaError": Diagnosis(
        "cannot-compile",
        "Numba cannot compile this. Inside a kernel each variable keeps one type, and only "
        "compiled functions and a part of NumPy can be called.",
    ),
    "RecursionError": Diagnosis("recursion", "A function calls itself without reaching an end."),
    "EOFError": Diagnosis(
        "input",
        "Your code waits for the keyboard, and there is none here. Remove input() or "
        "breakpoint(); both work under the Debug command.",
    ),
    "PermissionError": Diagnosis(
        "not-permitted",
        "Graded code cannot open files, use the network or start programs.",
    ),
}
BY_EXCEPTION["UnsupportedBytecodeError"] = BY_EXCEPTION["NumbaError"]
BY_EXCEPTION["BdbQuit"] = BY_EXCEPTION["EOFError"]
FAILED_TO_LOAD = Diagnosis(
    "import-failed",
    "This statement fails while the file is imported, and your function depends on it.",
)
WORKER_REPLACED = Problem(
    "error", "the process that ran your code was lost while the file loaded", may_be_chance=True
)


def _named(status: Status, cause: str, message: str) -> Problem:
    return Problem(status, "", Diagnosis(cause, message))


def unreadable(cause: str) -> Problem:
    return _named("error", cause, UNREADABLE[cause])


def _out_of_memory(limit: int) -> Diagnosis:
    return Diagnosis(
        "out-of-memory",
        f"Your code asked for more than the limit of {limit // limits.MIB} MiB. Look for an array "
        "that is far larger than the result, often from broadcasting or an identity.",
    )


def raised(error: Raised, allowed: str, memory_bytes: int, *, loading: bool) -> Problem:
    if "NotImplementedError" in error.kinds and not loading:
        return Problem("todo", "not written yet")
    if "ForbiddenImport" in error.kinds:
        return _named(
            "fail",
            "forbidden-import",
            f"Your code uses {error.text}. Write it with {allowed} and the standard library alone, "
            "all in this one file. See the rules in the lesson's tasks.",
        )
    message = f"{error.kinds[0]}: {error.text}".removesuffix(": ")
    if "MemoryError" in error.kinds:
        return Problem("error", message, _out_of_memory(memory_bytes), may_be_chance=True)
    if error.text == "can't start new thread":
        return Problem("error", message, TOO_MANY_THREADS, may_be_chance=True)
    known = next((BY_EXCEPTION[kind] for kind in error.kinds if kind in BY_EXCEPTION), None)
    return Problem("error", message, known or (FAILED_TO_LOAD if loading else None), raised=error)


def left_undefined(statement: Problem, use: Problem) -> Problem:
    """A function used a name that a failing statement at the top level should have defined."""
    return replace(statement, message=f"{statement.message}\nHence {use.message}".strip())


def lost(worker: WorkerLost, memory_bytes: int) -> Problem:
    match worker.ending:
        case "time":
            problem = _named(
                "timeout",
                "timeout",
                f"Your code was stopped at the time limit ({limits.CALL_SECONDS:g} s; honest work "
                "takes milliseconds). Look for a loop that never ends.",
            )
        case "memory":
            problem = Problem("error", "", _out_of_memory(memory_bytes))
        case "threads":
            problem = Problem("error", "", TOO_MANY_THREADS)
        case "garbage":
            message = "Your code interfered with the grader's channel."
            problem = _named("error", "interference", message)
        case "died" if worker.exit_code >= 0:
            problem = Problem("error", f"exit code {worker.exit_code}", EXITED)
        case _:
            problem = _named(
                "error",
                "crash",
                f"Python itself crashed ({signal.strsignal(-worker.exit_code)}). Look for ctypes, "
                "as_strided or a raised recursion limit.",
            )
    return replace(problem, may_be_chance=True)


def missing(exercise: Exercise, others: Collection[str], *, empty: bool) -> Problem:
    """`others` are the file's functions that no exercise asks for."""
    if empty:
        return _named("todo", "empty-file", "The file is empty. Save it, or restore the starter.")
    lowered = {name.lower(): name for name in others}
    similar = difflib.get_close_matches(exercise.name.lower(), lowered, n=1, cutoff=0.65)
    hint = f" Is {one_line(lowered[similar[0]])} meant to be it?" if similar else ""
    message = f"The file has no {'class' if exercise.methods else 'function'} {exercise}.{hint}"
    return _named("error" if similar else "todo", "function-missing", message)


def changed_signature(signature: Signature, parameters: str) -> Problem:
    return _named(
        "error",
        "signature-changed",
        f"Yours is {signature.name}({one_line(parameters).strip()}), but it is called as "
        f"{signature}. Keep the starter's parameters: their names, order and defaults.",
    )
