import numpy as np


def _new(shape):
    return np.empty(shape, np.float32)


def _done(a):
    a.flags.writeable = False
    return a


def rms_norm(x, w, eps=1e-6):
    out = _new(x.shape)
    np.square(x, out=out)
    s = out.sum(-1, keepdims=True)
    s /= x.shape[-1]
    s += eps
    np.sqrt(s, out=s)
    np.divide(x, s, out=out)
    out *= w
    return _done(out)


def linear(x, W, b=None):
    out = _new((*x.shape[:-1], len(W)))
    np.matmul(x, W.transpose(), out=out)
    if isinstance(b, np.ndarray):
        out += b
    return _done(out)


def embedding(ids, table):
    out = _new((*ids.shape, table.shape[1]))
    out[...] = table[ids, :]
    return _done(out)
