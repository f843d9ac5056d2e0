"""A comparison of learners, as terminal text, a table, a plot and a page."""

import contextlib
import functools
import math
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from ..display import (
    GOOD,
    GREY,
    MODERATE,
    POOR,
    Page,
    Plot,
    Section,
    Step,
    Table,
    Verdict,
    count,
    named_bars,
    plot,
    seconds,
    table,
    write_page,
)
from ..display.plots import colour_at, wrapped
from ..display.ranking import Curve, draw_ranking
from ..display.text import Report
from ..evaluation.metrics import baseline_error
from ..streams.output.tables import write_records
from ..support import plural, quoted
from ..support.values import format_size
from ..tasks.base import task_in
from ..tasks.presenter import Show
from .curves import draw_curve
from .run import describe_data, error_text, names_in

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


def _is_level(first: Report, second: Report, report: Report) -> bool:
    """Whether chance may explain the gap between two learners' errors, or the gap is tiny."""
    errors, n_rows = (first["error_rate"], second["error_rate"]), report["rows"]["test"]
    chance = max(errors) / math.sqrt(2 * n_rows)
    if not task_in(report).evaluator.measure.has_sizes:
        chance = math.sqrt(max(errors) * (1 - max(errors)) / n_rows)
    return bool(abs(errors[0] - errors[1]) <= max(chance, 0.01 * max(errors)))


def _verdict(report: Report) -> Verdict:
    rows, presenter = report["learners"], task_in(report).presenter
    best = min(rows, key=lambda row: row["error_rate"])
    level = [row for row in rows if row is not best and _is_level(best, row, report)]
    name, n_seeds = presenter.error_name, len(report["seeds"])
    means = f" or so, for each of {n_seeds} seeds" if n_seeds > 1 else ""
    findings = [
        *presenter.findings(best["metrics"] | {"budgets": None}, report["settings"], True),
        f"All learners were tested on the same {plural(report['rows']['test'], 'row')}{means}.",
    ]
    if level:
        names = ", ".join(row["name"] for row in level)
        findings.append(f"The gap to {names} is too small to count on.")
    if (ranked := [row for row in rows if row["metrics"]["auc"] is not None])[1:]:
        top = max(ranked, key=lambda row: row["metrics"]["auc"])
        findings.append(f"{top['name']} has the highest AUC, {top['metrics']['auc']:.3f}.")
    fastest = min(rows, key=lambda row: row["train_seconds"])
    findings.append(f"{fastest['name']} trains fastest, in {seconds(fastest['train_seconds'])}")
    findings[-1] += (
        "." if fastest is best else f"; {best['name']} takes {seconds(best['train_seconds'])}."
    )
    grade = best["verdict"] or MODERATE
    how = {GOOD: ", and is good", POOR: ", but does not clearly beat a simple guess"}.get(grade, "")
    flags = zip(("--learner", "--leaf", "--height"), best["name"].strip().split(":"), strict=False)
    step = Step(f"For its full report, train it alone with {' '.join(map(' '.join, flags))}.")
    return Verdict(grade, f"{best['name']} has the lowest {name}{how}", findings, [step])


def render(report: Report) -> str:
    _, headline, findings, _ = _verdict(report)
    verdict = textwrap.fill(" ".join([f"{headline}.", *findings]), 100)
    parts = [describe_data(report), verdict, table(*_table(report), left=1), _key(report)]
    return "\n\n".join(parts)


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
        form = presenter.error_format if name == "error_rate" else "%.3g"
        named_bars(axes, [row["name"] for row in rows], values, title, form, spreads)
    if (baseline := _baseline(report)) is not None:
        panels[0].axvline(error[1] * baseline, color=GREY, linestyle="--", linewidth=1)
        panels[0].set_title(f"{error[0]}; dashed: baseline")


def _hardest(report: Report, plots: list[Report]) -> tuple[str, list[Curve]]:
    """Of the classes that have curves, the one with the lowest AUC, and each learner's curve."""
    names = [x for x in plots[0].get("curves", {}) if all(x in own["curves"] for own in plots)]
    if not names:
        return "", []
    classes = [each for row in report["learners"] for each in row["metrics"]["per_class"]]
    hardest = min(names, key=lambda name: sum(x["auc"] or 0 for x in classes if x["class"] == name))
    return hardest, [own["curves"][hardest] for own in plots]


@contextlib.contextmanager
def _overlaid(report: Report, plots: list[Report], is_alone: bool) -> Iterator[Plot]:
    """The curves that the runs have. A plot that `is_alone` also has the errors and a legend."""
    rows, has_curve = report["learners"], bool(report["learners"][0]["curve"])
    ranked, curves = _hardest(report, plots)
    n_panels = is_alone + has_curve + 2 * bool(curves)
    with plot(n_panels, 3.1, most_across=2 if n_panels == 4 else 3) as drawn:
        if is_alone:
            _draw_bars(report, drawn.axes[:1])
        if has_curve:
            axes = drawn.axes[is_alone]
            for at, row in enumerate(rows):
                draw_curve(axes, row["curve"], task_in(report), color=colour_at(at))
            axes.set_title("learning curve")
        if curves:
            draw_ranking(drawn.axes[-2], drawn.axes[-1], curves)
            drawn.axes[-2].set_title(wrapped(f"ROC of the class {ranked}"))
        if is_alone and n_panels > 1:
            lines, names = drawn.axes[1].lines[: len(rows)], [row["name"] for row in rows]
            drawn.figure.legend(lines, names, loc="outside lower center", ncols=4)
        yield drawn


def save_plot(report: Report, plots: list[Report], path: str) -> None:
    with _overlaid(report, plots, is_alone=True) as drawn:
        drawn.save(path)


def _curves(report: Report, plots: list[Report]) -> Section:
    rows, (ranked, _), notes = report["learners"], _hardest(report, plots), []
    if ranked and rows[0]["metrics"]["positive"] is None:
        notes.append(f"The class {quoted(ranked)} is among the hardest to find.")
    if report["seeds"][1:]:
        notes += ["Learning curves are means over the seeds."] if rows[0]["curve"] else []
        notes += ["Ranking curves are the first seed's."] if ranked else []
    legend = [(row["name"], colour_at(at)) for at, row in enumerate(rows)]
    with _overlaid(report, plots, is_alone=False) as drawn:
        return Section("Curves", " ".join(notes), drawn.image(), legend=legend)


def write(report: Report, path: str, command: str, plots: list[Report]) -> None:
    rows = report["learners"]
    with plot(3, 0.7 + 0.32 * len(rows)) as drawn:
        _draw_bars(report, drawn.axes)
        sections = [Section("Learners", _key(report), drawn.image(), [Table(*_table(report))])]
    if rows[0]["curve"] or _hardest(report, plots)[1]:
        sections.append(_curves(report, plots))
    sections.append(Section("The data", describe_data(report)))
    lead = f"{plural(len(rows), 'learner')} predict {quoted(report['schema']['target'])}."
    page = Page("Learners side by side", lead, _verdict(report), command, sections=sections)
    write_page(path, page, report["warnings"], names_in(report["schema"]))
