"""Module 02 in torch, and the mistakes that learners make. Arrays arrive as float64 tensors.

Attention is torch's own kernel, and RoPE is multiplication by complex numbers.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from grader.reference import mistake

BASE = 1e6
OTHER_BASES = (1e4, 1e5, 5e5, 1e3, 5e4, 1e7)

Pair = tuple[Tensor, Tensor]
Rope = Callable[[Tensor, Tensor, Tensor], Tensor]


def _as_complex(x: Tensor) -> Tensor:
    return torch.complex(*x.chunk(2, dim=-1))


def _as_halves(z: Tensor) -> Tensor:
    return torch.view_as_real(z).mT.flatten(-2)


def rotate_half(x: Tensor) -> Tensor:
    return _as_halves(1j * _as_complex(x))


def apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return _as_halves(_as_complex(x) * torch.complex(cos, sin).chunk(2, dim=-1)[0])


def _tables(positions: Tensor, speeds: Tensor) -> Pair:
    turns = torch.exp(1j * torch.outer(positions.to(speeds.dtype), speeds).double())
    return turns.real.tile(2), turns.imag.tile(2)


def frequencies(head_dim: int, base: float) -> Tensor:
    return torch.logspace(0, -1, head_dim // 2 + 1, base, dtype=torch.float64)[:-1]


def rope_tables(seq_len: int, head_dim: int, base: float = BASE, offset: int = 0, **_: Any) -> Pair:
    return _tables(offset + torch.arange(seq_len), frequencies(head_dim, base))


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return F.softmax(x, axis)


def repeat_kv(x: Tensor, n_rep: int) -> Tensor:
    return x.repeat_interleave(n_rep, dim=1)


class Attention(NamedTuple):
    """One call, with RoPE applied and the defaults filled in. A mistake replaces a part of it."""

    q: Tensor
    k: Tensor
    v: Tensor
    visible: Tensor
    scale: float

    def run(self) -> Pair:
        with sdpa_kernel(SDPBackend.MATH):
            # Not is_causal, which is aligned top-left and so is wrong for decoding.
            out = F.scaled_dot_product_attention(
                self.q, self.k, self.v, self.visible, scale=self.scale, enable_gqa=True
            )
        return out, self.masked().softmax(-1)

    def logits(self) -> Tensor:
        return self.scale * torch.einsum("bhqd,bhkd->bhqk", self.q, self.in_blocks(self.k))

    def masked(self, fill: float = -torch.inf) -> Tensor:
        return self.logits().masked_fill(~self.visible, fill)

    def mix(self, probs: Tensor) -> Pair:
        return torch.einsum("bhqk,bhkd->bhqd", probs, self.in_blocks(self.v)), probs

    def in_blocks(self, kv: Tensor) -> Tensor:
        return repeat_kv(kv, self.q.shape[1] // kv.shape[1])

    def in_tiles(self, kv: Tensor) -> Tensor:
        return kv.tile(1, self.q.shape[1] // kv.shape[1], 1, 1)


@cache  # each known mistake asks for the same
def _visible(queries: int, keys: int, causal: bool, shift: int) -> Tensor:
    keys_after = torch.arange(keys).flip(0)
    queries_after = torch.arange(queries).flip(0)[:, None]
    return (keys_after + shift >= queries_after) | (not causal)


def prepared(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = True,
    scale: float | None = None,
    rope: Rope = apply_rope,
    shift: int = 0,
    **tables: Any,
) -> Attention:
    if tables.get("cos_q") is not None:
        q = rope(q, tables["cos_q"], tables["sin_q"])
    if tables.get("cos_k") is not None:
        k = rope(k, tables["cos_k"], tables["sin_k"])
    visible = _visible(q.shape[2], k.shape[2], causal, shift)
    return Attention(q, k, v, visible, q.shape[3] ** -0.5 if scale is None else scale)


def attention_forward(**call: Any) -> Pair:
    return prepared(**call).run()


def _scaled(call: dict[str, Any], scale: float, always: bool) -> Pair:
    given = None if always else call.get("scale")
    return attention_forward(**call | {"scale": scale if given is None else given})


@mistake(of=attention_forward, always=(False, True))
def scale_missing(always: bool, **call: Any) -> Pair:
    """Your result matches logits that are not scaled, which makes the softmax far too sharp. See
    section 2.1."""
    return _scaled(call, 1.0, always)


@mistake(of=attention_forward, always=(False, True))
def scale_by_d(always: bool, **call: Any) -> Pair:
    """Your result matches logits divided by D instead of by its root, which makes the softmax too
    flat. See section 2.1."""
    return _scaled(call, 1 / call["q"].shape[3], always)


@mistake(of=attention_forward, same_as=scale_by_d)
def scaled_twice(**call: Any) -> Pair:
    a = prepared(**call)
    return a._replace(scale=a.scale**2).run()


@mistake(of=attention_forward)
def scale_ignored(**call: Any) -> Pair:
    """Your result uses the default scale although the call gives one. See section 2.1."""
    return attention_forward(**call | {"scale": None})


@mistake(of=attention_forward)
def scale_zero_as_none(**call: Any) -> Pair:
    """scale=0.0 gives you the default scale. Zero is false in Python, but only None means "not
    given". See section 2.1."""
    return attention_forward(**call | {"scale": call.get("scale") or None})


@mistake(of=attention_forward)
def scale_inverted(**call: Any) -> Pair:
    """Your logits are multiplied by sqrt(D) where they should be divided. See section 2.1."""
    return _scaled(call, call["q"].shape[3] ** 0.5, always=False)


@mistake(of=attention_forward, when_decoding=(True, False))
def mask_top_left(when_decoding: bool, **call: Any) -> Pair:
    """With fewer queries than keys, your causal triangle starts at the top left, so the newest
    token sees only the first keys. The queries are the last positions. See section 2.2."""
    queries, keys = call["q"].shape[2], call["k"].shape[2]
    return attention_forward(**call, shift=queries - keys if when_decoding or queries > 1 else 0)


@mistake(of=attention_forward)
def mask_missing(**call: Any) -> Pair:
    """With causal=True your queries still see later keys: the mask has no effect. See section
    2.2."""
    return attention_forward(**call | {"causal": False})


@mistake(of=attention_forward)
def mask_always(**call: Any) -> Pair:
    """With causal=False your queries still cannot see later keys. See section 2.2."""
    return attention_forward(**call | {"causal": True})


@mistake(of=attention_forward)
def mask_sees_next(**call: Any) -> Pair:
    """Each of your queries also sees the key one step after it: the triangle is off by one. See
    section 2.2."""
    return attention_forward(**call, shift=1)


@mistake(of=attention_forward)
def mask_hides_self(**call: Any) -> Pair:
    """Your queries cannot see their own position: the triangle is off by one. See section 2.2."""
    a = prepared(**call, shift=-1)
    return a.mix(a.masked().softmax(-1))


@mistake(of=attention_forward, shift=(0, -1))
def mask_inverted(shift: int, **call: Any) -> Pair:
    """Your queries see the future and not the past: the mask hides the wrong side. See section
    2.2."""
    a = prepared(**call, shift=shift)
    if call.get("causal", True):
        a = a._replace(visible=~a.visible)
    return a.mix(a.masked().softmax(-1))


@mistake(of=attention_forward)
def mask_times_infinity(**call: Any) -> Pair:
    """With causal=True even your visible logits are NaN, as when a mask is multiplied by -inf:
    0 times infinity is not 0. See section 2.2."""
    a = prepared(**call)
    penalty = ~a.visible * -torch.inf if call.get("causal", True) else 0
    return a.mix((a.logits() + penalty).softmax(-1))


@mistake(of=attention_forward)
def mask_after_softmax(**call: Any) -> Pair:
    """Your weights match a softmax over all keys with the future zeroed afterwards, so rows sum
    to less than 1. See section 2.2."""
    a = prepared(**call)
    return a.mix(a.logits().softmax(-1) * a.visible)


@mistake(of=attention_forward)
def mask_zeroes_logits(**call: Any) -> Pair:
    """Your hidden logits are 0, and exp(0) is still a weight. See section 2.2."""
    a = prepared(**call)
    return a.mix(a.masked(0.0).softmax(-1))


@mistake(of=attention_forward)
def probs_before_mask(**call: Any) -> Pair:
    """out is right, but the probs that you return are not the masked ones that made it. See
    section 2.2."""
    a = prepared(**call)
    return a.run()[0], a.logits().softmax(-1)


@mistake(of=attention_forward, dims=(2, 1, 0, (2, 3), (0, 1, 2, 3)))
def softmax_wrong_axis(dims: int | tuple[int, ...], **call: Any) -> Pair:
    """Your weights sum to 1 along the wrong axis. softmax is given one, and in attention it is
    the keys'. See section 2.1."""
    a = prepared(**call)
    logits = a.masked()
    return a.mix((logits - logits.logsumexp(dims, keepdim=True)).exp())


@mistake(of=attention_forward, same_as=softmax_wrong_axis)
def only_sum_on_wrong_axis(**call: Any) -> Pair:
    a = prepared(**call)
    logits = a.masked()
    weights = (logits - logits.amax(-1, keepdim=True)).exp()
    return a.mix(weights / weights.sum(2, keepdim=True))


def _naive_softmax(a: Attention, logits: Tensor, dtype: torch.dtype) -> Pair:
    weights = logits.to(dtype).exp()
    return a.mix(weights.div(weights.sum(-1, keepdim=True)).double())


@mistake(of=attention_forward, dtype=(torch.float32, torch.float64))
def softmax_unstable(dtype: torch.dtype, **call: Any) -> Pair:
    """You get NaN exactly where exp of the raw logits overflows or underflows. See section 2.1
    for the shift that prevents it."""
    a = prepared(**call)
    return _naive_softmax(a, a.masked(), dtype)


@mistake(of=attention_forward, dtype=(torch.float32, torch.float64))
def softmax_global_max(dtype: torch.dtype, **call: Any) -> Pair:
    """Rows far below the largest logit of the whole array become 0 / 0. Each row needs a shift of
    its own. See section 2.1."""
    a = prepared(**call)
    logits = a.masked()
    return _naive_softmax(a, logits - logits.max(), dtype)


@mistake(of=attention_forward)
def kv_tiled(**call: Any) -> Pair:
    """Your query heads take the KV heads in turn (0, 1, 0, 1), not in blocks (0, 0, 1, 1). See
    section 2.4."""
    a = prepared(**call)
    return a._replace(k=a.in_tiles(a.k), v=a.in_tiles(a.v)).run()


@mistake(of=repeat_kv, same_as=kv_tiled)
def heads_tiled(x: Tensor, n_rep: int) -> Tensor:
    return x.tile(1, n_rep, 1, 1)


@mistake(of=softmax, same_as=softmax_wrong_axis, fixed=(-1, 0, None))
def axis_ignored(x: Tensor, axis: int = -1, *, fixed: int | None) -> Tensor:
    return x.flatten().softmax(0).view(x.shape) if fixed is None else x.softmax(fixed)


@mistake(of=softmax, same_as=softmax_unstable)
def no_shift(x: Tensor, axis: int = -1) -> Tensor:
    return F.normalize(x.float().exp(), 1, axis, eps=0).double()


@mistake(of=softmax, same_as=softmax_global_max)
def one_shift(x: Tensor, axis: int = -1) -> Tensor:
    return F.normalize(x.sub(x.max()).float().exp(), 1, axis, eps=0).double()


@mistake(of=attention_forward, tiled=("k", "v"))
def kv_orders_differ(tiled: str, **call: Any) -> Pair:
    """Your keys and values are shared in different orders, one in blocks and one in turn. See
    section 2.4."""
    a = prepared(**call)
    k, v = (
        (a.in_tiles(a.k), a.in_blocks(a.v)) if tiled == "k" else (a.in_blocks(a.k), a.in_tiles(a.v))
    )
    return a._replace(k=k, v=v).run()


@mistake(of=attention_forward, dropped=(("cos_q", "cos_k"), ("cos_q",), ("cos_k",)))
def rope_skipped(dropped: tuple[str, ...], **call: Any) -> Pair:
    """Tables are given, but your result matches q or k left unrotated. Is the rotated array the
    one that is used? See section 2.5."""
    return attention_forward(**call | dict.fromkeys(dropped))


@mistake(of=apply_rope, same_as=rope_skipped)
def rope_does_nothing(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x


@mistake(of=attention_forward)
def rope_needs_both_tables(**call: Any) -> Pair:
    """With only one pair of tables you rotate nothing. Each pair acts on its own tensor. See
    section 2.5."""
    both = call.get("cos_q") is not None and call.get("cos_k") is not None
    return attention_forward(**call if both else call | {"cos_q": None, "cos_k": None})


@mistake(of=attention_forward, keys_too=(True, False))
def rope_on_values(keys_too: bool, **call: Any) -> Pair:
    """Your result matches a rotated V. Position belongs in the logits alone. See section 2.5."""
    if call.get("cos_k") is not None:
        call["v"] = apply_rope(call["v"], call["cos_k"], call["sin_k"])
    return attention_forward(**call if keys_too else call | {"cos_k": None})


@mistake(of=rotate_half)
def rope_interleaved(x: Tensor) -> Tensor:
    """Your result pairs neighbouring channels (2i, 2i + 1). This course, like Qwen and Llama
    checkpoints, pairs channel i with i + D/2. See section 2.5."""
    return _interleave(rotate_half(_separate(x)))


def _separate(x: Tensor) -> Tensor:
    return torch.unflatten(x, -1, (-1, 2)).mT.flatten(-2)


def _interleave(x: Tensor) -> Tensor:
    return torch.unflatten(x, -1, (2, -1)).mT.flatten(-2)


@mistake(of=rope_tables, same_as=rope_interleaved)
def tables_interleaved(**call: Any) -> Pair:
    cos, sin = rope_tables(**call)
    return _interleave(cos), _interleave(sin)


def _turning(quarter_turn: Callable[[Tensor], Tensor]) -> Rope:
    return lambda x, cos, sin: torch.addcmul(cos * x, sin, quarter_turn(x))


# Neighbours are paired, with the tables read as they are, by halves, or at every second column.
INTERLEAVED_ROPES: tuple[Rope, ...] = (
    _turning(rope_interleaved.ways[0]),
    lambda x, cos, sin: _interleave(apply_rope(_separate(x), cos, sin)),
    lambda x, cos, sin: _interleave(apply_rope(_separate(x), _separate(cos), _separate(sin))),
)


@mistake(of=apply_rope, same_as=rope_interleaved, rope=INTERLEAVED_ROPES)
def pairs_interleaved(rope: Rope, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return rope(x, cos, sin)


@mistake(of=attention_forward, same_as=rope_interleaved, rope=INTERLEAVED_ROPES)
def attention_interleaved(**call: Any) -> Pair:
    return attention_forward(**call)


def _with_signs(x: Tensor, signs: tuple[int, int]) -> Tensor:
    turned = torch.unflatten(rotate_half(x), -1, (2, -1))
    return (turned * x.new_tensor(signs)[:, None]).flatten(-2)


WRONG_SIGNS = ((-1, -1), (-1, 1), (1, -1))


@mistake(of=rotate_half, signs=WRONG_SIGNS)
def rope_sign(x: Tensor, signs: tuple[int, int]) -> Tensor:
    """Your pairs are right but a sign is not, so they turn backwards or are mirrored. See section
    2.5."""
    return _with_signs(x, signs)


@mistake(of=apply_rope, same_as=rope_sign, signs=WRONG_SIGNS)
def turn_sign(x: Tensor, cos: Tensor, sin: Tensor, signs: tuple[int, int]) -> Tensor:
    return _turning(lambda x: _with_signs(x, signs))(x, cos, sin)


@mistake(of=rope_tables, same_as=rope_sign)
def sine_sign(**call: Any) -> Pair:
    cos, sin = rope_tables(**call)
    return cos, -sin


@mistake(of=attention_forward, same_as=rope_sign)
def attention_turns_back(**call: Any) -> Pair:
    return attention_forward(**call, rope=lambda x, cos, sin: apply_rope(x, cos, -sin))


@mistake(of=rope_tables)
def rope_tables_swapped(**call: Any) -> Pair:
    """Your tables come back as (sin, cos). See section 2.5."""
    return rope_tables(**call)[::-1]


@mistake(of=rope_tables)
def rope_offset_ignored(**call: Any) -> Pair:
    """Your tables start at position 0 whatever the offset, so a decoded token would be rotated
    as if it were the first. See section 2.5."""
    return rope_tables(**call | {"offset": 0})


@mistake(of=rope_tables, fixed=(BASE, *OTHER_BASES))
def rope_base_ignored(fixed: float, **call: Any) -> Pair:
    """Your tables match another base than the call's: the argument is not used, or its default
    is not 1,000,000. See section 2.5."""
    call["base"] = fixed
    return rope_tables(**call)


@mistake(of=rope_tables, same_as=rope_base_ignored, default=OTHER_BASES)
def rope_base_default(default: float, **call: Any) -> Pair:
    call.setdefault("base", default)
    return rope_tables(**call)


EXPONENTS: tuple[Callable[[Tensor, int], Tensor], ...] = (
    lambda i, d: i / d,
    lambda i, d: 4 * i / d,
    lambda i, d: -2 * i / d,
    lambda i, d: 2 * (i + 1) / d,
    lambda i, d: (2 * i + 1) / d,
    lambda i, d: 2 * i / (d - 1),
    lambda i, d: 2 * i / max(d - 2, 1),
    lambda i, d: 2 * i // d,
    lambda i, d: 2 * i,
)


@mistake(of=rope_tables, exponent=EXPONENTS)
def rope_exponent(
    exponent: Callable[[Tensor, int], Tensor],
    seq_len: int,
    head_dim: int,
    base: float = BASE,
    offset: int = 0,
    **_: Any,
) -> Pair:
    """Your pairs turn at the wrong speeds: the exponent of the base does not run as the lesson's
    does. See section 2.5."""
    pairs = torch.arange(head_dim // 2, dtype=torch.float64)
    return _tables(offset + torch.arange(seq_len), base ** -exponent(pairs, head_dim))


@mistake(of=rope_tables, rough=True)
def rope_angles_float32(
    seq_len: int, head_dim: int, base: float = BASE, offset: int = 0, **_: Any
) -> Pair:
    """Your float64 tables are only as accurate as float32 angles, and drift as the position
    grows. Casting afterwards cannot bring the digits back. See section 2.5."""
    return _tables(offset + torch.arange(seq_len), frequencies(head_dim, base).float())
