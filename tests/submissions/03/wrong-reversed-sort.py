import numpy as np


class Row:
    """The tokens of one row that are still in play, in id order."""

    def __init__(self, z):
        self.size = len(z)
        self.ids = np.flatnonzero(z > -np.inf)
        self.z = z[self.ids]

    def keep(self, which):
        self.ids, self.z = self.ids[which], self.z[which]
        return self

    def probs(self):
        e = np.exp(np.float64(1) * self.z - self.z.max())
        return e / e.sum()

    def top_k(self, k):
        return self if k >= len(self.z) else self.keep(self.z >= np.sort(self.z)[-k])

    def top_p(self, p):
        if p == 1:
            return self
        rank = np.argsort(self.z, kind="stable")[::-1]
        before = np.r_[0.0, np.cumsum(self.probs()[rank])[:-1]]
        return self.keep(np.sort(rank[before < p]))

    def draw(self, u):
        return self.ids[np.digitize(u, np.cumsum(self.probs())[:-1])]

    def dense(self):
        out = np.full(self.size, -np.inf, np.float32)
        out[self.ids] = self.z
        return out


def apply_temperature(logits, temperature):
    return logits / float(temperature)


def top_k_filter(logits, k):
    return np.apply_along_axis(lambda z: Row(z).top_k(k).dense(), -1, logits)


def top_p_filter(logits, p):
    return np.apply_along_axis(lambda z: Row(z).top_p(p).dense(), -1, logits)


def draw_token(logits, u):
    if logits.ndim == 1:
        return int(Row(logits).draw(u))
    return np.array([draw_token(z, r) for z, r in zip(logits, u)])


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if temperature == 0:
        return np.argmax(logits, axis=-1)
    z = apply_temperature(logits, temperature)
    if top_k is not None:
        z = top_k_filter(z, top_k)
    if top_p is not None:
        z = top_p_filter(z, top_p)
    return draw_token(z, u)
