"""The report of a run, as terminal text."""

from typing import Any

from .._names import plural
from .._tasks import REGRESSION
from .._values import format_size
from ..learners.description import Description
from ..settings import Settings
from . import regression
from .text import count, number, percent, printable, seconds, table

Report = dict[str, Any]
_MOST_TREES, _MOST_NAMES = 20, 12


def is_regression(report: Report) -> bool:
    return bool(report["settings"]["task"] == REGRESSION)


def error_text(report: Report, error_rate: float | None) -> str:
    """In regression an error rate is an RMSE."""
    return number(error_rate) if is_regression(report) else percent(error_rate)


def _description(settings: dict[str, Any]) -> Description:
    return Settings(learner=settings["learner"], task=settings["task"]).description


def _readings(attributes: list[dict[str, Any]]) -> list[str]:
    """How the columns were read that are more than a number or a category."""
    lines = []
    for heading, chosen in (
        ("Read as times", [a for a in attributes if a["kind"] == "datetime"]),
        ("Read as text", [a for a in attributes if a["kind"] == "text"]),
        ("Hashed as identifiers", [a for a in attributes if a["kind"] == "hashed"]),
        ("Many-valued, and so hashed too", [a for a in attributes if a.get("also_hashed")]),
    ):
        names = [
            printable(a["name"]) + (f" ({a['date_order']})" if "date_order" in a else "")
            for a in chosen[:_MOST_NAMES]
        ]
        rest = f", and {len(chosen) - _MOST_NAMES:,} more" if len(chosen) > _MOST_NAMES else ""
        lines += [f"{heading}: {', '.join(names)}{rest}."] if names else []
    return lines


def describe_data(report: Report) -> str:
    schema, rows = report["schema"], report["rows"]
    n_numeric, n_nominal = (
        sum(attribute["kind"] == kind for attribute in schema["attributes"])
        for kind in ("numeric", "nominal")
    )
    n_others = len(schema["attributes"]) - n_numeric - n_nominal
    parts = {"train": "trained on", "test": "tested on", "skipped": "skipped"}
    if report["settings"].get("prequential"):
        parts = {"test": "predicted and then learned", "skipped": "skipped"}
    what = "a number" if is_regression(report) else plural(len(schema["classes"]), "class")
    lines = [
        f"Target {printable(schema['target'])}: {what}. "
        f"Attributes: {n_numeric:,} numeric, {n_nominal:,} nominal"
        + (f", {n_others:,} of other kinds" if n_others else "")
        + (f", {len(schema['ignored']):,} left out." if schema["ignored"] else "."),
        *_readings(schema["attributes"]),
        "Rows: " + ", ".join(f"{rows[k]:,} {parts[k]}" for k in parts if rows.get(k)) + ".",
    ]
    if delay := report["settings"].get("label_delay"):
        lines.append(f"Labels came {plural(delay, 'row')} late.")
        if is_regression(report):
            n = min(delay + 1, rows["test"])
            lines[-1] += f" The first {plural(n, 'row')} had no prediction, and are left out."
        elif "metrics" in report and (
            n := rows["test"] - sum(map(sum, report["metrics"]["confusion"]))
        ):
            lines[-1] += f" The first {plural(n, 'row')} had no prediction, and count as errors."
    if missing := report.get("missing"):
        most = sorted(missing, key=missing.get, reverse=True)[:6]
        rest = f", and in {plural(len(missing) - 6, 'more column')}" if len(missing) > 6 else ""
        cells = ", ".join(f"{missing[name]:,} in {printable(name)}" for name in most)
        lines.append(f"Missing cells: {cells}{rest}.")
    return "\n".join(lines)


def tree_table(report: Report) -> tuple[list[str], list[list[object]]]:
    def errors(tree: dict[str, Any]) -> list[str]:
        rate = error_text(report, tree["error_rate"])
        return [rate] if is_regression(report) else [count(tree["errors"]), rate]

    measures = ["RMSE"] if is_regression(report) else ["errors", "error"]
    header = ["tree", "worker", *measures, "train", "test", "nodes", "height", "memory"]
    rows = [
        [
            *(tree["tree"], tree["worker"], *errors(tree)),
            *(seconds(tree["train_seconds"]), seconds(tree["test_seconds"])),
            *(count(tree["nodes"]), tree["height"], format_size(tree["model_bytes"])),
        ]
        for tree in report["trees"]
    ]
    return with_kinds(header, rows, report["trees"])


def with_kinds(
    header: list[str], rows: list[list[object]], members: list[dict[str, Any]]
) -> tuple[list[str], list[list[object]]]:
    """A table of members, with a last column for their kinds if they have any."""
    if "kind" not in members[0]:
        return header, rows
    return [*header, "kind"], [[*row, m["kind"]] for row, m in zip(rows, members, strict=True)]


def _ranking_remark(metrics: dict[str, Any]) -> str:
    positive = metrics["positive"]
    about = "means over the classes" if positive is None else f"for the class {printable(positive)}"
    return f"average precision {metrics['average_precision']:.4f}; {about}"


def _vote_remark(settings: dict[str, Any]) -> str:
    if "vote" not in _description(settings).uses:
        return f"{plural(settings['trees'], 'tree')} together; predictions use this"
    if settings["vote"] == "settled":
        return "the settled vote, which is the long chain's"
    return "the live vote, which favours the members that did best lately"


def headlines(report: Report) -> list[tuple[str, str, str]]:
    """The main figures: what each is, its value, and a remark."""
    settings, metrics, lines = report["settings"], report["metrics"], []
    if report["best_tree"] is not None:
        remark = f"tree {report['best_tree']}; picked by the test labels, so it flatters"
        name = "Minimum RMSE" if is_regression(report) else "Minimum error"
        lines.append((name, error_text(report, report["min_error_rate"]), remark))
    if report["rows"].get("train"):
        remark = f"per tree; {seconds(report['shared_seconds'])} more is shared by all"
        lines.append(("Maximum training time", seconds(report["max_train_seconds"]), remark))
    if report["best_tree"] is not None and is_regression(report):
        lines += regression.headlines(report, _vote_remark(settings))
    elif report["best_tree"] is not None:
        remark = _vote_remark(settings)
        if "temporal_kappa" not in metrics:
            remark += f". Guessing the majority gives {percent(1 - metrics['majority_accuracy'])}"
        lines.append(("Error of the vote", percent(report["vote"]["error_rate"]), remark))
        kappa = "-" if metrics["kappa"] is None else f"{metrics['kappa']:.3f}"
        log_loss = "-" if metrics["log_loss"] is None else f"{metrics['log_loss']:.3f}"
        remark = f"macro F1 {metrics['macro_f1']:.3f}, kappa {kappa}, log loss {log_loss}"
        lines.append(("Balanced accuracy", percent(metrics["balanced_accuracy"]), remark))
        if metrics["auc"] is not None:
            lines.append(("AUC", f"{metrics['auc']:.4f}", _ranking_remark(metrics)))
        if metrics["brier"] is not None:
            remark = f"Brier score {metrics['brier']:.4f}"
            lines.append(("Calibration error", f"{metrics['calibration_error']:.4f}", remark))
    if "temporal_kappa" in metrics:
        kappa = "-" if metrics["temporal_kappa"] is None else f"{metrics['temporal_kappa']:.3f}"
        prompt = "baselines, given prompt labels: " if settings["label_delay"] else ""
        remark = (
            f"{prompt}previous label {percent(metrics['previous_label_accuracy'])}, majority class "
            f"{percent(metrics['majority_accuracy'])}; temporal kappa {kappa}"
        )
        lines.append(("Accuracy", percent(metrics["accuracy"]), remark))
    if _description(settings).restarts_on_drift:
        n_restarts = sum(tree["restarts"] for tree in report["trees"])
        lines.append(("Restarts on drift", count(n_restarts), "of all trees together"))
    if report["confidence"] is not None:
        remark = f"that some tree draws a given attribute in its top {settings['height']} levels"
        lines.append(("Confidence", percent(report["confidence"]), remark))
    n_rows = report["rows"].get("train") or report["rows"]["test"]
    where = plural(settings["workers"], "worker") if settings["workers"] else "one process"
    remark = f"{where}, {count(n_rows / report['wall_seconds'])} rows/s"
    return [*lines, ("Wall time", seconds(report["wall_seconds"]), remark)]


def render(report: Report) -> str:
    header, rows = tree_table(report)
    trees = table(header, rows[:_MOST_TREES])
    if len(rows) > _MOST_TREES:
        trees += f"\n... and {plural(len(rows) - _MOST_TREES, 'more tree')}; --json has them all"
    parts = [describe_data(report), trees, table(None, headlines(report), left=3)]
    if report["rows"].get("train"):
        parts += _description(report["settings"]).advice
    if report["interrupted"]:
        parts.append("Interrupted: these figures cover the rows read so far.")
    return "\n\n".join(parts)
