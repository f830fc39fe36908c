"""How every command ends when it is refused, interrupted or cut off: in one line at most."""

import errno
import io
import os
import select
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from grader.core.errors import UsageError

WRONG_USAGE, FAULT = 2, 3
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
STDOUT, STDERR = 1, 2


def run_command(name: str, command: Callable[[], int]) -> int:
    """Returns the exit code. An error that is no doing of the user's or the machine's passes on."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return command()
        finally:
            print(end="", flush=True)  # now, while a failure to write can still be explained
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if isinstance(error, BrokenPipeError) and _reader_has_left():
            return PIPE_CLOSED
        if (reason := _reason(error)) is None:
            raise
        with suppress(OSError):
            print(f"{name}: {reason}", file=sys.stderr)
        return WRONG_USAGE
    finally:
        _drop_unwritable_output()


@contextmanager
def ctrl_c_held_back() -> Iterator[None]:
    """It arrives afterwards. A process that is started meanwhile never gets one."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def lack_of_room(error: BaseException | None) -> OSError | None:
    """The full disk behind an error, however a library has wrapped it."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            return error
        error = error.__cause__ or error.__context__
    return None


def _reason(error: Exception) -> str | None:
    if full := lack_of_room(error):
        what = full.filename or "its output"
        return f"cannot write {what}: {full.strerror}. Make room, then run the command again"
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return None


def _reader_has_left() -> bool:
    """Tells `| head` from a pipe between two processes of ours, whose breaking is a fault."""
    outputs = select.poll()
    for descriptor in (STDOUT, STDERR):
        outputs.register(descriptor, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in outputs.poll(0))


def _drop_unwritable_output() -> None:
    """Otherwise Python tries once more as it exits, and complains."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
