"""The paper's experiments beside ours, as terminal text and as a page."""

from collections.abc import Iterator
from typing import Any

from ..display import (
    GOOD,
    MODERATE,
    UNKNOWN,
    Page,
    Report,
    Section,
    Table,
    Verdict,
    plot,
    table,
    write_page,
)
from ..display.plots import colour_at
from ..support import plural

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


def _distinct(results: list[Report], *keys: str) -> list[tuple[Any, ...]]:
    return list(dict.fromkeys(tuple(result[key] for key in keys) for result in results))


def _entry(result: Report, measure: str) -> str:
    form, published = _MEASURES[measure][1], result["paper"].get(measure)
    return f"{result[measure]:{form}}" + ("" if published is None else f" ({published:,g})")


def _tables(experiment: Report) -> Iterator[tuple[str, list[str], list[list[object]]]]:
    """A table for each measure, with a row for each case and value, or a column for each value."""
    results, x = experiment["cells"], experiment["x"]
    down, across = (("case",), "x") if len(experiment["arms"]) == 1 else (("case", "x"), "arm")
    columns = [column for (column,) in _distinct(results, across)]
    at = {(*(result[key] for key in down), result[across]): result for result in results}
    for measure in experiment["measures"] if results else []:
        rows: list[list[object]] = []
        for row in _distinct(results, *down):
            words = (f"{part:,}" if n else part for n, part in enumerate(row) if part is not None)
            entries = (_entry(at[*row, x], measure) if (*row, x) in at else "" for x in columns)
            rows.append([" ".join(words), *entries])
        yield _MEASURES[measure][0], [x or "", *map(str, columns)], rows


def _score(experiment: Report, measure: str) -> tuple[int, int]:
    """How many of SRMTDS's results are at or under the paper's, of how many."""
    results = [x for x in experiment["cells"] if not x["baseline"] and measure in x["paper"]]
    return sum(round(x[measure], 2) <= x["paper"][measure] for x in results), len(results)


def _verdict(experiment: Report) -> str:
    scores = {"error": _score(experiment, "error"), "memory": _score(experiment, "kilobytes")}
    counts = [f"{word} in {good} of {n} results" for word, (good, n) in scores.items() if n]
    return f"SRMTDS is at or under the paper's {', and '.join(counts)}." if counts else ""


def _lead(report: Report) -> str:
    quick = " --quick uses fewer rows, for which it may have none." if report["quick"] else ""
    seeds = plural(report["seeds"], "seed")
    return f"Ours is the median of {seeds}; the paper's is in brackets.{quick}"


def render(report: Report) -> str:
    parts = [_lead(report)]
    for experiment in report["experiments"]:
        remark = "" if experiment["cells"] else "\nIts data is missing."
        parts.append(f"== {experiment['title']}{remark}")
        parts += [f"{name}\n{table(top, rows, left=1)}" for name, top, rows in _tables(experiment)]
        parts.append(_verdict(experiment))
    return "\n\n".join(filter(None, parts))


def _section(experiment: Report) -> Section:
    results, measures = experiment["cells"], experiment["measures"]
    series = _distinct(results, "case", "arm") if experiment["x"] else _distinct(results, "arm")
    with plot(len(measures), 3.2) as drawn:
        for axes, measure in zip(drawn.axes, measures, strict=False):
            for at, names in enumerate(series):
                own = [x for x in results if names in ((x["arm"],), (x["case"], x["arm"]))]
                xs = [result["x"] if experiment["x"] else result["case"] for result in own]
                line, dotted = ("-", ":") if experiment["x"] else ("", "")
                style = {"color": colour_at(at), "markersize": 5}
                ys = [result[measure] for result in own]
                axes.plot(xs, ys, marker="o", linestyle=line, **style)
                if measure in ("error", "error_ratio"):
                    published = [result["paper"].get(measure, float("nan")) for result in own]
                    axes.plot(xs, published, marker="x", linestyle=dotted, **style)
            is_published = "error" in measure and any(measure in each["paper"] for each in results)
            note = "; crosses: the paper's" if is_published else ""
            title = _MEASURES[measure][0] + note
            axes.set(title=title, xlabel=experiment["x"] or "", ylim=(0, None))
            axes.tick_params(axis="x", labelrotation=0 if experiment["x"] else 30)
        image = drawn.image()
    legend = [(", ".join(names), colour_at(at)) for at, names in enumerate(series)]
    tables = [Table(header, rows, title) for title, header, rows in _tables(experiment)]
    return Section(experiment["title"], _verdict(experiment), image, tables, legend)


def _overall(experiments: list[Report]) -> Verdict:
    scores = [_score(experiment, "error") for experiment in experiments]
    n_good, n = sum(good for good, _ in scores), sum(n for _, n in scores)
    if not n:
        return Verdict(UNKNOWN, "The paper gives no errors to set beside these")
    pairs = zip(experiments, scores, strict=True)
    counts = [f"{x['title'].partition(':')[0]}: {good} of {of}" for x, (good, of) in pairs if of]
    headline = f"SRMTDS is at or under the paper's error in {n_good} of {n} results"
    return Verdict(GOOD if 2 * n_good > n else MODERATE, headline, [f"{'. '.join(counts)}."])


def write(report: Report, path: str, command: str) -> None:
    experiments = [each for each in report["experiments"] if each["cells"]]
    sections, verdict = list(map(_section, experiments)), _overall(experiments)
    page = Page("The paper, run again", _lead(report), verdict, command, sections=sections)
    write_page(path, page, report["warnings"])
