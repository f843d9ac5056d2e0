"""The type of an array, and the words in which loaded arrays are validated."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy import dtype
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = Any
Shapes = dict[str, tuple[tuple[int, ...], Any]]  # Arrays by name: the shape and dtype of each.


def require(condition: Any, what: str) -> None:
    """Raise ValueError, which names `what`, unless all of `condition` holds."""
    import numpy as np

    if not np.all(condition):
        raise ValueError(f"something is wrong with {what}")


def within(array: Any, low: float, high: Any) -> Any:
    """Whether all values lie from `low` to `high`. NaN does not."""
    return ((array >= low) & (array <= high)).all()


def record(**fields: Any) -> "dtype[Any]":
    """A record's dtype, without padding. Kernels read its fields as attributes."""
    import numpy as np

    return np.dtype(list(fields.items()))


def joined_records(*parts: Array) -> Array:
    """A new array of these records. numpy copies bytes many times as fast as it does fields."""
    import numpy as np

    whole = np.dtype((np.void, parts[0].itemsize))
    return np.concatenate([part.view(whole) for part in parts]).view(parts[0].dtype)
