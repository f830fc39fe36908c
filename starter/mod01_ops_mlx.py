"""Module 01: RMSNorm, Linear and Embedding in MLX (task 01.2).

Lesson: modules/01-operators/README.md, section 1.8. Grade with `make grade MOD=01 TRACK=mlx`.

Rules for every function:
- mlx.core and the standard library only, all in this one file: no mx.fast, mlx.nn or NumPy.
- Keep the names, order and defaults of the parameters.
- "..." in a shape is any number of leading axes, none included.
- No Python loop over a leading axis. Recursion counts; a loop over the last axis does not.
- Change neither the arguments nor the result of an earlier call.
"""

import mlx.core as mx


def rms_norm(x: mx.array, w: mx.array, eps: float = 1e-6) -> mx.array:
    """Scale each vector on the last axis to a root mean square of 1, then by w (section 1.4).

    x: (..., d) float32, of any magnitude from all zeros to several hundred thousand
    w: (d,) float32, one gain per channel
    eps: keeps the divisor above zero
    Returns (..., d) float32.
    """
    raise NotImplementedError


def linear(x: mx.array, W: mx.array, b: mx.array | None = None) -> mx.array:
    """Project each vector on the last axis with W, and add b if there is one (section 1.6).

    x: (..., in) float32
    W: (out, in) float32, the layout of torch and of checkpoints
    b: (out,) float32, or None
    Returns (..., out) float32.
    """
    raise NotImplementedError


def embedding(ids: mx.array, table: mx.array) -> mx.array:
    """Look up the row of the table for each token id (section 1.5).

    ids: (...) int64, each from 0 to V - 1, in any order and with repeats
    table: (V, d) float32; V may be a real vocabulary, such as 151,936
    Returns (..., d) float32, equal to the table's rows bit for bit.
    """
    raise NotImplementedError
