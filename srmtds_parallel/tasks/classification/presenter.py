"""What a report of classification has of its own: its figures, and which tables and plots."""

import functools
import shlex
from collections.abc import Iterator
from typing import Any

from ...display import Report, Section, Step
from ...display.text import count, decimals, left_out, percent, printable, table
from ...evaluation.metrics import baseline_error
from ...support import plural, quoted
from ..presenter import Change, Figure, LiveMeasure, Presenter, Show, has_late_labels
from . import sections, verdict

_three = functools.partial(decimals, n=3)
_OTHER_FIGURES: list[tuple[str, str, Show, str]] = [
    ("balanced_accuracy", "Balanced accuracy", percent, "The classes' mean recall, up to 100%."),
    ("macro_f1", "Macro F1", _three, "The mean of the classes' F1 scores, from 0 to 1."),
    ("kappa", "Kappa", _three, "Agreement with the labels: 0 is chance, and 1 is perfect."),
    ("log_loss", "Log loss", _three, "How far off the probabilities are. 0 is perfect."),
    ("brier", "Brier score", decimals, "The probabilities' mean squared error. 0 is perfect."),
    (
        "calibration_error",
        "Calibration error",
        decimals,
        "The gap between how sure it is and how often it is right: 0.01 is one point.",
    ),
]


def _short_of_one(x: float | None) -> str:
    return decimals(x, 4 if x and x > 0.999 else 3)


class ClassPresenter(Presenter):
    error_axis, error_unit, error_format = "error, %", 100.0, "%.2f"
    baseline = "always predicting the majority class"
    curve_baselines = (
        ("majority_accuracy", "majority class"),
        ("previous_label_accuracy", "previous label"),
    )

    def live_measure(self, settings: Report) -> LiveMeasure:
        baseline = "always the most common class", "majority_accuracy"
        return LiveMeasure("Accuracy", "accuracy", *baseline, is_share=True, is_loss=False)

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
        return {"AUC": ("auc", decimals)}

    def headlines(self, report: dict[str, Any], vote_remark: str) -> Iterator[tuple[str, str, str]]:
        metrics = report["metrics"]
        prompt = ", as if labels were prompt" if has_late_labels(report) else ""
        yield "Error of the vote", percent(report["vote"]["error_rate"]), vote_remark
        majority = percent(baseline_error(metrics))
        remark = f"the error of always predicting the majority class{prompt}"
        yield ("Baseline: majority", majority, remark)
        if "temporal_kappa" in metrics:
            kappa = decimals(metrics["temporal_kappa"], 3)
            remark = f"that of repeating the previous label{prompt}; temporal kappa {kappa}"
            yield "Baseline: previous", percent(1 - metrics["previous_label_accuracy"]), remark
        if metrics["auc"] is not None:
            about = "; means over the classes"
            if (positive := metrics["positive"]) is not None:
                share = metrics["positive_share"]
                about = f" (by chance {share:.4f}); for the class {printable(positive)}"
            remark = f"average precision {metrics['average_precision']:.4f}{about}"
            yield "AUC", decimals(metrics["auc"]), remark
        remark = (
            f"accuracy {percent(metrics['accuracy'])}, macro F1 {metrics['macro_f1']:.3f}, "
            f"kappa {decimals(metrics['kappa'], 3)}"
        )
        yield "Balanced accuracy", percent(metrics["balanced_accuracy"]), remark
        if metrics["brier"] is not None:
            log_loss = decimals(metrics["log_loss"], 3)
            remark = f"Brier score {metrics['brier']:.4f}, log loss {log_loss}"
            yield "Calibration error", decimals(metrics["calibration_error"]), remark

    def figures(self, metrics: Report, settings: Report) -> list[Figure]:
        about = ", as a mean over the classes"
        if metrics["positive"] is not None:
            about = f", for the class {quoted(metrics['positive'])}"
        of_error = Figure(
            "Error",
            percent(1 - metrics["accuracy"]),
            percent(baseline_error(metrics)),
            "The share of rows that got the wrong class. Lower is better.",
        )
        of_ranking = [
            Figure(
                "AUC",
                _short_of_one(metrics["auc"]),
                "0.500",
                f"How well it ranks the rows{about}: 0.5 is chance, and 1 is perfect.",
            ),
            Figure(
                "Average precision",
                _short_of_one(metrics["average_precision"]),
                decimals(metrics["positive_share"], 3) if metrics["positive_share"] else "",
                f"The mean precision over all thresholds{about}. 1 is perfect.",
            ),
        ]
        of_ranking = [] if metrics["auc"] is None else of_ranking
        main = [*of_ranking, of_error] if verdict.is_rare(metrics) else [of_error, *of_ranking]
        return main + [
            Figure(name, show(metrics[key]), "", scale)
            for key, name, show, scale in _OTHER_FIGURES
            if metrics[key] is not None
        ]

    def findings(self, metrics: Report, settings: Report, has_late_labels: bool) -> Iterator[str]:
        return verdict.findings(metrics, has_late_labels)

    def changes(self, before: Report, now: Report, n_before: int, n_now: int) -> Iterator[Change]:
        return verdict.changes(before, now, n_before, n_now)

    def steps(self, report: Report, model: str) -> Iterator[Step]:
        metrics = report["metrics"]
        if metrics["costs"]:
            flags = f"--positive {shlex.quote(metrics['positive'])} --threshold P"
            yield Step(
                f"To decide which rows count as {quoted(metrics['positive'])}, choose a threshold "
                "P below:",
                f"srmtds predict {model} NEW_ROWS --proba {flags}",
            )
        elif metrics["positive"] is None:
            yield Step("If one class matters most, name it with --positive to get its thresholds.")

    def tables(self, report: Report) -> Iterator[str]:
        metrics = report["metrics"]
        classes = table(*sections.class_table(metrics, sections.MOST_LINES)[:2], left=1)
        if (n_more := len(metrics["per_class"]) - sections.MOST_LINES) > 0:
            classes += left_out(f"{n_more:,} more")
        yield classes
        if metrics["costs"]:
            yield f"{sections.which_thresholds(report)}."
            for each in sections.threshold_tables(metrics):
                yield f"{each.title}:\n{table(each.header, each.rows)}"

    def sections(self, report: Report, plots: Report, of_stream: list[Section]) -> list[Section]:
        metrics = report["metrics"]
        return [
            *([sections.thresholds(report)] if metrics["costs"] else []),
            *of_stream,
            *([sections.ranking(report, plots["curves"])] if plots["curves"] else []),
            sections.classes(metrics),
            sections.confusion(metrics),
        ]
