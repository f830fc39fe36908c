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
    raise NotImplementedError


def repeat_kv(x: mx.array, n_rep: int) -> mx.array:
    """Give every query head its KV head, in block order: 0, 0, 1, 1 (section 2.4).

    x: (B, H_kv, S, D)
    Returns (B, H_kv * n_rep, S, D).
    """
    raise NotImplementedError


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
    raise NotImplementedError


def rotate_half(x: mx.array) -> mx.array:
    """Give each channel pair (i, i + D/2) a quarter turn (task 02.2, section 2.5).

    x: (..., D) of any rank, float32; D is even
    Returns the shape and dtype of x.
    """
    raise NotImplementedError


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
    raise NotImplementedError


def apply_rope(x: mx.array, cos: mx.array, sin: mx.array) -> mx.array:
    """Turn each channel pair of x by its angle in the tables (task 02.2, section 2.5).

    x: (B, H, S, D), float32
    cos, sin: (S, D) in the dtype of x, laid out as rope_tables returns them
    Returns (B, H, S, D) in the dtype of x.
    """
    raise NotImplementedError
