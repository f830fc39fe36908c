import numpy as np


def _running(z):
    c = np.exp(z - z.max()).cumsum(-1)
    return c / c[..., -1:]


def apply_temperature(logits, temperature):
    return logits * np.float32(1 / temperature)


def top_k_filter(logits, k):
    out = logits.copy()
    if k < out.shape[-1]:
        cut = np.partition(out, -k, axis=-1)[..., [-k]]
        out[out < cut] = -np.inf
    return out


def top_p_filter(logits, p):
    out = logits.copy()
    if p < 1:
        idx = (-out).argsort(-1, kind="stable")
        full = _running(np.take_along_axis(out, idx, -1)) >= p
        full = np.roll(full, 1, axis=-1)
        full[..., 0] = False
        drop = np.empty_like(full)
        np.put_along_axis(drop, idx, full, -1)
        out[drop] = -np.inf
    return out


def draw_token(logits, u):
    return (_running(logits) <= np.expand_dims(u, -1)).sum(-1)


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if not temperature:
        return logits.argmax(-1)
    logits = apply_temperature(logits, temperature)
    logits = logits if top_k is None else top_k_filter(logits, top_k)
    logits = logits if top_p is None else top_p_filter(logits, top_p)
    return draw_token(logits, u)
