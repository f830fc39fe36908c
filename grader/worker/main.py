"""The life of a worker: it greets the judge, then answers until the judge hangs up."""

import faulthandler
import io
import os
import sys
import warnings
from typing import Any, NoReturn

from grader.core.protocol import FILE_NAME, LAST_WORDS, WHERE_SIGNAL
from grader.worker.backends import NumpyBackend
from grader.worker.calls import Worker
from grader.worker.channel import Channel

_exit = os._exit


class CappedOutput(io.TextIOBase):
    """Passes on the first prints of each call at once, so that they survive a crash."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.room = 0
        self.buffer = sys.stdout.buffer

    def write(self, text: str) -> int:
        if self.room >= 0:
            self.room -= os.write(1, text[: self.room + 1].encode(errors="replace"))
        return len(text)

    def fileno(self) -> int:
        return 1

    def reconfigure(self, **settings: Any) -> None:
        """Scripts call this on sys.stdout; the settings here are fixed."""


def _exit_saying_where(status: int) -> NoReturn:
    faulthandler.dump_traceback(LAST_WORDS, all_threads=False)
    _exit(status)


def serve(backend: NumpyBackend, protection: str) -> NoReturn:
    channel = Channel()
    worker = Worker(backend, channel)
    faulthandler.enable(LAST_WORDS)
    faulthandler.register(WHERE_SIGNAL, LAST_WORDS)
    os._exit = _exit_saying_where
    sys.argv = [FILE_NAME]
    sys.stdout = sys.stderr = output = CappedOutput()
    warnings.simplefilter("always", RuntimeWarning)  # each failing call shows its own overflow
    channel.send({"sandbox": protection, "device": backend.device})
    while request := channel.receive():
        action, series, room = request
        for details in series:
            output.room = room
            reply = worker.answer(action, details)
            # The judge decides what follows an exception, and has to know which call printed.
            is_last = "value" not in reply or output.room != room
            channel.send(reply | {"is_last": is_last})
            if is_last:
                break
    _exit(0)
