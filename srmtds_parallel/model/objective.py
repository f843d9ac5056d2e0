"""The objective: the part of a task that says what a prediction means.

The combiner gives each row a few numbers, such as a probability for each class. By default the
first of them is the prediction itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..settings import Settings
from ..streams.rows import Schema
from ..support import Array


class Objective:
    def decision_rule(self, schema: Schema) -> Callable[[Array], Array]:
        """The function from the combiner's (rows, columns) to what `Model.predict` returns."""
        return lambda predictions: predictions[:, 0]

    def explained(self, predictions: Array) -> Array:
        """The column that each row's explanation is about, unless the user names one."""
        return np.zeros(len(predictions), np.int64)

    def watched(self, predictions: Array) -> tuple[Array, int | None]:
        """The value that `drift` watches in each row, and the number of categories, if any."""
        return predictions[:, 0], None

    def describe_watched(self, schema: Schema) -> tuple[str, list[str] | None]:
        """The name of the values that `drift` watches, and of their categories."""
        return "values", None

    def describe_node(self, counts: Array, schema: Schema) -> dict[str, Any]:
        """What a tree's node with these counts predicts, and from how many rows."""
        return {"class": None, "share": None, "rows": 0}


def objective_of(settings: Settings) -> Objective:
    objective: Objective = settings.task_description.task.objective
    return objective
