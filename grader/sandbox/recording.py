"""A worker's account of one recorded call, checked for its types."""

import numpy as np

from grader.core import wire
from grader.core.learner import Expression, Recording
from grader.core.submission import Listing
from grader.core.text import one_line


def read_recording(listing: Listing, message: wire.Message) -> Recording | None:
    if "raised" in message:
        return None
    count = len(message["expressions"])
    ran = {int(line): listing.frame(int(line), "") for line in message["lines"]}
    expressions = tuple(
        Expression(
            ran[int(line)],
            one_line(text, 100),
            tuple(array for array in arrays if isinstance(array, np.ndarray)),
            order,
            tuple(source for source in map(int, sources) if 0 <= source < count),
        )
        for order, (line, text, arrays, sources) in enumerate(message["expressions"])
    )
    operands = tuple(
        (one_line(text, 50), tuple(map(int, shape[:32]))) for text, shape in message["operands"]
    )
    results, failed_at = tuple(message["results"]), int(message["failed_at"])
    return Recording(expressions, tuple(ran.values()), results, failed_at, operands[:6])
