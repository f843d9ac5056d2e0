"""Type names that all layers share."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
Shapes = dict[str, tuple[tuple[int, ...], Any]]  # Arrays by name: the shape and dtype of each.
