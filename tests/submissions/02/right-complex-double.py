import numpy as np


def softmax(x, axis=-1):
    z = x.astype(np.float64)
    z -= z.max(axis, keepdims=True)
    return np.exp(z - np.logaddexp.reduce(z, axis=axis, keepdims=True)).astype(x.dtype)


def repeat_kv(x, n_rep):
    return x[:, np.arange(x.shape[1] * n_rep) // n_rep]


def _pack(x):
    h = x.shape[-1] // 2
    return x[..., :h].astype(np.float64) + 1j * x[..., h:]


def _unpack(z, dtype):
    return np.concatenate((z.real, z.imag), -1).astype(dtype)


def attention_forward(q, k, v, cos_q=None, sin_q=None, cos_k=None, sin_k=None, causal=True, scale=None):
    q, k, v = (t.astype(np.float64) for t in (q, k, v))
    q, k = (t if c is None else apply_rope(t, c, s) for t, c, s in ((q, cos_q, sin_q), (k, cos_k, sin_k)))
    n = q.shape[1] // k.shape[1]
    z = q @ repeat_kv(k, n).transpose(0, 1, 3, 2)
    z = z / np.sqrt(q.shape[3]) if scale is None else z * scale
    future = np.arange(-k.shape[2], 0) > np.arange(-q.shape[2], 0)[:, None]
    if causal:
        z[..., future] = -np.inf
    p = softmax(z)
    return np.float32(p @ repeat_kv(v, n)), np.float32(p)


def rotate_half(x):
    return _unpack(_pack(x) * 1j, x.dtype)


def rope_tables(seq_len, head_dim, base=1_000_000.0, offset=0, dtype=np.float32):
    theta = np.logspace(0, -1, head_dim // 2, endpoint=False, base=float(base))
    turn = np.exp(1j * (np.arange(seq_len)[:, None] + offset) * theta)
    turn = np.hstack([turn, turn])
    return turn.real.astype(dtype), turn.imag.astype(dtype)


def apply_rope(x, cos, sin):
    h = x.shape[-1] // 2
    return _unpack(_pack(x) * (cos[:, :h] + 1j * sin[:, :h]), x.dtype)
