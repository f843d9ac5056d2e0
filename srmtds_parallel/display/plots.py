"""Drawing with matplotlib, which is imported only when a plot is asked for."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import InputError, RunError, explain
from ..support.drafts import draft_of
from .text import printable

BLUE, ORANGE, GREY = "#2f74b5", "#d9822b", "#7b8794"
RED, PURPLE = "#c23030", "#8854b8"
_WIDE_INCHES, _NARROW_INCHES = 10.3, 3.6
_STYLE = {
    "text.parse_math": False,  # A dollar sign in a name is not mathematics.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}


class Image(NamedTuple):
    """One plot as two data URLs."""

    wide: str
    narrow: str  # For a phone: its panels lie one under another.


class Plot:
    def __init__(self, figure: Any, n_panels: int, height: float, most_across: int) -> None:
        n_down, n_across = -(-n_panels // most_across), min(n_panels, most_across)
        self.figure, self._height, grid = figure, height, figure.add_gridspec(n_down, n_across)
        self.axes = [figure.add_subplot(grid[at]) for at in range(n_panels)]
        figure.set_size_inches(_WIDE_INCHES, height * n_down)

    def _url(self) -> str:
        image = io.BytesIO()
        self.figure.savefig(image, format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()

    def image(self) -> Image:
        """The plot as an image. Making it leaves the figure narrow."""
        wide, grid = self._url(), self.figure.add_gridspec(len(self.axes), 1)
        for at, axes in enumerate(self.axes):
            axes.set_subplotspec(grid[at])
        self.figure.get_layout_engine().set(h_pad=0.1)
        self.figure.set_size_inches(_NARROW_INCHES, self._height * len(self.axes))
        return Image(wide, self._url())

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

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text in its own fonts.
        yield Plot(Figure(layout="constrained"), n_panels, height, most_across)


def shortened(name: str, most: int = 32) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


def named_bars(
    axes: Any,
    names: Sequence[str],
    values: Sequence[float],
    title: str,
    form: str,
    spreads: Sequence[float] = (),
) -> Any:
    """Horizontal bars, the first on top."""
    bars = axes.barh(range(len(names)), values, color=BLUE, xerr=spreads if any(spreads) else None)
    axes.set_yticks(range(len(names)), [shortened(name, 26) for name in names])
    axes.bar_label(bars, fmt=form, padding=3, bbox={"color": "white", "pad": 0.5})
    axes.set(title=title, ylim=(len(names) - 0.4, -0.6), xticks=[])
    axes.margins(x=0.2)
    axes.spines["bottom"].set_visible(False)
    return bars


def numbered_bars(axes: Any, values: Sequence[float], title: str, what: str) -> Any:
    axes.set(title=title, xlabel=what)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return axes.bar(range(len(values)), values, color=BLUE)
