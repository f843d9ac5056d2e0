"""A comparison of learners, as terminal text, a table, a plot and a page."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ..display import GREY, Plot, Section, count, named_bars, plot, seconds, table, write_page
from ..display.ranking import draw_ranking
from ..display.text import Report
from ..evaluation.metrics import baseline_error
from ..streams.output.tables import write_records
from ..support import plural
from ..support.values import format_size
from ..tasks.presenter import Show
from .curves import draw_curve
from .run import describe_data, error_text, task_in

_KEY = "Times are CPU time, and with memory are those of all of a learner's trees together."


def _baseline(report: Report) -> float | None:
    return baseline_error(report["learners"][0]["metrics"])


def _key(report: Report) -> str:
    metrics, of = report["learners"][0]["metrics"], functools.partial(error_text, report)
    key = f"Baseline: {task_in(report).presenter.baseline} gives {of(_baseline(report))}"
    if previous := task_in(report).presenter.describe_previous(metrics):
        key += f", and {previous}"
    if (n_seeds := len(report["seeds"])) > 1:
        key += f".\nFigures are means over {plural(n_seeds, 'seed')}, and ± is a standard deviation"
    return f"{key}.\n{_KEY}"


def _table(report: Report) -> tuple[list[str], list[list[Any]]]:
    def cell(row: Report, name: str, show: Callable[[Any], str]) -> str:
        mean, spread = (row | row["metrics"])[name], row["spread"].get(name)
        deviation = "" if spread is None else f" ± {show(spread)}"
        return "-" if mean is None else show(mean) + deviation

    error = functools.partial(error_text, report)
    presenter = task_in(report).presenter
    columns: dict[str, tuple[str, Show]] = {presenter.error_name: ("error_rate", error)}
    columns |= presenter.compared_metrics(report["settings"])
    return ["learner", "trees", *columns, "best tree", "train", "test", "nodes", "memory"], [
        [
            *(row["name"], row["trees"], *(cell(row, *column) for column in columns.values())),
            *(error(row["min_error_rate"]), cell(row, "train_seconds", seconds)),
            *(seconds(row["test_seconds"]), count(row["nodes"]), format_size(row["model_bytes"])),
        ]
        for row in report["learners"]
    ]


def render(report: Report) -> str:
    return "\n\n".join([describe_data(report), table(*_table(report), left=1), _key(report)])


def write_table(report: Report, path: str) -> None:
    """A line for each learner. Each mean is followed by its standard deviation."""
    learners, records = report["learners"], []
    names = dict.fromkeys(name for row in learners for name in row["spread"])
    for row in learners:
        record = {name: row[name] for name in ("name", "learner", "trees")}
        record["seeds"] = len(report["seeds"])
        for name in names:
            record[name] = (row | row["metrics"])[name]
            record[f"{name}_std"] = row["spread"].get(name)
        records.append(record)
    write_records(path, records)


def _draw_bars(report: Report, panels: Any) -> None:
    rows, presenter = report["learners"], task_in(report).presenter
    error = presenter.error_axis, presenter.error_unit
    measures = {
        "error_rate": error,
        "train_seconds": ("training, CPU seconds", 1),
        "model_bytes": ("memory, MB", 2**-20),
    }
    for axes, (name, (title, unit)) in zip(panels, measures.items(), strict=False):
        values = [unit * row[name] for row in rows]
        spreads = [unit * (row["spread"][name] or 0) for row in rows]
        form = presenter.error_format if name == "error_rate" else "%.2f"
        named_bars(axes, [row["name"] for row in rows], values, title, form, spreads)
    if (baseline := _baseline(report)) is not None:
        panels[0].axvline(error[1] * baseline, color=GREY, linestyle="--", linewidth=1)
        panels[0].set_title(f"{error[0]}; dashed: baseline")


@contextlib.contextmanager
def _overlaid(report: Report, plots: list[Report], with_errors: bool) -> Iterator[Plot]:
    """The curves that the runs have: of learning, and of one class's ranking."""
    rows, has_curve = report["learners"], bool(report["learners"][0]["curve"])
    ranked = next(iter(plots[0].get("curves", {})), None)
    pairs = zip(rows, (own.get("curves", {}) for own in plots), strict=True)
    curves = {row["name"]: own[ranked] for row, own in pairs if ranked in own}
    n_panels = with_errors + has_curve + 2 * bool(curves)
    with plot(n_panels, 3.1, most_across=2 if n_panels == 4 else 3) as drawn:
        if with_errors:
            _draw_bars(report, drawn.axes[:1])
        if has_curve:
            axes = drawn.axes[with_errors]
            for at, row in enumerate(rows):
                draw_curve(axes, row["curve"], task_in(report), color=f"C{at}")
            axes.legend(axes.lines, [row["name"] for row in rows])
            axes.set_title("learning curve")
        if curves:
            draw_ranking(drawn.axes[-2], drawn.axes[-1], curves, ranked)
        yield drawn


def save_plot(report: Report, plots: list[Report], path: str) -> None:
    with _overlaid(report, plots, with_errors=True) as drawn:
        drawn.save(path)


def write(report: Report, path: str, command: str, plots: list[Report]) -> None:
    rows, cards = report["learners"], []
    measures: dict[str, tuple[str, Callable[[Any], str]]] = {
        "error_rate": ("Lowest error", functools.partial(error_text, report)),
        "train_seconds": ("Fastest to train", seconds),
        "model_bytes": ("Smallest", format_size),
    }
    for name, (label, show) in measures.items():
        _, best = min((row[name], at) for at, row in enumerate(rows))
        cards.append((label, show(rows[best][name]), rows[best]["name"]))
    baseline = error_text(report, _baseline(report))
    cards.insert(1, ("Baseline", baseline, task_in(report).presenter.baseline))
    with plot(3, 0.7 + 0.32 * len(rows)) as drawn:
        _draw_bars(report, drawn.axes)
        sections = [Section("Learners", _key(report), drawn.image(), *_table(report))]
    if rows[0]["curve"] or plots[0].get("curves"):
        with _overlaid(report, plots, with_errors=False) as drawn:
            note = "Learning curves are means over the seeds. " if rows[0]["curve"] else ""
            note += "Ranking curves are the first seed's." if plots[0].get("curves") else ""
            sections.append(Section("Curves", note if report["seeds"][1:] else "", drawn.image()))
    sections.append(Section("To repeat this", text=command))
    lead = describe_data(report)
    write_page(path, "Learners side by side", lead, cards, sections, report["warnings"])
