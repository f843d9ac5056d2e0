"""Type names that all layers share."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
