"""Drawing with matplotlib, which is imported only when a plot is asked for."""

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import InputError, RunError, explain
from ..support.drafts import draft_of
from .text import printable

# The style sheet has the same colours. They stand out on a light page and on a dark one.
BLUE, ORANGE, GREY, RED, PURPLE = "#3b82c4", "#d9822b", "#8793a0", "#d64545", "#9a6ad0"
GREEN = "#3a9e6a"
_COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, "#a8795a", "#d86fb5", "#2aa9b8", "#a3a32b", GREY)
INK = "#1c2530"  # A dark page replaces it.
_WIDE_INCHES, _NARROW_INCHES = 10.3, 3.6
_STYLE = {
    "text.parse_math": False,  # A dollar sign in a name is not mathematics.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "axes.edgecolor": GREY,
}


class Image(NamedTuple):
    """One plot as two SVG elements, in which matplotlib has escaped all text."""

    wide: str
    narrow: str  # For a phone: its panels lie one under another.


class Plot:
    def __init__(self, figure: Any, n_panels: int, height: float, most_across: int) -> None:
        n_down, n_across = -(-n_panels // most_across), min(n_panels, most_across)
        self.figure, self._height, grid = figure, height, figure.add_gridspec(n_down, n_across)
        self.axes = [figure.add_subplot(grid[at]) for at in range(n_panels)]
        figure.set_size_inches(_WIDE_INCHES, height * n_down)

    def _svg(self) -> str:
        image, nothing = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
        self.figure.savefig(image, format="svg", metadata=nothing, transparent=True)
        return "<svg" + image.getvalue().partition("<svg")[2]

    def image(self) -> Image:
        """The plot as an image. Making it leaves the figure narrow."""
        wide, grid = self._svg(), self.figure.add_gridspec(len(self.axes), 1)
        for at, axes in enumerate(self.axes):
            axes.set_subplotspec(grid[at])
        self.figure.get_layout_engine().set(h_pad=0.1)
        self.figure.set_size_inches(_NARROW_INCHES, self._height * len(self.axes))
        return Image(wide, self._svg())

    def save(self, path: str) -> None:
        try:
            with draft_of(path) as draft:
                self.figure.savefig(draft, dpi=130, format=path.rpartition(".")[2].lower())
        except OSError as error:
            raise RunError(f"cannot write {path}: {explain(error)}") from None
        except ValueError as error:
            raise InputError(f"cannot write {path}: {error}") from None


@contextlib.contextmanager
def plot(n_panels: int = 1, height: float = 2.9, most_across: int = 3) -> Iterator[Plot]:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    style = _STYLE | {"axes.prop_cycle": cycler(color=_COLOURS)}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text in its own fonts.
        yield Plot(Figure(layout="constrained"), n_panels, height, most_across)


def colour_at(place: int) -> str:
    """The colour of one of several lines."""
    return _COLOURS[place % len(_COLOURS)]


def wrapped(name: str, width: int = 40) -> str:
    """A user's name for a title, on up to four lines."""
    return textwrap.fill(printable(name), width, max_lines=4, placeholder="…")


def named_bars(
    axes: Any,
    names: Sequence[str],
    values: Sequence[float],
    title: str,
    form: str,
    spreads: Sequence[float] = (),
) -> Any:
    """Horizontal bars, the first on top."""
    errors = spreads if any(spreads) else None
    bars = axes.barh(range(len(names)), values, color=BLUE, xerr=errors, ecolor=INK)
    axes.set_yticks(range(len(names)), [wrapped(name, 24) for name in names])
    axes.bar_label(bars, fmt=form, padding=3)
    axes.set(title=title, ylim=(len(names) - 0.4, -0.6), xticks=[])
    axes.margins(x=0.2)
    axes.spines["bottom"].set_visible(False)
    return bars


def numbered_bars(axes: Any, values: Sequence[float], title: str, what: str) -> Any:
    axes.set(title=title, xlabel=what)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return axes.bar(range(len(values)), values, color=BLUE)
