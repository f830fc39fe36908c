import numpy as np

TILE = 64


def softmax(x, axis=-1):
    t = np.moveaxis(x, axis, 0)
    t = np.exp(t - t.max(0))
    return np.moveaxis(t / t.sum(0), 0, axis)


def repeat_kv(x, n_rep):
    return np.stack([x] * n_rep, axis=2).reshape(len(x), -1, *x.shape[2:])


def attention_forward(q, k, v, cos_q=None, sin_q=None, cos_k=None, sin_k=None, causal=True, scale=None):
    if cos_q is not None:
        q = apply_rope(q, cos_q, sin_q)
    if cos_k is not None:
        k = apply_rope(k, cos_k, sin_k)
    k, v = [repeat_kv(t, q.shape[1] // t.shape[1]) for t in (k, v)]
    sq, skv = q.shape[2], k.shape[2]
    c = np.float32(q.shape[3] ** -0.5 if scale is None else scale)
    top = np.full(q.shape[:3] + (1,), -np.inf, np.float32)
    total, acc, tiles = np.zeros_like(top), np.zeros_like(q), []
    for lo in range(0, skv, TILE):
        hi = min(lo + TILE, skv)
        z = c * (q @ k[:, :, lo:hi].swapaxes(2, 3))
        if causal:
            z = np.where(np.arange(lo, hi) <= np.arange(skv - sq, skv)[:, None], z, -np.inf)
        new = np.maximum(top, z.max(-1, keepdims=True))
        fade, e = np.exp(top - new), np.exp(z - new)
        total = total * fade + e.sum(-1, keepdims=True)
        acc = acc * fade + e @ v[:, :, lo:hi]
        top = new
        tiles.append(z)
    return acc / total, np.exp(np.concatenate(tiles, -1) - top) / total


def rotate_half(x):
    y = np.roll(x, x.shape[-1] // 2, axis=-1)
    y[..., : x.shape[-1] // 2] *= -1
    return y


def rope_tables(seq_len, head_dim, base=1_000_000.0, offset=0, dtype=np.float32):
    pair = np.arange(head_dim) % (head_dim // 2)
    angle = np.arange(offset, offset + seq_len)[:, None] * np.power(base, -2 * pair / head_dim)
    angle %= 2 * np.pi
    return tuple(f(angle).astype(dtype) for f in (np.cos, np.sin))


def apply_rope(x, cos, sin):
    y = rotate_half(x)
    y *= sin
    y += x * cos
    return y
