import math
import numpy


def rows(a):
    return a.reshape(-1, a.shape[-1])


def rms_norm(x, w, eps=1e-6):
    m = rows(x)
    d = m.shape[1]
    rms = numpy.linalg.norm(m, axis=1) / math.sqrt(d)
    div = numpy.hypot(rms, math.sqrt(eps))
    return (m / div[:, None] * w).reshape(x.shape)


def linear(x, W, b=None):
    y = W.dot(rows(x).T).T
    if b is not None:
        y += b
    return y.reshape(x.shape[:-1] + (W.shape[0],))


def embedding(ids, table):
    flat = numpy.ravel(ids)
    return table[flat].reshape(ids.shape + (table.shape[1],))
