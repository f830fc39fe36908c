"""The judge's handle on the server. It imports no NumPy, so both can load that at once."""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

from grader.core import extras, limits
from grader.core.errors import GraderFault
from grader.core.protocol import NUMBER, interpreter_command

# Metal and Accelerate do not survive a fork, so on macOS each worker is a new interpreter.
START_METHOD = "fork" if sys.platform == "linux" else "exec"

# Threads that start before confinement would stay outside it.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}
# The only variables that a worker inherits: some machines need them to compute at all.
INHERITED = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class Ended(NamedTuple):
    exit_code: int  # negative for a signal
    peak_bytes: int


class Launcher:
    def __init__(self, library: str = "numpy", memory_bytes: int = limits.MEMORY_BYTES) -> None:
        self.library, self.memory_bytes = library, memory_bytes
        self.chores: Iterator[object] = iter(())  # short steps, to be taken instead of waiting
        self._others: dict[str, Launcher] = {}
        self._control, theirs = socket.socketpair()
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        with theirs:
            self._server = subprocess.Popen(
                interpreter_command(START_METHOD, library, memory_bytes),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env=inherited | ONE_THREAD | {"PYTHONHASHSEED": "0", "MALLOC_ARENA_MAX": "1"},
                start_new_session=True,  # Ctrl-C goes to the judge, which then cleans up
            )

    def serving(self, library: str) -> Launcher:
        """This one, or one for another library, which ends with this one."""
        if library != self.library and library not in self._others:
            extras.require(library)
            self._others[library] = Launcher(library, self.memory_bytes)
        return self._others.get(library, self)

    def start_worker(self, descriptors: list[int]) -> int:
        """Returns the process id."""
        with suppress(ConnectionError):  # `_answer` reports it
            socket.send_fds(self._control, [b"+"], descriptors)
        answered = select.poll()
        answered.register(self._control, select.POLLIN)
        self.do_chores_until(answered)
        return self._answer()

    def do_chores_until(self, events: select.poll) -> None:
        for _ in self.chores:
            if events.poll(0):
                return

    def stop_worker(self) -> Ended:
        with suppress(ConnectionError):
            self._control.send(b"-")
        return Ended(self._answer(), self._answer())

    def _answer(self) -> int:
        try:
            return int(NUMBER.unpack(self._control.recv(NUMBER.size, socket.MSG_WAITALL))[0])
        except ConnectionError, struct.error:
            raise GraderFault("the process that starts workers has stopped") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for other in self._others.values():
            other.__exit__()
        self._control.close()
        with suppress(ProcessLookupError, PermissionError):  # it is gone already
            os.killpg(self._server.pid, signal.SIGKILL)
        self._server.wait()
