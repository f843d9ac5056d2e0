"""Getting a run's kernels ready."""

import functools
import json

import numpy as np

from ..._compile import Call, run_all
from ...evaluation.alarms import Alarms
from ...model import compilers, warming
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
    """A run's are the evaluation's, and then the model's."""
    own = functools.partial(_warm_up_evaluation, Settings.for_reference(reference), is_prequential)
    return [own, *warming.parts_of(reference, True, defers)]


def help_to_compile(request: str) -> None:
    """The work of a process on a spare CPU."""
    number, what = json.loads(request)
    run_all(compilers.in_own_order(parts_of(*what), number))
