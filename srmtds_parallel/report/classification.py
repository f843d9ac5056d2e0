"""What a report of classification has of its own: its figures, tables and plots."""

from collections.abc import Iterator
from typing import Any

from ..evaluation.metrics import baseline_error
from .page import Section
from .plots import GREY, plot, shortened
from .text import count, left_out, percent, printable, table

Metrics = dict[str, Any]
Table = tuple[list[str], list[list[object]]]
_MOST_LINES, _MOST_CLASSES = 12, 60


def _decimals(x: float | None, n: int = 4) -> str:
    return "-" if x is None else f"{x:.{n}f}"


def headlines(report: dict[str, Any], vote_remark: str) -> Iterator[tuple[str, str, str]]:
    metrics = report["metrics"]
    prompt = ", as if labels were prompt" if report["settings"]["label_delay"] else ""
    yield "Error of the vote", percent(report["vote"]["error_rate"]), vote_remark
    majority = percent(baseline_error(metrics))
    yield (
        "Baseline: majority",
        majority,
        f"the error of always predicting the majority class{prompt}",
    )
    if "temporal_kappa" in metrics:
        kappa = _decimals(metrics["temporal_kappa"], 3)
        remark = f"that of repeating the previous label{prompt}; temporal kappa {kappa}"
        yield "Baseline: previous", percent(1 - metrics["previous_label_accuracy"]), remark
    if metrics["auc"] is not None:
        about = "; means over the classes"
        if (positive := metrics["positive"]) is not None:
            [own] = (each for each in metrics["per_class"] if each["class"] == positive)
            share = own["rows"] / report["rows"]["test"]
            about = f" (by chance {share:.4f}); for the class {printable(positive)}"
        remark = f"average precision {metrics['average_precision']:.4f}{about}"
        yield "AUC", _decimals(metrics["auc"]), remark
    remark = (
        f"accuracy {percent(metrics['accuracy'])}, macro F1 {metrics['macro_f1']:.3f}, "
        f"kappa {_decimals(metrics['kappa'], 3)}"
    )
    yield "Balanced accuracy", percent(metrics["balanced_accuracy"]), remark
    if metrics["brier"] is not None:
        remark = f"Brier score {metrics['brier']:.4f}, log loss {_decimals(metrics['log_loss'], 3)}"
        yield "Calibration error", _decimals(metrics["calibration_error"]), remark


def _largest(metrics: Metrics, most: int) -> list[int]:
    """The positive class is always among them."""
    classes = metrics["per_class"]
    order = sorted(range(len(classes)), key=lambda code: -classes[code]["rows"])
    others = [code for code in order[most:] if classes[code]["class"] == metrics["positive"]]
    return order[: most - len(others)] + others


def _class_table(metrics: Metrics, most: int) -> Table:
    rows: list[list[object]] = []
    for code in _largest(metrics, most):
        own, n_predicted = metrics["per_class"][code], sum(r[code] for r in metrics["confusion"])
        precision = percent(own["precision"] if n_predicted else None)
        recall = percent(own["recall"] if own["rows"] else None)
        rows.append([own["class"], precision, recall, count(own["rows"]), _decimals(own["auc"])])
    return ["class", "precision", "recall", "rows", "AUC"], rows


def _threshold_table(metrics: Metrics) -> Table:
    names = ["threshold", "flagged", "precision", "recall"]
    return names, [
        [f"{line['threshold']:g}", *(percent(line[name]) for name in names[1:])]
        for line in metrics["thresholds"]
    ]


def _of_thresholds(metrics: Metrics) -> str:
    return f"What predict --threshold would do for the class {printable(metrics['positive'])}"


def tables(metrics: Metrics) -> Iterator[str]:
    classes = table(*_class_table(metrics, _MOST_LINES), left=1)
    if (n_more := len(metrics["per_class"]) - _MOST_LINES) > 0:
        classes += left_out(f"{n_more:,} more")
    yield classes
    if metrics["thresholds"]:
        yield f"{_of_thresholds(metrics)}:\n{table(*_threshold_table(metrics))}"


def draw_ranking(
    roc: Any, precision: Any, curves: dict[str, dict[str, list[float]]], of_class: str | None = None
) -> None:
    """`curves` are named for the legend. They may all be of one class."""
    for at, curve in enumerate(curves.values()):
        roc.plot([0, *curve["false_positive_rate"]], [0, *curve["recall"]], color=f"C{at}")
        first = curve["recall"].count(0)  # Until a row is found, precision says nothing.
        precision.plot(curve["recall"][first:], curve["precision"][first:], color=f"C{at}")
        precision.axhline(curve["precision"][-1], color=GREY, linewidth=0.8, linestyle=":")
    roc.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    ends = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    title = "ROC" if of_class is None else f"ROC of the class {shortened(of_class, 20)}"
    roc.set(title=title, xlabel="false positive rate", ylabel="recall", **ends)
    precision.set(title="precision against recall", xlabel="recall", ylabel="precision", **ends)
    # Named afterwards, since matplotlib can hide a label that starts with an underscore.
    legend = roc.legend(roc.lines[: len(curves)], ["class"] * len(curves), loc="lower right")
    for text, name in zip(legend.get_texts(), curves, strict=True):
        text.set_text(shortened(name))


def _ranking(metrics: Metrics, curves: dict[str, dict[str, list[float]]]) -> Section:
    with plot(4, 2.7, most_across=4) as drawn:
        roc, precision, calibration, by_threshold = drawn.axes
        draw_ranking(roc, precision, curves)
        for at, curve in enumerate(curves.values()):
            calibration.plot(curve["predicted"], curve["observed"], ".-", color=f"C{at}")
            by_threshold.plot(curve["threshold"], curve["precision"], color=f"C{at}")
            by_threshold.plot(curve["threshold"], curve["recall"], "--", color=f"C{at}")
        top = 1.05 * max(max(c["predicted"] + c["observed"]) for c in curves.values())
        calibration.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle=":")
        calibration.set(title="calibration", xlabel="predicted probability", ylabel="true share")
        by_threshold.set(title="by threshold", xlabel="threshold", ylim=(-0.02, 1.02))
        by_threshold.legend(by_threshold.lines[:2], ["precision", "recall"])
        note = "Each class against the rest." if metrics["positive"] is None else ""
        if note and len(curves) < len(metrics["per_class"]):
            note = f"The {len(curves)} largest classes, each against the rest."
        note += " Dotted lines are chance, and perfect calibration."
        return Section("Ranking and calibration", note.strip(), drawn.image())


def _confusion(metrics: Metrics) -> Section:
    classes, matrix = metrics["per_class"], metrics["confusion"]
    shown = _largest(metrics, _MOST_CLASSES)
    zero = "0" if len(shown) <= _MOST_LINES else ""
    note = "Rows are true classes and columns are predictions, shaded by share of the row."
    if len(shown) < len(classes):
        note += f" These are the {len(shown)} largest of {len(classes)} classes."
    rows = [
        [
            classes[true]["class"],
            *(count(matrix[true][c]) if matrix[true][c] else zero for c in shown),
        ]
        for true in shown
    ]
    shades = [[matrix[t][guess] / max(classes[t]["rows"], 1) for guess in shown] for t in shown]
    header = ["", *(classes[code]["class"] for code in shown)]
    return Section("Confusion matrix", note, header=header, rows=rows, shades=shades)


def sections(metrics: Metrics, curves: dict[str, Any]) -> Iterator[Section]:
    header, rows = _class_table(metrics, len(metrics["per_class"]))
    yield Section("Classes", header=header, rows=rows)
    if curves:
        yield _ranking(metrics, curves)
    if metrics["thresholds"]:
        yield Section("Thresholds", f"{_of_thresholds(metrics)}.", None, *_threshold_table(metrics))
    yield _confusion(metrics)
