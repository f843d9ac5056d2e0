"""Getting a run's kernels ready."""

import functools
import json

import numpy as np

from ..._compile import Call, run_all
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
    predictions = outputs[0].astype(np.float64)
    evaluator = task.evaluator(schema, settings, Notices())
    labels = np.arange(2, dtype=learner.label_dtype)
    evaluator.add(Predicted(outputs, predictions, labels, []))
    evaluator.metrics()
    if with_alarms:
        alarms = Alarms(evaluator.measure, 0, lambda _: None)
        alarms.take_rows(schema, EncodedBatch(np.zeros((1, 2)), labels))
        alarms.take_errors(np.zeros(2))


def parts_of(reference: str, is_prequential: bool, defers: bool) -> list[Call]:
    """Any members' kernels come last."""
    settings = Settings.for_reference(reference)
    return [
        functools.partial(warming.warm_up_features, reference),
        *([] if defers else [functools.partial(warming.warm_up_vote, reference)]),
        functools.partial(_warm_up_evaluation, settings, is_prequential),
        functools.partial(warming.warm_up_fits, reference),
        *([] if defers else [functools.partial(members.warm_up, reference)]),
    ]


def help_to_compile(request: str) -> None:
    """The work of a process on a spare CPU."""
    number, what = json.loads(request)
    run_all(compilers.in_own_order(parts_of(*what), number))
