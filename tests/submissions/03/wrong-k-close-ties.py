import numpy as np


def softmax(z):
    z = z.astype(np.float64)
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def apply_temperature(logits, temperature):
    return logits / np.float32(temperature)


def top_k_filter(logits, k):
    k = min(k, logits.shape[-1])
    kth = np.sort(logits, axis=-1)[..., -k, None]
    return np.where((logits < kth) & ~np.isclose(logits, kth), -np.inf, logits)


def top_p_filter(logits, p):
    if p == 1:
        return logits.copy()
    order = np.argsort(-logits, axis=-1, kind="stable")
    ranked = np.take_along_axis(logits, order, axis=-1)
    probs = softmax(ranked)
    before = np.cumsum(probs, axis=-1) - probs
    ranked = np.where(before < p, ranked, -np.inf)
    return np.take_along_axis(ranked, np.argsort(order, axis=-1), axis=-1)


def draw_token(logits, u):
    cdf = np.cumsum(softmax(logits), axis=-1)
    cdf = cdf / cdf[..., -1:]
    return np.argmax(cdf > np.asarray(u)[..., None], axis=-1)


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if temperature == 0:
        return np.argmax(logits, axis=-1)
    z = apply_temperature(logits, temperature)
    if top_k is not None:
        z = top_k_filter(z, top_k)
    if top_p is not None:
        z = top_p_filter(z, top_p)
    return draw_token(z, u)
