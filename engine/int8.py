"""QUANT=int8: matrices as your quantiser leaves them, and the products with them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from engine.parts import Parts

# From this many rows on, converting the codes and calling BLAS is quicker than the kernel.
BLAS_ROWS = 48
# NumPy asks Linux for huge pages only for large arrays, so small matrices share one.
SLAB_BYTES = 2**25
WEIGHTS_AT_ONCE = 2**20  # a quantiser holds several copies of what it is given


class Matrix(NamedTuple):
    codes: np.ndarray
    scales: np.ndarray


def keeper(quantise: Callable[..., Any]) -> Callable[[np.ndarray], Matrix | np.ndarray]:
    """For Checkpoint.load. Norms and biases are small, and stay in float32."""

    slab = np.empty(0, np.int8)

    def room_for(W: np.ndarray) -> np.ndarray:
        nonlocal slab
        if len(slab) < W.size:
            slab = np.empty(max(W.size, SLAB_BYTES), np.int8)
        codes, slab = slab[: W.size], slab[W.size :]
        return codes.reshape(W.shape)

    def keep(W: np.ndarray) -> Matrix | np.ndarray:
        if W.ndim == 1:
            return W
        codes, scales = room_for(W), np.empty(len(W), np.float32)
        height = WEIGHTS_AT_ONCE // W.shape[1] + 1
        for first in range(0, len(W), height):
            rows = slice(first, first + height)
            codes[rows], scales[rows] = quantise(W[rows])
        return Matrix(codes, scales)

    return keep


def on_int8(parts: Parts) -> Parts:
    """The same parts, except that `embedding` and `linear` take a Matrix."""
    product, float32_linear = parts.int8_matmul or parts.int8_linear, parts.linear
    assert product

    def linear(x: np.ndarray, W: Matrix, b: np.ndarray | None = None) -> np.ndarray:
        if len(x) < BLAS_ROWS:
            y = product(np.ascontiguousarray(x, np.float32), W.codes, W.scales)
        else:
            y = float32_linear(x, W.codes.astype(np.float32)) * W.scales
        if b is not None:
            y = y + b
        return np.asarray(y)

    return replace(parts, embedding=_embedding, linear=linear)


def _embedding(ids: np.ndarray, table: Matrix) -> np.ndarray:
    rows: np.ndarray = table.codes[ids] * table.scales[ids, None]
    return rows
