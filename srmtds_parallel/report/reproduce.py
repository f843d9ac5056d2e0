"""The paper's experiments beside ours, as terminal text and as a page."""

from collections.abc import Iterator
from typing import Any

from .page import Section, write_page
from .plots import plot
from .text import table

Report = dict[str, Any]
_MEASURES = {
    "error": ("error, %", ".2f"),
    "seconds": ("training and testing, s", ",.3g"),
    "train_seconds": ("training, s", ",.3g"),
    "test_seconds": ("testing, s", ",.3g"),
    "kilobytes": ("one tree, KB", ",.0f"),
    "error_ratio": ("error over that at h0 = 5", ".2f"),
    "seconds_ratio": ("time over that at h0 = 5", ".2f"),
    "kilobytes_ratio": ("memory over that at h0 = 5", ".2f"),
}


def _distinct(cells: list[Report], *keys: str) -> list[tuple[Any, ...]]:
    return list(dict.fromkeys(tuple(cell[key] for key in keys) for cell in cells))


def _entry(cell: Report, measure: str) -> str:
    form, published = _MEASURES[measure][1], cell["paper"].get(measure)
    return f"{cell[measure]:{form}}" + ("" if published is None else f" ({published:,g})")


def _tables(experiment: Report) -> Iterator[tuple[str, list[str], list[list[object]]]]:
    """For each measure, a row for each case and value; with one arm, a column for each value."""
    cells, x = experiment["cells"], experiment["x"]
    down, across = (("case",), "x") if len(experiment["arms"]) == 1 else (("case", "x"), "arm")
    columns = [column for (column,) in _distinct(cells, across)]
    at = {(*(cell[key] for key in down), cell[across]): cell for cell in cells}
    for measure in experiment["measures"] if cells else []:
        rows: list[list[object]] = [
            [
                " ".join(
                    f"{part:,}" if n else part for n, part in enumerate(row) if part is not None
                ),
                *(_entry(at[*row, c], measure) if (*row, c) in at else "" for c in columns),
            ]
            for row in _distinct(cells, *down)
        ]
        yield _MEASURES[measure][0], [x or "", *map(str, columns)], rows


def _score(experiment: Report, measure: str) -> tuple[int, int]:
    """How many of SRMTDS's cells are at or under the paper's, of how many."""
    cells = [
        c for c in experiment["cells"] if c["arm"].startswith("srmtds") and measure in c["paper"]
    ]
    return sum(round(cell[measure], 2) <= cell["paper"][measure] for cell in cells), len(cells)


def _verdict(experiment: Report) -> str:
    scores = {
        word: _score(experiment, m) for word, m in (("error", "error"), ("memory", "kilobytes"))
    }
    counts = [f"{word} in {good} of {n} cells" for word, (good, n) in scores.items() if n]
    return f"SRMTDS is at or under the paper's {', and '.join(counts)}." if counts else ""


def _lead(report: Report) -> str:
    quick = " --quick trains and tests on fewer rows than the paper." * report["quick"]
    return f"Ours is the median of {report['seeds']} seed(s); the paper's is in brackets.{quick}"


def render(report: Report) -> str:
    parts = [_lead(report)]
    for experiment in report["experiments"]:
        parts.append(
            f"== {experiment['title']}" + "\nIts data is missing." * (not experiment["cells"])
        )
        parts += [
            f"{title}\n{table(top, rows, left=1)}" for title, top, rows in _tables(experiment)
        ]
        parts.append(_verdict(experiment))
    return "\n\n".join(filter(None, parts))


def _picture(experiment: Report) -> str:
    cells, measures = experiment["cells"], experiment["measures"]
    series = _distinct(cells, "case", "arm") if experiment["x"] else _distinct(cells, "arm")
    with plot(len(measures), 3.2) as drawn:
        for axes, measure in zip(drawn.axes, measures, strict=False):
            for at, names in enumerate(series):
                own = [
                    cell for cell in cells if names in ((cell["arm"],), (cell["case"], cell["arm"]))
                ]
                xs = [cell["x"] if experiment["x"] else cell["case"] for cell in own]
                style = {
                    "color": f"C{at}",
                    "markersize": 4,
                    "linestyle": "-" if experiment["x"] else "",
                }
                axes.plot(
                    xs, [cell[measure] for cell in own], marker="o", label=", ".join(names), **style
                )
                if measure in ("error", "error_ratio"):
                    published = [cell["paper"].get(measure, float("nan")) for cell in own]
                    axes.plot(
                        xs,
                        published,
                        marker="x",
                        **style | {"linestyle": ":" * bool(experiment["x"])},
                    )
            note = (
                "; x: the paper" * any(measure in c["paper"] for c in cells) * ("error" in measure)
            )
            axes.set(
                title=_MEASURES[measure][0] + note, xlabel=experiment["x"] or "", ylim=(0, None)
            )
            axes.tick_params(axis="x", labelrotation=0 if experiment["x"] else 30)
        drawn.figure.legend(
            *drawn.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4
        )
        return drawn.url()


def write(report: Report, path: str, command: str) -> None:
    sections, cards = [], []
    for experiment in (each for each in report["experiments"] if each["cells"]):
        sections.append(Section(experiment["title"], _verdict(experiment), _picture(experiment)))
        name = experiment["title"].partition(":")[0]
        sections += [
            Section(f"{name}: {title}", "", "", top, rows)
            for title, top, rows in _tables(experiment)
        ]
        good, n = _score(experiment, "error")
        cards += [(name, f"{good} of {n}", "cells at or under the paper's error")] * (n > 0)
    sections.append(Section("To repeat this", text=command))
    write_page(path, "The paper, run again", _lead(report), cards, sections, report["warnings"])
