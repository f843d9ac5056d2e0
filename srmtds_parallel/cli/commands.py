"""One function for each command. Each imports what it needs, so that the others start quickly."""

import contextlib
import dataclasses
import json
import os
import shlex
import stat
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from ..coordinator.job_control import JobControl
from ..coordinator.startup.machine import keep_freed_memory
from ..coordinator.startup.outputs import as_file, check_outputs, files_read, refuse_overwriting
from ..coordinator.stopping import Stop
from ..errors import InputError
from ..notices import Notices, to_log
from ..report.live import messages_shown, progress_bar
from ..settings import Settings
from ..support import extension
from .standard_streams import print_result


def _show(options: Namespace, report: dict[str, Any], render: Callable[[Any], str]) -> None:
    print_result(json.dumps(report, indent=2, allow_nan=False) if options.json else render(report))


@contextlib.contextmanager
def _with_progress_bar(control: JobControl, quiet: bool) -> Iterator[JobControl]:
    with progress_bar(quiet) as on_progress:
        yield dataclasses.replace(control, on_progress=on_progress)


def _run(options: Namespace, control: JobControl) -> None:
    from ..coordinator.launch import run

    settings = Settings.of(options.settings, options.usual_learner)
    with _with_progress_bar(control, options.quiet) as control:
        report = run(options.data, settings, control)
    _finish_run(options, report, settings)


def _finish_run(options: Namespace, report: dict[str, Any], settings: Settings) -> None:
    from ..report.run import render

    model = report.pop("model", None)
    try:
        if model:
            from ..report import run_page

            run_page.write(report, model, options.data, settings, vars(options).get("model"))
    finally:  # The figures outlive a page that cannot be written.
        _show(options, report, render)


def _predict(options: Namespace, control: JobControl) -> None:
    from ..coordinator.commands.predicting import predict
    from ..streams.output.predictions import Output

    columns = options.proba, tuple(options.keep), options.tree, options.raw
    output = Output(options.output, *columns, options.threshold, options.explain)
    settings = Settings.of(options.settings)
    with _with_progress_bar(control, options.quiet or options.output == "-") as control:
        predict(options.model, options.data, settings, output, control)


def _serve(options: Namespace, control: JobControl) -> None:
    from ..service.server import serve

    serve(options.settings, control.stop, to_log)
    control.stop.signal = None  # A signal is how a service ends well.


def _evaluate(options: Namespace, control: JobControl) -> None:
    from ..coordinator.commands.evaluating import evaluate

    settings = Settings.of(options.settings)
    with _with_progress_bar(control, options.quiet) as control:
        report = evaluate(options.model, options.data, settings, control)
    _finish_run(options, report, settings)


def _drift(options: Namespace, control: JobControl) -> None:
    from ..coordinator.commands.drifting import drift
    from ..report import drift as show

    settings = Settings.of(options.settings)
    with _with_progress_bar(control, options.quiet) as control:
        report = drift(options.model, options.data, settings, control)
    _finish(options, report, show, settings.report, options.model, options.data)


def _inspect(options: Namespace, control: JobControl) -> None:
    from ..model import inspection, state
    from ..report.model import render, render_dot

    options.json, is_dot = options.json or options.format == "json", options.format == "dot"
    tree = 0 if is_dot and options.tree is None else options.tree
    description = inspection.describe(state.load(options.model), tree)
    if tree is not None and "tree" not in description:
        raise InputError(f"the learner {description['settings']['learner']} has no tree to show")
    _show(options, description, render_dot if is_dot else render)


def _export(options: Namespace, control: JobControl) -> None:
    from ..coordinator.commands.exporting import export, export_onnx

    output, is_onnx = as_file(options.output), extension(options.output) == ".onnx"
    if options.all_members if is_onnx else options.name_categories:
        flag, kind = ("--all-members", "not ") if is_onnx else ("--name-categories", "only ")
        raise InputError(f"{flag} is {kind}for an output that ends in .onnx")
    if is_onnx:
        export_onnx(options.model, output, options.name_categories, control.notices)
    else:
        export(options.model, output, options.all_members, control.notices)


def _generate(options: Namespace, control: JobControl) -> None:
    from ..streams.output.generating import generate

    check_outputs({"--output": options.output}, [])
    generate(options.generator, options.output)


def _check_experiment(options: Namespace) -> str | None:
    """Check an experiment's outputs, and return the name of its page."""
    from ..streams.output.tables import check_table_name

    page: str | None = options.settings.get("report")
    outputs = {"--report": page, "--csv": options.csv, "--plot": options.plot}
    check_outputs(outputs, _inputs(options))
    if options.csv:
        check_table_name(options.csv)
    if options.plot and not options.plot.lower().endswith((".png", ".svg", ".pdf")):
        raise InputError("--plot must end in .png, .svg or .pdf")
    return page


def _scale(options: Namespace, control: JobControl) -> None:
    from ..experiments.scale import scale
    from ..report import scale as show

    page = _check_experiment(options)
    with _with_progress_bar(control, options.quiet) as control:
        counts = (options.workers, options.cpus, options.repeats)
        report = scale(options.data, options.settings, *counts, control)
    if options.csv:
        show.write_table(report, as_file(options.csv))
    if options.plot:
        show.save_plot(report, options.plot)
    _finish(options, report, show, page)


def _compare(options: Namespace, control: JobControl) -> None:
    from ..experiments.compare import compare
    from ..report import compare as show

    page = _check_experiment(options)
    with _with_progress_bar(control, options.quiet) as control:
        task = Settings.of(options.settings).task_description
        names = list(task.compared or task.learners)
        names = names if options.learners is None else options.learners.split(",")
        is_drawn = bool(page or options.plot)
        report = compare(options.data, names, options.settings, control, options.seeds, is_drawn)
    plots = report.pop("plots")
    if options.csv:
        show.write_table(report, as_file(options.csv))
    if options.plot:
        show.save_plot(report, plots, options.plot)
    _finish(options, report, show, page, plots)


def _reproduce(options: Namespace, control: JobControl) -> None:
    from ..experiments.reproduce import reproduce
    from ..report import reproduce as show

    check_outputs({"--report": options.report}, [])
    seeds = options.seeds or (1 if options.quick else 5)
    with _with_progress_bar(control, options.quiet) as control:
        report = reproduce(options.names, options.data, seeds, options.quick, control)
    _finish(options, report, show, options.report)


def _warm_up(options: Namespace, control: JobControl) -> None:
    from ..coordinator.commands.warm_up import warm_up

    warm_up([name.strip() for name in options.learner.split(",")], control.notices)


def _inputs(options: Namespace) -> list[str]:
    return files_read(options.data, Settings.of(options.settings), options.config)


def _finish(
    options: Namespace, report: dict[str, Any], show: Any, page: str | None, *for_page: Any
) -> None:
    try:
        if page:
            show.write(report, page, shlex.join(options.words), *for_page)
    finally:
        _show(options, report, show.render)


_COMMANDS = {
    "run": _run,
    "predict": _predict,
    "serve": _serve,
    "evaluate": _evaluate,
    "drift": _drift,
    "inspect": _inspect,
    "export": _export,
    "generate": _generate,
    "scale": _scale,
    "compare": _compare,
    "reproduce": _reproduce,
    "warm-up": _warm_up,
}


def _check_redirection(options: Namespace) -> None:
    """Standard output may be a file that is also read, or written under a flag."""
    if "data" in options and options.command != "reproduce" and stat.S_ISREG(os.fstat(1).st_mode):
        settings = Settings.of(options.settings)
        inputs = files_read(options.data, settings, options.config, vars(options).get("model"))
        saved = settings.save and as_file(settings.save)
        refuse_overwriting({"standard output": "-", "--save": saved}, inputs)


def dispatch(options: Namespace, stop: Stop) -> None:
    _check_redirection(options)
    keep_freed_memory()
    control = JobControl(stop, Notices(to_log), config=vars(options).get("config"))
    with messages_shown(vars(options).get("quiet", False), vars(options).get("verbose", False)):
        _COMMANDS[options.command](options, control)
