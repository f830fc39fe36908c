import numpy as np

GONE = np.float32("-inf")


def _mass(z):
    z = np.asarray(z, np.float64)
    return np.add.accumulate(np.exp(z - z.max(-1, keepdims=True)), axis=-1)


def apply_temperature(logits, temperature):
    return np.divide(logits, temperature, dtype=np.float32)


def top_k_filter(logits, k):
    best = -np.sort(-logits)[..., :k]
    return np.where(logits >= best.min(-1, keepdims=True), logits, GONE)


def top_p_filter(logits, p):
    if p == 1:
        return logits
    down = np.flip(np.sort(logits), -1)
    mass = _mass(down)
    last = np.count_nonzero(mass < p * mass[..., -1:], axis=-1, keepdims=True)
    edge = np.take_along_axis(down, last, -1)
    above, level = logits > edge, logits == edge
    room = last + 1 - above.sum(-1, keepdims=True)
    return np.where(above | (level & (level.cumsum(-1) <= room)), logits, GONE)


def draw_token(logits, u):
    mass = _mass(logits)
    past = mass > mass[..., -1:] * np.asarray(u)[..., None]
    return np.uint16(logits.shape[-1] - past.sum(-1))


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if temperature == 0:
        return (logits == logits.max(-1, keepdims=True)).argmax(-1)
    z = top_k_filter(apply_temperature(logits, temperature), logits.shape[-1] if top_k is None else top_k)
    return draw_token(top_p_filter(z, 1.0 if top_p is None else top_p), u)
