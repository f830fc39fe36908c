"""Time a matrix product against np.matmul."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Measurement:
    """One way to multiply, beside a single np.matmul call on the same operands."""

    label: str
    size: str
    flops: int
    seconds: float
    blas_seconds: float
    largest_difference: float

    def baseline(self, label: str) -> Measurement:
        """The np.matmul side of this measurement, as a row of its own."""
        return replace(self, label=label, seconds=self.blas_seconds, largest_difference=0.0)


def operands(*shape: int, dtype: type = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """Two standard normal arrays, the same on every run."""
    a, b = np.random.default_rng(0).standard_normal((2, *shape)).astype(dtype)
    return a, b


def best_time(multiply: Callable[[], ArrayLike], repeats: int) -> tuple[float, ArrayLike]:
    """Other programs can only slow a run down, so the fastest is the least disturbed."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        product = multiply()
        times.append(time.perf_counter() - start)
    return min(times), product


def measure(
    label: str, multiply: Callable[[], ArrayLike], a: np.ndarray, b: np.ndarray, repeats: int = 3
) -> Measurement:
    """Time `multiply`, which computes the product of the square matrices (or batches) a and b."""
    # Also the warm-up: BLAS starts its threads on the first call.
    expected = np.matmul(a, b)
    blas_seconds, _ = best_time(lambda: np.matmul(a, b), 3)
    seconds, product = best_time(multiply, repeats)
    n = a.shape[-1]
    return Measurement(
        label=label,
        size=f"{len(a)} x {n}" if a.ndim == 3 else str(n),
        flops=2 * a.size * n,
        seconds=seconds,
        blas_seconds=blas_seconds,
        largest_difference=float(np.abs(np.asarray(product) - expected).max()),
    )
