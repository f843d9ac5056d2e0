"""The start of a run, for one learner or for several on one reading of the rows."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

from ..display import Report
from ..settings import Settings
from .job_control import JobControl
from .resuming.origin import Origin, find_origin
from .startup.conflicts import check_evaluation, check_learner, check_task, check_topics
from .startup.launcher import WorkerLauncher
from .startup.outputs import outputs_of_run


def run(data: Sequence[str], settings: Settings, control: JobControl, client: Any = None) -> Report:
    """Train on `data`, evaluate, and return the report; with `--report` also the `model`."""
    started = time.perf_counter()
    with outputs_of_run(data, settings, control.config):
        origin = find_origin(settings, control.notices)
        check_evaluation(origin.settings, control.notices)
        paths = [*data, *settings.test, *settings.labels, settings.predictions or ""]
        check_topics(paths, settings, control.notices)
        if not origin.is_task_open:  # Otherwise the session does this.
            check_learner(origin.settings, control.notices)
        with WorkerLauncher(origin.settings, control.notices, client) as launcher:
            with_model = bool(settings.report)
            [report] = _run(data, origin, [launcher], control, started, with_model=with_model)
    return _completed(report, control, started)


def run_together(
    data: Sequence[str], learners: list[Settings], control: JobControl, with_plots: bool = False
) -> list[Report]:
    """`learners` differ only in the learner's settings. Nothing is loaded or saved.

    `with_plots`, each report also has what a page `plots` of its tested rows.
    """
    started, notices = time.perf_counter(), control.notices
    check_evaluation(learners[0], notices)
    check_task(learners[0])
    with contextlib.ExitStack() as stack:
        unstarted = (WorkerLauncher(each, notices, prefer_threads=True) for each in learners)
        launchers = list(map(stack.enter_context, unstarted))
        origin = Origin(learners[0])
        reports = _run(data, origin, launchers, control, started, with_plots=with_plots)
    return [_completed(report, control, started) for report in reports]


def _run(
    data: Sequence[str],
    origin: Origin,
    launchers: list[WorkerLauncher],
    control: JobControl,
    started: float,
    with_model: bool = False,
    with_plots: bool = False,
) -> list[Report]:
    from .session import Session  # Only now: it loads LLVM and Arrow.

    with contextlib.ExitStack() as resources:
        session = Session(data, origin, launchers, control, resources)
        reports = session.run(started)
        if with_model:
            reports[0]["model"] = session.describe_model(reports[0]["best_tree"])
        if with_plots:
            for report, plots in zip(reports, session.for_plots(), strict=True):
                report["plots"] = plots
    return reports


def _completed(report: Report, control: JobControl, started: float) -> Report:
    warnings = control.notices.warnings
    return report | {"warnings": warnings, "wall_seconds": time.perf_counter() - started}
