import numpy as np


def weights(row):
    return np.exp(row.astype(float) - float(row.max()))


def apply_temperature(logits, temperature):
    return (logits.astype(float) / temperature).astype(np.float32)


def top_k_filter(logits, k):
    out = np.full(logits.shape, -np.inf, np.float32)
    for at in np.ndindex(logits.shape[:-1]):
        row = logits[at]
        keep = row >= np.sort(row)[::-1][:k][-1]
        out[at][keep] = row[keep]
    return out


def top_p_filter(logits, p):
    if p >= 1.0:
        return np.array(logits)
    out = np.full(logits.shape, -np.inf, np.float32)
    for at in np.ndindex(logits.shape[:-1]):
        row = logits[at]
        order = np.lexsort((np.arange(len(row)), -row))
        mass = np.cumsum(weights(row[order]))
        n = np.searchsorted(mass, p * mass[-1], side="left") + 1
        out[at][order[:n]] = row[order[:n]]
    return out


def draw_token(logits, u):
    u = np.asarray(u)
    ids = np.zeros(logits.shape[:-1], np.int64)
    for at in np.ndindex(ids.shape):
        mass = np.cumsum(weights(logits[at]))
        ids[at] = np.searchsorted(mass, float(u[at]) * mass[-1], side="left")
    return ids


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if temperature == 0:
        return np.argmax(logits, axis=-1)
    z = apply_temperature(logits, temperature)
    if top_k is not None:
        z = top_k_filter(z, top_k)
    if top_p is not None:
        z = top_p_filter(z, top_p)
    return draw_token(z, u)
