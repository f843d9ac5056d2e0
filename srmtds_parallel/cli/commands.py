"""One function for each command. Each imports what it needs, so that the others start quickly."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from ..coordinator.stopping import Stop
from ..report.live import progress_bar, show_messages
from ..settings import Settings


def _show(options: Namespace, report: dict[str, Any], render: Callable[[Any], str]) -> None:
    print(json.dumps(report, indent=2, allow_nan=False) if options.json else render(report))


def _run(options: Namespace, stop: Stop) -> None:
    from ..coordinator.launch import run

    with progress_bar(options.quiet) as on_progress:
        report = run(options.data, Settings.of(options.settings), stop, on_progress)
    from ..report.run import render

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
    from ..report.scale import render

    _show(options, scale(options.data, Settings.of(options.settings), options.workers), render)


def dispatch(options: Namespace, stop: Stop) -> None:
    show_messages(vars(options).get("quiet", False), vars(options).get("verbose", False))
    globals()[f"_{options.command}"](options, stop)
