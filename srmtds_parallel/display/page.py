"""A report as one HTML page that needs no other file. Users' text is escaped by the template."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import RunError, explain
from ..settings import DECLARATIONS
from ..support.discretion import without_values
from ..support.drafts import draft_of
from .plots import Image
from .text import printable
from .verdict import Verdict

# How a table lies in its section, as classes of the style sheet.
PANEL = "panel"  # Narrow, with others beside it.
WIDE = "wide"
PROSE = "wide prose"  # The last cell of each row is a phrase.
MATRIX, DENSE_MATRIX = "matrix", "matrix dense"

_FLAGS = re.compile(r"(?<!\S)(--[a-z][a-z-]{1,24})")  # A line must not break at their hyphens.

Card = tuple[str, str, str]  # What a main figure is, its value, and a remark.


class Table(NamedTuple):
    """The first cell of each row is its name, and is never cut."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    layout: str = ""
    shades: Sequence[Sequence[float]] = ()  # From 0 to 1, for each cell after a row's first.
    bars: Sequence[Sequence[tuple[float, str]]] = ()  # Each row's: a length from 0 to 1, a colour.


class Section(NamedTuple):
    title: str
    note: str = ""
    image: Image | None = None
    tables: Sequence[Table] = ()
    legend: Sequence[tuple[str, str]] = ()  # Names and colours. Unlike a plot's, it wraps.
    text: str = ""
    answers: Sequence[str] = ()  # Sentences that come first, and stand out.


class Page(NamedTuple):
    title: str
    lead: str
    verdict: Verdict
    command: str  # That repeats the work.
    cards: Sequence[Card] = ()
    sections: Sequence[Section] = ()
    details: Sequence[Section] = ()  # Folded away.


def style_sheet() -> str:
    return Path(__file__).with_name("style.css").read_text("utf-8")


def command_line(command: str, words: Sequence[str], settings: dict[str, Any]) -> str:
    """The command that repeats a run."""
    flags = []
    for name, value in settings.items():
        setting = DECLARATIONS[name]
        if isinstance(value, bool):
            if value != setting.default:
                flags.append(setting.flag if value else "--no-" + setting.flag[2:])
        elif value is not None and name != "report":
            items = value if isinstance(value, list) else [value]
            items = items if setting.kind.repeats else [",".join(map(str, items))]
            flags += [f"{setting.flag}={item}" for item in items]
    return shlex.join(["srmtds", command, *words, *flags])


def write_page(path: str, page: Page, warnings: Sequence[str], names: Iterable[str] = ()) -> None:
    """Pages are passed around, so warnings quote only the `names` of columns and classes there."""
    import jinja2

    names = list(names)
    warnings = list(dict.fromkeys(without_values(warning, names) for warning in warnings))

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = lambda value: printable(str(value))
    environment.filters["pieces"] = _FLAGS.split
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    text = template.render(page=page, warnings=warnings, style=style_sheet()).lstrip()
    try:
        with draft_of(path) as draft:
            Path(draft).write_text(text, "utf-8", errors="replace")
    except OSError as error:
        raise RunError(f"cannot write {path}: {explain(error)}") from None
