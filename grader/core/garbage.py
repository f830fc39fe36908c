"""What imports create is no garbage, and searching it would take a tenth of their time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def never_collected() -> Iterator[None]:
    """Nor later: in a fork, the first collection would copy every inherited page."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
