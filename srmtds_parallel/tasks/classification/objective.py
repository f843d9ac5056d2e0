"""What the probabilities of classes stand for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...model.objective import Objective
from ...streams.rows import Schema
from ...support import Array


class ClassObjective(Objective):
    def decision_rule(self, schema: Schema) -> Callable[[Array], Array]:
        """The likeliest class; None before any learning."""
        classes = _as_array(schema.labels)
        return lambda p: classes[p.argmax(1)] if p.shape[1] else np.full(len(p), None)

    def explained(self, predictions: Array) -> Array:
        likeliest: Array = predictions.argmax(axis=1)
        return likeliest

    def watched(self, predictions: Array) -> tuple[Array, int | None]:
        """The second of two classes' probability, or else the likeliest class."""
        if (n_classes := predictions.shape[1]) == 2:
            return predictions[:, 1], None
        return predictions.argmax(axis=1) * 1.0, n_classes

    def describe_watched(self, schema: Schema) -> tuple[str, list[str] | None]:
        classes = schema.classes.names
        return (f"p_{classes[1]}", None) if len(classes) == 2 else ("values", classes)

    def describe_node(self, counts: Array, schema: Schema) -> dict[str, Any]:
        if not (total := float(counts.sum())):
            return super().describe_node(counts, schema)
        best = int(counts.argmax())
        name = schema.classes.names[best]
        return {"class": name, "share": counts[best] / total, "rows": round(total)}


def rarer(names: list[str], n_rows: Array) -> int:
    """The rarer of two classes; with as many rows each, the one whose name sorts last."""
    return max((0, 1), key=lambda code: (-n_rows[code], names[code]))


def _as_array(classes: list[Any]) -> Array:
    kinds = set(map(type, classes))
    is_mixed = len(kinds) > 1 and kinds != {int, float}
    array = np.array(classes, object if is_mixed else None)
    # numpy rounds a long integer.
    return array if array.tolist() == classes else np.array(classes, object)
