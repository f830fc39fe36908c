"""Draw the lessons' figures into modules/*/figures. Run it with `make figures`."""

from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Arc, Circle, Rectangle

MODULES = Path(__file__).resolve().parent.parent / "modules"

# Blue against orange can be told apart with the common kinds of colour blindness.
BLUE, ORANGE, GREY, PALE, INK = "#0b66b3", "#c85200", "#656d76", "#e9ecef", "#1f2328"


def canvas(height: float) -> Figure:
    # An opaque background keeps the text legible on a dark page.
    layout = ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.1)
    return Figure(figsize=(8.4, height), layout=layout, facecolor="white")


def arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
    style = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style)


def cell(axes: Axes, x: float, y: float, label: str, colour: str, width: float = 0.92) -> None:
    axes.add_patch(Rectangle((x - width / 2, y - 0.46), width, 0.92, color=colour, linewidth=0))
    axes.text(x, y, label, ha="center", va="center", color=GREY if colour == PALE else "white")


def roofline() -> Figure:
    peak, bandwidth = 3000, 100  # GFLOP/s and GB/s
    ridge = peak / bandwidth
    figure = canvas(4.2)
    axes = figure.subplots()
    axes.loglog([0.25, ridge], [0.25 * bandwidth, peak], color=ORANGE, linewidth=2.5)
    axes.loglog([ridge, 1000], [peak, peak], color=BLUE, linewidth=2.5)
    axes.vlines(ridge, 20, peak, color=GREY, linestyle=":")
    axes.text(ridge * 0.9, 25, "bound by memory", color=ORANGE, ha="right", weight="bold")
    axes.text(ridge * 1.1, 25, "bound by compute", color=BLUE, weight="bold")
    for intensity, label, offset in (
        (1, "decode, batch 1, bf16:\n3% of the peak", (8, -26)),
        (8, "decode,\nbatch 8", (8, -26)),
        (ridge, "ridge: 30 FLOP/byte", (-118, 6)),
        (171, "square matmul,\nn = 1024, float32", (-45, -34)),
    ):
        point = (intensity, min(peak, intensity * bandwidth))
        axes.plot(*point, "o", color=INK)
        axes.annotate(label, point, offset, textcoords="offset points")
    axes.set(
        title="Roofline of a machine with 3 TFLOP/s and 100 GB/s",
        xlabel="arithmetic intensity (FLOPs per byte moved)",
        ylabel="attainable GFLOP/s",
        xlim=(0.25, 1000),
        ylim=(20, 7000),
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    return figure


def causal_mask() -> Figure:
    keys = 5
    figure = canvas(3.5)
    panels = (
        ("Prefill: 5 queries", 5, 0, BLUE),
        ("2 queries, 3 keys cached\nCorrect: shifted by 5 − 2", 2, 3, BLUE),
        ("2 queries, 3 keys cached\nWrong: not shifted", 2, 0, ORANGE),
    )
    for axes, (title, queries, shift, colour) in zip(figure.subplots(1, 3), panels, strict=True):
        # Rows are drawn at their positions, so that they line up with the prefill's last rows.
        first = keys - queries
        for row, key in np.ndindex(queries, keys):
            label, fill = ("0", colour) if key <= row + shift else ("−∞", PALE)
            cell(axes, key, first + row, label, fill)
        axes.set_yticks(range(first, keys), [f"m = {row}" for row in range(queries)])
        axes.set(xticks=range(keys), xlim=(-0.5, keys - 0.5), ylim=(keys - 0.5, -0.5))
        axes.set(xlabel="key n", aspect="equal")
        axes.set_title(title, color=colour, y=1 - first / keys)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    figure.suptitle("The mask M: query row m may see the coloured keys")
    return figure


def gqa_order() -> Figure:
    q_heads, kv_heads = 8, 2
    group = q_heads // kv_heads
    colours = (BLUE, ORANGE)
    centres = (1.5, 5.5)
    figure = canvas(2.3)
    panels = (
        ("Correct: blocks (0 0 0 0 1 1 1 1)", [head // group for head in range(q_heads)]),
        ("Wrong: tiled (0 1 0 1 0 1 0 1)", [head % kv_heads for head in range(q_heads)]),
    )
    for axes, (title, sources) in zip(figure.subplots(1, 2), panels, strict=True):
        for head, source in enumerate(sources):
            cell(axes, head, 3, f"Q{head}", colours[source])
            axes.plot([head, centres[source]], [2.5, 0.5], color=colours[source])
        for source in range(kv_heads):
            cell(axes, centres[source], 0, f"KV head {source}", colours[source], width=2.6)
        axes.set(title=title, xlim=(-0.9, q_heads - 0.1), ylim=(-0.6, 3.6), aspect="equal")
        axes.set_axis_off()
    return figure


def draw_dial(axes: Axes, q_position: int, k_position: int) -> None:
    step = 20  # degrees per position
    q_start, k_start = 30, 10
    q_angle, k_angle = q_start + step * q_position, k_start + step * k_position
    axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY, linewidth=0.6))
    axes.plot([-1, 1, np.nan, 0, 0], [0, 0, np.nan, -1, 1], color=PALE, zorder=0)
    for label, angle, colour in (("q", q_angle, BLUE), ("k", k_angle, ORANGE)):
        x, y = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        arrow(axes, (0, 0), (x, y), colour)
        axes.text(1.15 * x, 1.15 * y, label, color=colour, ha="center", va="center", size=13)
    axes.add_patch(Arc((0, 0), 0.8, 0.8, theta1=k_angle, theta2=q_angle, color=INK))
    axes.text(0, -0.55, f"{q_angle - k_angle}° apart", ha="center", backgroundcolor="white")
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.1, 1.3), aspect="equal")
    axes.set_title(f"q at position {q_position}, k at {k_position}")
    axes.set_axis_off()


def rope_rotation() -> Figure:
    figure = canvas(3.4)
    for axes, positions in zip(figure.subplots(1, 3), ((0, 0), (3, 1), (7, 5)), strict=True):
        draw_dial(axes, *positions)
    figure.suptitle("One channel pair, turning 20° per position: equal distance, equal angle")
    return figure


def rope_wavelengths() -> Figure:
    head_dim, context = 128, 32_768
    pairs = np.arange(head_dim // 2)
    figure = canvas(4.0)
    axes = figure.subplots()
    for base, name, colour in ((1e6, "1,000,000 (Qwen3)", BLUE), (1e4, "10,000 (Llama 2)", ORANGE)):
        wavelengths = 2 * np.pi * base ** (2 * pairs / head_dim)
        label = f"base {name}: {np.sum(wavelengths > context)} of 64 pairs above the line"
        axes.semilogy(pairs, wavelengths, "o", markersize=4, color=colour, label=label)
    axes.axhline(context, color=GREY, linestyle="--")
    axes.text(0, context * 1.3, f"context of {context:,} tokens", color=GREY)
    axes.set(
        title="Tokens per full turn of each channel pair, head_dim 128",
        xlabel="pair i",
        ylabel="wavelength (tokens)",
    )
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="upper left", frameon=False)
    return figure


FIGURES: dict[str, Callable[[], Figure]] = {
    "01-operators/figures/roofline.png": roofline,
    "02-attention/figures/causal-mask.png": causal_mask,
    "02-attention/figures/gqa-order.png": gqa_order,
    "02-attention/figures/rope-rotation.png": rope_rotation,
    "02-attention/figures/rope-wavelengths.png": rope_wavelengths,
}


def main() -> None:
    # A personal matplotlibrc must not change the pictures.
    mpl.rcdefaults()
    mpl.rc("font", size=11)
    mpl.rc("axes", titlesize=12)
    mpl.rc("axes.spines", top=False, right=False)
    for name, draw in FIGURES.items():
        path = MODULES / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draw().savefig(path, dpi=110, metadata={"Software": None})
        print(path.relative_to(MODULES.parent))


if __name__ == "__main__":
    main()
