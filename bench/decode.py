"""Greedy decoding in float32: the engine on the solutions, beside transformers."""

import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

import torch
import transformers

from engine.__main__ import DEFAULT_MODEL
from engine.checkpoint import Checkpoint
from engine.decoder import Decoder
from engine.generation import generate, greedy
from engine.readiness import passing_modules

ROUNDS, STEPS = 3, 48
PROMPTS = ("The capital of France is", "Paris is a city on the Seine. " * 100)


def steps_per_second(tokens: Iterator[int]) -> float:
    time.sleep(0.5)  # until the other library's threads have stopped spinning
    next(tokens)  # the prefill
    start = time.perf_counter()
    return sum(1 for _ in tokens) / (time.perf_counter() - start)


def compare() -> None:
    ops, attention, _ = passing_modules("solutions")
    checkpoint = Checkpoint(DEFAULT_MODEL)
    model = checkpoint.load()
    theirs: Any = transformers.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype="float32")

    def by_engine(prompt: list[int]) -> Iterator[int]:
        decoder = Decoder(model, ops, attention, len(prompt) + STEPS)
        return generate(decoder, prompt, greedy, STEPS + 1)

    @torch.inference_mode()
    def by_transformers(ids: list[int]) -> Iterator[int]:
        """A bare loop, which is quicker than its `generate`."""
        cache = None
        for _ in range(STEPS + 1):
            result = theirs(torch.tensor([ids]), cache=cache, logits_to_keep=1)
            cache, ids = result.cache, [int(result.logits[0, -1].argmax())]
            yield ids[0]

    ways: tuple[Callable[[list[int]], Iterator[int]], ...] = (by_engine, by_transformers)
    print(f"{'decode, tokens/s':<30}{'engine':>9}{'transformers':>14}{'ratio':>7}")
    for text in PROMPTS:
        prompt = checkpoint.tokenizer.encode(text).ids
        rounds = [[steps_per_second(way(prompt)) for way in ways] for _ in range(ROUNDS)]
        ours, other = map(median, zip(*rounds, strict=True))
        print(f"{f'after {len(prompt)} tokens':<30}{ours:>9.1f}{other:>14.1f}{ours / other:>7.2f}")
