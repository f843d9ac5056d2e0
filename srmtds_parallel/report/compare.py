"""A comparison of learners, as terminal text and as a page."""

import functools
from collections.abc import Callable
from typing import Any

from .._values import format_size
from .page import Section, write_page
from .plots import named_bars, plot
from .run import Report, describe_data, error_text, is_regression
from .text import count, seconds, table

_KEY = "Times are CPU time, and with memory are those of all of a learner's trees together."


def _table(report: Report) -> tuple[list[str], list[list[Any]]]:
    measure = "RMSE" if is_regression(report) else "error"
    header = ["learner", "trees", measure, "best tree", "train", "test", "nodes", "memory"]
    return header, [
        [
            *(
                row["name"],
                row["trees"],
                error_text(report, row["error_rate"]),
                error_text(report, row["min_error_rate"]),
            ),
            *(seconds(row["train_seconds"]), seconds(row["test_seconds"])),
            *(count(row["nodes"]), format_size(row["model_bytes"])),
        ]
        for row in report["learners"]
    ]


def render(report: Report) -> str:
    return "\n\n".join([describe_data(report), table(*_table(report), left=1), _KEY])


def write(report: Report, path: str, command: str) -> None:
    rows = report["learners"]
    error = ("RMSE", 1) if is_regression(report) else ("error, %", 100)
    measures: dict[str, tuple[str, Callable[[Any], str], str, float]] = {
        "error_rate": ("Lowest error", functools.partial(error_text, report), *error),
        "train_seconds": ("Fastest to train", seconds, "training, CPU seconds", 1),
        "model_bytes": ("Smallest", format_size, "memory, MB", 2**-20),
    }
    cards = []
    with plot(3, 0.7 + 0.32 * len(rows)) as drawn:
        for axes, (name, (label, show, title, unit)) in zip(
            drawn.axes, measures.items(), strict=True
        ):
            named_bars(
                axes,
                [row["name"] for row in rows],
                [unit * row[name] for row in rows],
                title,
                "%.4g" if title == "RMSE" else "%.2f",
            )
            _, best = min((row[name], at) for at, row in enumerate(rows))
            cards.append((label, show(rows[best][name]), rows[best]["name"]))
        sections = [
            Section("Learners", _KEY, drawn.url(), *_table(report)),
            Section("To repeat this", text=command),
        ]
    write_page(
        path, "Learners side by side", describe_data(report), cards, sections, report["warnings"]
    )
