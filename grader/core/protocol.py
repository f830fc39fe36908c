"""What the judge, the server and the worker agree on. It imports no NumPy.

A worker may trust the judge, so requests are pickles. Replies are not: see wire.py.
"""

import os
import signal
import struct
import sys
from typing import Any, NamedTuple

from grader.core.paths import PACKAGE

REPLIES, REQUESTS, LAST_WORDS, ARGUMENTS = range(100, 104)  # the worker's descriptors
WHERE_SIGNAL = signal.SIGUSR1  # makes the worker write its stack to LAST_WORDS
TRACKS = ("numpy", "mlx")
FILE_NAME = "submission.py"
CONSTRUCTOR = "__init__"
NUMBER = struct.Struct("<q")
PROGRESS = 0  # the byte of the shared memory that says which call of a series is running

# Of an array in the shared memory: its offset, shape, dtype and strides.
Place = tuple[int, tuple[int, ...], str, tuple[int, ...]]
# Two offsets there and a size: bytes that change places for the time of a call.
Swap = tuple[int, int, int]


class Order(NamedTuple):
    """A call, as the worker is told to make it."""

    name: str
    method: str
    target: int  # the number of the object that is called or made
    on_objects: bool
    given: dict[str, Any]  # each argument in order; None for those that are placed or packed
    placed: dict[str, Place]
    packed: dict[str, Any]
    swaps: list[Swap]
    positional: int  # how many of them are passed by position
    measure: str


def interpreter_command(role: str, library: str, memory_bytes: int) -> list[str]:
    search = [*filter(os.path.isabs, sys.path), str(PACKAGE.parent)]
    program = (
        "import sys; sys.path += sys.argv[4:]\n"
        "from grader.worker.server import main; main(*sys.argv[1:4])"
    )
    arguments = [role, library, str(memory_bytes), *search]
    options = ["-S", "-P", "-X", "utf8", *(["-B"] if sys.dont_write_bytecode else [])]
    return [sys.executable, *options, "-c", program, *arguments]
