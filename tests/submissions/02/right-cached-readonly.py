import numpy as np

_masks, _tables = {}, {}


def _hidden(rows, cols):
    key = (rows, cols)
    if key not in _masks:
        _masks[key] = ~np.tril(np.ones((rows, cols), bool), cols - rows)
    return _masks[key]


def softmax(x, axis=-1):
    e = np.exp(np.subtract(x, x.max(axis, keepdims=True)))
    return np.divide(e, e.sum(axis, keepdims=True), out=e)


def repeat_kv(x, n_rep):
    return x if n_rep == 1 else x.repeat(n_rep, 1)


def attention_forward(q, k, v, cos_q=None, sin_q=None, cos_k=None, sin_k=None, causal=True, scale=None):
    if cos_k is not None:
        k = apply_rope(k, cos_k, sin_k)
    if cos_q is not None:
        q = apply_rope(q, cos_q, sin_q)
    reps = q.shape[1] // k.shape[1]
    scores = np.matmul(repeat_kv(k, reps), q.swapaxes(2, 3)).swapaxes(2, 3)
    scores *= scale if scale is not None else q.shape[3] ** -0.5
    if causal and q.shape[2] > 1:
        np.copyto(scores, -np.inf, where=_hidden(*scores.shape[2:]))
    weights = softmax(scores, 3)
    return np.matmul(weights, repeat_kv(v, reps)), weights


def rotate_half(x):
    halves = x.reshape(*x.shape[:-1], 2, -1)[..., ::-1, :]
    return (halves * np.array([[-1], [1]], x.dtype)).reshape(x.shape)


def rope_tables(seq_len, head_dim, base=1_000_000.0, offset=0, dtype=np.float32):
    key = (seq_len, head_dim, base, offset, np.dtype(dtype))
    if key not in _tables:
        inv = (1.0 / base ** (np.arange(0, head_dim, 2) / head_dim)).astype(dtype)
        ang = np.arange(offset, offset + seq_len, dtype=dtype)[:, None] * np.r_[inv, inv]
        both = np.stack([np.cos(ang), np.sin(ang)])
        both.setflags(write=False)
        _tables[key] = both[0], both[1]
    return _tables[key]


def apply_rope(x, cos, sin):
    return cos[None, None] * x + sin[None, None] * rotate_half(x)
