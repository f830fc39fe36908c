"""The baseline: module 02's nine classic checks in plain pytest with torch, on $SUBMISSION."""

import os
import runpy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

learner = SimpleNamespace(**runpy.run_path(os.environ["SUBMISSION"]))
rng = np.random.default_rng(0)
Close = Callable[[Any, Any, float], None]


@pytest.fixture
def close(json_metadata: dict[str, float]) -> Close:
    def compare(got: Any, expected: Any, atol: float) -> None:
        json_metadata["max_abs"] = float(np.abs(got - expected).max())
        assert json_metadata["max_abs"] <= atol

    return compare


def qkv(heads: int = 4, kv_heads: int = 4) -> list[np.ndarray]:
    return [rng.standard_normal((2, n, 16, 32), np.float32) for n in (heads, kv_heads, kv_heads)]


def attend(*args: Any, **kwargs: Any) -> Any:
    return learner.attention_forward(*args, **kwargs)[0]


def turned(x: np.ndarray, position: int) -> Any:
    tables = learner.rope_tables(1, 64, offset=position, dtype=np.float64)
    return learner.apply_rope(x.reshape(1, 1, 1, 64), *tables).ravel()


def test_equals_torch(close: Close) -> None:
    out, probs = learner.attention_forward(*(inputs := qkv()))
    q, k, v = map(torch.from_numpy, inputs)
    with sdpa_kernel(SDPBackend.MATH):
        expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    close(probs.sum(-1), 1, 1e-4)
    close(out, expected.numpy(), 1e-4)


def test_decode(close: Close) -> None:
    q, k, v = qkv()
    close(attend(q[:, :, -1:], k, v), attend(q, k, v)[:, :, -1:], 1e-5)


def test_causality(close: Close) -> None:
    before = attend(*(inputs := qkv()))
    for array in inputs[1:]:
        array[:, :, 1:] += 1
    after = attend(*inputs)
    close(after[:, :, 0], before[:, :, 0], 1e-6)
    assert np.abs(after - before)[:, :, -1].max() > 1e-3


def test_groups(close: Close) -> None:
    before = attend(*(inputs := qkv(8, 2)))
    inputs[2][:, 0] += 1
    after = attend(*inputs)
    close(after[:, 4:], before[:, 4:], 0)
    assert np.abs(after - before)[:, :4].min() > 1e-3


def test_complex(close: Close) -> None:
    x = rng.standard_normal(64)
    product = (x[:32] + 1j * x[32:]) * np.exp(7j * 1e6 ** (-np.arange(32) / 32))
    close(turned(x, 7), np.hstack([product.real, product.imag]), 1e-12)


def test_norm(close: Close) -> None:
    x = rng.standard_normal(64)
    for position in (0, 1, 7, 100, 4095):
        close(np.linalg.norm(turned(x, position)), np.linalg.norm(x), 1e-9)


def test_relative(close: Close) -> None:
    q, k = rng.standard_normal((2, 64))
    close(turned(q, 109) @ turned(k, 102), turned(q, 9) @ turned(k, 2), 1e-8)


def test_positions_differ() -> None:
    q, k = rng.standard_normal((2, 64))
    assert abs((turned(q, 1) - turned(q, 100)) @ turned(k, 50)) > 1e-3


def test_permutation(close: Close) -> None:
    inputs, order, tables = qkv(), rng.permutation(16), 2 * tuple(learner.rope_tables(16, 32))
    shuffled = [array[:, :, order] for array in inputs]
    close(attend(*shuffled, causal=False), attend(*inputs, causal=False)[:, :, order], 1e-5)
    plain, moved = (attend(*arrays, *tables, causal=False) for arrays in (inputs, shuffled))
    assert np.abs(moved - plain[:, :, order]).max() > 1e-3
