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


def _probabilities(logits: np.ndarray) -> np.ndarray:
    # float64, since a float32 running sum over a real vocabulary loses the rare tokens.
    shifted = logits.astype(np.float64) - np.max(logits, -1, keepdims=True)
    odds = np.exp(shifted)
    return odds / np.sum(odds, -1, keepdims=True)


def apply_temperature(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Sharpen the distribution (temperature below 1) or flatten it (above 1) (section 3.2).

    temperature: above 0
    Returns (..., V) float32 logits, neither shifted nor normalised.
    """
    return logits / temperature


def top_k_filter(logits: np.ndarray, k: int) -> np.ndarray:
    """Remove each token whose logit is below the k-th largest of its row (section 3.3).

    k: 1 or more; if it is V or more, nothing is removed
    Returns (..., V) float32: removed tokens are -inf, and the others unchanged bit for bit.

    Every token that ties with the k-th largest stays, so more than k may remain.
    """
    rank = min(k, logits.shape[-1])
    # partition finds the k-th largest without sorting the rest.
    kth_largest = np.partition(logits, -rank, axis=-1)[..., -rank, None]
    return np.where(logits < kth_largest, -np.inf, logits)


def top_p_filter(logits: np.ndarray, p: float) -> np.ndarray:
    """Keep the fewest likeliest tokens whose probabilities sum to p or more (section 3.4).

    p: above 0 and at most 1; with p = 1 nothing is removed, however unlikely
    Returns (..., V) float32: removed tokens are -inf, and the others unchanged bit for bit.

    Rank the tokens from likeliest to least likely; among equal logits the lower id comes first.
    A token stays if the tokens ranked before it sum to less than p.
    """
    if p >= 1:  # the running sum can round up to 1 before the last token
        return logits.copy()
    order = np.argsort(-logits, axis=-1, kind="stable")
    ranked = np.take_along_axis(_probabilities(logits), order, axis=-1)
    mass_before = np.empty_like(ranked)
    np.put_along_axis(mass_before, order, np.cumsum(ranked, axis=-1) - ranked, axis=-1)
    return np.where(mass_before < p, logits, -np.inf)


def draw_token(logits: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Pick the first id whose cumulative probability, in id order, exceeds u (section 3.5).

    u: (...) float32, one number for each row, with 0 <= u < 1
    Returns (...) integer ids.

    A token at -inf is never drawn, not for u = 0 and not for a u just below 1.
    """
    running = np.cumsum(_probabilities(logits), axis=-1)
    # Rounding may leave the total short of 1, so u is taken as a share of the total.
    return np.argmax(running > u[..., None] * running[..., -1:], axis=-1)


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
    if temperature == 0:
        return np.argmax(logits, axis=-1)
    logits = apply_temperature(logits, temperature)
    if top_k is not None:
        logits = top_k_filter(logits, top_k)
    if top_p is not None:
        logits = top_p_filter(logits, top_p)
    return draw_token(logits, u)
