import math

import numpy as np


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def repeat_kv(x, n_rep):
    return np.repeat(x, n_rep, axis=1)


def attention_forward(q, k, v, cos_q=None, sin_q=None, cos_k=None, sin_k=None, causal=True, scale=None):
    if cos_q is not None:
        q = apply_rope(q, cos_q, sin_q)
    if cos_k is not None:
        k = apply_rope(k, cos_k, sin_k)
    g = q.shape[1] // k.shape[1]
    k, v = repeat_kv(k, g), repeat_kv(v, g)
    if scale is None:
        scale = 1 / math.sqrt(q.shape[-1])
    logits = q @ k.swapaxes(-1, -2) * float(scale)
    sq, sk = logits.shape[-2:]
    if causal:
        logits = np.where(np.tri(sq, sk, sk - sq, dtype=bool), logits, -np.inf)
    probs = softmax(logits)
    return probs @ v, probs


def rotate_half(x):
    h = x.shape[-1] // 2
    return np.concatenate([-x[..., h:], x[..., :h]], axis=-1)


def rope_tables(seq_len, head_dim, base=1_000_000.0, offset=0, dtype=np.float32):
    freq = float(base) ** (-np.arange(0, head_dim, 2) / head_dim)
    ang = np.outer(np.arange(offset, offset + seq_len), freq)
    ang = np.concatenate([ang, ang], axis=-1)
    return np.cos(ang).astype(dtype), np.sin(ang).astype(dtype)


def apply_rope(x, cos, sin):
    return x * cos + rotate_half(x) * sin
