"""The checks of module 02. `make accuracy` measures the margin of each tolerance.

A row tests one idea and switches the others off where it can (no mask, the default scale given
explicitly, one KV head per query head), so that one slip costs few rows and shows on its own.
"""

from typing import Any

import numpy as np

from grader.module import Diagnosis, Exercise, Module, Trial

ATTENTION = 1e-4  # two float32 sums and an exp; honest errors stay near 1e-6
SAME_SUM = 1e-5  # one float32 computation done twice, perhaps in another order
EXACT = 0.0  # nothing that enters the result has changed
ROTATION = 1e-5  # two float32 products and a sum
FLOAT64_TABLES = 1e-9  # an angle near 1e5 is itself only good to 1.5e-11

PROMOTED = (
    "Some of your results are float64 for float32 arguments. That passes, but doubles the memory "
    "and slows all that follows. In NumPy 2 one np.float64 scalar, such as np.sqrt(D), promotes a "
    "whole array; a Python float does not. See section 1.3."
)

module = Module(
    "Attention, RoPE and GQA",
    files={"numpy": "attention_numpy.py", "mlx": "attention_mlx.py"},
    exercises=[
        Exercise("softmax(x[...], axis) -> y[...]", float64_note=PROMOTED, stepping_stone=True),
        Exercise(
            "repeat_kv(x[batch kv_head key channel], n_rep) -> y[batch kv_head*n_rep key channel]",
            stepping_stone=True,
        ),
        Exercise(
            """attention_forward(
                q[batch head query channel], k[batch kv_head key channel],
                v[batch kv_head key channel], cos_q[query channel], sin_q[query channel],
                cos_k[key channel], sin_k[key channel], causal, scale
            ) -> out[batch head query channel], probs[batch head query key]""",
            float64_note=PROMOTED,
        ),
        Exercise("rotate_half(x[... channel]) -> y[... channel]", float64_note=PROMOTED),
        Exercise(
            """rope_tables(seq_len, head_dim, base, offset, dtype)
            -> cos[seq_len head_dim], sin[seq_len head_dim]"""
        ),
        Exercise(
            """apply_rope(x[batch head position channel], cos[position channel],
            sin[position channel]) -> y[batch head position channel]""",
            float64_note=PROMOTED,
        ),
    ],
    own_tests="test_mod02.py",
    sections={"half-precision": "1.3", "dtype-not-float32": "1.3"},
    provides={"rope_tables": "rope_tables", "rope": "apply_rope", "attention": "attention_forward"},
)
attention = module.task("02.1", "Attention")
rope = module.task("02.2", "RoPE")

QKV = tuple[np.ndarray, np.ndarray, np.ndarray]


def qkv(
    t: Trial, *, B: int = 2, H: int = 3, H_kv: int = 0, S: int = 6, S_kv: int = 0, D: int = 8
) -> QKV:
    kv_shape = (B, H_kv or H, S_kv or S, D)
    return t.normal(B, H, S, D), t.normal(*kv_shape), t.normal(*kv_shape)


def attends(t: Trial, inputs: QKV, atol: float = ATTENTION, **options: Any) -> None:
    options.setdefault("scale", inputs[0].shape[-1] ** -0.5)
    t.matches_oracle("attention_forward", *inputs, atol=atol, **options)


def tables(t: Trial, S: int, D: int, dtype: type = np.float32) -> tuple[np.ndarray, np.ndarray]:
    """Random angles, so that a mistake in rope_tables cannot spread to other rows."""
    angles = np.tile(t.rng.uniform(-np.pi, np.pi, (S, D // 2)), 2)
    return np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)


def tables_for(t: Trial, inputs: QKV, tensors: str = "qk") -> dict[str, Any]:
    shapes = {"q": inputs[0].shape[2:], "k": inputs[1].shape[2:]}
    pairs = {name: tables(t, *shapes[name]) for name in tensors}
    return {f"{f}_{name}": pairs[name][i] for name in tensors for i, f in enumerate(("cos", "sin"))}


def shifted_logits(t: Trial, by_query: Any, by_key: Any) -> QKV:
    """With scale=0.25, logit (m, n) is by_query[m] * by_key[n] plus a few units.

    q and k hold integers, so that float32 computes even huge logits exactly.
    """
    q, k = t.integers(-2, 2, 2, 2, 2, 6, 8).astype(np.float32)
    q[..., 0], k[..., 0] = 4 * np.asarray(by_query), by_key
    return q, k, t.normal(2, 2, 6, 8)


def near(logit: float) -> float:
    """The tolerance for logits of this size: a few times float32's spacing there."""
    return ATTENTION + 2e-6 * abs(logit)


def drift(position: int) -> float:
    """The tolerance of float32 tables: float32 angles err by about 2e-7 per position."""
    return ROTATION + 1e-6 * position


def attended(t: Trial, *inputs: QKV, **options: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    return t.results(t.plan("attention_forward", *one, **options) for one in inputs)


def rotated(t: Trial, vectors: list[np.ndarray], positions: list[int]) -> list[np.ndarray]:
    """float64 vectors, one in each row of each array, turned by the learner's own tables."""
    D = vectors[0].shape[1]
    angles = t.results(t.plan("rope_tables", 1, D, offset=at, dtype=np.float64) for at in positions)
    pairs = zip(vectors, angles, strict=True)
    turned = t.results(t.plan("apply_rope", x[None, :, None], *both) for x, both in pairs)
    return [y[0, :, 0] for y in turned]


@attention.check(points=0)
def softmax_helper(t: Trial) -> None:
    """softmax (optional)"""
    x = t.integers(-3, 3, 3, 4, 5).astype(np.float32)
    t.matches_oracle("softmax", x, axis=1, atol=ATTENTION)
    x = x.copy()
    x[0] += 1000
    x[..., -1] = -np.inf
    t.matches_oracle("softmax", x, atol=near(1000))


@attention.check(points=0)
def repeat_kv_helper(t: Trial) -> None:
    """repeat_kv (optional)"""
    t.matches_oracle("repeat_kv", t.normal(2, 2, 3, 4), 3, atol=EXACT)


@attention.check(points=4)
def attention_sdpa(t: Trial) -> None:
    """attention == torch SDPA"""
    inputs = qkv(t, B=2, H=4, S=16, D=32)
    t.matches_oracle("attention_forward", *inputs, atol=ATTENTION)
    _, probs = t.call("attention_forward", *inputs)
    t.close(probs.sum(-1), 1.0, "the sum of each row of probs", atol=ATTENTION)


@attention.check(points=4)
def attention_unmasked(t: Trial) -> None:
    """attention, causal=False"""
    for S, S_kv in ((5, 5), (3, 7), (1, 4)):
        attends(t, qkv(t, S=S, S_kv=S_kv), causal=False)


@attention.check(points=4)
def attention_shapes(t: Trial) -> None:
    """attention, awkward shapes"""
    # Axes of one size can be confused without an error, and axes of size 1 can be lost.
    for B, H, S, D in ((1, 1, 1, 4), (1, 1, 5, 2), (4, 4, 4, 4), (1, 2, 8, 8), (3, 2, 3, 1)):
        attends(t, qkv(t, B=B, H=H, S=S, D=D))


@attention.check(points=4)
def attention_scale(t: Trial) -> None:
    """default and given scale"""
    for D in (5, 16, 128):
        t.matches_oracle("attention_forward", *qkv(t, D=D), causal=False, atol=ATTENTION)
    for scale in (0.7, 1.0, 0.0, -0.3, 2, None):
        attends(t, qkv(t, D=4), causal=False, scale=scale)
    for scale in (0.0, -0.5):  # applied after the mask, these would undo it
        attends(t, qkv(t, D=4), scale=scale)


@attention.check(points=3)
def causality(t: Trial) -> None:
    """causal: no future leaks"""
    q, k, v = qkv(t, S=8)
    other_k, other_v = k.copy(), v.copy()
    other_k[:, :, 1:], other_v[:, :, 1:] = t.normal(2, 2, 3, 7, 8)
    (before, _), (after, _) = attended(t, (q, k, v), (q, other_k, other_v))
    t.close(after[:, :, 0], before[:, :, 0], "position 0, after later K and V change", atol=1e-6)
    t.differs(after[:, :, -1], before[:, :, -1], "the last position, after K and V change", by=1e-3)


@attention.check(points=3)
def decode_equals_full(t: Trial) -> None:
    """decode == last full row"""
    q, k, v = qkv(t, B=2, H=4, S=16, D=32)
    (full, _), (last, _) = attended(t, (q, k, v), (q[:, :, -1:], k, v))
    t.close(last, full[:, :, -1:], "the last query alone, against a full run", atol=SAME_SUM)


@attention.check(points=4)
def attention_with_cache(t: Trial) -> None:
    """fewer queries than keys"""
    for S, S_kv in ((1, 7), (1, 2), (2, 3), (3, 9), (4, 8), (7, 8)):
        attends(t, qkv(t, S=S, S_kv=S_kv))


@attention.check(points=3)
def attention_long(t: Trial) -> None:
    """long, ragged sequences"""
    ragged = 2 * t.integer(129, 135) + 1  # odd, so that no block size divides it
    attends(t, qkv(t, B=1, H=1, S=ragged, D=4))
    attends(t, qkv(t, B=1, H=2, S=2, S_kv=4 * ragged + 1, D=4))
    attends(t, qkv(t, B=1, H=1, S=1, S_kv=4200, D=2))


@attention.check(points=3)
def gqa_groups(t: Trial) -> None:
    """GQA: KV head 0 feeds 0-3"""
    q, k, v = qkv(t, H=8, H_kv=2)
    other_k, other_v = k.copy(), v.copy()
    other_k[:, 0], other_v[:, 0] = t.normal(2, 2, 6, 8)
    (before, _), (after, _) = attended(t, (q, k, v), (q, other_k, other_v), causal=False)
    t.close(after[:, 4:], before[:, 4:], "heads 4-7, after KV head 0 changes", atol=EXACT)
    for h in range(4):
        t.differs(after[:, h], before[:, h], f"head {h}, after KV head 0 changes", by=1e-3)


@attention.check(points=4)
def gqa_shapes(t: Trial) -> None:
    """GQA and MQA == torch"""
    for B, H, H_kv, S in ((1, 8, 2, 5), (2, 6, 3, 5), (3, 9, 3, 2), (2, 4, 1, 5), (1, 32, 8, 2)):
        attends(t, qkv(t, B=B, H=H, H_kv=H_kv, S=S), causal=False)


@attention.check(points=4)
def gqa_causal(t: Trial) -> None:
    """GQA with a mask and cache"""
    for H, H_kv in ((6, 2), (4, 1)):
        for S, S_kv in ((5, 5), (3, 7), (1, 6), (1, 1)):
            inputs = qkv(t, H=H, H_kv=H_kv, S=S, S_kv=S_kv)
            t.matches_oracle("attention_forward", *inputs, atol=ATTENTION)


UNSTABLE = Diagnosis(
    "softmax-unstable",
    "Your attention is right on ordinary logits and wrong on extreme ones. Softmax must depend "
    "only on the differences within a row, however large the logits are. See section 2.1.",
)


@attention.check(points=4, suspect=UNSTABLE)
def extreme_logits(t: Trial) -> None:
    """extreme logits"""
    # exp overflows above 88 in float32 and above 709 in float64.
    for shift in (200, 800, -20_000, [0, 200, -200, 900, 0, -900]):
        inputs = shifted_logits(t, shift, 1)
        attends(t, inputs, near(np.abs(shift).max()), causal=False, scale=0.25)
    inputs = shifted_logits(t, 1, [0, 900, 900, -900, 0, 898])
    attends(t, inputs, near(900), causal=False, scale=0.25)
    attends(t, shifted_logits(t, 1, 800), near(800), scale=0.25)


LEAKING = Diagnosis(
    "mask-leaks",
    "Hidden keys affect your result when the logits are extreme. They must be out of the softmax "
    "altogether, its maximum included, and a finite penalty can be outbid. See section 2.2.",
)


@attention.check(points=3, suspect=LEAKING)
def hidden_keys(t: Trial) -> None:
    """hidden keys get no weight"""
    attends(t, shifted_logits(t, -20_000, 1), near(20_000), scale=0.25)
    attends(t, shifted_logits(t, 1, [-30_000] * 5 + [30_000]), near(30_000), scale=0.25)
    attends(t, shifted_logits(t, 1, [0, 0, 0, 1000, 0, 0]), near(1000), scale=0.25)
    # Below any finite mask in common use, float32 has no digits left to compare but these zeros.
    rising = shifted_logits(t, 1e6, 1e6 * np.arange(6))  # outbids a penalty that is added
    for _, probs in attended(t, qkv(t), shifted_logits(t, -1e6, 1e6), rising, scale=0.25):
        t.close(np.triu(probs, 1), 0.0, "the weights of hidden keys", atol=EXACT)


@attention.check(points=3)
def attention_zeros_and_views(t: Trial) -> None:
    """zeros, views and repeats"""
    q, k, v = qkv(t)
    # A logit of exactly 0 is not a masked one.
    q[:, :, 2] = k[:, :, 1] = v[:, :, 3] = 0
    attends(t, (q, k, v))
    attends(t, (0 * q, k, v))
    attends(t, (q, t.normal(*k.shape), v))
    attends(t, (q, k, 1000 * v), 1000 * ATTENTION)
    for view in (t.transposed, t.spaced, lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2)):
        attends(t, (view(q), view(k), view(v)))


@attention.check(points=4)
def attention_side_effects(t: Trial) -> None:
    """attention no side effects"""
    for H_kv, S in ((4, 6), (4, 6), (2, 1), (2, 1)):
        t.call("attention_forward", *qkv(t, H=4, H_kv=H_kv, S=S, S_kv=6))
    t.had_no_side_effects("attention_forward")


@rope.check(points=5)
def rotate_half_ranks(t: Trial) -> None:
    """rotate_half, any rank"""
    for shape in ((8,), (2,), (3, 6), (4, 4, 4), (2, 3, 5, 16), (2, 1, 2, 3, 10)):
        t.matches_oracle("rotate_half", t.normal(*shape), atol=1e-6)  # complex numbers may round
    for view in (t.transposed, t.spaced):
        t.matches_oracle("rotate_half", view(t.normal(3, 4, 6)), atol=1e-6)


@rope.check(points=5)
def rope_tables_defaults(t: Trial) -> None:
    """rope_tables"""
    for S, D in (
        (8, 16),
        (1, 8),
        (6, 6),
        (5, 2),
        (t.integer(9, 20), 128),
        (t.integer(257, 300), 4),
    ):
        t.matches_oracle("rope_tables", S, D, atol=drift(S))


@rope.check(points=3)
def rope_tables_base(t: Trial) -> None:
    """rope_tables, given base"""
    for base in (1e6, 10_000, 5e5, float(t.integer(50, 5000))):
        t.matches_oracle("rope_tables", 7, 80, base=base, atol=drift(7))


@rope.check(points=4)
def rope_tables_offset(t: Trial) -> None:
    """rope_tables, given offset"""
    # The same sizes each time, for a cache that forgets an argument.
    start = t.integer(5, 50)
    for offset in (start, start + 1, 0, 1, t.integer(4000, 5000), t.integer(100_000, 131_000)):
        t.matches_oracle("rope_tables", 3, 16, offset=offset, atol=drift(offset + 3))
    t.matches_oracle("rope_tables", 1, 16, offset=start, atol=drift(start))
    t.matches_oracle("rope_tables", 4, 16, 1e4, start, np.float32, atol=drift(start + 4))


@rope.check(points=3)
def rope_tables_float64(t: Trial) -> None:
    """rope_tables in float64"""
    t.matches_oracle("rope_tables", 8, 16, atol=drift(8))
    for S, D, offset in ((8, 16, 0), (64, 64, 0), (3, 24, t.integer(900, 4000)), (3, 128, 100_000)):
        t.matches_oracle("rope_tables", S, D, offset=offset, dtype=np.float64, atol=FLOAT64_TABLES)


@rope.check(points=5, builds_on=["rotate_half"])
def apply_rope_shapes(t: Trial) -> None:
    """apply_rope"""
    for B, H, S, D in ((2, 3, 5, 16), (1, 1, 1, 2), (2, 4, 1, 6), (4, 4, 4, 4), (1, 2, 300, 4)):
        t.matches_oracle("apply_rope", t.normal(B, H, S, D), *tables(t, S, D), atol=ROTATION)
    for view in (np.asarray, t.transposed, t.spaced):
        arguments = (t.normal(2, 3, 5, 16), *tables(t, 5, 16))
        t.matches_oracle("apply_rope", *map(view, arguments), atol=ROTATION)
    slow = t.normal(5, 1, std=1e-4).repeat(4, axis=1)  # as a real table's last channels turn
    t.matches_oracle("apply_rope", t.normal(1, 2, 5, 4), np.cos(slow), np.sin(slow), atol=ROTATION)


@rope.check(points=3, builds_on=["rotate_half"])
def apply_rope_complex(t: Trial) -> None:
    """apply_rope == complex mul"""
    x = t.normal(2, 3, 5, 16, dtype=np.float64)
    t.matches_oracle("apply_rope", x, *tables(t, 5, 16, np.float64), atol=1e-12)
    t.matches_oracle("rotate_half", x, atol=1e-12)


@rope.check(points=3, builds_on=["rotate_half"])
def rope_keeps_norm(t: Trial) -> None:
    """RoPE preserves the norm"""
    x = t.normal(1, 64, dtype=np.float64)
    turned = np.array(rotated(t, [x] * 5, [0, 1, 7, 100, 4095]))
    claim = "the norms at positions 0, 1, 7, 100 and 4095"
    t.close(np.linalg.norm(turned, axis=-1), np.linalg.norm(x), claim, atol=1e-9)


@rope.check(points=3, builds_on=["rotate_half"])
def rope_is_relative(t: Trial) -> None:
    """logit depends on m - n"""
    q, k = t.normal(2, 3, 64, dtype=np.float64)
    by = t.integer(100, 4000)
    turned = rotated(t, [q, k, q, k], [9, 2, 9 + by, 2 + by])
    logits, shifted = np.vecdot(turned[::2], turned[1::2])
    t.close(shifted, logits, "the logit, with both positions shifted", atol=1e-8)


@rope.check(points=2, builds_on=["rotate_half"])
def rope_tells_positions(t: Trial) -> None:
    """logit moves with position"""
    # One pair of vectors agrees by chance once in 8,000 draws; three never do.
    q, k = t.normal(2, 3, 64, dtype=np.float64)
    key, *queries = rotated(t, [k, q, q], [50, 1, 100])
    early, late = np.vecdot(queries, key)
    t.differs(early, late, "the logit at positions (1, 50) against (100, 50)", by=1e-3)


@rope.check(points=2, builds_on=["apply_rope", "rotate_half"])
def permutation(t: Trial) -> None:
    """only RoPE notices order"""
    inputs, order = qkv(t, S=8, D=16), [3, 0, 6, 1, 7, 4, 2, 5]

    def both_ways(**options: Any) -> tuple[np.ndarray, np.ndarray]:
        q, k, v = (x[:, :, order] for x in inputs)
        (out, _), (shuffled, _) = attended(t, inputs, (q, k, v), causal=False, **options)
        return shuffled, out[:, :, order]

    t.close(*both_ways(), "shuffling the tokens against shuffling the outputs", atol=SAME_SUM)
    t.differs(*both_ways(**tables_for(t, inputs)), "with RoPE, shuffling the tokens", by=1e-3)


@rope.check(points=5, builds_on=["apply_rope", "rotate_half"])
def attention_with_rope(t: Trial) -> None:
    """attention with RoPE"""
    for tensors in ("qk", "q", "k"):
        inputs = qkv(t)
        attends(t, inputs, causal=False, **tables_for(t, inputs, tensors))
    for H_kv, S, S_kv, tensors in (
        (4, 6, 6, "qk"),
        (2, 1, 7, "qk"),
        (1, 3, 7, "qk"),
        (2, 2, 5, "k"),
    ):
        inputs = qkv(t, H=4, H_kv=H_kv, S=S, S_kv=S_kv)
        attends(t, inputs, scale=None, **tables_for(t, inputs, tensors))
    inputs = qkv(t, H=4, H_kv=2, S=3, S_kv=5)
    by_position = (*inputs, *tables_for(t, inputs).values(), False, 0.4)
    t.matches_oracle("attention_forward", *by_position, atol=ATTENTION)
    inputs = qkv(t, H=4, H_kv=2, S=1)
    attends(t, inputs, **tables_for(t, inputs))


@rope.check(points=3, builds_on=["rotate_half"])
def rope_side_effects(t: Trial) -> None:
    """RoPE no side effects"""
    for offset in (3, 4):
        t.call("rope_tables", 5, 8, offset=offset)
        t.call("rotate_half", t.normal(2, 3, 5, 8))
        t.call("apply_rope", t.normal(2, 3, 5, 8), *tables(t, 5, 8))
    # attention_forward again, since only the rows of this task have given it tables.
    t.had_no_side_effects("rope_tables", "rotate_half", "apply_rope", "attention_forward")
