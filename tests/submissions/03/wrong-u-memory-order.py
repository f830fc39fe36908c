import bisect
import heapq
import itertools
import math

import numpy as np


def _rows(a):
    return a.reshape(-1, a.shape[-1]).tolist()


def _array(rows, like):
    return np.array(rows, dtype=np.float32).reshape(like.shape)


def _probs(row):
    top = max(row)
    e = [math.exp(z - top) for z in row]
    total = math.fsum(e)
    return [x / total for x in e]


def apply_temperature(logits, temperature):
    return _array([[z / temperature for z in row] for row in _rows(logits)], logits)


def top_k_filter(logits, k):
    rows = []
    for row in _rows(logits):
        floor = heapq.nlargest(k, row)[-1]
        rows.append([z if z >= floor else -math.inf for z in row])
    return _array(rows, logits)


def top_p_filter(logits, p):
    rows = []
    for row in _rows(logits):
        probs, kept, total = _probs(row), [-math.inf] * len(row), 0.0
        for i in sorted(range(len(row)), key=row.__getitem__, reverse=True):
            if p < 1 and total >= p:
                break
            kept[i] = row[i]
            total += probs[i]
        rows.append(kept)
    return _array(rows, logits)


def draw_token(logits, u):
    ids = []
    for row, r in zip(_rows(logits), np.ravel(u, order="K").tolist()):
        ids.append(bisect.bisect_right(list(itertools.accumulate(_probs(row))), r))
    return ids[0] if logits.ndim == 1 else np.reshape(ids, logits.shape[:-1])


def sample(logits, u, temperature=1.0, top_k=None, top_p=None):
    if temperature == 0:
        return np.argmax(logits, axis=-1)
    z = apply_temperature(logits, temperature)
    if top_k is not None:
        z = top_k_filter(z, top_k)
    if top_p is not None:
        z = top_p_filter(z, top_p)
    return draw_token(z, u)
