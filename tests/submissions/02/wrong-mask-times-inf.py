import numpy as np


def softmax(x, axis=-1):
    w = np.exp(x - np.amax(x, axis, keepdims=True))
    w /= np.sum(w, axis, keepdims=True)
    return w


def repeat_kv(x, n_rep):
    b, h, s, d = x.shape
    return np.broadcast_to(x[:, :, None], (b, h, n_rep, s, d)).reshape(b, h * n_rep, s, d)


def attention_forward(q, k, v, cos_q=None, sin_q=None, cos_k=None, sin_k=None, causal=True, scale=None):
    q = q if cos_q is None else apply_rope(q, cos_q, sin_q)
    k = k if cos_k is None else apply_rope(k, cos_k, sin_k)
    B, H, M, D = q.shape
    _, G, N, _ = k.shape
    z = np.einsum("bgrmd,bgnd->bgrmn", q.reshape(B, G, H // G, M, D), k, optimize=True)
    z = z * np.float32(D ** -0.5 if scale is None else scale)
    if causal:
        z = z + np.triu(np.ones((M, N), np.float32), N - M + 1) * -np.inf
    p = softmax(z)
    o = np.einsum("bgrmn,bgnd->bgrmd", p, v, optimize=True)
    return o.reshape(B, H, M, D), p.reshape(B, H, M, N)


def rotate_half(x):
    a, b = np.split(x, 2, axis=-1)
    return np.append(-b, a, axis=-1)


def rope_tables(seq_len, head_dim, base=1_000_000.0, offset=0, dtype=np.float32):
    theta = np.exp(-np.log(base) * 2 * np.arange(head_dim // 2) / head_dim)
    phi = np.einsum("m,i->mi", offset + np.arange(seq_len), np.tile(theta, 2))
    return np.asarray(np.cos(phi), dtype), np.asarray(np.sin(phi), dtype)


def apply_rope(x, cos, sin):
    return np.einsum("bhsd,sd->bhsd", x, cos) + np.einsum("bhsd,sd->bhsd", rotate_half(x), sin)
