"""Loading the kernels of the metrics and the alarms ahead of their use."""

import numpy as np

from ..model.tasks import Answers
from ..notices import Notices
from ..settings import Settings
from ..streams.rows.batch import Batch
from ..streams.rows.codes import Codes
from ..streams.rows.schema import Attribute, Schema
from .alarms import Alarms
from .tasks import new_scorer


def warm_up_scoring(settings: Settings, with_alarms: bool) -> None:
    schema = Schema(attributes=[Attribute("x", None)], classes=Codes(["a", "b"]))
    scorer, labels = new_scorer(schema, settings, Notices()), np.arange(2, dtype=np.int32)
    members = np.zeros((settings.trees, 2, 2), np.float32)
    vote = np.full((2, 1 if settings.is_regression else 2), 0.5)
    scorer.add(Answers(members, vote, labels, [], np.zeros(2)))
    scorer.metrics()
    if with_alarms:
        alarms = Alarms(settings.is_regression, 0, lambda _: None)
        alarms.take_rows(schema, Batch(np.zeros((1, 2)), labels))
        alarms.take_errors(np.zeros(2))
