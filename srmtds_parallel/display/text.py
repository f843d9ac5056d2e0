"""Figures and tables as terminal text."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

Report = dict[str, Any]  # As --json prints it, or a part of that.


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}%"


def share(rate: float | None, n_decimals: int = 1) -> str:
    """A percentage for a sentence. It has more decimals where it is near 0% or 100%."""
    if rate is None:
        return "-"
    most, points = 4 if rate < 0.5 else 2, 100 * min(abs(rate), abs(1 - rate))
    while n_decimals < most and 0 < points < 10 ** (0.5 - n_decimals):
        n_decimals += 1
    return f"{100 * rate:,.{n_decimals if rate else 0}f}%"


def decimals(x: float | None, n: int = 4) -> str:
    return "-" if x is None else f"{x:.{n}f}"


def number(x: float | None) -> str:
    """A number in a target's unit: four digits or more, and an exponent only where it helps."""
    if x is None:
        return "-"
    return f"{x:,.0f}" if 1000 <= abs(x) < 1e12 else f"{x:#.4g}" if x else "0"


def seconds(value: float) -> str:
    return f"{value:.3f} s" if value < 10 else f"{value:,.1f} s"


def count(n: float | None) -> str:
    return "-" if n is None else f"{n:,.0f}"


def printable(text: str) -> str:
    """Users' text without line breaks or escape sequences."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def bold(text: str) -> str:
    return f"\x1b[1m{text}\x1b[0m" if sys.stdout.isatty() else text


def left_out(what: str) -> str:
    """The line under a table that was cut short."""
    return f"\n... and {what}; --json has them all"


def table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], left: int = 0) -> str:
    """Aligned columns, never cut to fit. The first `left` are flush left, the rest right."""
    from rich.cells import cell_len

    lines = [[printable(str(x)) for x in row] for row in [*([header] if header else []), *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def aligned(line: list[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        pairs = enumerate(zip(line, gaps, strict=True))
        cells = (c + g if i < left else g + c for i, (c, g) in pairs)
        return "  ".join(cells).rstrip()

    texts = list(map(aligned, lines))
    if header:
        texts[:1] = [bold(texts[0]), "  ".join("-" * width for width in widths)]
    return "\n".join(texts)
