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
    raise NotImplementedError


def repeat_kv(x: np.ndarray, n_rep: int) -> np.ndarray:
    """Give every query head its KV head, in block order: 0, 0, 1, 1 (section 2.4).

    x: (B, H_kv, S, D)
    Returns (B, H_kv * n_rep, S, D).
    """
    raise NotImplementedError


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
    raise NotImplementedError


def rotate_half(x: np.ndarray) -> np.ndarray:
    """Give each channel pair (i, i + D/2) a quarter turn (task 02.2, section 2.5).

    x: (..., D) of any rank, float32 or float64; D is even
    Returns the shape and dtype of x.
    """
    raise NotImplementedError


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
    raise NotImplementedError


def apply_rope(x: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    """Turn each channel pair of x by its angle in the tables (task 02.2, section 2.5).

    x: (B, H, S, D), float32 or float64
    cos, sin: (S, D) in the dtype of x, laid out as rope_tables returns them
    Returns (B, H, S, D) in the dtype of x; float64 arguments keep their full precision.
    """
    raise NotImplementedError
