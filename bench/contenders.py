"""The ways to run a model that the bench compares, behind one interface.

`python -m bench.contenders MODEL GGUF NAME` runs one alone, so that its memory can be measured.
"""

import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
lazy import torch
lazy import transformers

from engine.assembly import Engine
from engine.batching.loop import Loop
from engine.checkpoint import Checkpoint
from engine.options import parse
from engine.parts import EVERY_PART, FLOAT32_PARTS
from engine.readiness import take_inventory
from engine.request import Request
from engine.sampler import Sampler
from grader.core import limits
lazy from bench import llama

Chooser = Callable[[np.ndarray], int]
# Takes a prompt and a number of tokens. Returns the seconds of each; the first has the prefill.
Contender = Callable[[list[int], int, Chooser], list[float]]

TRANSFORMERS, FLOAT32, INT8 = "transformers", "float32", "int8"
LLAMA, LLAMA_FLASH = "Q8_0", "Q8_0, flash"
THREADS = limits.cores()  # as many as BLAS and Numba take


def load(name: str, model: str, gguf: Path) -> Contender:
    if name in (FLOAT32, INT8):
        return partial(_our_loop, engine(model, name))
    if name == TRANSFORMERS:
        return partial(_bare_loop, _transformers(model))
    return partial(_bare_loop, llama.Context(gguf, THREADS, flash=name == LLAMA_FLASH).forward)


def in_turns[Name, Figure](
    runs: Mapping[Name, Callable[[], Figure]], rounds: int
) -> dict[Name, list[Figure]]:
    """What each gives in each round. They take turns, so that a busy moment costs all alike."""
    figures: dict[Name, list[Figure]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.3)  # until the other library's threads have stopped spinning
            figures[name].append(run())
    return figures


def greedy(logits: np.ndarray) -> int:
    return int(logits.argmax())


def engine(model: str, precision: str, draft: str | None = None) -> Engine:
    wanted = EVERY_PART if precision == INT8 else FLOAT32_PARTS
    inventory = take_inventory("solutions", wanted=wanted, needed=wanted, subject="The bench")
    options = parse(["--model", model, *(["--draft", draft] if draft else [])])
    return Engine(options, inventory, Checkpoint(model))


def _our_loop(engine: Engine, ids: list[int], tokens: int, choose: Chooser) -> list[float]:
    """As `make generate` runs it, but with no stop token."""
    sampler: Any = Sampler(engine.parts)
    sampler.choose = choose
    loop = Loop(engine.loop(len(ids) + tokens).memory)
    loop.run([request := Request(ids, tokens, sampler)])
    return [*map(float, np.diff([request.arrival, *request.times]))]


def _transformers(name: str) -> Callable[[list[int], int], np.ndarray]:
    torch.set_num_threads(THREADS)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    cache = None

    @torch.inference_mode()
    def forward(ids: list[int], start: int) -> np.ndarray:
        nonlocal cache
        result = model(torch.tensor([ids]), cache=cache if start else None, logits_to_keep=1)
        cache = result.cache
        return np.asarray(result.logits[0, -1].numpy())

    return forward


def _bare_loop(
    forward: Callable[[list[int], int], np.ndarray], ids: list[int], tokens: int, choose: Chooser
) -> list[float]:
    """Quicker than either library's own `generate`."""
    fed, seconds = 0, []
    for _ in range(tokens):
        start = time.perf_counter()
        fed, ids = fed + len(ids), [choose(forward(ids, fed))]
        seconds.append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    model, gguf, name = sys.argv[1:]
    seconds = load(name, model, Path(gguf))([1] * 5, 48, greedy)
    print(f"{len(seconds) / sum(seconds):.1f} tokens/s")
