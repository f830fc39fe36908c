"""A Llama or Qwen decoder: your functions, bound to a model's weights."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from types import SimpleNamespace

import numpy as np
import psutil

from engine.int8 import BLAS_ROWS
from engine.model import Layer, Linear, Model, Weights
from engine.parts import ArrayFunction, Parts
from grader.core.errors import UsageError
lazy from engine.torch_block import block

Attend = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
Integers = list[int] | np.ndarray

# Attention holds (heads, queries, keys) scores, so a long prompt goes through it in pieces.
CHUNK_TOKENS = 256
# Up to this many keys, plain attention is as quick as tiles, and its scores are small.
PLAIN_KEYS, FLASH_TILE = 512, 256


class Decoder:
    """It keeps no tokens. Positions, and whatever came earlier, are the business of `attend`."""

    def __init__(self, model: Model, parts: Parts) -> None:
        self.model, self.parts = model, parts
        self._rms_norm = _of_any_rank(parts.fused_norm) if parts.fused_norm else parts.norm
        self._layers = [self._bound(layer) for layer in model.layers]
        self._block = parts.block or _block_in_torch()
        self._cos = self._sin = np.empty((0, 0), np.float32)  # of all positions so far

    def forward(self, ids: Integers, attends: Sequence[Attend], rows: Integers) -> np.ndarray:
        """The logits (len(rows), V) that follow those rows of `ids`. Each layer has an `attend`."""
        model, parts, block = self.model, self.parts, self._block
        x = parts.embedding(np.asarray(ids, np.int64), model.table)
        for layer, attend in zip(self._layers, attends, strict=True):
            x = block(x, layer, attend)
        if len(rows) == 0:
            return np.empty((0, model.shape.vocabulary), np.float32)
        return parts.linear(self._rms_norm(x[rows], model.final_norm, model.eps), model.lm_head)

    def new_cache(self, tokens: int) -> np.ndarray:
        """(layers, 2, H_kv, tokens, D). It takes up memory only as it is written."""
        shape = self.model.shape
        if tokens > self.tokens_that_fit():
            raise UsageError(f"a KV cache for {tokens:,} tokens takes more memory than is free")
        return np.empty((shape.layers, 2, shape.kv_heads, tokens, shape.head_dim), np.float32)

    def tokens_that_fit(self) -> int:
        shape = self.model.shape
        bytes_per_token = 4 * shape.layers * 2 * shape.kv_heads * shape.head_dim
        return int(psutil.virtual_memory().available // bytes_per_token)

    def rotate(self, x: np.ndarray, start: int) -> np.ndarray:
        """RoPE on (heads, S, D), for the positions from `start` on."""
        end = start + x.shape[1]
        self._extend_tables(end)
        return self._rotated(self._cos[start:end], self._sin[start:end], x)

    def rotation(self, positions: np.ndarray) -> ArrayFunction:
        """RoPE on (heads, T, D), for any T positions."""
        self._extend_tables(int(positions.max()) + 1)
        return partial(self._rotated, self._cos[positions], self._sin[positions])

    def attention(
        self, q: np.ndarray, keys: np.ndarray, values: np.ndarray, visible: np.ndarray | None = None
    ) -> np.ndarray:
        """Models with a window are refused, so `visible` is the causal mask, which is built in."""
        parts, queries, length = self.parts, q.shape[1], keys.shape[1]
        # While the products are Numba's, a call to BLAS would set two pools of threads spinning.
        if queries < BLAS_ROWS and parts.decode_attention:
            return _query_by_query(parts.decode_attention, q, keys, values)
        if queries >= BLAS_ROWS and length > PLAIN_KEYS and parts.flash_attention:
            out, _ = parts.flash_attention(q, keys, values, length - queries, FLASH_TILE)
            return np.asarray(out, np.float32)
        if queries == 1:
            # It sees every key, so the heads of a group can pass for queries, and none is repeated.
            grouped = q.reshape(1, len(keys), -1, q.shape[2])
            out, _ = parts.attention(grouped, keys[None], values[None], causal=False)
            return _unbatched(out).reshape(q.shape)
        out, _ = parts.attention(q[None], keys[None], values[None])
        return _unbatched(out)

    def _rotated(self, cos: np.ndarray, sin: np.ndarray, x: np.ndarray) -> np.ndarray:
        if fused := self.parts.fused_rope:
            return np.asarray(fused(_dense(x), cos, sin))
        return _unbatched(self.parts.rope(x[None], cos, sin))

    def _extend_tables(self, length: int) -> None:
        if length > len(self._cos):
            roomy = max(length, 2 * len(self._cos), CHUNK_TOKENS)
            self._cos, self._sin = map(
                _dense, self.model.rope.tables(self.parts.rope_tables, roomy)
            )

    def _bound(self, layer: Layer) -> SimpleNamespace:
        """The `layer` that a block takes."""
        shape = self.model.shape
        q_width, kv_width = shape.q_heads * shape.head_dim, shape.kv_heads * shape.head_dim
        return SimpleNamespace(
            head_dim=shape.head_dim,
            attention_norm=self._norm(layer.attention_norm),
            qkv_proj=self._projections(layer.qkv, q_width, kv_width, kv_width),
            q_norm=self._norm(layer.q_norm),
            k_norm=self._norm(layer.k_norm),
            o_proj=self._projection(layer.o),
            mlp_norm=self._norm(layer.mlp_norm),
            gate_up_proj=self._projections(layer.gate_up, shape.d_ff, shape.d_ff),
            down_proj=self._projection(layer.down),
        )

    def _norm(self, w: Weights | None) -> ArrayFunction | None:
        norm, eps = self._rms_norm, self.model.eps
        return None if w is None else lambda x: norm(x, w, eps)

    def _projection(self, weights: Linear) -> ArrayFunction:
        linear, (W, b) = self.parts.linear, weights
        return lambda x: linear(x, W, b)

    def _projections(self, stacked: Linear, *widths: int) -> Callable[..., tuple[np.ndarray, ...]]:
        """One product, cut into views. np.split would take several times as long."""
        project, ends = self._projection(stacked), np.cumsum(widths).tolist()
        columns = [np.s_[:, end - width : end] for width, end in zip(widths, ends, strict=True)]
        cut = itemgetter(*columns)
        return lambda x: cut(project(x))


def _unbatched(result: np.ndarray) -> np.ndarray:
    """A float64 result would make NumPy convert every later weight matrix, on every step."""
    return np.asarray(result[0], np.float32)


def _dense(array: np.ndarray) -> np.ndarray:
    """As module 06 promises its kernels. It rarely has to copy."""
    return np.ascontiguousarray(array, np.float32)


def _query_by_query(
    kernel: ArrayFunction, q: np.ndarray, keys: np.ndarray, values: np.ndarray
) -> np.ndarray:
    _, queries, head_dim = q.shape
    # A view of the cache will do, if each of its heads is dense and in float32.
    if not keys.strides[1:] == values.strides[1:] == (4 * head_dim, 4):
        keys, values = _dense(keys), _dense(values)
    if queries == 1:
        return kernel(q[:, 0].astype(np.float32, "C"), keys, values)[:, None]
    ends = enumerate(_dense(q.swapaxes(0, 1)), keys.shape[1] - queries + 1)
    return np.stack([kernel(one, keys[:, :end], values[:, :end]) for end, one in ends], axis=1)


def _of_any_rank(fused_norm: ArrayFunction) -> ArrayFunction:
    """The kernel takes a matrix, and Qwen3 also normalises (heads, S, D)."""

    def norm(x: np.ndarray, w: np.ndarray, eps: float) -> np.ndarray:
        if x.ndim == 2:
            return fused_norm(_dense(x), w, eps)
        return fused_norm(_dense(x).reshape(-1, len(w)), w, eps).reshape(x.shape)

    return norm


def _block_in_torch() -> ArrayFunction:
    return block
