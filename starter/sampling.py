"""Module 03: temperature, top-k, top-p and drawing a token, in NumPy.

Lesson: modules/03-sampling/README.md. Grade with `make grade MOD=03`.

Rules for every function:
- NumPy and the standard library only, all in this one file. Loops are allowed.
- Keep the names, order and defaults of the parameters.
- logits is (..., V) float32: any number of leading axes, none included. Each row stands alone.
- Logits may be huge, very negative or -inf. Each row has at least one finite logit.
- Draw no random numbers: all the randomness arrives in u.
- Change neither the arguments, which may be non-contiguous, nor the result of an earlier call.
"""

import numpy as np


def apply_temperature(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Sharpen the distribution (temperature below 1) or flatten it (above 1) (section 3.2).

    temperature: above 0
    Returns (..., V) float32 logits, neither shifted nor normalised.
    """
    raise NotImplementedError


def top_k_filter(logits: np.ndarray, k: int) -> np.ndarray:
    """Remove each token whose logit is below the k-th largest of its row (section 3.3).

    k: 1 or more; if it is V or more, nothing is removed
    Returns (..., V) float32: removed tokens are -inf, and the others unchanged bit for bit.

    Every token that ties with the k-th largest stays, so more than k may remain.
    """
    raise NotImplementedError


def top_p_filter(logits: np.ndarray, p: float) -> np.ndarray:
    """Keep the fewest likeliest tokens whose probabilities sum to p or more (section 3.4).

    p: above 0 and at most 1; with p = 1 nothing is removed, however unlikely
    Returns (..., V) float32: removed tokens are -inf, and the others unchanged bit for bit.

    Rank the tokens from likeliest to least likely; among equal logits the lower id comes first.
    A token stays if the tokens ranked before it sum to less than p.
    """
    raise NotImplementedError


def draw_token(logits: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Pick the first id whose cumulative probability, in id order, exceeds u (section 3.5).

    u: (...) float32, one number for each row, with 0 <= u < 1
    Returns (...) integer ids.

    A token at -inf is never drawn, not for u = 0 and not for a u just below 1.
    """
    raise NotImplementedError


def sample(
    logits: np.ndarray,
    u: np.ndarray,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> np.ndarray:
    """Choose the next token: temperature, then top-k, then top-p, then the draw (section 3.6).

    u: as for draw_token
    temperature: 0 or more; 0 means greedy: the largest logit, and the lowest id in a tie
    top_k, top_p: None skips that filter
    Returns (...) integer ids.
    """
    raise NotImplementedError
