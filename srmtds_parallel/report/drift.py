"""The report of `drift`, as terminal text and as a page."""

from ..display import Report, Section, count, left_out, table, write_page
from ..display.plots import BLUE, GREY, ORANGE, named_bars, plot, shortened
from ..evaluation.distances import LEAST_SCORE
from ..support import listing, plural

_MOST_LINES, _MOST_PLOTS, _LEAST_PLOTS = 20, 11, 5
_KEY = (
    "A score is the population stability index, less what chance gives. A shift of one deviation\n"
    f"scores about 1. From {LEAST_SCORE:g} it counts as drift, unless the rows are too few to tell."
)
_OF_MEASURES = {
    "tokens": "which values or words are common",
    "counter": "it counts up, so only gaps are compared",
}


def _change(entry: Report) -> str:
    """The change in the bin that gained most, or else in the one that lost most."""
    bins = entry["bins"]
    if entry["score"] < LEAST_SCORE / 4 or not bins:
        return _OF_MEASURES.get(entry["measure"], "")
    largest = max(bins, key=lambda each: (each["now"] > each["training"], each["score"]))
    what = "" if entry["measure"] in ("values", "counter", "presence") else f"{entry['measure']} "
    shares = f"{largest['now']:.1%} of rows, in training {largest['training']:.1%}"
    return f"{what}{largest['label']}: {shares}"


def _line(name: str, entry: Report) -> list[object]:
    return [name, f"{entry['score']:.3f}", "yes" if entry["drifted"] else "", _change(entry)]


def _table(report: Report) -> tuple[list[str], list[list[object]]]:
    lines = [_line(column["name"], column) for column in report["columns"]]
    header = ["column", "score", "drifted", "largest change"]
    return header, [_line("(the predictions)", report["predictions"]), *lines]


def _lead(report: Report) -> str:
    rows, columns = report["rows"], report["columns"]
    lead = f"{plural(rows['compared'], 'row')} against the {count(rows['train'])} of training. "
    drifted = [column["name"] for column in columns if column["drifted"]]
    if drifted:
        of_all = f"{len(drifted):,} of {plural(len(columns), 'column')}"
        lead += f"Drift in {of_all}: {listing(drifted, 5)}."
    else:
        lead += "No column has drifted."
    lead += f" The predictions have {'' if report['predictions']['drifted'] else 'not '}drifted."
    remark = "\nInterrupted: these are the rows read so far." if report["interrupted"] else ""
    return lead + remark


def render(report: Report) -> str:
    header, rows = _table(report)
    text = table(header, rows[: 1 + _MOST_LINES], left=4)
    if (n_more := len(rows) - 1 - _MOST_LINES) > 0:
        text += left_out(plural(n_more, "more column"))
    return "\n\n".join([_lead(report), text, _KEY])


def _scores(columns: list[Report]) -> Section:
    with plot(1, 0.5 + 0.21 * len(columns)) as drawn:
        names, scores = [c["name"] for c in columns], [c["score"] for c in columns]
        bars = named_bars(drawn.axes[0], names, scores, "", "%.2f")
        for bar, column in zip(bars, columns, strict=True):
            bar.set_color(ORANGE if column["drifted"] else BLUE)
        drawn.axes[0].axvline(LEAST_SCORE, color=GREY, linestyle=":", linewidth=1)
        return Section("Columns by score", _KEY.replace("\n", " "), drawn.image())


def _histograms(entries: list[tuple[str, Report]]) -> Section:
    n_bins = max(len(entry["bins"]) for _, entry in entries)
    with plot(len(entries), 0.9 + 0.14 * n_bins) as drawn:
        for axes, (name, entry) in zip(drawn.axes, entries, strict=False):
            bins = entry["bins"]
            for shift, key, colour in ((-0.2, "training", GREY), (0.2, "now", ORANGE)):
                places = [at + shift for at in range(len(bins))]
                axes.barh(places, [100 * b[key] for b in bins], 0.4, color=colour, label=key)
            axes.set_yticks(range(len(bins)), [shortened(each["label"], 22) for each in bins])
            measure = "" if entry["measure"] == "values" else f", {entry['measure']}"
            title = f"{shortened(name + measure, 28)}: {entry['score']:.2f}"
            axes.set(title=title, xlabel="% of rows", ylim=(len(bins) - 0.4, -0.6))
        handles = drawn.axes[0].get_legend_handles_labels()
        drawn.figure.legend(*handles, loc="outside upper center", ncols=2)
        return Section("The predictions, and the columns that moved most", image=drawn.image())


def write(report: Report, path: str, command: str) -> None:
    columns, predictions = report["columns"], report["predictions"]
    n_drifted = sum(column["drifted"] for column in columns)
    cards = [
        ("Columns that drifted", count(n_drifted), f"of {len(columns):,}"),
        ("Score of the predictions", f"{predictions['score']:.3f}", _change(predictions)),
    ]
    n_plots = min(max(n_drifted, _LEAST_PLOTS), _MOST_PLOTS)
    drawn = [(column["name"], column) for column in columns if len(column["bins"]) > 1][:n_plots]
    sections = [
        *([_scores(columns[:_MOST_LINES])] if columns else []),
        _histograms([("predictions", predictions), *drawn]),
        Section("All columns", "", None, *_table(report), is_prose=True),
        Section("To repeat this", text=command),
    ]
    title = "The data has drifted" if report["drifted"] else "No drift"
    names = [column["name"] for column in columns]
    write_page(path, title, _lead(report), cards, sections, report["warnings"], names)
