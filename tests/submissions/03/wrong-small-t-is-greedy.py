from __future__ import annotations

import numpy as np


def log_cdf(z: np.ndarray) -> np.ndarray:
    z = z.astype(np.float64)
    run = np.logaddexp.accumulate(z - z.max(axis=-1, keepdims=True), axis=-1)
    return run - run[..., -1:]


def apply_temperature(logits: np.ndarray, temperature: float) -> np.ndarray:
    return (logits / temperature).astype(np.float32)


def top_k_filter(logits: np.ndarray, k: int) -> np.ndarray:
    if k >= logits.shape[-1]:
        return logits[...]
    ids = np.argpartition(-logits, k - 1, axis=-1)[..., k - 1:k]
    return np.ma.masked_where(logits < np.take_along_axis(logits, ids, -1), logits).filled(-np.inf)


def top_p_filter(logits: np.ndarray, p: float) -> np.ndarray:
    if p == 1.0:
        return logits[...]
    size = logits.shape[-1]
    order = size - 1 - np.argsort(logits[..., ::-1], axis=-1, kind="stable")[..., ::-1]
    count = 1 + np.sum(log_cdf(np.take_along_axis(logits, order, -1)) < np.log(p) - 1e-13, -1, keepdims=True)
    return np.where(order.argsort(-1) < count, logits, np.float32(-np.inf))


def draw_token(logits: np.ndarray, u: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        mark = np.log(np.asarray(u, np.float64)) + 1e-13
    return np.argmax(log_cdf(logits) > mark[..., None], axis=-1)


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if temperature < 1e-5:
        return np.argmax(logits, axis=-1)
    z = apply_temperature(logits, temperature)
    if top_k is not None:
        z = top_k_filter(z, top_k)
    if top_p is not None:
        z = top_p_filter(z, top_p)
    return draw_token(z, u)
