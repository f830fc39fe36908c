"""Counts the Python lines that a call runs. A loop shows as a count that grows with the input."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any


def count_steps(run: Callable[[], object]) -> int:
    steps = 0
    printing = False

    def on_call(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal printing
        if printing:
            return None
        # NumPy formats an array row by row, and a debugging print is not the learner's loop.
        printing = frame.f_code.co_filename.endswith("arrayprint.py")
        return until_return if printing else on_line

    def on_line(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal steps
        steps += 1
        return on_line

    def until_return(frame: FrameType, event: str, arg: Any) -> Any:
        nonlocal printing
        printing = event != "return"
        return until_return

    sys.settrace(on_call)
    try:
        run()
    finally:
        sys.settrace(None)
    return steps
