"""The verdict on a run or an evaluation: how good, against what, on which rows, and what next."""

import shlex
from collections.abc import Iterator, Sequence

from ..display import GOOD, MODERATE, POOR, UNKNOWN, Report, Step, Verdict
from ..evaluation.baselines import LEAST_ROWS
from ..evaluation.metrics import NO_METRICS
from ..registry import TASKS
from ..support import listing, plural, quoted
from ..tasks.base import task_in
from ..tasks.presenter import HEADLINES, Change

_MAIN_IMPORTANCE, _MOST_MAIN_COLUMNS = 0.75, 3


def _n_tested(report: Report) -> int:
    return int(report["rows"]["test"] - report["rows"]["unanswered"])


def _which_rows(report: Report) -> str:
    settings, rows = report["settings"], plural(_n_tested(report), "row")
    if not report["rows"]["train"]:
        return f"That is on the {rows} that you gave it, with no further learning."
    if horizon := settings["horizon"]:
        schema = report["schema"]
        names = (each["name"] for each in schema["attributes"])
        others = [name for name in names if name not in (schema["time"], *schema["entities"])]
        text = f"Each of {rows} was forecast from the values of {horizon} before it and earlier"
        if others:
            text += f", and from its own {listing(others)}, which you must know that far ahead"
        return f"{text}."
    if report["use"] == "learning":
        late = " that had come by then" if report["labels"] else " of the rows before it"
        return (
            f"That is on {rows}, each predicted from the labels{late}. So it holds for a model "
            "that goes on learning, as in serve."
        )
    if report["split"] == "time":
        return f"That is on the last {rows}, by a model that had learned only the earlier ones."
    if report["split"] == "random":
        return f"That is on {rows}, held out at random and not trained on."
    return f"That is on the {rows} of the test data."


def own_metrics(report: Report) -> Report:
    """Those of the model's own test. Some mean another thing for another positive class."""
    metrics: Report = NO_METRICS | report["own_test"]["metrics"]
    if metrics["positive"] != report["metrics"]["positive"]:
        metrics |= dict.fromkeys(["auc", "average_precision", "brier"])
    return metrics


def changes_since_own_test(report: Report) -> list[Change]:
    if not (own := report.get("own_test")) or min(own["rows"], _n_tested(report)) < LEAST_ROWS:
        return []
    sizes = own["rows"], _n_tested(report)
    return list(task_in(report).presenter.changes(own_metrics(report), report["metrics"], *sizes))


def _direction(changes: Sequence[Change]) -> int:
    gains = [change.gain for change in changes]
    return -1 if any(gain < 0 for gain in gains) else int(any(gains))


def _of_changes(changes: Sequence[Change]) -> str:
    how = {
        -1: "It does worse than in",
        0: "There is no clear change from",
        1: "It does better than in",
    }
    figures = ", and ".join(f"the {x.name} was {x.before} and is now {x.now}" for x in changes)
    return f"{how[_direction(changes)]} its own test, when it was trained: {figures}."


def _of_frozen_use(report: Report) -> Iterator[str]:
    """A backtest's saved model may also be used without learning on."""
    frozen = report["last_rows"]["frozen"]
    if report["use"] == "learning" and frozen and frozen["error_rate"] is not None:
        figures = task_in(report).presenter.figures(frozen["metrics"], report["settings"])[:2]
        named = (
            f"{x.name if x.name[:2].isupper() else x.name.lower()} is {x.value}" for x in figures
        )
        yield (
            f"With no further learning, as in predict, on the last {plural(frozen['rows'], 'row')} "
            f"its {' and its '.join(named)}."
        )


def verdict_of(report: Report) -> Verdict:
    """Without its steps."""
    if report["vote"]["error_rate"] is None:
        return Verdict(UNKNOWN, "No rows were tested, so nothing says how good the model is")
    presenter, changes = task_in(report).presenter, changes_since_own_test(report)
    grade = report["verdict"] or UNKNOWN
    headline = HEADLINES[grade]
    if _direction(changes) < 0 and grade in (GOOD, MODERATE):
        grade, headline = MODERATE, "The model has got worse since it was trained"
    # A backtest's thresholds are of another use than its main figures.
    metrics = report["metrics"] | ({"budgets": None} if report["use"] == "learning" else {})
    findings = [
        *presenter.findings(metrics, report["settings"], bool(report["labels"])),
        _which_rows(report),
        *_of_frozen_use(report),
        *([_of_changes(changes)] if changes else []),
    ]
    return Verdict(grade, headline, findings)


def _of_the_columns(importance: dict[str, float]) -> Iterator[Step]:
    main: list[str] = []
    for name, share in list(importance.items())[:_MOST_MAIN_COLUMNS]:
        main += (
            [name] if share and sum(map(importance.__getitem__, main)) < _MAIN_IMPORTANCE else []
        )
    if main:
        yield Step(
            f"It leans most on {listing(main)}. Check that you will know "
            f"{'those' if main[1:] else 'that'} when you need a prediction. Leave out with "
            "--ignore any column that is only known afterwards."
        )


def _to_improve(report: Report) -> Iterator[Step]:
    settings = report["settings"]
    best = TASKS[settings["task"]].default_learner
    if settings["learner"] != best:
        yield Step(f"For a lower error, try --learner {best}.")
    elif report["verdict"] in (MODERATE, POOR):
        yield Step(
            f"To do better, add columns that say more about {quoted(report['schema']['target'])}, "
            "or more rows. Tuning seldom gains as much."
        )


def steps_after_training(report: Report, importance: dict[str, float]) -> Iterator[Step]:
    settings, grade = report["settings"], report["verdict"]
    if grade is None:
        yield Step("Test it on more labelled rows: with a larger --test-fraction, or evaluate.")
    if grade == POOR:
        yield Step("Do not use it yet. The warnings below give the likely causes.")
    if grade in (GOOD, MODERATE) and not settings["horizon"]:
        yield from _of_the_columns(importance)
    yield from _to_improve(report)
    if grade == POOR:
        return
    if not settings["save"]:
        yield Step("To keep the model, run this again with --save MODEL.")
    model = shlex.quote(settings["save"] or "MODEL")
    yield from (steps := list(task_in(report).presenter.steps(report, model) if grade else ()))
    if not any(step.command for step in steps):
        yield Step("Predict new rows:", f"srmtds predict {model} NEW_ROWS")


def steps_after_evaluating(report: Report, model: str, data: Sequence[str]) -> Iterator[Step]:
    direction = _direction(changes_since_own_test(report))
    if direction < 0 or report["verdict"] == POOR:
        command = shlex.join(["srmtds", "drift", model, *data])
        yield Step("See whether the columns have changed since training:", command)
        yield Step("Whether or not they have, train it again on rows that include the latest.")
        return
    if direction > 0:
        yield Step("Check that it was not trained on these rows, which would flatter it.")
    if report["verdict"] is None:
        yield Step("Test it on more labelled rows.")
    else:
        yield from task_in(report).presenter.steps(report, shlex.quote(model))
        yield Step("Evaluate it again as new labels come.")
