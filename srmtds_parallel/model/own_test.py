"""A model's *own test*: the figures of the run that made it, kept to set later tests beside."""

import math
from typing import Any

from ..support import require

OwnTest = dict[str, Any]  # The number of `rows`, and their `metrics`, which are numbers or a class.


def own_test(n_rows: int, metrics: dict[str, Any]) -> OwnTest:
    kept = {name: x for name, x in metrics.items() if isinstance(x, float | str)}
    return {"rows": n_rows, "metrics": kept}


def checked(stored: Any) -> OwnTest:
    n_rows, metrics = stored["rows"], dict(stored["metrics"])
    numbers = [x for name, x in metrics.items() if name != "positive"]
    require([isinstance(x, float) and math.isfinite(x) for x in numbers], "the test")
    require(isinstance(n_rows, int) and isinstance(metrics.get("positive", ""), str), "the test")
    return {"rows": n_rows, "metrics": metrics}
