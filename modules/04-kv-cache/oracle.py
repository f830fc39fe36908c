"""Module 04 in torch, and the mistakes that learners make. Arrays arrive as float64 tensors.

The block is a network of named signals, and the cache a plain list that never forgets, so that a
mistake can rewire one or miscount the other. `generate` has no oracle: supplied.py follows it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from grader.reference import mistake

Function = Callable[..., Any]
Pair = tuple[Tensor, Tensor]


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return F.silu(gate).mul(up)


def split_heads(x: Tensor, head_dim: int) -> Tensor:
    return torch.stack(x.tensor_split(x.shape[1] // head_dim, dim=1))


def merge_heads(x: Tensor) -> Tensor:
    return torch.hstack(x.unbind())


def signals(x: Tensor, layer: Any, attend: Function, **rewired: Any) -> dict[str, Any]:
    """Every signal of the block. Each comes from a function of the signals that it names."""

    def heads(which: int, norm: Function | None = None) -> Function:
        def of(projections: tuple[Tensor, ...]) -> Any:
            stacked = rewired.get("split", split_heads)(projections[which], layer.head_dim)
            return norm(stacked) if norm else stacked

        return of

    wiring = {
        "first_norm": (layer.attention_norm, "x"),
        "projections": (layer.qkv_proj, "first_norm"),
        "q": (heads(0, rewired.get("q_norm", layer.q_norm)), "projections"),
        "k": (heads(1, rewired.get("k_norm", layer.k_norm)), "projections"),
        "v": (heads(2, rewired.get("v_norm")), "projections"),
        "attended": (attend, "q", "k", "v"),
        "merged": (merge_heads, "attended"),
        "attention": (layer.o_proj, "merged"),
        "middle": (torch.add, "x", "attention"),
        "second_norm": (layer.mlp_norm, "middle"),
        "pair": (layer.gate_up_proj, "second_norm"),
        "gated": (lambda pair: swiglu(*pair), "pair"),
        "mlp": (layer.down_proj, "gated"),
        "y": (torch.add, "middle", "mlp"),
    }
    known = {"x": x}
    for name, wire in wiring.items():
        function, *inputs = rewired.get(name, wire)
        known[name] = function(*map(known.__getitem__, inputs))
    return known


def decoder_block(x: Tensor, layer: Any, attend: Function, **rewired: Any) -> Any:
    return signals(x, layer, attend, **rewired)["y"]


def _band(q_len: int, kv_len: int, newest: int, width: int | None) -> Tensor:
    """`newest` is the diagonal on which each query's last visible key lies."""
    band = torch.ones(q_len, kv_len, dtype=torch.bool).tril(newest)
    return band if width is None else band.triu(newest - width + 1)


def attention_mask(q_len: int, kv_len: int, window: int | None = None) -> Tensor:
    return _band(q_len, kv_len, kv_len - q_len, window)


@dataclass
class Token:
    key: Tensor
    value: Tensor
    lost: bool = False


class KVCache:
    def __init__(self, keys: Tensor, values: Tensor, window: int | None = None) -> None:
        self.unused, self.slots = Token(keys[:, 0], values[:, 0]), keys.shape[1]
        self.window = window
        self.tokens: list[Token] = []

    def length(self) -> int:
        return len(self.tokens)

    def append(self, k: Tensor, v: Tensor) -> Pair:
        if not self.window and not self.fits(k.shape[1]):
            raise ValueError("full")
        self.tokens += map(Token, k.unbind(1), v.unbind(1), strict=False)
        for token in self.tokens[: -self.slots]:
            token.lost = True
        seen = self.seen_by(k.shape[1])
        return torch.stack([t.key for t in seen], 1), torch.stack([t.value for t in seen], 1)

    def rewind(self, length: int) -> None:
        if length not in range(len(self.tokens) + 1) or self.lacks(self.tokens[:length]):
            raise ValueError("out of reach")
        del self.tokens[length:]

    def fits(self, count: int) -> bool:
        return len(self.tokens) + count <= self.slots

    def seen_by(self, queries: int) -> list[Token]:
        return self.tokens[-(self.window - 1 + queries) :] if self.window else self.tokens

    def lacks(self, kept: list[Token]) -> bool:
        return any(token.lost for token in kept[::-1][: (self.window or 1) - 1])


@dataclass
class Attention:
    """One call of cached_attention. A mistake changes one of its fields."""

    q: Tensor
    k: Tensor
    v: Tensor
    cache: KVCache
    rotate: Function
    attention: Function
    shifts: tuple[int | None, ...] = (0, 0, None)  # of q, k and v's positions; None: not rotated
    mask: Function = attention_mask
    on_keys: Function = lambda keys: keys

    def run(self) -> Any:
        q, k, v = (
            one if shift is None else self.rotate(one, len(self.cache.tokens) + shift)
            for one, shift in zip((self.q, self.k, self.v), self.shifts, strict=True)
        )
        keys, values = self.cache.append(k, v)
        sizes = q.size(1), keys.size(1), self.cache.window
        return self.attention(q, self.on_keys(keys), values, self.mask(*sizes))


def cached_attention(**call: Any) -> Any:
    return Attention(**call).run()


@mistake(of=swiglu)
def silu_on_up(gate: Tensor, up: Tensor) -> Tensor:
    """Your result has the SiLU on `up`. It belongs on `gate`. See section 4.2."""
    return swiglu(up, gate)


@mistake(of=decoder_block, same_as=silu_on_up)
def pair_swapped(**call: Any) -> Any:
    return decoder_block(**call, gated=(lambda pair: swiglu(*pair[::-1]), "pair"))


@mistake(of=swiglu)
def sigmoid_for_silu(gate: Tensor, up: Tensor) -> Tensor:
    """Your gate is a bare sigmoid. SiLU also has the gate itself as a factor. See section 4.2."""
    return F.glu(torch.cat([up, gate], -1))


@mistake(of=swiglu)
def sigmoid_mirrored(gate: Tensor, up: Tensor) -> Tensor:
    """Your sigmoid falls where it should rise: a sign in it is wrong. See section 4.2."""
    return swiglu(-gate, -up)


@mistake(of=swiglu)
def silu_of_product(gate: Tensor, up: Tensor) -> Tensor:
    """Your SiLU acts on the product. Only `gate` goes through it. See section 4.2."""
    return F.silu(gate * up)


@mistake(of=swiglu, other=(F.relu, F.gelu, lambda z: F.gelu(z, approximate="tanh")))
def other_activation(gate: Tensor, up: Tensor, *, other: Function) -> Any:
    """Your result matches ReLU or GELU, not SiLU. See section 4.2."""
    return other(gate) * up


@mistake(of=swiglu, dtype=(torch.float32, torch.float64))
def silu_overflow(gate: Tensor, up: Tensor, *, dtype: torch.dtype) -> Tensor:
    """You get NaN exactly where exp of the gate overflows, from infinity over infinity. See
    section 4.2."""
    return swiglu(gate, up).masked_fill(gate.to(dtype).exp().isinf(), torch.nan)


@mistake(of=split_heads)
def heads_only_reshaped(x: Tensor, head_dim: int) -> Tensor:
    """Your result has the entries in their old order, in a new shape, so heads get other tokens'
    channels. The axes of heads and tokens also have to trade places. See section 4.3."""
    return x.reshape(-1, len(x), head_dim)


@mistake(of=merge_heads, same_as=heads_only_reshaped)
def merged_by_reshape(x: Tensor) -> Tensor:
    return x.reshape(x.shape[1], -1)


@mistake(of=decoder_block, same_as=heads_only_reshaped, where=("split", "merged"))
def block_only_reshapes(where: str, **call: Any) -> Any:
    slips: dict[str, Any] = {
        "split": heads_only_reshaped.ways[0],
        "merged": (merged_by_reshape.ways[0], "attended"),
    }
    return decoder_block(**call, **{where: slips[where]})


@mistake(of=split_heads)
def heads_interleaved(x: Tensor, head_dim: int) -> Tensor:
    """Your heads take the channels in turn. Each has a block of neighbours. See section 4.3."""
    return torch.unflatten(x, 1, (head_dim, -1)).permute(2, 0, 1)


@mistake(of=merge_heads, same_as=heads_interleaved)
def merged_in_turn(x: Tensor) -> Tensor:
    return x.permute(1, 2, 0).flatten(1)


NO_FIRST, NO_SECOND = {"middle": (torch.clone, "attention")}, {"y": (torch.clone, "mlp")}


@mistake(of=decoder_block, slip=(NO_FIRST, NO_SECOND, NO_FIRST | NO_SECOND))
def residual_missing(slip: dict[str, Any], **call: Any) -> Any:
    """One half of your block replaces its input, where it should add to it. See section 4.4."""
    return decoder_block(**call, **slip)


FIRST_NORMED = {"middle": (torch.add, "first_norm", "attention")}
SECOND_NORMED = {"y": (torch.add, "second_norm", "mlp")}


@mistake(of=decoder_block, slip=(FIRST_NORMED, SECOND_NORMED, FIRST_NORMED | SECOND_NORMED))
def residual_normalised(slip: dict[str, Any], **call: Any) -> Any:
    """Your residual adds the normalised vector. The norm feeds only the branch, and the stream
    itself passes by untouched. See section 4.4."""
    return decoder_block(**call, **slip)


@mistake(of=decoder_block)
def residual_from_input(**call: Any) -> Any:
    """Your MLP's result is added to the block's input, so attention's drops out of the stream. See
    section 4.4."""
    return decoder_block(**call, y=(torch.add, "x", "mlp"))


@mistake(of=decoder_block, source=("x", "attention"))
def mlp_wrong_input(source: str, **call: Any) -> Any:
    """Your MLP does not read the stream after attention has been added to it. See section 4.4."""
    return decoder_block(**call, second_norm=(call["layer"].mlp_norm, source))


NO_NORMS = {"first_norm": (torch.clone, "x")}, {"second_norm": (torch.clone, "middle")}


@mistake(of=decoder_block, slip=(*NO_NORMS, NO_NORMS[0] | NO_NORMS[1]))
def norm_skipped(slip: dict[str, Any], **call: Any) -> Any:
    """One of your branches gets its input without the norm. See section 4.4."""
    return decoder_block(**call, **slip)


@mistake(of=decoder_block, order=("aa", "mm", "ma"))
def norms_confused(order: str, **call: Any) -> Any:
    """A branch of yours uses the other branch's norm. Each has gains of its own. See section
    4.4."""
    norms = {"a": call["layer"].attention_norm, "m": call["layer"].mlp_norm}
    first, second = map(norms.__getitem__, order)
    return decoder_block(**call, first_norm=(first, "x"), second_norm=(second, "middle"))


@mistake(of=decoder_block, skipped=(("q_norm", "k_norm"), ("q_norm",), ("k_norm",)))
def qk_norm_skipped(skipped: tuple[str, ...], **call: Any) -> Any:
    """The layer has q_norm and k_norm, but your q or k reaches attend without it. See section
    4.4."""
    call.update(dict.fromkeys(skipped))
    return decoder_block(**call)


@mistake(of=decoder_block, order=("qq-", "kk-", "kq-", "qkk"))
def qk_norms_confused(order: str, **call: Any) -> Any:
    """One of q, k and v gets a norm that is not its own. v has none. See section 4.4."""
    norms = {"q": call["layer"].q_norm, "k": call["layer"].k_norm, "-": None}
    q, k, v = map(norms.__getitem__, order)
    return decoder_block(**call, q_norm=q, k_norm=k, v_norm=v)


@mistake(of=attention_mask)
def mask_top_left(q_len: int, kv_len: int, window: int | None = None) -> Tensor:
    """Your mask counts the queries from the first key. They are the last positions, after all
    that is cached. See section 4.6."""
    return _band(q_len, kv_len, 0, window)


@mistake(of=attention_mask, same_as=mask_top_left)
def window_top_left(q_len: int, kv_len: int, window: int | None = None) -> Tensor:
    return attention_mask(q_len, kv_len).triu(1 - (window or kv_len))


@mistake(of=attention_mask, by=(1, -1))
def window_off_by_one(q_len: int, kv_len: int, window: int | None = None, *, by: int) -> Tensor:
    """Your window holds one key too many or too few. It counts the query's own. See section 4.6."""
    return attention_mask(q_len, kv_len, window and window + by)


@mistake(of=attention_mask)
def window_ignored(q_len: int, kv_len: int, window: int | None = None) -> Tensor:
    """There is a window, but your queries see the keys before it too. See section 4.6."""
    return attention_mask(q_len, kv_len)


@mistake(of=attention_mask)
def mask_inverted(**call: Any) -> Tensor:
    """Your mask is True where a key is hidden. Here True means visible. See section 4.6."""
    return ~attention_mask(**call)


@mistake(of=attention_mask, by=(1, -1))
def diagonal_off_by_one(q_len: int, kv_len: int, window: int | None = None, *, by: int) -> Tensor:
    """The last key that each of your queries sees is not its own. See section 4.6."""
    return _band(q_len, kv_len, kv_len - q_len + by, window and window + by)


@mistake(of=KVCache)
class UnusedSlotsRead(KVCache):
    """You return the whole buffer. Slots beyond the length hold NaN or forgotten tokens, and must
    never be read. See section 4.5."""

    def seen_by(self, queries: int) -> list[Token]:
        unused = 0 if self.window else self.slots - len(self.tokens)
        return super().seen_by(queries) + [self.unused] * unused


@mistake(of=KVCache)
class PastNotReturned(KVCache):
    """append returns only the new tokens. Their queries need the earlier ones too. See section
    4.5."""

    def seen_by(self, queries: int) -> list[Token]:
        return self.tokens[-queries:]


@mistake(of=KVCache)
class LastSlotRefused(KVCache):
    """Your cache refuses tokens that fit exactly. See section 4.5."""

    def fits(self, count: int) -> bool:
        return super().fits(count + 1)


@mistake(of=KVCache)
class ChangedByRefusal(KVCache):
    """A call that raised ValueError has changed your cache all the same. Check first, and change
    afterwards. See sections 4.5 and 4.7."""

    def fits(self, count: int) -> bool:
        if not (fits := super().fits(count)):
            self.tokens += [self.unused] * count
        return fits


@mistake(of=KVCache, same_as=ChangedByRefusal)
class CutByRefusal(KVCache):
    def lacks(self, kept: list[Token]) -> bool:
        self.tokens = kept
        return super().lacks(kept)


@mistake(of=KVCache, limit=("window", "slots"))
class LengthCapped(KVCache):
    """Your length stops growing once the ring is full. It gives the next token's position, so it
    counts every token. See section 4.6."""

    def __init__(self, limit: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.limit = getattr(self, limit) or self.slots

    def length(self) -> int:
        return int(min(super().length(), self.limit))


@mistake(of=KVCache, count=(lambda W, S: W, lambda W, S: max(W, S)))
class WindowForLastQuery(KVCache):
    """For a chunk you return only the last query's window. The first query needs the window - 1
    tokens before it. See section 4.6."""

    def __init__(self, count: Callable[[int, int], int], **arguments: Any) -> None:
        super().__init__(**arguments)
        self.count = count

    def seen_by(self, queries: int) -> list[Token]:
        return self.tokens[-self.count(self.window, queries) :] if self.window else self.tokens


@mistake(of=KVCache, same_as=window_off_by_one)
class OneKeyTooMany(KVCache):
    def seen_by(self, queries: int) -> list[Token]:
        return super().seen_by(queries + 1)


@mistake(of=KVCache)
class RingOverwrittenFirst(KVCache):
    """Your new tokens overwrite old ones that their queries still need. Read the past before you
    write. See section 4.6."""

    def seen_by(self, queries: int) -> list[Token]:
        end, count = len(self.tokens), len(super().seen_by(queries))
        laps = ((end - 1 - position) // self.slots for position in range(end - count, end))
        return [self.tokens[end - count + i + lap * self.slots] for i, lap in enumerate(laps)]


@mistake(of=KVCache)
class RingInSlotOrder(KVCache):
    """You return the right tokens in the order of their slots. The mask needs the oldest first.
    See section 4.6."""

    def seen_by(self, queries: int) -> list[Token]:
        seen = list(enumerate(self.tokens))[-len(super().seen_by(queries)) :]
        return [token for _, token in sorted(seen, key=lambda one: one[0] % self.slots)]


@mistake(of=KVCache)
class RewindIgnored(KVCache):
    """After a rewind, your cache still holds the tokens that it should forget. See section 4.7."""

    def rewind(self, length: int) -> None:
        before = list(self.tokens)
        super().rewind(length)
        self.tokens = before


@mistake(of=KVCache)
class RewindByCount(KVCache):
    """Your rewind drops `length` tokens. It should keep that many. See section 4.7."""

    def rewind(self, length: int) -> None:
        super().rewind(len(self.tokens) - length)


@mistake(of=KVCache)
class RewindUnchecked(KVCache):
    """Your rewind accepts a length that the sequence never had, or no longer has. See section
    4.7."""

    def rewind(self, length: int) -> None:
        super().rewind(min(max(length, 0), len(self.tokens)))


@mistake(of=KVCache, same_as=RewindUnchecked)
class NegativeLengthAccepted(KVCache):
    def rewind(self, length: int) -> None:
        super().rewind(max(length, 0))


@mistake(of=KVCache)
class LostTokensUnchecked(KVCache):
    """Your rewind goes back to where the next query needs a token that the ring has overwritten. A
    token stays lost after a rewind. See section 4.7."""

    def lacks(self, kept: list[Token]) -> bool:
        return False


@mistake(of=KVCache, same_as=LostTokensUnchecked)
class LossForgotten(KVCache):
    def rewind(self, length: int) -> None:
        super().rewind(length)
        for token in self.tokens[-self.slots :]:
            token.lost = False


@mistake(of=KVCache)
class RewindTooStrict(KVCache):
    """Your rewind refuses although all that the next query needs is there: the window - 1 tokens
    before it, and none at length 0. See section 4.7."""

    def lacks(self, kept: list[Token]) -> bool:
        return any(token.lost for token in kept[::-1][: self.window or 0])


@mistake(of=cached_attention, keys_too=(True, False))
def position_after_append(keys_too: bool, **call: Any) -> Any:
    """Your positions start at the length after the new tokens are in. The first new token's
    position is the length before. See section 4.8."""
    S = call["q"].shape[1]
    return cached_attention(**call, shifts=(S, S if keys_too else 0, None))


@mistake(of=cached_attention, by=(1, -1))
def position_off_by_one(by: int, **call: Any) -> Any:
    """Your positions are off by one. With c tokens cached, the first new one is at c. See section
    4.8."""
    return cached_attention(**call, shifts=(by, by, None))


@mistake(of=cached_attention, keys_too=(True, False))
def position_from_slots(keys_too: bool, **call: Any) -> Any:
    """In a ring your positions follow the slots, or the number of keys that are kept. They count
    every token of the sequence. See section 4.8."""
    back = len(call["cache"].tokens) // call["cache"].slots * call["cache"].slots
    return cached_attention(**call, shifts=(-back, -back * keys_too, None))


@mistake(of=cached_attention, same_as=position_from_slots, keys_too=(True, False))
def position_from_key_count(keys_too: bool, **call: Any) -> Any:
    cache = call["cache"]
    back = max(0, len(cache.tokens) - cache.window + 1) if cache.window else 0
    return cached_attention(**call, shifts=(-back, -back * keys_too, None))


@mistake(of=cached_attention, restarted=((1, 1), (1, 0), (0, 1)))
def position_restarts(restarted: tuple[int, int], **call: Any) -> Any:
    """Your q or k is rotated from position 0 in every call, as if nothing were cached. See section
    4.8."""
    q, k = (-len(call["cache"].tokens) * flag for flag in restarted)
    return cached_attention(**call, shifts=(q, k, None))


@mistake(of=cached_attention, shifts=((None, None, None), (0, None, None), (None, 0, None)))
def rope_skipped(**call: Any) -> Any:
    """Your q or k reaches the attention unrotated. See section 4.8."""
    return cached_attention(**call)


@mistake(of=cached_attention)
def rope_on_values(**call: Any) -> Any:
    """Your values are rotated too. Position belongs in q and k alone. See section 4.8."""
    return cached_attention(**call, shifts=(0, 0, 0))


@mistake(of=cached_attention, first=(0, None))
def cached_keys_rotated(first: int | None, **call: Any) -> Any:
    """You rotate the keys as they come out of the cache. Each is rotated once, on its way in. See
    section 4.8."""
    call["on_keys"] = lambda keys: call["rotate"](keys, 0)
    return cached_attention(**call, shifts=(0, first, None))


@mistake(of=cached_attention, in_prefill_too=(True, False))
def mask_missing(in_prefill_too: bool, **call: Any) -> Any:
    """Your new tokens see the new tokens after them. Any chunk of several needs the mask, with or
    without earlier tokens. See section 4.8."""
    if not (in_prefill_too or call["cache"].tokens):
        return cached_attention(**call)
    return cached_attention(**call, mask=lambda S, K, window: _band(S, K, K, None))


@mistake(of=cached_attention, same_as=mask_top_left)
def attends_top_left(**call: Any) -> Any:
    return cached_attention(**call, mask=mask_top_left.ways[0])


@mistake(of=cached_attention, same_as=window_ignored)
def attends_past_the_window(**call: Any) -> Any:
    return cached_attention(**call, mask=window_ignored.ways[0])
