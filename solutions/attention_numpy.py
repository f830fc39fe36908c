"""Module 02: attention, RoPE and GQA in NumPy.

Lesson: modules/02-attention/README.md. Grade with `make grade MOD=02`.

Rules for every function:
- NumPy and the standard library only, all in this one file. Loops are allowed.
- Keep the names, order and defaults of the parameters.
- Change neither the arguments, which may be non-contiguous, nor the result of an earlier call.

softmax and repeat_kv are stepping stones: they get feedback but carry no points.
"""

import numpy as np


def softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    """Turn logits into weights that sum to 1 along `axis` (section 2.1).

    x: any shape, float32; may hold huge values and -inf
    Returns the shape and dtype of x.
    """
    # A shift leaves softmax unchanged, and after this one no exponent is above 0.
    weights = np.exp(x - x.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def repeat_kv(x: np.ndarray, n_rep: int) -> np.ndarray:
    """Give every query head its KV head, in block order: 0, 0, 1, 1 (section 2.4).

    x: (B, H_kv, S, D)
    Returns (B, H_kv * n_rep, S, D).
    """
    return np.repeat(x, n_rep, axis=1)


def attention_forward(
    q: np.ndarray,
    k: np.ndarray,
    v: np.ndarray,
    cos_q: np.ndarray | None = None,
    sin_q: np.ndarray | None = None,
    cos_k: np.ndarray | None = None,
    sin_k: np.ndarray | None = None,
    causal: bool = True,
    scale: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Scaled dot-product attention with shared KV heads (task 02.1, sections 2.1 to 2.4).

    q: (B, H_q, S_q, D) float32
    k, v: (B, H_kv, S_kv, D) float32; H_q is a multiple of H_kv, and S_q <= S_kv
    cos_q, sin_q: (S_q, D) or None; if given, they rotate q before the product (task 02.2)
    cos_k, sin_k: (S_kv, D) or None; if given, they rotate k. v is never rotated.
    causal: if true, query m sees the keys up to and including S_kv - S_q + m
    scale: multiplies the logits; 1 / sqrt(D) only when it is None
    Returns (out, probs): (B, H_q, S_q, D) and (B, H_q, S_q, S_kv), float32.

    KV heads are shared in block order. Rows of probs sum to 1, also for huge or very negative
    logits, and a hidden key gets a weight of exactly 0. float64 results pass, with a note.
    """
    _, q_heads, q_len, head_dim = q.shape
    _, kv_heads, kv_len, _ = k.shape
    if cos_q is not None and sin_q is not None:
        q = apply_rope(q, cos_q, sin_q)
    if cos_k is not None and sin_k is not None:
        k = apply_rope(k, cos_k, sin_k)
    if kv_heads < q_heads:  # repeating once would copy a whole cache for nothing
        k = repeat_kv(k, q_heads // kv_heads)
        v = repeat_kv(v, q_heads // kv_heads)

    if scale is None:
        # A Python float: 1 / np.sqrt(head_dim) would turn everything below into float64.
        scale = head_dim**-0.5
    logits = q @ k.swapaxes(-1, -2) * scale
    if causal:
        # The queries are the last q_len positions, so the triangle ends at the bottom right.
        visible = np.tri(q_len, kv_len, kv_len - q_len, dtype=bool)
        logits = np.where(visible, logits, -np.inf)
    probs = softmax(logits)
    return probs @ v, probs


def rotate_half(x: np.ndarray) -> np.ndarray:
    """Give each channel pair (i, i + D/2) a quarter turn (task 02.2, section 2.5).

    x: (..., D) of any rank, float32 or float64; D is even
    Returns the shape and dtype of x.
    """
    half = x.shape[-1] // 2
    return np.concatenate([-x[..., half:], x[..., :half]], axis=-1)


def rope_tables(
    seq_len: int,
    head_dim: int,
    base: float = 1_000_000.0,
    offset: int = 0,
    dtype: type = np.float32,
) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines of RoPE's angles, in the rotate-half layout (task 02.2, section 2.5).

    Row r is for position offset + r, which may be 100,000 or more. head_dim is even.
    dtype: np.float32 or np.float64
    Returns (cos, sin), each (seq_len, head_dim) of `dtype`.

    float32 tables may come from float32 angles. float64 tables must be accurate to 1e-9.
    """
    # Angles stay in float64 until the end: near position 32,768 float32 is off by 0.007.
    frequencies = base ** (-np.arange(0, head_dim, 2) / head_dim)
    angles = np.outer(np.arange(offset, offset + seq_len), frequencies)
    # Channels i and i + D/2 are one pair, so they share an angle.
    angles = np.concatenate([angles, angles], axis=-1)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)


def apply_rope(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    """Turn each channel pair of x by its angle in the tables (task 02.2, section 2.5).

    x: (B, H, S, D), float32 or float64
    cos, sin: (S, D) in the dtype of x, laid out as rope_tables returns them
    Returns (B, H, S, D) in the dtype of x; float64 arguments keep their full precision.
    """
    # The tables broadcast over batch and heads.
    return x * cos + rotate_half(x) * sin
