"""A model's *own test*: the figures of the run that made it, kept to set later tests beside."""

import math
from typing import Any

from ..support import require

OwnTest = dict[str, Any]  # The number of `rows`, and their `metrics`, which are numbers or a class.
_LEAST_SHARE = 0.2


def _is_finite(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def own_test(n_rows: int, metrics: dict[str, Any]) -> OwnTest:
    kept = {name: x for name, x in metrics.items() if _is_finite(x) or isinstance(x, str)}
    return {"rows": n_rows, "metrics": kept}


def surer(earlier: OwnTest | None, new: OwnTest | None) -> OwnTest | None:
    """A model that is tested on a few more rows keeps its earlier test."""
    return earlier if earlier and new and new["rows"] < _LEAST_SHARE * earlier["rows"] else new


def checked(stored: Any) -> OwnTest:
    n_rows, metrics = stored["rows"], dict(stored["metrics"])
    numbers = [x for name, x in metrics.items() if name != "positive"]
    require(list(map(_is_finite, numbers)), "the test")
    require(isinstance(n_rows, int) and isinstance(metrics.get("positive", ""), str), "the test")
    return {"rows": n_rows, "metrics": metrics}
