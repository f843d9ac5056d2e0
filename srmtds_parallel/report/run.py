"""The report of a run, as terminal text."""

import textwrap
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ..display import Report
from ..display.text import bold, count, left_out, percent, printable, seconds, table
from ..learners.description import Description
from ..settings import Settings
from ..support import plural
from ..support.values import format_size
from ..tasks.base import task_in
from ..tasks.presenter import Headline
from . import curves
from .verdict import verdict_of

_MOST_TREES, _MOST_NAMES = 20, 12
_LONG_START_SECONDS = 3
_LINE_WIDTH = 100
_OF_ROWS = {
    "defaulted": "got the default label",
    "pending": "still without a label",
    "held": "have a label, but must wait for those",
    "expired": "got none in time",
    "withheld": "had labels that were no representative sample",
    "repeated_ids": "repeated an id",
}
_OF_LABELS = {
    "repeated": "came twice",
    "early": "came before their rows",
    "late": "came too late",
    "unknown": "had no row",
    "untimed_labels": "had no time",
}
_OF_TIMES = {"untimed": "rows had none", "out_of_order": "were out of order"}


def error_text(report: Report, error_rate: float | None) -> str:
    return task_in(report).presenter.error_text(error_rate)


def names_in(schema: Report) -> list[str]:
    """Those of its columns and classes, which a page's warnings may quote."""
    columns = [schema["target"], *schema["ignored"], *(x["name"] for x in schema["attributes"])]
    return [*columns, *(schema["classes"] or ())]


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


def _of_the_test(report: Report) -> Iterator[str]:
    """Which rows were tested, and what became of their labels."""
    settings, time = report["settings"], printable(report["schema"].get("time") or "")
    counts = report.get("labels") or {}
    if report.get("split") == "time":
        then = "" if report["interrupted"] else " The model has since learned those too."
        is_sorted = time and 100 * counts.get("out_of_order", 0) <= report["rows"]["train"]
        yield f"The tested rows are the {f'latest by {time}' if is_sorted else 'last'}.{then}"
    elif time and settings.get("prequential"):
        yield f"Event time: {time}."
    if delay := settings.get("label_delay"):
        yield f"Labels came {plural(delay, 'row') if isinstance(delay, int) else delay} late."
    if (n := report["rows"].get("unanswered")) and settings.get("horizon"):
        yield f"The first {plural(n, 'row')} had no past to forecast from. No figure has those."
    elif n:
        yield f"Before the first label, {plural(n, 'row')} had no prediction. No figure has those."
    for heading, words in (
        ("Of the rows", _OF_ROWS),
        ("Of the labels", _OF_LABELS),
        ("Times", _OF_TIMES),
    ):
        if parts := [
            f"{counts[name]:,} {what}" for name, what in words.items() if counts.get(name)
        ]:
            yield f"{heading}: {'; '.join(parts)}."


def _of_the_series(history: Report, entities: list[str]) -> str:
    which = f"{history['entities']:,} series"
    which += f", by {', '.join(map(printable, entities))}" if entities else ""
    if n_forgotten := history["forgotten_entities"]:
        which += f" ({n_forgotten:,} more were forgotten)"
    step = f" A step is {history['step']}." if history["step"] else ""
    seasons = f" Seasons: {', '.join(history['seasons'])}." if history["seasons"] else ""
    return f"Forecasts {history['horizon']} ahead for {which}.{step}{seasons}"


def _of_the_history(report: Report) -> Iterator[str]:
    if not (history := report.get("entity_history")):
        settings, is_log = report["settings"], report["schema"].get("time")
        if (
            is_log
            and settings.get("history")
            and not settings.get("horizon")
            and _description(settings).reads_events
        ):
            yield "No history is kept. If a column names a card, user or machine, pass --entity."
        return
    if "horizon" in history:
        yield _of_the_series(history, report["schema"]["entities"])
        return
    entities = sorted(report["schema"]["entities"], key=lambda name: name != history["first"])
    names, n = ", ".join(map(printable, entities)), len(history["features"])
    held = f"{history['entities']:,} {'entity' if history['entities'] == 1 else 'entities'}"
    for what in ("entities", "pairs"):
        if n_forgotten := history[f"forgotten_{what}"]:
            held += f"; full, so {n_forgotten:,} idle {what} were forgotten"
    used = f"{plural(n, 'feature')} in use" if n else "No feature of it has proved useful"
    yield f"History of {names}: {held}. {used}."


def describe_data(report: Report) -> str:
    schema, rows = report["schema"], report["rows"]
    kinds = [attribute["kind"] for attribute in schema["attributes"]]
    n_numeric, n_nominal = kinds.count("numeric"), kinds.count("nominal")
    n_others = len(schema["attributes"]) - n_numeric - n_nominal
    parts = {"train": "trained on", "test": "tested on", "skipped": "skipped"}
    if report["settings"].get("prequential"):
        then = (
            "tested, and learned as labels came"
            if report.get("labels")
            else "predicted and then learned"
        )
        parts = {"test": then, "skipped": "skipped"}
    presenter = task_in(report).presenter
    what = presenter.describe_target(schema)
    counts = [f"{rows[k]:,} {parts[k]}" for k in parts if rows.get(k)]
    lines = [
        f"Target {printable(schema['target'])}: {what}. "
        f"Attributes: {n_numeric:,} numeric, {n_nominal:,} nominal"
        + (f", {n_others:,} of times, identifiers or text" if n_others else "")
        + (f", {len(schema['ignored']):,} left out." if schema["ignored"] else "."),
        *_readings(schema["attributes"]),
        *_of_the_history(report),
        f"Rows: {', '.join(counts) or 'none with a label'}.",
    ]
    lines += _of_the_test(report)
    if missing := report.get("missing"):
        most = sorted(missing, key=missing.get, reverse=True)[:6]
        rest = f", and in {plural(len(missing) - 6, 'more column')}" if len(missing) > 6 else ""
        cells = ", ".join(f"{missing[name]:,} in {printable(name)}" for name in most)
        lines.append(f"Missing cells: {cells}{rest}.")
    return "\n".join(lines)


def tree_table(report: Report) -> tuple[list[str], list[list[object]]]:
    errors = task_in(report).presenter.member_errors
    measures = errors(report["trees"][0])
    header = ["tree", "worker", *measures, "train", "test", "nodes", "height", "memory"]
    rows = [
        [
            *(tree["tree"], tree["worker"], *errors(tree).values()),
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


def _vote_remark(report: Report) -> str:
    settings = report["settings"]
    if settings["prequential"]:
        return "while the model goes on learning, as in serve"
    if report["split"] == "time":
        return "with no further learning, as in predict"
    if "vote" in _description(settings).uses:
        return "the whole model, which is what predictions use"
    return f"{plural(settings['trees'], 'tree')} together, which is what predictions use"


def _of_the_last_rows(report: Report) -> Iterator[Headline]:
    """A time split has the frozen model's figures on those rows as its main ones."""
    presenter, is_by_time = task_in(report).presenter, report["split"] == "time"
    for use, name, how in (
        (
            "frozen",
            "Last rows, frozen",
            "as in predict, by a model that had learned only earlier rows",
        ),
        ("learning", "Learning on", "as in serve, if each label comes at once")
        if is_by_time
        else ("learning", "Last rows, learning on", "as in serve"),
    ):
        own = report["last_rows"][use]
        if own and own["error_rate"] is not None and not (is_by_time and use == "frozen"):
            figures = "".join(f", {x}" for x in presenter.other_figures(own["metrics"]))
            remark = f"{presenter.error_name}{figures}; {plural(own['rows'], 'row')}, {how}"
            yield name, presenter.error_text(own["error_rate"]), remark


def papers_figures(report: Report) -> Iterator[Headline]:
    if report["best_tree"] is not None:
        remark = "of the only tree"
        if report["trees"][1:]:
            remark = f"of tree {report['best_tree']} alone, picked as the best on the test rows"
        name = f"Minimum {task_in(report).presenter.error_name}"
        yield name, error_text(report, report["min_error_rate"]), remark
    if report["rows"].get("train"):
        remark = f"of one tree; {seconds(report['shared_seconds'])} more is shared by all"
        yield "Maximum training time", seconds(report["max_train_seconds"]), remark


def _of_the_vote(report: Report) -> Iterator[Headline]:
    if report["best_tree"] is not None:
        yield from task_in(report).presenter.headlines(report, _vote_remark(report))
    yield from _of_the_last_rows(report)
    if report["settings"]["prequential"]:
        yield curves.alarm_headline(report)


def leads_with_the_paper(report: Report) -> bool:
    return _description(report["settings"]).is_from_paper


def headlines(report: Report) -> list[Headline]:
    settings, parts = report["settings"], [papers_figures(report), _of_the_vote(report)]
    lines = [*chain(*(parts if leads_with_the_paper(report) else parts[::-1]))]
    has_members = any("batch" not in x.get("kind", "") for x in report["trees"])
    if _description(settings).restarts_on_drift and has_members and report["rows"].get("train"):
        n_restarts = sum(tree["restarts"] for tree in report["trees"])
        lines.append(("Restarts", count(n_restarts), "of all trees; steady data causes some too"))
    if report["confidence"] is not None:
        remark = (
            f"the chance that some tree tries a given column in its top {settings['height']} levels"
        )
        lines.append(("Paper's confidence", percent(report["confidence"]), remark))
    return [*lines, _wall_time(report)]


def _wall_time(report: Report) -> Headline:
    """A long start, as when kernels are compiled, would hide the rate."""
    n_workers, wall = report["settings"]["workers"], report["wall_seconds"]
    n_rows = report["rows"].get("train") or report["rows"]["test"]
    startup = report.get("phase_seconds", {}).get("startup", 0)
    rate = f"{count(n_rows / wall)} rows/s"
    if _LONG_START_SECONDS < startup < wall:
        rate = f"{count(n_rows / (wall - startup))} rows/s after {seconds(startup)} of start-up"
    where = plural(n_workers, "worker") if n_workers else "one process"
    return "Wall time", seconds(wall), f"{where}, {rate}"


def _trees(report: Report) -> str:
    header, rows = tree_table(report)
    trees = table(header, rows[:_MOST_TREES])
    if len(rows) > _MOST_TREES:
        trees += left_out(plural(len(rows) - _MOST_TREES, "more tree"))
    return trees


def _verdict(report: Report) -> str:
    _, headline, findings, _ = verdict_of(report)
    return "\n".join([bold(f"{headline}."), *textwrap.wrap(" ".join(findings), _LINE_WIDTH)])


def render(report: Report) -> str:
    parts = [table(None, headlines(report), left=3)]
    if report["best_tree"] is not None:
        parts += task_in(report).presenter.tables(report)
    if report["alarms"]:
        parts.append(curves.alarm_text(report, task_in(report)))
    if report["trees"]:  # A signal can come before any is grown.
        parts.insert(0 if leads_with_the_paper(report) else len(parts), _trees(report))
    parts[:0] = [describe_data(report), _verdict(report)]
    if report["rows"].get("train"):
        parts += _description(report["settings"]).advice
    if report["interrupted"]:
        parts.append("Interrupted: these figures cover the rows read so far.")
    return "\n\n".join(parts)
