"""One worker as the judge sees it: requests and replies, under limits enforced from outside."""

import io
import os
import pickle
import re
import select
from contextlib import ExitStack, suppress

from grader.core import limits, wire
from grader.core.errors import GraderFault
from grader.core.protocol import FILE_NAME, WHERE_SIGNAL
from grader.sandbox.arguments import SharedArguments
from grader.sandbox.launcher import Ended, Launcher
from grader.sandbox.lending import Lender
from grader.sandbox.meter import TICK_SECONDS, Meter, WorkerLost

PIPE_BYTES = 65536


class WorkerProcess:
    def __init__(self, launcher: Launcher, printed_bytes: int) -> None:
        self._launcher, self._printed_bytes = launcher, printed_bytes
        self.shared = SharedArguments()
        self.lender = Lender(self.shared)
        requests, self._requests = _pipe()
        pipes = [_pipe() for _ in range(3)]
        (self._replies, self._output, self._last_words), written = zip(*pipes, strict=True)
        with ExitStack() as stack:
            theirs = [requests, *written, self.shared.file]
            self.pid = launcher.start_worker([stack.enter_context(one).fileno() for one in theirs])
        for end in (self._requests, self._replies, self._output):
            os.set_blocking(end.fileno(), False)
        # Polled in this order, so a reply is never seen without the prints that came before it.
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)
        self._poll.register(self._output, select.POLLIN)
        self._asked, self._inbox = 0, bytearray()
        self.printed = b""
        self.meter = Meter(self.pid, limits.WALL_SECONDS, launcher.memory_bytes)
        try:
            # Sent before the worker has seen any source: the one message that can be trusted.
            self.greeting = self._receive()
        except WorkerLost:
            self.stop()
            raise GraderFault(f"a worker could not start: {self.printed.decode()}") from None

    def ask(self, request: object, seconds: float) -> wire.Message:
        """Raises WorkerLost, after which this process is gone."""
        self.printed = b""
        self.meter = Meter(self.pid, seconds, self._launcher.memory_bytes)
        return self.go_on(request)

    def go_on(self, message: object) -> wire.Message:
        """Like `ask`, on the time that the present request has left."""
        self._asked += 1
        try:
            self._send(pickle.dumps(message))
            reply = self._receive()
            if type(reply.get("number")) is not int or reply["number"] != self._asked:
                raise WorkerLost("garbage")
        except WorkerLost as lost:
            frames = self._where()
            raise WorkerLost(lost.ending, self.stop().exit_code, frames) from None
        return reply

    def stop(self) -> Ended:
        for end in (self._requests, self._replies, self._output, self._last_words):
            end.close()
        return self._launcher.stop_worker()

    def _send(self, request: bytes) -> None:
        try:
            sent = self._requests.write(request) or 0
            while sent < len(request):
                self._poll.register(self._requests, select.POLLOUT)
                self._wait_for(self._requests)
                self._poll.unregister(self._requests)
                sent += self._requests.write(memoryview(request)[sent:]) or 0
        except BrokenPipeError:
            raise WorkerLost("died") from None

    def _receive(self) -> wire.Message:
        self._launcher.do_chores_until(self._poll)
        tree_size, size = wire.HEADER.unpack(self._read(wire.HEADER.size))
        if size > limits.REPLY_BYTES:
            raise WorkerLost("garbage")
        try:
            return wire.decode(tree_size, self._read(size))
        except ValueError:
            raise WorkerLost("garbage") from None

    def _read(self, size: int) -> bytearray:
        while len(self._inbox) < size:
            self._wait_for(self._replies)
            if (more := self._replies.read(PIPE_BYTES)) == b"":
                raise WorkerLost("died")
            self._inbox += more or b""
        data = self._inbox[:size]
        del self._inbox[:size]
        return data

    def _wait_for(self, end: io.FileIO) -> None:
        """Collects prints and watches the limits meanwhile."""
        while True:
            ready = dict(self._poll.poll(1000 * TICK_SECONDS))
            if self._output.fileno() in ready:
                self._collect_prints()
            self.meter.look()
            if end.fileno() in ready:
                return

    def _collect_prints(self) -> None:
        if (printed := self._output.read(PIPE_BYTES)) == b"":  # it has closed its output
            self._poll.unregister(self._output)
        self.printed = (self.printed + (printed or b""))[: self._printed_bytes + 1]

    def _where(self) -> tuple[tuple[int, str], ...]:
        """The learner's frames, outermost first, from the stack that faulthandler writes."""
        with suppress(ProcessLookupError):
            os.kill(self.pid, WHERE_SIGNAL)
        poll = select.poll()
        poll.register(self._last_words, select.POLLIN)
        dump, patience = b"", 1000 * limits.SHORT_CALL_SECONDS
        while len(dump) < PIPE_BYTES and poll.poll(patience):
            if not (more := self._last_words.read(PIPE_BYTES)):
                break
            dump, patience = dump + more, 20
        pattern = rf'File "{FILE_NAME}", line (\d{{1,9}}) in (\S+)'
        found = re.findall(pattern, dump.decode(errors="replace"), re.ASCII)
        return tuple((int(line), function) for line, function in reversed(found))


def _pipe() -> tuple[io.FileIO, io.FileIO]:
    """Its ends for reading and for writing. A round trip over a socket takes longer."""
    reading, writing = os.pipe()
    return io.FileIO(reading), io.FileIO(writing, "w")
