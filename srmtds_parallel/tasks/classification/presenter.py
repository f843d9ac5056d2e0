"""What a report of classification has of its own: its figures, tables and plots."""

from collections.abc import Iterator
from typing import Any

from ...display import GREY, Report, Section, plot
from ...display.ranking import draw_ranking
from ...display.text import count, left_out, percent, printable, table
from ...evaluation.metrics import baseline_error
from ...support import plural
from ..presenter import LiveMeasure, Presenter, Show, has_late_labels

Metrics = dict[str, Any]
Table = tuple[list[str], list[list[object]]]
_MOST_LINES, _MOST_CLASSES = 12, 60


class ClassPresenter(Presenter):
    error_axis, error_unit, error_format = "error, %", 100.0, "%.2f"
    baseline = "always predicting the majority class"
    live_measure = LiveMeasure(
        "Accuracy", "accuracy", "always the majority", "majority_accuracy", is_share=True
    )
    curve_baselines = (
        ("majority_accuracy", "majority class"),
        ("previous_label_accuracy", "previous label"),
    )

    def error_text(self, error_rate: float | None) -> str:
        return percent(error_rate)

    def describe_target(self, schema: Report) -> str:
        return plural(len(schema["classes"]), "class")

    def other_figures(self, metrics: Report) -> list[str]:
        named = {"AUC": metrics["auc"], "average precision": metrics["average_precision"]}
        return [f"{name} {x:.4f}" for name, x in named.items() if x is not None]

    def describe_previous(self, metrics: Report) -> str:
        accuracy = metrics.get("previous_label_accuracy")
        return "" if accuracy is None else f"the previous label {percent(1 - accuracy)}"

    def member_errors(self, member: Report) -> dict[str, str]:
        return {"errors": count(member["errors"])} | super().member_errors(member)

    def compared_metrics(self, settings: Report) -> dict[str, tuple[str, Show]]:
        return {"AUC": ("auc", _decimals)}

    def headlines(self, report: dict[str, Any], vote_remark: str) -> Iterator[tuple[str, str, str]]:
        metrics = report["metrics"]
        prompt = ", as if labels were prompt" if has_late_labels(report) else ""
        yield "Error of the vote", percent(report["vote"]["error_rate"]), vote_remark
        majority = percent(baseline_error(metrics))
        remark = f"the error of always predicting the majority class{prompt}"
        yield ("Baseline: majority", majority, remark)
        if "temporal_kappa" in metrics:
            kappa = _decimals(metrics["temporal_kappa"], 3)
            remark = f"that of repeating the previous label{prompt}; temporal kappa {kappa}"
            yield "Baseline: previous", percent(1 - metrics["previous_label_accuracy"]), remark
        if metrics["auc"] is not None:
            about = "; means over the classes"
            if (positive := metrics["positive"]) is not None:
                [own] = (each for each in metrics["per_class"] if each["class"] == positive)
                share = own["rows"] / sum(each["rows"] for each in metrics["per_class"])
                about = f" (by chance {share:.4f}); for the class {printable(positive)}"
            remark = f"average precision {metrics['average_precision']:.4f}{about}"
            yield "AUC", _decimals(metrics["auc"]), remark
        remark = (
            f"accuracy {percent(metrics['accuracy'])}, macro F1 {metrics['macro_f1']:.3f}, "
            f"kappa {_decimals(metrics['kappa'], 3)}"
        )
        yield "Balanced accuracy", percent(metrics["balanced_accuracy"]), remark
        if metrics["brier"] is not None:
            log_loss = _decimals(metrics["log_loss"], 3)
            remark = f"Brier score {metrics['brier']:.4f}, log loss {log_loss}"
            yield "Calibration error", _decimals(metrics["calibration_error"]), remark

    def tables(self, report: Report) -> Iterator[str]:
        metrics = report["metrics"]
        classes = table(*_class_table(metrics, _MOST_LINES), left=1)
        if (n_more := len(metrics["per_class"]) - _MOST_LINES) > 0:
            classes += left_out(f"{n_more:,} more")
        yield classes
        if metrics["thresholds"]:
            yield f"{_of_thresholds(report)}:\n{table(*_threshold_table(metrics))}"

    def sections(self, report: Report, plots: Report, of_stream: list[Section]) -> list[Section]:
        if not report["rows"]["test"]:
            return of_stream
        metrics = report["metrics"]
        own = [Section("Classes", "", None, *_class_table(metrics, len(metrics["per_class"])))]
        if plots["curves"]:
            own.append(_ranking(metrics, plots["curves"]))
        if metrics["thresholds"]:
            note = f"{_of_thresholds(report)}."
            own.append(Section("Thresholds", note, None, *_threshold_table(metrics)))
        return [*of_stream, *own, _confusion(metrics)]


def _decimals(x: float | None, n: int = 4) -> str:
    return "-" if x is None else f"{x:.{n}f}"


def _largest(metrics: Metrics, most: int) -> list[int]:
    """The largest classes, and always the positive one."""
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
    lines = metrics["thresholds"]
    return names, [
        [f"{x['threshold']:g}", *(percent(x[name]) for name in names[1:])] for x in lines
    ]


def _of_thresholds(report: Report) -> str:
    metrics, frozen = report["metrics"], report["last_rows"]["frozen"]
    what = f"for the class {printable(metrics['positive'])}"
    if report["use"] == "frozen":
        return f"What predict --threshold would do {what}"
    if frozen and frozen["metrics"]["thresholds"] == metrics["thresholds"]:
        return f"What predict --threshold would do {what}, by the last rows"
    return f"What a threshold did {what}, while the model went on learning"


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
    cells = ([count(matrix[true][c]) if matrix[true][c] else zero for c in shown] for true in shown)
    rows = [[classes[true]["class"], *own] for true, own in zip(shown, cells, strict=True)]
    shades = [[matrix[t][guess] / max(classes[t]["rows"], 1) for guess in shown] for t in shown]
    header = ["", *(classes[code]["class"] for code in shown)]
    return Section("Confusion matrix", note, header=header, rows=rows, shades=shades)
