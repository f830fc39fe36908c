"""The autoregressive loop of section 3.1."""

from collections.abc import Callable, Collection, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from engine.decoder import Decoder

Chooser = Callable[[np.ndarray], int]

# Attention holds (heads, queries, keys) logits, so a long prompt goes in by pieces.
PREFILL_TOKENS = 256


def generate(
    decoder: Decoder, prompt: list[int], choose: Chooser, limit: int, stops: Collection[int] = ()
) -> Iterator[int]:
    """Yields up to `limit` tokens. The first costs the prefill, and each other a decode step."""
    for start in range(0, len(prompt), PREFILL_TOKENS):
        logits = decoder.forward(prompt[start : start + PREFILL_TOKENS])
    for count in range(1, limit + 1):
        token = choose(logits)
        yield token
        if token in stops or count == limit:
            return
        logits = decoder.forward([token])


def greedy(logits: np.ndarray) -> int:
    return int(logits.argmax())


def sampler(sampling: ModuleType, seed: int, **settings: Any) -> Chooser:
    """`sampling` is your module 03. The randomness that it takes as an argument is made here."""
    rng = np.random.default_rng(seed)
    return lambda logits: int(sampling.sample(logits, rng.random((), np.float32), **settings))
