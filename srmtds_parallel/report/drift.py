"""The report of `drift`, as terminal text and as a page."""

import shlex
from collections.abc import Iterator, Sequence

from ..display import (
    GOOD,
    MODERATE,
    POOR,
    Page,
    Report,
    Section,
    Step,
    Table,
    Verdict,
    count,
    left_out,
    table,
    write_page,
)
from ..display.page import PANEL, PROSE, WIDE
from ..display.plots import BLUE, GREY, ORANGE
from ..evaluation.distances import LEAST_SCORE
from ..support import listing, plural, quoted

_MOST_LINES, _MOST_PLOTS, _LEAST_PLOTS, _MOST_FINDINGS = 20, 11, 5, 3
_LARGE_SCORE = 0.25
_KEY = (
    "A score is the population stability index, less what chance gives. A shift of one deviation\n"
    f"scores about 1. From {LEAST_SCORE:g} it counts as drift, unless the rows are too few to tell."
)
_ESTIMATES = "Shares in training are estimates from a sample of its rows, good to about 3 points."
_OF_MEASURES = {
    "tokens": "which values or words are common",
    "counter": "it counts up, so only gaps are compared",
}


def _estimate(share: float) -> str:
    return f"about {share:.0%}" if share >= 0.005 else "under 1%"


def _change(entry: Report) -> str:
    """The change in the bin that gained most, or else in the one that lost most."""
    bins = entry["bins"]
    if entry["score"] < LEAST_SCORE / 4 or not bins:
        return _OF_MEASURES.get(entry["measure"], "")
    largest = max(bins, key=lambda each: (each["now"] > each["training"], each["score"]))
    what = "" if entry["measure"] in ("values", "counter", "presence") else f"{entry['measure']} "
    shares = f"{largest['now']:.1%} of rows, in training {_estimate(largest['training'])}"
    what = f"probability of {quoted(what[2:-1])} " if what.startswith("p_") else what
    return f"{what}{largest['label']}: {shares}"


def _line(name: str, entry: Report) -> list[object]:
    return [name, f"{entry['score']:.3f}", "yes" if entry["drifted"] else "", _change(entry)]


def _table(report: Report) -> tuple[list[str], list[list[object]]]:
    lines = [_line(column["name"], column) for column in report["columns"]]
    header = ["column", "score", "drifted", "largest change"]
    predictions = report["predictions"]
    return header, [
        *([_line("(the predictions)", predictions)] if predictions["bins"] else []),
        *lines,
    ]


def _lead(report: Report) -> str:
    rows, columns = report["rows"], report["columns"]
    lead = f"{plural(rows['compared'], 'new row')} beside the {count(rows['train'])} of training. "
    drifted = [column["name"] for column in columns if column["drifted"]]
    if drifted:
        of_all = f"{len(drifted):,} of {plural(len(columns), 'column')}"
        lead += f"Drift in {of_all}: {listing(drifted, 5)}."
    else:
        lead += "No column has drifted."
    if report["predictions"]["bins"]:
        how = "drifted" if report["predictions"]["drifted"] else "not drifted"
        lead += f" The predictions have {how}."
    remark = "\nInterrupted: these are the rows read so far." if report["interrupted"] else ""
    return lead + remark


def render(report: Report) -> str:
    header, rows = _table(report)
    text = table(header, rows[: 1 + _MOST_LINES], left=4)
    if (n_more := len(rows) - 1 - _MOST_LINES) > 0:
        text += left_out(plural(n_more, "more column"))
    return "\n\n".join([_lead(report), text, f"{_KEY}\n{_ESTIMATES}"])


def _scores(columns: list[Report]) -> Section:
    largest = max(LEAST_SCORE, *(column["score"] for column in columns))
    rows = [[column["name"], f"{column['score']:.2f}"] for column in columns]
    bars = [[(max(x["score"], 0) / largest, ORANGE if x["drifted"] else BLUE)] for x in columns]
    scores = Table((), rows, layout=WIDE, bars=bars)
    legend = [("drifted", ORANGE), ("not drifted", BLUE)]
    return Section("Columns by score", _KEY.replace("\n", " "), tables=[scores], legend=legend)


def _histogram(name: str, entry: Report) -> Table:
    bins = entry["bins"]
    largest = max(max(each["training"], each["now"]) for each in bins) or 1
    rows = [[x["label"], f"~{x['training']:.0%}", f"{x['now']:.0%}"] for x in bins]
    bars = [[(x["training"] / largest, GREY), (x["now"] / largest, ORANGE)] for x in bins]
    measure = "values" if entry["measure"] in ("counter", "presence") else entry["measure"]
    title = f"{name}: score {entry['score']:.2f}"
    return Table(
        [measure.replace("p_", "P of ", 1), "training", "now"], rows, title, PANEL, bars=bars
    )


def _histograms(report: Report) -> Section:
    columns = [
        column
        for column in report["columns"]
        if column["bins"][1:] and column["score"] >= LEAST_SCORE / 10
    ]
    n_shown = min(max(sum(x["drifted"] for x in columns), _LEAST_PLOTS), _MOST_PLOTS)
    tables = [_histogram(column["name"], column) for column in columns[:n_shown]]
    if report["predictions"]["bins"]:
        tables.insert(0, _histogram("The predictions", report["predictions"]))
    return Section(
        "What moved most",
        f"The share of the rows that have each value. {_ESTIMATES}",
        tables=tables,
        legend=[("in training", GREY), ("now", ORANGE)],
    )


def _findings(report: Report) -> Iterator[str]:
    yield _lead(report).replace("\n", " ")
    for column in [each for each in report["columns"] if each["drifted"]][:_MOST_FINDINGS]:
        yield f"{quoted(column['name'])} has drifted ({_change(column)})."


def _verdict(report: Report, model: str) -> Verdict:
    evaluate = Step(
        "Only labels can show whether the model is still right. Once you have some, run:",
        f"srmtds evaluate {shlex.quote(model)} LABELLED_ROWS",
    )
    findings = list(_findings(report))
    if not report["drifted"]:
        return Verdict(GOOD, "The new rows are like the training rows", findings, [evaluate])
    steps = [
        Step("Check that the change is real, and no new unit, spelling or gap in the export."),
        evaluate,
        Step("If it has got worse, train it again on rows that include the latest."),
    ]
    if (predictions := report["predictions"])["drifted"] and predictions["score"] >= _LARGE_SCORE:
        return Verdict(POOR, "The predictions have drifted", findings, steps)
    if not any(column["drifted"] for column in report["columns"]):
        return Verdict(MODERATE, "The predictions have drifted a little", findings, [evaluate])
    return Verdict(MODERATE, "Some columns have drifted", findings, steps)


def write(report: Report, path: str, command: str, model: str, data: Sequence[str]) -> None:
    columns = report["columns"]
    sections = [
        *([_scores(columns[:_MOST_LINES])] if columns else []),
        *(each for each in [_histograms(report)] if each.tables),
        Section("All columns", _ESTIMATES, tables=[Table(*_table(report), layout=PROSE)]),
    ]
    lead = f"The rows of {', '.join(data)}, beside those that {model} was trained on."
    page = Page("Drift", lead, _verdict(report, model), command, sections=sections)
    write_page(path, page, report["warnings"], [column["name"] for column in columns])
