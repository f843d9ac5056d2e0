"""Getting a run's kernels ready."""

import contextlib
import functools
import json
from collections.abc import Callable

import numpy as np

from ...combiners.base import LIVE
from ...evaluation.alarms import Alarms
from ...model import compilers, members, warming
from ...model.ensemble import Predicted
from ...notices import Notices
from ...settings import Settings
from ...streams.rows import Attribute, Codes, EncodedBatch, Header, Schema
from ...tasks.base import task_of
from ...trees.binning.binner import blank_layout


def _warm_up_evaluation(settings: Settings, with_alarms: bool) -> None:
    task = task_of(settings)
    header = Header(has_numeric_target=task.target.is_numeric)
    schema = Schema(header, [Attribute("x", None)], Codes(["a", "b"]))
    learner = settings.description.learner(settings, blank_layout([False], schema.n_strata))
    outputs = np.ones((settings.trees, 2, learner.n_outputs), learner.output_dtype)
    predictions = learner.new_combiner().combining(outputs, LIVE).run()
    evaluator = task.evaluator(schema, settings, Notices())
    labels = np.arange(2, dtype=learner.label_dtype)
    evaluator.add(Predicted(outputs, predictions, labels, []))
    evaluator.metrics()
    if with_alarms:
        alarms = Alarms(evaluator.measure, 0, lambda _: None)
        alarms.take_rows(schema, EncodedBatch(np.zeros((1, 2)), labels))
        alarms.take_errors(np.zeros(2))


def parts_of(reference: str, with_alarms: bool) -> list[Callable[[], None]]:
    """The members' kernels come last."""
    return [
        functools.partial(warming.warm_up_coordinator, reference),
        functools.partial(_warm_up_evaluation, Settings.for_reference(reference), with_alarms),
        functools.partial(members.warm_up, reference),
    ]


def help_to_compile(request: str) -> None:
    """The work of a process on a spare CPU."""
    number, (reference, with_alarms) = json.loads(request)
    for part in compilers.in_own_order(parts_of(reference, with_alarms), number):
        part()


def on_spare_cpus(
    settings: Settings, with_alarms: bool, n_compiling: int = 1
) -> contextlib.AbstractContextManager[None]:
    request = [settings.reference, with_alarms]
    return compilers.on_spare_cpus(f"{__name__}:help_to_compile", request, n_compiling)
