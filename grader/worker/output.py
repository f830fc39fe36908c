"""Where the learner's prints go."""

import io
import os
from typing import Any


class CappedBytes(io.RawIOBase):
    """Passes on the first prints of each call at once, so that they survive a crash."""

    room = 0

    def write(self, data: Any) -> int:
        if self.room >= 0:
            self.room -= os.write(1, data[: self.room + 1])
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1


class CappedText(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, buffer: CappedBytes) -> None:
        self.buffer = buffer

    def write(self, text: str) -> int:
        self.buffer.write(text[: self.buffer.room + 1].encode(errors="replace"))
        return len(text)

    def fileno(self) -> int:
        return 1

    def reconfigure(self, **settings: Any) -> None:
        """Scripts call this on sys.stdout; the settings here are fixed."""
