"""Drawing with matplotlib, which is imported only when a plot is asked for."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import InputError, RunError, explain
from .text import printable

BLUE, ORANGE, GREY = "#2f74b5", "#d9822b", "#7b8794"
_STYLE = {
    "text.parse_math": False,  # A dollar sign in a name is not mathematics.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
}


class Plot:
    def __init__(self, figure: Any, n_panels: int) -> None:
        n_rows = -(-n_panels // 3)
        self.figure, self.axes = (
            figure,
            figure.subplots(n_rows, min(n_panels, 3), squeeze=False).flatten(),
        )
        for unused in self.axes[n_panels:]:
            unused.remove()

    def url(self) -> str:
        image = io.BytesIO()
        self.figure.savefig(image, format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()

    def save(self, path: str) -> None:
        try:
            self.figure.savefig(path, dpi=130)
        except OSError as error:
            raise RunError(f"cannot write {path}: {explain(error)}") from None
        except ValueError as error:
            raise InputError(f"cannot write {path}: {error}") from None


@contextlib.contextmanager
def plot(n_panels: int = 1, height: float = 2.9) -> Iterator[Plot]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings(
            "ignore", "Glyph"
        )  # The browser draws the text, with its own fonts.
        size = (10.3, height * -(-n_panels // 3))
        yield Plot(Figure(figsize=size, layout="constrained"), n_panels)


def named_bars(
    axes: Any, names: Sequence[str], values: Sequence[float], title: str, form: str
) -> None:
    """Horizontal bars, the first on top."""
    bars = axes.barh(range(len(names)), values, color=BLUE)
    labels = [name if len(name) <= 32 else name[:31] + "…" for name in map(printable, names)]
    axes.set_yticks(range(len(names)), labels)
    axes.bar_label(bars, fmt=form, padding=3)
    axes.set(title=title, ylim=(len(names) - 0.4, -0.6), xticks=[])
    axes.margins(x=0.2)
    axes.spines["bottom"].set_visible(False)


def numbered_bars(axes: Any, values: Sequence[float], title: str, what: str) -> Any:
    axes.set(title=title, xlabel=what)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return axes.bar(range(len(values)), values, color=BLUE)
