"""The life of a worker: it greets the judge, then answers until the judge hangs up."""

import faulthandler
import os
import sys
import time
import warnings
from typing import Any, NoReturn

from grader.core import wire
from grader.core.protocol import FILE_NAME, LAST_WORDS, WHERE_SIGNAL
from grader.worker.backends import NumpyBackend
from grader.worker.calls import Worker
from grader.worker.channel import Channel
from grader.worker.output import CappedBytes, CappedText

STREAMS = ("stdout", "stderr", "__stdout__", "__stderr__")
SERIES_SECONDS = 0.04
SERIES_BYTES = 2**18

_exit = os._exit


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
    output = CappedBytes()
    vars(sys).update(dict.fromkeys(STREAMS, CappedText(output)))
    warnings.simplefilter("always", RuntimeWarning)  # each failing call shows its own overflow
    channel.send({"sandbox": protection, "device": backend.device})
    while request := channel.receive():
        action, series, output.room = request
        channel.send({"replies": _answer_in_a_row(worker, action, series, output)})
    _exit(0)


def _answer_in_a_row(
    worker: Worker, action: str, series: list[tuple[Any, ...]], output: CappedBytes
) -> list[wire.Message]:
    """It may stop early. The judge decides what follows an exception, has to know which call
    printed, and allows the whole series only the time and the size of one reply."""
    exchange, room, replies = worker.exchange, output.room, []
    exchange.result_bytes, deadline = 0, time.monotonic() + SERIES_SECONDS
    for index, details in enumerate(series):
        exchange.show_progress(index)
        replies.append(worker.answer(action, details))
        is_full = exchange.result_bytes > SERIES_BYTES or time.monotonic() > deadline
        if is_full or output.room != room or "value" not in replies[-1]:
            break
    return replies
