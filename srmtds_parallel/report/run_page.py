"""The report of a run or an evaluation, as a page."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..display import BLUE, Card, Page, Report, Section, Table, write_page
from ..display.page import PROSE, WIDE, command_line
from ..settings import Settings
from ..support import listing, plural
from ..tasks.base import task_in
from . import curves, members_page, verdict
from .run import describe_data, leads_with_the_paper, names_in, papers_figures

_MOST_COLUMNS, _N_CARDS = 20, 3


def _importance(report: Report, model: dict[str, Any]) -> Section:
    shares = list(model["importance"].items())[:_MOST_COLUMNS]
    largest = max((x for _, x in shares), default=0) or 1
    rows, bars = (
        [[name, f"{x:.1%}"] for name, x in shares],
        [[(x / largest, BLUE)] for _, x in shares],
    )
    note = "Each column's share of what the model has learned. The shares add up to 100%."
    schema = report["schema"]
    if report["settings"]["horizon"]:
        owner = listing(schema["entities"][:1] or [schema["time"]])
        note += f" A series' own past values count under {owner}."
    elif schema["entities"]:
        note += f" Those of {listing(schema['entities'])} include their history."
    if len(shares) < len(model["importance"]):
        note += f" These are the {len(shares)} largest of {len(model['importance']):,}."
    return Section("Which columns matter", note, tables=[Table((), rows, layout=WIDE, bars=bars)])


def _other_tests(report: Report) -> Iterator[tuple[str, str, Report]]:
    """The heading of each, what it means, and its metrics."""
    if own := report.get("own_test"):
        about = f"The model's own test was on {plural(own['rows'], 'row')}, when it was trained."
        yield "its own test", about, verdict.own_metrics(report)
    frozen, learning = (report["last_rows"][use] for use in ("frozen", "learning"))
    if frozen and frozen["error_rate"] is not None and report["split"] != "time":
        about = (
            f"“Last rows, frozen” are {plural(frozen['rows'], 'row')} near the end, predicted by a "
            "model that had learned only earlier ones, as in predict."
        )
        yield "last rows, frozen", about, frozen["metrics"]
    if learning and learning["error_rate"] is not None:
        labels = "" if report["use"] == "learning" else ", if each label comes at once"
        about = f"“Learning on” is the same rows, with a model that learns as in serve{labels}."
        yield "learning on", about, learning["metrics"]


def _figures(report: Report) -> Section:
    presenter, settings = task_in(report).presenter, report["settings"]
    others = list(_other_tests(report))
    beside = [{x.name: x.value for x in presenter.figures(own, settings)} for *_, own in others]
    rows = [
        [x.name, x.value, x.baseline, *(each.get(x.name, "") for each in beside), x.scale]
        for x in presenter.figures(report["metrics"], settings)
    ]
    header = ["figure", "this test", "baseline", *(name for name, *_ in others), "what it means"]
    note = " ".join(
        [f"The baseline is {presenter.baseline_of(settings)}.", *(x[1] for x in others)]
    )
    return Section("All figures", note, tables=[Table(header, rows, layout=PROSE)])


def _cards(report: Report) -> Iterator[Card]:
    presenter, settings, own = task_in(report).presenter, report["settings"], report.get("own_test")
    if leads_with_the_paper(report):
        yield from papers_figures(report)
    if report["vote"]["error_rate"] is None:
        return
    before = presenter.figures(verdict.own_metrics(report), settings) if own else []
    n_cards = _N_CARDS - leads_with_the_paper(report)
    for figure in presenter.figures(report["metrics"], settings)[:n_cards]:
        beside = [f"Baseline: {figure.baseline}."] if figure.baseline else []
        beside += [f"Its own test: {x.value}." for x in before if x.name == figure.name]
        yield figure.name, figure.value, " ".join([*beside, figure.scale])


def write(
    report: Report,
    model: dict[str, Any],
    data: Sequence[str],
    settings: Settings,
    model_path: str | None = None,
) -> None:
    """`model` is the description of the model, with its best tree. `evaluate` gives its path."""
    task, schema = task_in(report), report["schema"]
    if model_path is None:
        steps = verdict.steps_after_training(report, model["importance"])
        learner = report["settings"]["learner"]  # It may be the default of run.py alone.
        own = {} if learner == settings.task_description.default_learner else {"learner": learner}
        command = command_line("run", data, own | settings.explicit_values())
        lead = f"The {report['settings']['learner']} learner, trained on {', '.join(data)}."
    else:
        steps = verdict.steps_after_evaluating(report, model_path, data)
        command = command_line("evaluate", [model_path, *data], settings.explicit_values())
        lead = f"The model {model_path}, tested on {', '.join(data)}."
    lead += " It was interrupted: these are the rows read so far." if report["interrupted"] else ""
    sections = []
    if report["vote"]["error_rate"] is not None:
        sections = task.presenter.sections(report, model, list(curves.sections(report, task)))
        sections.insert(bool(report["metrics"]["costs"] or model.get("series")), _figures(report))
    sections += [_importance(report, model), Section("The data", describe_data(report))]
    details = list(members_page.sections(report, model))
    if leads_with_the_paper(report):
        sections.insert(0, details.pop(0))
    found = verdict.verdict_of(report)._replace(steps=list(steps))
    title = f"Predicting “{schema['target']}”"
    page = Page(title, lead, found, command, list(_cards(report)), sections, details)
    write_page(str(settings.report), page, report["warnings"], names_in(schema))
