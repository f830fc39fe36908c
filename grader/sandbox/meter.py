"""What a worker uses, as the operating system tells it. The worker has no say in this."""

import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

lazy import psutil

from grader.core import limits

TICK_SECONDS = 0.05
LONGEST_TICK_SECONDS = 1.0  # a longer one means that the judge itself was suspended

Ending = Literal["time", "memory", "threads", "garbage", "died"]


@dataclass(eq=False, repr=False)
class WorkerLost(Exception):
    ending: Ending
    exit_code: int = 0
    frames: tuple[tuple[int, str], ...] = ()


class Meter:
    """The time that one call has used, and whether it is within its limits."""

    def __init__(self, pid: int, seconds: float, memory_bytes: int) -> None:
        self._pid, self._seconds, self._memory_bytes = pid, seconds, memory_bytes
        self._looked = time.monotonic()
        self._process: Any = None
        self._cpu = self._wall = self.used = 0.0
        self.is_paused = False  # while it compiles; the wall clock runs on

    def look(self) -> None:
        now = time.monotonic()
        if now - self._looked < TICK_SECONDS:
            return
        self._wall += min(now - self._looked, LONGEST_TICK_SECONDS)
        self._looked = now
        with suppress(psutil.Error):  # if it has died, the channel is about to say so
            first_look = self._process is None
            self._process = process = self._process or psutil.Process(self._pid)
            cpu = sum(process.cpu_times()[:2])
            computed, self._cpu = cpu - self._cpu, cpu
            if not first_look and not self.is_paused:
                # Asleep is having computed little, and not for want of a core.
                asleep = computed < TICK_SECONDS / 2 and not _waits_for_the_machine(self._pid)
                self.used += TICK_SECONDS if asleep else computed
            if process.memory_info().rss > self._memory_bytes:
                raise WorkerLost("memory")
            if process.num_threads() > limits.THREADS:
                raise WorkerLost("threads")
        if self.used > self._seconds or self._wall > limits.WALL_SECONDS:
            raise WorkerLost("time")


def _waits_for_the_machine(pid: int) -> bool:
    """Whether any thread waits for a core or the disk. Only Linux tells that truly."""
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError):  # the thread has ended
            if stat.read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D"):
                return True
    return False


def cpu_seconds(pid: int) -> float | None:
    """Exact, where psutil counts hundredths of a second. None outside Linux."""
    if sys.platform == "linux":
        with suppress(OSError):
            return time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid gives
    return None


class MemoryWatch:
    """The most memory that a worker holds, beyond what it held when this watch began."""

    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}")
        status = self._status()
        self._resident = status.get("VmRSS") or _resident_bytes(pid)
        self._mapped = status.get("RssFile", 0)

    def forget_peak(self) -> None:
        """What has been freed by now no longer counts; what is still held does."""
        with suppress(OSError):
            (self._folder / "clear_refs").write_text("5")

    def peak(self) -> int | None:
        """None where only the rusage of the ended worker can tell: see `beyond_start`."""
        status = self._status()
        if "VmHWM" not in status:
            return None
        libraries = status.get("RssFile", 0) - self._mapped  # code that ran for the first time
        return self.beyond_start(status["VmHWM"] - libraries)

    def beyond_start(self, resident: int) -> int:
        return resident - self._resident

    def _status(self) -> dict[str, int]:
        with suppress(OSError):
            text = (self._folder / "status").read_text(errors="replace")
            return {name: 1024 * int(n) for name, n in re.findall(r"(?m)^(\w+):\s+(\d+) kB", text)}
        return {}


def _resident_bytes(pid: int) -> int:
    return int(psutil.Process(pid).memory_info().rss)
