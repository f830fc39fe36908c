"""Plain-text tables for the labs."""

from collections.abc import Sequence


def table(title: str, rows: Sequence[Sequence[str]], note: str = "") -> str:
    """Lay out rows under a title: labels on the left, figures aligned on the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [title]
    for label, *figures in rows:
        cells = [label.ljust(widths[0]), *map(str.rjust, figures, widths[1:], strict=True)]
        lines.append(f"  {'  '.join(cells)}".rstrip())
    lines += [f"  {line}" for line in note.splitlines()]
    return "\n".join(lines)
