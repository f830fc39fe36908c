"""The checks of module 01. `make accuracy` measures the margin of each tolerance."""

import numpy as np

from grader.module import Diagnosis, Exercise, Module, Trial

# A float32 sum of k terms errs by about 1.2e-7 * sqrt(k) * |y|: 4e-6 at k = 1024 for |y| near 1.
SHORT_SUM = 1e-5
LONG_SUM = 1e-4  # k above 1024, or results well above 1
EXACT = 0.0  # a lookup copies bits

QWEN_VOCABULARY = 151_936
# Sizes of 1 invite a squeeze, and an axis as long as the last one hides a bad broadcast.
LEADING_AXES = ((), (1,), (3,), (1, 1), (1, 5), (3, 1), (12,), (12, 12), (2, 3, 4), (2, 1, 3, 2))

module = Module(
    "RMSNorm, Linear and Embedding",
    files={"numpy": "mod01_ops.py", "mlx": "mod01_ops_mlx.py"},
    exercises=[
        Exercise("rms_norm(x[... channel], w[channel], eps) -> y[... channel]"),
        Exercise("linear(x[... input], W[output input], b[output]) -> y[... output]"),
        Exercise("embedding(ids[...], table[token channel]) -> y[... channel]"),
    ],
    own_tests="test_mod01.py",
    sections={"python-loop": "1.1", "half-precision": "1.3", "dtype-not-float32": "1.3"},
    provides={"embedding": "embedding", "linear": "linear", "norm": "rms_norm"},
)
operators = module.task("01.1", "The three operators")


def weights(t: Trial, n_out: int, n_in: int) -> np.ndarray:
    """Scaled as in a real model, so that outputs stay near 1. Millions of them are drawn three
    times as fast from 16 random bits each as by `t.uniform`."""
    steps = t.random_bytes(n_out, 2 * n_in).view(np.int16)
    return steps * np.float32(2**-15 * (3 / n_in) ** 0.5)


def far_from_zero(t: Trial, *shape: int) -> np.ndarray:
    """A short vector can be tiny by chance, and a slip with eps would then cost an extra row."""
    x = t.normal(*shape, std=8.0)
    return x + np.copysign(np.float32(4), x)


def ones(d: int) -> np.ndarray:
    return np.ones(d, np.float32)


@operators.check(points=4)
def rms_norm_3d(t: Trial) -> None:
    """rms_norm 3D"""
    t.matches_oracle("rms_norm", t.normal(2, 5, 1024), t.uniform(1024), atol=SHORT_SUM)


@operators.check(points=4)
def rms_norm_2d(t: Trial) -> None:
    """rms_norm 2D"""
    t.matches_oracle("rms_norm", t.normal(10, 1024), t.uniform(1024), atol=SHORT_SUM)


@operators.check(points=5)
def linear_3d_bias(t: Trial) -> None:
    """linear 3D + bias"""
    x, W, b = t.normal(2, 5, 1024), weights(t, 2048, 1024), t.normal(2048)
    t.matches_oracle("linear", x, W, b, atol=SHORT_SUM)


@operators.check(points=5)
def linear_1d_no_bias(t: Trial) -> None:
    """linear 1D, no bias"""
    t.matches_oracle("linear", t.normal(1024), weights(t, 48, 1024), atol=SHORT_SUM)


@operators.check(points=5)
def embedding_lookup(t: Trial) -> None:
    """embedding"""
    t.matches_oracle("embedding", t.integers(0, 999, 2, 7), t.uniform(1000, 64), atol=EXACT)


@operators.check(points=3)
def one_hot_equals_lookup(t: Trial) -> None:
    """one-hot == lookup"""
    ids, table = t.rng.permutation(8)[:6], t.normal(8, 4)
    one_hot = np.eye(8, dtype=np.float32)[ids]
    t.close(t.call("embedding", ids, table), one_hot @ table, "lookup against one-hot", atol=EXACT)


@operators.check(points=3)
def scale_invariance(t: Trial) -> None:
    """scale-invariance"""
    x = t.normal(2, 5, 1024)  # scaled up only: scaled down, eps rightly shows
    y, scaled = t.call("rms_norm", x, ones(1024)), t.call("rms_norm", 7.5 * x, ones(1024))
    t.close(scaled, y, "the norm of 7.5 x against the norm of x", atol=SHORT_SUM)


@operators.check(points=3)
def rms_norm_unit_rms(t: Trial) -> None:
    """rms_norm output RMS is 1"""
    y = t.call("rms_norm", t.normal(3, 4, 256, std=3.0), ones(256))
    t.close(np.linalg.norm(y, axis=-1) / 16, 1.0, "each token's RMS, with w = 1", atol=SHORT_SUM)


@operators.check(points=4)
def rms_norm_widths(t: Trial) -> None:
    """rms_norm widths 1 to 4096"""
    for d in (16, 2, 7, 300, 1024, t.integer(1025, 1500), 4096):
        atol = SHORT_SUM if d <= 1024 else LONG_SUM
        t.matches_oracle("rms_norm", far_from_zero(t, 3, d), t.uniform(d), atol=atol)
    t.matches_oracle("rms_norm", t.normal(3, 1, mean=4.0, std=0.5), t.uniform(1), atol=SHORT_SUM)


@operators.check(points=4)
def rms_norm_ranks(t: Trial) -> None:
    """rms_norm any leading axes"""
    for leading in (*LEADING_AXES, (t.integer(257, 300),)):
        t.matches_oracle("rms_norm", far_from_zero(t, *leading, 12), t.uniform(12), atol=SHORT_SUM)


@operators.check(points=4)
def rms_norm_near_zero(t: Trial) -> None:
    """rms_norm near zero"""
    # Only at this scale does eps move the result.
    for std in (1e-3, 1e-5):
        t.matches_oracle("rms_norm", t.normal(2, 5, 64, std=std), t.uniform(64), atol=SHORT_SUM)
    x = t.normal(4, 24)
    x[1] = x[:, 5] = 0
    t.matches_oracle("rms_norm", x, t.uniform(24), atol=SHORT_SUM)
    t.matches_oracle("rms_norm", np.zeros_like(x), t.uniform(24), atol=SHORT_SUM)


@operators.check(points=3)
def rms_norm_given_eps(t: Trial) -> None:
    """rms_norm given eps"""
    for eps, std in ((1e-6, 1e-3), (1e-2, 0.1), (0.5, 1.0), (1e-12, 1e-6), (0.0, 1e-3)):
        x, w = t.normal(3, 32, std=std), t.uniform(32)
        t.matches_oracle("rms_norm", x, w, eps=eps, atol=SHORT_SUM)
    t.matches_oracle("rms_norm", t.normal(32, std=0.01), t.uniform(32), 1e-5, atol=SHORT_SUM)


@operators.check(points=4)
def rms_norm_value_range(t: Trial) -> None:
    """rms_norm range of values"""
    per_row = np.array([[1e-1], [1.0], [1e3], [1e5]], np.float32)
    for x in (t.normal(3, 40, std=1e3), t.normal(3, 40, mean=3.0), t.normal(4, 40) * per_row):
        t.matches_oracle("rms_norm", x, t.uniform(40), atol=SHORT_SUM)
    t.matches_oracle("rms_norm", np.full((2, 40), -2, np.float32), t.uniform(40), atol=SHORT_SUM)
    lone_spike = np.eye(1, 4096, 7, np.float32)  # comes out as sqrt(d), the most there can be
    t.matches_oracle("rms_norm", lone_spike, t.uniform(4096), atol=LONG_SUM)
    # Without w in play, a mistake in the statistic shows on its own, and the other way round.
    t.matches_oracle("rms_norm", t.normal(2, 3, 40, mean=1.0), ones(40), atol=SHORT_SUM)
    w = t.uniform(40, std=5.0)
    w[::7] = 0
    t.matches_oracle("rms_norm", t.normal(3, 40), w, atol=LONG_SUM)


@operators.check(points=4)
def linear_square(t: Trial) -> None:
    """linear square W"""
    # A square W hides its layout from every shape check.
    for leading in ((), (5,), (16,), (2, 16)):
        t.matches_oracle("linear", t.normal(*leading, 16), weights(t, 16, 16), atol=SHORT_SUM)


@operators.check(points=4)
def linear_ranks(t: Trial) -> None:
    """linear any leading axes"""
    for leading in (*LEADING_AXES, (t.integer(257, 300),)):
        t.matches_oracle("linear", t.normal(*leading, 12), weights(t, 7, 12), atol=SHORT_SUM)


@operators.check(points=4)
def linear_widths(t: Trial) -> None:
    """linear widths 1 to 4096"""
    sizes = ((24, 16), (1, 9), (9, 1), (1, 1), (5, 300), (300, 5), (1100, 3), (6, 1100), (6, 4096))
    for n_out, n_in in sizes:
        atol = SHORT_SUM if n_in <= 1024 else LONG_SUM
        t.matches_oracle("linear", t.normal(3, n_in), weights(t, n_out, n_in), atol=atol)
    t.matches_oracle("linear", t.normal(9), weights(t, 1, 9), atol=SHORT_SUM)
    for scale in (1e-4, 1e4):
        x = t.normal(3, 16, std=scale)
        t.matches_oracle("linear", x, weights(t, 5, 16), atol=SHORT_SUM * scale)


@operators.check(points=5)
def linear_bias(t: Trial) -> None:
    """linear bias"""
    for leading, n_out in (((), 6), ((1,), 6), ((6,), 6), ((2, 1), 10), ((2, 3, 2), 6), ((3,), 1)):
        x, W = t.normal(*leading, 10), weights(t, n_out, 10)
        t.matches_oracle("linear", x, W, t.normal(n_out), atol=SHORT_SUM)
    x, W = t.normal(4, 10), weights(t, 4, 10)
    x[1] = 0
    with_a_zero, adding_to_zero = np.array([[0, 1.5, -1, 2], [1, -1, 2, -2]], np.float32)
    for b in (with_a_zero, adding_to_zero, 0 * with_a_zero, t.normal(4, std=1e-3), None):
        t.matches_oracle("linear", x, W, b=b, atol=SHORT_SUM)


@operators.check(points=4)
def embedding_ranks(t: Trial) -> None:
    """embedding shapes of ids"""
    for shape in (*LEADING_AXES, (t.integer(257, 300),)):
        t.matches_oracle("embedding", t.integers(0, 19, *shape), t.normal(20, 12), atol=EXACT)
    for rows, d in ((1, 3), (5, 1), (5, 5), (3, 1100)):
        t.matches_oracle("embedding", t.integers(0, rows - 1, 2, 5), t.normal(rows, d), atol=EXACT)


@operators.check(points=4)
def embedding_ids(t: Trial) -> None:
    """embedding edge ids"""
    table = t.normal(10, 6) * np.array([1e-30, 1e-8, 1, 1, 1e8, 1e30], np.float32)
    for given in ([9, 0, 4, 4, 0, 9, 2], [0, 0, 0], [3, 5, 4, 6], [0, 1] * 5, range(9, -1, -1)):
        t.matches_oracle("embedding", np.array(given, np.int64), table, atol=EXACT)
    ids = t.integers(0, QWEN_VOCABULARY - 1, 2, 6)
    ids[0, :3] = QWEN_VOCABULARY - 1, 2**15, 2**16
    t.matches_oracle("embedding", ids, t.uniform(QWEN_VOCABULARY, 2), atol=EXACT)


@operators.check(points=3)
def rms_norm_no_loop(t: Trial) -> None:
    """rms_norm has no loop"""
    t.has_no_loop("rms_norm", lambda *leading: (t.uniform(*leading, 3), t.uniform(3)))


@operators.check(points=3)
def linear_no_loop(t: Trial) -> None:
    """linear has no loop"""
    W, b = weights(t, 4, 3), t.normal(4)
    t.has_no_loop("linear", lambda *leading: (t.uniform(*leading, 3), W, b))
    t.has_no_loop("linear", lambda *leading: (t.uniform(*leading, 3), W))


@operators.check(points=3)
def embedding_no_loop(t: Trial) -> None:
    """embedding has no loop"""
    table = t.uniform(2000, 2)
    t.has_no_loop("embedding", lambda *shape: (t.integers(0, 1999, *shape), table))


STALE_OR_STRIDED = Diagnosis(
    "views-or-repeats",
    "Your function is right on fresh, contiguous arrays, but not on views or on a repeated call. "
    "Do not assume an order in memory, and keep nothing from earlier calls. See section 1.3.",
)


@operators.check(points=2, suspect=STALE_OR_STRIDED)
def rms_norm_views(t: Trial) -> None:
    """rms_norm views, repeats"""
    x, w = far_from_zero(t, 3, 4, 10), t.uniform(10)
    for args in ((x, w), (x, t.uniform(10)), (t.transposed(x), w), (t.spaced(x), t.spaced(w))):
        t.matches_oracle("rms_norm", *args, atol=SHORT_SUM)
    t.matches_oracle("rms_norm", x[::-1].swapaxes(0, 1), w[::-1], atol=SHORT_SUM)


@operators.check(points=2, suspect=STALE_OR_STRIDED)
def linear_views(t: Trial) -> None:
    """linear views, repeats"""
    x, W, b = t.normal(3, 4, 10), weights(t, 6, 10), t.normal(6)
    for args in ((x, W, b), (x, W), (x, weights(t, 6, 10), b), (x[::-1].swapaxes(0, 1), W[::-1])):
        t.matches_oracle("linear", *args, atol=SHORT_SUM)
    for view in (t.transposed, t.spaced):
        t.matches_oracle("linear", view(x), view(W), view(b), atol=SHORT_SUM)


@operators.check(points=2, suspect=STALE_OR_STRIDED)
def embedding_views(t: Trial) -> None:
    """embedding views, repeats"""
    ids, table = t.integers(0, 8, 3, 4), t.normal(9, 5)
    for args in ((ids, table), (ids, t.normal(9, 5)), (ids[::-1], table[::-1])):
        t.matches_oracle("embedding", *args, atol=EXACT)
    for view in (t.transposed, t.spaced):
        t.matches_oracle("embedding", view(ids), view(table), atol=EXACT)


@operators.check(points=3)
def rms_norm_side_effects(t: Trial) -> None:
    """rms_norm no side effects"""
    for leading in ((2, 3), (2, 3), (), ()):
        t.call("rms_norm", t.normal(*leading, 8), t.normal(8))
    t.had_no_side_effects("rms_norm")


@operators.check(points=3)
def linear_side_effects(t: Trial) -> None:
    """linear no side effects"""
    for leading in ((2, 3), (2, 3), (), ()):
        t.call("linear", t.normal(*leading, 8), weights(t, 8, 8), t.normal(8))
    t.had_no_side_effects("linear")


@operators.check(points=3)
def embedding_side_effects(t: Trial) -> None:
    """embedding no side effects"""
    for shape in ((2, 3), (2, 3), (7,), (7,)):
        t.call("embedding", t.integers(0, 8, *shape), t.normal(9, 4))
    t.had_no_side_effects("embedding")
