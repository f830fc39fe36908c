import numpy as np


def rms_norm(x, w, eps=1e-6):
    ms = np.mean(x * x, axis=-1, keepdims=True)
    return x / np.sqrt(ms + eps) * w


def linear(x, W, b=None):
    y = np.atleast_2d(x) @ W.T
    if x.ndim == 1:
        y = y.squeeze()
    if b is not None:
        y = y + b
    return y


def embedding(ids, table):
    return table[ids]
