"""The memory in which a worker finds its array arguments.

The judge maps it too, and so sees for itself whether a call has written into one.
"""

import ctypes
import mmap
import os
import resource
import sys
from contextlib import suppress
from typing import IO
lazy import tempfile

import numpy as np

from grader.core import limits, wire
from grader.core.errors import BadDeclaration
from grader.core.protocol import PROGRESS, Place, Swap

ALIGNMENT = 64
MADV_POPULATE_WRITE = 23  # since Linux 5.14
MFD_CLOEXEC = 1
PREPARED_BYTES = 2**17

_LIBC = ctypes.CDLL(None, use_errno=True)


class Loan:
    """The arrays of one call."""

    def __init__(self, is_queued: bool = False) -> None:
        self.is_queued = is_queued
        self.arrays: list[tuple[str, np.ndarray, np.ndarray]] = []  # as lent, and the original
        self.places: dict[str, tuple[int, np.ndarray]] = {}  # those that the next call may refill
        self.swaps: list[Swap] = []

    def changed(self) -> list[str]:
        return [name for name, lent, array in self.arrays if not wire.same_bits(lent, array)]


class SharedArguments:
    def __init__(self) -> None:
        self.file = _nameless_file()  # closed once the worker has it
        _enlarge(self.file)
        self._memory = mmap.mmap(self.file.fileno(), 0)
        self.used, self._prepared = ALIGNMENT, 0  # PROGRESS comes first
        self._previous = self._latest = Loan()

    @property
    def progress(self) -> int:
        """As the worker tells it. It can still be read when the worker is lost."""
        return self._memory[PROGRESS]

    def begin_call(self, *, is_queued: bool) -> Loan:
        """is_queued: whether the call before this one is still to be made"""
        self._previous, self._latest = self._latest, Loan(is_queued)
        return self._latest

    def go_on_from(self, loan: Loan) -> None:
        """The calls that were queued after it have not been made, so the next refills this one."""
        self._latest = loan

    def place(self, parameter: str, array: np.ndarray, *, refill: bool) -> Place:
        """Lays the array out as the check has it. With `refill`, it takes the place of the
        previous call's argument of that name and shape, as a real KV cache would."""
        loan, refill = self._latest, refill and array.flags.c_contiguous
        offset, view = self._previous.places.get(parameter, (0, None)) if refill else (0, None)
        if view is None or view.shape != array.shape or view.dtype != array.dtype:
            offset, view = self._allocate(array)
            filled = view
        elif loan.is_queued:  # that place is in use until this call's turn
            beside, filled = self._allocate(array)
            loan.swaps.append((offset, beside, array.nbytes))
        else:
            filled = view
        filled[...] = array
        if refill:
            loan.places[parameter] = offset, view
        loan.arrays.append((parameter, filled, array))
        return offset, array.shape, wire.dtype_name(array), view.strides

    def _allocate(self, array: np.ndarray) -> tuple[int, np.ndarray]:
        if array.flags.c_contiguous:
            offset = self._reserve(array.nbytes)
            return offset, np.ndarray(array.shape, array.dtype, self._memory, offset)
        reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
        size = sum(map(abs, reaches)) + array.itemsize
        start = self._reserve(size)
        self._memory[start : start + size] = b"\xff" * size  # the gaps read as NaN
        offset = start - sum(reach for reach in reaches if reach < 0)
        return offset, np.ndarray(array.shape, array.dtype, self._memory, offset, array.strides)

    def _reserve(self, size: int) -> int:
        start = self.used
        self.used += (size // ALIGNMENT + 1) * ALIGNMENT
        if self.used > len(self._memory):
            room = len(self._memory) / limits.MIB
            raise BadDeclaration(f"the checks' arrays do not fit in the {room:.3g} MiB for them")
        if self.used > self._prepared and sys.platform == "linux":
            self._prepare_pages()
        return start

    def _prepare_pages(self) -> None:
        """Asking for many at once takes half as long as a page fault for each."""
        end = (self.used // PREPARED_BYTES + 1) * PREPARED_BYTES
        with suppress(OSError):
            self._memory.madvise(MADV_POPULATE_WRITE, self._prepared, end - self._prepared)
        self._prepared = end


def _nameless_file() -> IO[bytes]:
    """On Linux it has to lie in memory, or a MemoryWatch would take its pages for a library's."""
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    # Not through `os`, which lacks this function in conda's Python.
    if (descriptor := _LIBC.memfd_create(b"arguments", MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(descriptor, "r+b")


def _enlarge(file: IO[bytes]) -> None:
    """`ulimit -f` applies to this file too, although it takes no room on a disk."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
    try:
        file.truncate(hard if 0 < hard < limits.ARGUMENT_BYTES else limits.ARGUMENT_BYTES)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
