"""The words in which loaded state is validated."""

from typing import Any

import numpy as np


def require(condition: Any, what: str) -> None:
    """Raise ValueError, which names `what`, unless all of `condition` holds."""
    if not np.all(condition):
        raise ValueError(f"something is wrong with {what}")


def within(array: Any, low: float, high: float) -> Any:
    """False for NaN too."""
    return np.all((array >= low) & (array <= high))
