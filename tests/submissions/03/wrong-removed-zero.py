from functools import wraps

import numpy as np


def batched(fn):
    @wraps(fn)
    def run(logits, *args, **kwargs):
        work = np.array(logits, order="C").reshape(-1, logits.shape[-1])
        out = fn(work, *args, **kwargs)
        out = out.reshape(logits.shape[:-1] + out.shape[1:])
        out.setflags(write=False)
        return out
    return run


def _softmax(z):
    e = np.exp(z.astype("f8") - z.max(1)[:, None])
    return e / e.sum(1)[:, None]


@batched
def apply_temperature(logits, temperature):
    logits /= temperature
    return logits


@batched
def top_k_filter(logits, k):
    at = max(logits.shape[1] - k, 0)
    np.putmask(logits, logits < np.partition(logits, at, axis=1)[:, at:at + 1], 0)
    return logits


@batched
def top_p_filter(logits, p):
    if p != 1:
        order = np.argsort(-logits, axis=1, kind="mergesort")
        total = np.take_along_axis(_softmax(logits), order, 1).cumsum(1)
        r, c = np.nonzero(total[:, :-1] >= p)
        logits[r, order[r, c + 1]] = -np.inf
    return logits


@batched
def draw_token(logits, u):
    return (_softmax(logits).cumsum(1) > np.reshape(u, (-1, 1))).argmax(1)


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if temperature == 0:
        return logits.argmax(axis=-1)
    for stage, setting in ((apply_temperature, temperature), (top_k_filter, top_k), (top_p_filter, top_p)):
        if setting is not None:
            logits = stage(logits, setting)
    return draw_token(logits, u)
