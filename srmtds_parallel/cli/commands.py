"""One function for each command. Each imports what it needs, so that the others start quickly."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..coordinator.machine import keep_freed_memory
from ..coordinator.origin import check_output
from ..coordinator.stopping import Stop
from ..errors import InputError
from ..report.live import progress_bar, show_messages
from ..settings import Settings


def _show(options: Namespace, report: dict[str, Any], render: Callable[[Any], str]) -> None:
    print(json.dumps(report, indent=2, allow_nan=False) if options.json else render(report))


def _run(options: Namespace, stop: Stop) -> None:
    from ..coordinator.launch import run
    from ..report.run import render

    settings = Settings.of(options.settings)
    with progress_bar(options.quiet) as on_progress:
        report = run(options.data, settings, stop, on_progress)
    if settings.report:
        from ..report import run_page

        run_page.write(report, report.pop("model"), options.data, settings)
    _show(options, report, render)


def _predict(options: Namespace, stop: Stop) -> None:
    from ..coordinator.serving import predict
    from ..streams.predictions import Output

    output = Output(options.output, options.proba, tuple(options.keep), options.tree, options.raw)
    settings = Settings.of(options.settings)
    with progress_bar(options.quiet or options.output == "-") as on_progress:
        predict(options.model, options.data, settings, output, stop, on_progress)


def _evaluate(options: Namespace, stop: Stop) -> None:
    from ..coordinator.serving import evaluate
    from ..report.run import render

    settings = Settings.of(options.settings)
    with progress_bar(options.quiet) as on_progress:
        report = evaluate(options.model, options.data, settings, stop, on_progress)
    _show(options, report, render)


def _inspect(options: Namespace, stop: Stop) -> None:
    from ..model import inspection, saved
    from ..report.model import render, render_dot

    options.json, is_dot = options.json or options.format == "json", options.format == "dot"
    tree = 0 if is_dot and options.tree is None else options.tree
    description = inspection.describe(saved.load(options.model), tree)
    _show(options, description, render_dot if is_dot else render)


def _generate(options: Namespace, stop: Stop) -> None:
    from ..streams.writing import generate

    generate(options.generator, options.output)


def _scale(options: Namespace, stop: Stop) -> None:
    from ..experiments.scale import scale
    from ..report import scale as show

    page = options.settings.get("report")
    for path in (page, options.csv, options.plot):
        check_output(path, _inputs(options))
    if options.plot and not options.plot.lower().endswith((".png", ".svg", ".pdf")):
        raise InputError("--plot must end in .png, .svg or .pdf")
    with progress_bar(options.quiet) as on_progress:
        counts = (options.workers, options.cpus, options.repeats)
        report = scale(options.data, options.settings, *counts, on_progress)
    if options.csv:
        Path(options.csv).write_text(show.as_csv(report))
    if options.plot:
        show.save_plot(report, options.plot)
    _finish(options, report, show, page)


def _compare(options: Namespace, stop: Stop) -> None:
    from ..experiments.compare import compare
    from ..report import compare as show

    check_output(page := options.settings.get("report"), _inputs(options))
    with progress_bar(options.quiet) as on_progress:
        names = options.learners.split(",")
        report = compare(options.data, names, options.settings, stop, on_progress)
    _finish(options, report, show, page)


def _reproduce(options: Namespace, stop: Stop) -> None:
    from ..experiments.reproduce import reproduce
    from ..report import reproduce as show

    check_output(options.report, [])
    seeds = options.seeds or (1 if options.quick else 5)
    with progress_bar(options.quiet) as on_progress:
        report = reproduce(options.names, options.data, seeds, options.quick, on_progress)
    _finish(options, report, show, options.report)


def _inputs(options: Namespace) -> list[str]:
    return [*options.data, *Settings.of(options.settings).test]


def _finish(options: Namespace, report: dict[str, Any], show: Any, page: str | None) -> None:
    if page:
        show.write(report, page, shlex.join(options.words))
    _show(options, report, show.render)


def dispatch(options: Namespace, stop: Stop) -> None:
    keep_freed_memory()
    show_messages(vars(options).get("quiet", False), vars(options).get("verbose", False))
    globals()[f"_{options.command}"](options, stop)
