"""Module 02: attention, RoPE and GQA in MLX.

Lesson: modules/02-attention/README.md, section 2.8. Grade with `make grade MOD=02 TRACK=mlx`.

Rules for every function:
- mlx.core and the standard library only, all in this one file: no mx.fast, mlx.nn or NumPy.
- Loops are allowed.
- Keep the names, order and defaults of the parameters.
- Change neither the arguments nor the result of an earlier call.

softmax and repeat_kv are stepping stones: they get feedback but carry no points.
"""

import mlx.core as mx


def softmax(x: mx.array, axis: int = -1) -> mx.array:
    """Turn logits into weights that sum to 1 along `axis` (section 2.1).

    x: any shape, float32; may hold huge values and -inf
    Returns the shape and dtype of x.
    """
    # A shift leaves softmax unchanged, and after this one no exponent is above 0.
    weights = mx.exp(x - x.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def repeat_kv(x: mx.array, n_rep: int) -> mx.array:
    """Give every query head its KV head, in block order: 0, 0, 1, 1 (section 2.4).

    x: (B, H_kv, S, D)
    Returns (B, H_kv * n_rep, S, D).
    """
    return mx.repeat(x, n_rep, axis=1)


def attention_forward(
    q: mx.array,
    k: mx.array,
    v: mx.array,
    cos_q: mx.array | None = None,
    sin_q: mx.array | None = None,
    cos_k: mx.array | None = None,
    sin_k: mx.array | None = None,
    causal: bool = True,
    scale: float | None = None,
) -> tuple[mx.array, mx.array]:
    """Scaled dot-product attention with shared KV heads (task 02.1, sections 2.1 to 2.4).

    q: (B, H_q, S_q, D) float32
    k, v: (B, H_kv, S_kv, D) float32; H_q is a multiple of H_kv, and S_q <= S_kv
    cos_q, sin_q: (S_q, D) or None; if given, they rotate q before the product (task 02.2)
    cos_k, sin_k: (S_kv, D) or None; if given, they rotate k. v is never rotated.
    causal: if true, query m sees the keys up to and including S_kv - S_q + m
    scale: multiplies the logits; 1 / sqrt(D) only when it is None
    Returns (out, probs): (B, H_q, S_q, D) and (B, H_q, S_q, S_kv), float32.

    KV heads are shared in block order. Rows of probs sum to 1, also for huge or very negative
    logits, and a hidden key gets a weight of exactly 0.
    """
    _, q_heads, q_len, head_dim = q.shape
    _, kv_heads, kv_len, _ = k.shape
    if cos_q is not None and sin_q is not None:
        q = apply_rope(q, cos_q, sin_q)
    if cos_k is not None and sin_k is not None:
        k = apply_rope(k, cos_k, sin_k)
    k = repeat_kv(k, q_heads // kv_heads)
    v = repeat_kv(v, q_heads // kv_heads)

    if scale is None:
        scale = head_dim**-0.5
    logits = q @ k.swapaxes(-1, -2) * scale
    if causal:
        # The queries are the last q_len positions, so the triangle ends at the bottom right.
        visible = mx.tri(q_len, kv_len, kv_len - q_len, dtype=mx.bool_)
        logits = mx.where(visible, logits, -mx.inf)
    probs = softmax(logits)
    return probs @ v, probs


def rotate_half(x: mx.array) -> mx.array:
    """Give each channel pair (i, i + D/2) a quarter turn (task 02.2, section 2.5).

    x: (..., D) of any rank, float32; D is even
    Returns the shape and dtype of x.
    """
    first, second = mx.split(x, 2, axis=-1)
    return mx.concatenate([-second, first], axis=-1)


def rope_tables(
    seq_len: int,
    head_dim: int,
    base: float = 1_000_000.0,
    offset: int = 0,
    dtype: mx.Dtype = mx.float32,
) -> tuple[mx.array, mx.array]:
    """Cosines and sines of RoPE's angles, in the rotate-half layout (task 02.2, section 2.5).

    Row r is for position offset + r, which may be 100,000 or more. head_dim is even.
    Returns (cos, sin), each (seq_len, head_dim) of `dtype`.

    A GPU has no float64, so only float32 is graded, with a tolerance that grows with the position.
    """
    # float32 angles drift, by about 0.007 near position 32,768; mx.fast.rope does the same.
    frequencies = base ** (-mx.arange(0, head_dim, 2) / head_dim)
    angles = mx.outer(mx.arange(offset, offset + seq_len), frequencies)
    # Channels i and i + D/2 are one pair, so they share an angle.
    angles = mx.concatenate([angles, angles], axis=-1)
    return mx.cos(angles).astype(dtype), mx.sin(angles).astype(dtype)


def apply_rope(x: mx.array, cos: mx.array, sin: mx.array) -> mx.array:
    """Turn each channel pair of x by its angle in the tables (task 02.2, section 2.5).

    x: (B, H, S, D), float32
    cos, sin: (S, D) in the dtype of x, laid out as rope_tables returns them
    Returns (B, H, S, D) in the dtype of x.
    """
    # The tables broadcast over batch and heads.
    return x * cos + rotate_half(x) * sin
