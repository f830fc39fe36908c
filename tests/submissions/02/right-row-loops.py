import numpy as np


def softmax(x, axis=-1):
    def one(row):
        e = np.exp(row - row.max())
        return e / e.sum()
    return np.apply_along_axis(one, axis, x)


def repeat_kv(x, n_rep):
    return np.stack([x[:, i // n_rep] for i in range(x.shape[1] * n_rep)], axis=1)


def attention_forward(q, k, v, cos_q=None, sin_q=None, cos_k=None, sin_k=None, causal=True, scale=None):
    if cos_q is not None and sin_q is not None:
        q = apply_rope(q, cos_q, sin_q)
    if cos_k is not None and sin_k is not None:
        k = apply_rope(k, cos_k, sin_k)
    batch, heads, n_q, dim = q.shape
    n_k = k.shape[2]
    group = heads // k.shape[1]
    factor = dim ** -0.5 if scale is None else scale
    out = np.zeros(q.shape, np.float32)
    probs = np.zeros((batch, heads, n_q, n_k), np.float32)
    for b, h in np.ndindex(batch, heads):
        keys, values = k[b, h // group], v[b, h // group]
        for m in range(n_q):
            seen = n_k - n_q + m + 1 if causal else n_k
            z = keys[:seen] @ q[b, h, m] * factor
            e = np.exp(z - z.max())
            probs[b, h, m, :seen] = e / e.sum()
        out[b, h] = probs[b, h] @ values
    return out, probs


def rotate_half(x):
    half = x.shape[-1] // 2
    y = np.empty_like(x)
    for i in range(half):
        y[..., i], y[..., i + half] = -x[..., i + half], x[..., i]
    return y


def rope_tables(seq_len, head_dim, base=1_000_000.0, offset=0, dtype=np.float32):
    cos, sin = np.empty((2, seq_len, head_dim), dtype)
    pos = np.arange(seq_len) + offset
    half = head_dim // 2
    for i in range(half):
        angle = pos / base ** (2 * i / head_dim)
        cos[:, i] = cos[:, i + half] = np.cos(angle)
        sin[:, i] = sin[:, i + half] = np.sin(angle)
    return cos, sin


def apply_rope(x, cos, sin):
    y = rotate_half(x)
    for s in range(x.shape[2]):
        y[:, :, s] = x[:, :, s] * cos[s] + y[:, :, s] * sin[s]
    return y
