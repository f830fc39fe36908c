"""Module 06: the kernels of a decode step, in Numba.

Lesson: modules/06-kernels/README.md. Grade with `make grade MOD=06`.

Rules for every function:
- Numba, NumPy and the standard library only, all in this one file.
- Keep the names and order of the parameters. A function may be compiled itself, or be plain Python
  that calls a compiled one.
- Arrays are float32 and C-contiguous unless stated otherwise, and every size is 1 or more.
- No index may go out of bounds. Change neither the arguments nor the result of an earlier call.
- Points are for values and memory. Speed is shown, and never scored.
"""

import math

import numba
import numpy as np


def int8_matmul(x: np.ndarray, codes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A linear layer whose W[o, i] is codes[o, i] * scales[o], without building W (section 6.3).

    x: (S, in)
    codes, scales: (out, in) int8, from -127 to 127, and (out,)
    Returns (S, out) float32.

    With up to 4 rows of x and codes of (4096, 2048), it may hold 12 MiB beside its arguments and
    result.
    """
    y = np.empty((len(x), len(codes)), np.float32)
    kernel = _matmul if len(x) < 3 else _matmul_of_a_batch
    kernel(x, codes, scales, y)
    return y


@numba.njit(parallel=True, fastmath=True)
def _matmul(x: np.ndarray, codes: np.ndarray, scales: np.ndarray, y: np.ndarray) -> None:
    n_out, n_in = codes.shape
    # Four outputs at once share each load of x. They lie a quarter of the matrix apart, so that
    # the processor sees four steady streams to fetch ahead. One that runs past the end repeats
    # the last output.
    quarter, last = (n_out + 3) // 4, n_out - 1
    for a in numba.prange(quarter):
        b, c, d = min(a + quarter, last), min(a + 2 * quarter, last), min(a + 3 * quarter, last)
        # A row of codes comes from memory once, and serves every row of x.
        for s in range(len(x)):
            sum_a = sum_b = sum_c = sum_d = np.float32(0)  # a plain 0.0 would be float64
            for i in range(n_in):
                sum_a += x[s, i] * codes[a, i]
                sum_b += x[s, i] * codes[b, i]
                sum_c += x[s, i] * codes[c, i]
                sum_d += x[s, i] * codes[d, i]
            y[s, a], y[s, b] = sum_a * scales[a], sum_b * scales[b]
            y[s, c], y[s, d] = sum_c * scales[c], sum_d * scales[d]


@numba.njit(parallel=True, fastmath=True)
def _matmul_of_a_batch(x: np.ndarray, codes: np.ndarray, scales: np.ndarray, y: np.ndarray) -> None:
    n_out, n_in = codes.shape
    # With several rows the limit is arithmetic, of which converting the codes is a large part.
    # So each code is converted once for four rows. Past an end, the last row or output repeats.
    x = x.copy()  # Numba aligns its own arrays, and an unaligned load can touch two cache lines
    half, last_row = (n_out + 1) // 2, len(x) - 1
    for a in numba.prange(half):
        b = min(a + half, n_out - 1)
        for r in range(0, len(x), 4):
            s, t, u = min(r + 1, last_row), min(r + 2, last_row), min(r + 3, last_row)
            ra = sa = ta = ua = rb = sb = tb = ub = np.float32(0)
            for i in range(n_in):
                w_a, w_b = np.float32(codes[a, i]), np.float32(codes[b, i])
                ra, rb = ra + x[r, i] * w_a, rb + x[r, i] * w_b
                sa, sb = sa + x[s, i] * w_a, sb + x[s, i] * w_b
                ta, tb = ta + x[t, i] * w_a, tb + x[t, i] * w_b
                ua, ub = ua + x[u, i] * w_a, ub + x[u, i] * w_b
            y[r, a], y[r, b] = ra * scales[a], rb * scales[b]
            y[s, a], y[s, b] = sa * scales[a], sb * scales[b]
            y[t, a], y[t, b] = ta * scales[a], tb * scales[b]
            y[u, a], y[u, b] = ua * scales[a], ub * scales[b]


def fused_rms_norm(x: np.ndarray, w: np.ndarray, eps: float) -> np.ndarray:
    """Each row over sqrt(its mean square + eps), times w, with no array between (section 6.5).

    x: (S, d)
    w: (d,)
    eps: a Python float above 0
    Returns (S, d) float32.
    """
    y = np.empty(x.shape, np.float32)
    _rms_norm(x, w, eps, y)
    return y


@numba.njit(fastmath=True)
def _rms_norm(x: np.ndarray, w: np.ndarray, eps: float, y: np.ndarray) -> None:
    rows, width = x.shape
    for s in range(rows):
        squares = np.float32(0)
        for i in range(width):
            squares += x[s, i] * x[s, i]
        factor = np.float32(1 / math.sqrt(squares / width + eps))
        for i in range(width):
            y[s, i] = x[s, i] * factor * w[i]


def fused_rope(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    """Turn each channel pair (i, i + D/2) by its angle, with no array between (section 6.5).

    x: (H, S, D), with any strides; D is even
    cos, sin: (S, D), as module 02's rope_tables gives them, so their two halves are equal
    Returns (H, S, D) float32.
    """
    y = np.empty(x.shape, np.float32)
    _rope(x, cos, sin, y)
    return y


@numba.njit(fastmath=True)
def _rope(x: np.ndarray, cos: np.ndarray, sin: np.ndarray, y: np.ndarray) -> None:
    heads, rows, head_dim = x.shape
    half = head_dim // 2
    for h in range(heads):
        for s in range(rows):
            for i in range(half):
                first, second = x[h, s, i], x[h, s, i + half]
                y[h, s, i] = first * cos[s, i] - second * sin[s, i]
                y[h, s, i + half] = second * cos[s, i] + first * sin[s, i]


def decode_attention(q: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Attention of one new token, which sees every key, without copying the cache (section 6.6).

    q: (H_q, D)
    keys, values: (H_kv, K, D), views of a longer cache: each head is contiguous, but the whole need
        not be. H_q is a multiple of H_kv, and KV heads are shared in block order.
    Returns (H_q, D) float32. Scores are scaled by 1 / sqrt(D), and lie between -1e16 and 1e16.

    With H_q = 8, H_kv = 2, K = 12,288 and D = 128, it may hold 6 MiB beside its arguments and
    result.
    """
    out = np.zeros(q.shape, np.float32)
    kv_heads, length, _ = keys.shape
    weights = np.zeros((len(q) // kv_heads, length + 3), np.float32)  # the last three stay 0
    _attend_by_head(q, keys, values, weights, out)
    return out


@numba.njit(fastmath=True)
def _attend_by_head(
    q: np.ndarray, keys: np.ndarray, values: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    group = len(weights)
    for h in range(len(keys)):
        # Nothing is copied, but the compiler vectorises only what it knows to be contiguous.
        own_keys, own_values = np.ascontiguousarray(keys[h]), np.ascontiguousarray(values[h])
        first, end = h * group, (h + 1) * group
        _attend(q[first:end], own_keys, own_values, weights, out[first:end])


@numba.njit(fastmath=True)
def _attend(
    q: np.ndarray, keys: np.ndarray, values: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """All the queries of one KV head, so that each key and value comes from memory once."""
    length, head_dim = keys.shape
    scale = np.float32(1 / math.sqrt(head_dim))
    # Four streams, as in _matmul. One that runs past the end stays on the last key.
    quarter, last = (length + 3) // 4, length - 1
    for a in range(quarter):
        b, c, d = min(a + quarter, last), min(a + 2 * quarter, last), min(a + 3 * quarter, last)
        for h in range(len(q)):
            dot_a = dot_b = dot_c = dot_d = np.float32(0)
            for i in range(head_dim):
                dot_a += q[h, i] * keys[a, i]
                dot_b += q[h, i] * keys[b, i]
                dot_c += q[h, i] * keys[c, i]
                dot_d += q[h, i] * keys[d, i]
            weights[h, a], weights[h, b], weights[h, c], weights[h, d] = dot_a, dot_b, dot_c, dot_d

    for h in range(len(q)):
        top = weights[h, 0]  # not -inf, which fastmath assumes never to occur
        for j in range(length):
            if weights[h, j] > top:
                top = weights[h, j]
        total = np.float32(0)
        for j in range(length):
            weights[h, j] = _exp((weights[h, j] - top) * scale)
            total += weights[h, j]
        for j in range(length):
            weights[h, j] /= total

    for a in range(quarter):
        b, c, d = min(a + quarter, last), min(a + 2 * quarter, last), min(a + 3 * quarter, last)
        for h in range(len(q)):
            # Past the end the weight is 0, so the last value is not counted twice.
            w_a, w_b = weights[h, a], weights[h, a + quarter]
            w_c, w_d = weights[h, a + 2 * quarter], weights[h, a + 3 * quarter]
            for i in range(head_dim):
                first_two = w_a * values[a, i] + w_b * values[b, i]
                out[h, i] += first_two + w_c * values[c, i] + w_d * values[d, i]


@numba.njit(fastmath=True)
def _exp(x: float) -> np.float32:
    """For x up to 0. math.exp would do too, but a loop that calls it is not vectorised."""
    # e ** x is (e ** (x / 1024)) ** 1024, and so near 0 a few terms of the series are enough.
    t = max(np.float64(x), -128.0) / 1024
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t / 24)))
    for _ in range(10):
        y *= y
    return np.float32(y)
