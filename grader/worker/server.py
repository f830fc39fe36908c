"""A clean interpreter that starts workers, one at a time, and outlasts each of them.

A fork of the judge would inherit the expected values, and a new interpreter costs 100 ms. This
process has loaded NumPy and has never held a secret or a submission, so its forks are both clean
and quick. It kills its worker when the judge says so or disappears.
"""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from grader.core.garbage import never_collected
from grader.core.protocol import (
    ARGUMENTS,
    LAST_WORDS,
    NUMBER,
    REPLIES,
    REQUESTS,
    interpreter_command,
)


def main(role: str, library: str, memory: str) -> None:
    memory_bytes = int(memory)
    if role == "worker":
        _prepare_worker(library, memory_bytes)()
    elif role == "fork":
        _serve(_prepare_worker(library, memory_bytes))
    else:
        command = interpreter_command("worker", library, memory_bytes)
        _serve(partial(os.execv, sys.executable, command))


@never_collected()
def _prepare_worker(library: str, memory_bytes: int) -> Callable[[], NoReturn]:
    from grader.worker import confine, libraries
    from grader.worker.main import serve

    backend = libraries.BACKENDS[library]()
    backend.prepare_worker()
    confinement = confine.Confinement(backend.folders(), memory_bytes)
    # Allowed packages are loaded by now, and find their own submodules. No other can be found.
    sys.path[:] = [path for path in sys.path if _holds_standard_library(Path(path))]
    return lambda: serve(backend, confinement.enter())


def _holds_standard_library(folder: Path) -> bool:
    return folder == Path(os.__file__).parent or folder.name == "lib-dynload"


def _serve(become_worker: Callable[[], NoReturn]) -> None:
    judge = socket.socket(fileno=0)
    with suppress(ConnectionError):
        while descriptors := socket.recv_fds(judge, 1, 5)[1]:
            if (pid := os.fork()) == 0:
                _place_descriptors(*descriptors)
                become_worker()
            try:
                for descriptor in descriptors:
                    os.close(descriptor)
                judge.sendall(NUMBER.pack(pid))
                judge.recv(1)
            finally:
                os.kill(pid, signal.SIGKILL)
                _, status, usage = os.wait4(pid, 0)
            judge.sendall(NUMBER.pack(os.waitstatus_to_exitcode(status)))
            judge.sendall(NUMBER.pack(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)))


def _place_descriptors(
    requests: int, replies: int, output: int, last_words: int, arguments: int
) -> None:
    """Leaves the worker no way to the judge's terminal, or to this server's socket."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    places = {0: nothing, 1: output, 2: output}
    places |= {REQUESTS: requests, REPLIES: replies, LAST_WORDS: last_words, ARGUMENTS: arguments}
    for place, descriptor in places.items():
        os.dup2(descriptor, place)
    for descriptor in set(places.values()):
        os.close(descriptor)
