"""A report as one HTML page that needs no other file. Users' text is escaped by the template."""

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


class Section(NamedTuple):
    title: str
    note: str = ""
    image: Image | None = None
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    shades: Sequence[Sequence[float]] = ()  # From 0 to 1, for each cell after a row's first.
    text: str = ""
    is_prose: bool = False  # Whether the last cell of each row is a phrase, which may wrap.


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
            flags += [f"{setting.flag}={item}" for item in items]
    return shlex.join(["srmtds", command, *words, *flags])


def write_page(
    path: str,
    title: str,
    lead: str,
    cards: Sequence[tuple[str, str, str]],
    sections: Sequence[Section],
    warnings: Sequence[str],
    names: Iterable[str] = (),
) -> None:
    """Pages are passed around, so warnings quote only the `names` of columns and classes there."""
    import jinja2

    names = list(names)
    warnings = list(dict.fromkeys(without_values(warning, names) for warning in warnings))

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = lambda value: printable(str(value))
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    page = template.render(
        title=title, lead=lead, cards=cards, sections=sections, warnings=warnings
    )
    try:
        with draft_of(path) as draft:
            Path(draft).write_text(page, "utf-8", errors="replace")
    except OSError as error:
        raise RunError(f"cannot write {path}: {explain(error)}") from None
