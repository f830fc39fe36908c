from __future__ import annotations

import numpy as np


def rms_norm(x: np.ndarray, w: np.ndarray, eps: float = 1e-6) -> np.ndarray:
    z = x.astype(np.float64)
    power = np.einsum("...i,...i->...", z, z) / z.shape[-1]
    inv = (power + eps) ** -0.5
    return np.einsum("...i,...,i->...i", z, inv, w).astype(np.float32)


def linear(x: np.ndarray, W: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    y = np.einsum("...i,oi->...o", x.astype(np.float64), W.astype(np.float64), optimize=True)
    bias = np.zeros(len(W)) if b is None else b
    return (y + bias).astype(np.float32)


def embedding(ids: np.ndarray, table: np.ndarray) -> np.ndarray:
    return np.take(table, ids, axis=0)
