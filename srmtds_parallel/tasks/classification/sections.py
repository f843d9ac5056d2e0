"""A classifier's tables and plots: its thresholds, its classes, its curves and its mistakes."""

from typing import Any

from ...display import GREY, Report, Section, Table, count, percent, plot, share
from ...display.page import DENSE_MATRIX, MATRIX
from ...display.plots import colour_at
from ...display.ranking import Curve, draw_ranking
from ...display.text import decimals
from ...support import quoted

Metrics = dict[str, Any]
MOST_LINES = 12
_MOST_CLASSES, _MOST_MISTAKES = 60, 5
_FEW_CLASSES, _LONGEST_HEADING = 3, 4  # Past both, a matrix's columns are numbered.
_MARKED_BUDGET, _MARKED_COST = 0.01, 10


def _sorting_key(name: str) -> tuple[int, str]:
    return len(name) if name.isdigit() else 0, name


def _largest(metrics: Metrics, most: int) -> list[int]:
    """The largest classes, and always the positive one."""
    classes = metrics["per_class"]
    order = sorted(range(len(classes)), key=lambda code: -classes[code]["rows"])
    others = [code for code in order[most:] if classes[code]["class"] == metrics["positive"]]
    shown = order[: most - len(others)] + others
    if len(shown) > MOST_LINES:  # Among so many, one is looked up by its name.
        shown.sort(key=lambda code: _sorting_key(classes[code]["class"]))
    return shown


def class_table(metrics: Metrics, most: int) -> Table:
    rows: list[list[object]] = []
    for code in _largest(metrics, most):
        own, n_predicted = metrics["per_class"][code], sum(r[code] for r in metrics["confusion"])
        precision = percent(own["precision"] if n_predicted else None)
        recall = percent(own["recall"] if own["rows"] else None)
        rows.append([own["class"], precision, recall, count(own["rows"]), decimals(own["auc"])])
    return Table(["class", "precision", "recall", "rows", "AUC"], rows)


def _threshold(line: Report) -> str:
    return str(line["threshold"])


def _outcome(line: Report) -> list[str]:
    return [share(line[name]) for name in ("flagged", "precision", "recall")]


def threshold_tables(metrics: Metrics) -> list[Table]:
    """By budget, if there are enough rows, and by cost."""
    outcome = ["flagged", "precision", "recall"]
    budgets = [[f"{100 * x['budget']:g}%", _threshold(x), *_outcome(x)] for x in metrics["budgets"]]
    costs = [
        [x["miss_cost"], _threshold(x), *_outcome(x), f"{round(100 * x['saving'])}%"]
        for x in metrics["costs"]
    ]
    tables = [
        Table(["review", "threshold", *outcome], budgets, "If you can review a share of the rows"),
        Table(
            ["cost", "threshold", *outcome, "saving"],
            costs,
            "If a miss costs so many false alarms",
        ),
    ]
    return [table for table in tables if table.rows]


def which_thresholds(report: Report) -> str:
    metrics, frozen = report["metrics"], report["last_rows"]["frozen"]
    what = f"for the class {quoted(metrics['positive'])}"
    if report["use"] == "frozen":
        return f"What predict --threshold would do {what}"
    if frozen and frozen["metrics"]["costs"] == metrics["costs"]:
        return f"What predict --threshold would do {what}, by the last rows"
    return f"What a threshold did {what}, while the model went on learning"


def _marked(metrics: Metrics) -> dict[str, Report]:
    """The two lines that are explained and drawn, each under its premise."""
    marked = {}
    if line := next((x for x in metrics["budgets"] if x["budget"] >= _MARKED_BUDGET), None):
        marked[f"you can review {100 * line['budget']:g}% of the rows"] = line
    [line] = (each for each in metrics["costs"] if each["miss_cost"] == _MARKED_COST)
    return marked | {f"a miss costs {_MARKED_COST} false alarms": line}


def thresholds(report: Report) -> Section:
    metrics, name, answers = report["metrics"], quoted(report["metrics"]["positive"]), []
    for premise, line in _marked(metrics).items():
        result = "No tested row reached that."
        if line["flagged"]:
            result = (
                f"That flags {share(line['flagged'])} of the rows and finds "
                f"{share(line['recall'], 0)} of the {name} rows; "
                f"{share(line['precision'], 0)} of the flags are right."
            )
        answers.append(f"If {premise}, use the threshold {_threshold(line)}. {result}")
    key = (
        f"{which_thresholds(report)}. A row is flagged if its probability reaches the threshold. "
        f"Precision is the share of the flagged rows that are {name}, and recall the share of the "
        f"{name} rows that are flagged. The saving is the share of the cost that is avoided, "
        "beside flagging every row or none, whichever costs less."
    )
    tables = threshold_tables(metrics)
    return Section("Choosing a threshold", key, tables=tables, answers=answers)


def ranking(report: Report, curves: dict[str, Curve]) -> Section:
    metrics = report["metrics"]
    marked = _marked(metrics) if metrics["costs"] else {}
    with plot(4, 2.7, most_across=4) as drawn:
        roc, precision, calibration, by_threshold = drawn.axes
        draw_ranking(roc, precision, curves.values())
        for at, curve in enumerate(curves.values()):
            calibration.plot(curve["predicted"], curve["observed"], ".-", color=colour_at(at))
            by_threshold.plot(curve["threshold"], curve["precision"], color=colour_at(at))
            by_threshold.plot(curve["threshold"], curve["recall"], "--", color=colour_at(at))
        for at, line in enumerate(marked.values(), len(curves)):
            by_threshold.axvline(line["threshold"], color=colour_at(at), linewidth=1)
        top = 1.05 * max(max(c["predicted"] + c["observed"]) for c in curves.values())
        calibration.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle=":")
        calibration.set(title="calibration", xlabel="predicted probability", ylabel="true share")
        by_threshold.set(xlabel="threshold", ylim=(-0.02, 1.02))
        by_threshold.set_title("precision, and recall (dashed)")
        image = drawn.image()
    which = "Each class is set against the rest. " if metrics["positive"] is None else ""
    if which and len(curves) < len(metrics["per_class"]):
        which = f"These are the {len(curves)} classes with the lowest AUC, each against the rest. "
    note = (
        f"{which}In the first two plots, higher is better and a dotted line is chance. In the "
        "third, probabilities can be taken at their word where the points lie on the dotted line."
    )
    names = [*(f"class {name}" for name in curves), *(f"threshold if {name}" for name in marked)]
    legend = [(name, colour_at(at)) for at, name in enumerate(names)]
    return Section("Ranking and calibration", note, image, legend=legend)


def _mistakes(metrics: Metrics) -> Table:
    names, matrix = metrics["classes"], metrics["confusion"]
    cells = ((n, true, guess) for true, row in enumerate(matrix) for guess, n in enumerate(row))
    wrong = sorted((x for x in cells if x[0] and x[1] != x[2]), key=lambda cell: -cell[0])
    rows = [
        [f"{names[true]} as {names[guess]}", count(n), share(n / sum(matrix[true]))]
        for n, true, guess in wrong[:_MOST_MISTAKES]
    ]
    return Table(["mistake", "rows", "of its class"], rows, "The most frequent mistakes")


def classes(metrics: Metrics) -> Section:
    note = (
        "Each row gets its likeliest class here. Precision is the share of a class's predictions "
        "that were right, and recall the share of its rows that were found."
    )
    tables = [class_table(metrics, len(metrics["per_class"]))._replace(title="Each class")]
    if len(metrics["classes"]) > _FEW_CLASSES and (mistakes := _mistakes(metrics)).rows:
        tables.append(mistakes)
    return Section("Classes", note, tables=tables)


def confusion(metrics: Metrics) -> Section:
    classes, matrix = metrics["per_class"], metrics["confusion"]
    shown = _largest(metrics, _MOST_CLASSES)
    names = headings = [classes[code]["class"] for code in shown]
    if len(shown) > _FEW_CLASSES and max(map(len, names)) > _LONGEST_HEADING:
        headings = [f"#{at}" for at in range(1, len(shown) + 1)]
        names = list(map("{} {}".format, headings, names))
    zero, layout = ("0", MATRIX) if len(shown) <= MOST_LINES else ("", DENSE_MATRIX)
    note = "Rows are true classes and columns are predictions, shaded by share of the row."
    if len(shown) < len(classes):
        note += f" These are the {len(shown)} largest of {len(classes)} classes."
    cells = ([count(matrix[true][c]) if matrix[true][c] else zero for c in shown] for true in shown)
    rows = [[name, *own] for name, own in zip(names, cells, strict=True)]
    shades = [[matrix[t][guess] / max(classes[t]["rows"], 1) for guess in shown] for t in shown]
    table = Table(["", *headings], rows, layout=layout, shades=shades)
    return Section("Confusion matrix", note, tables=[table])
