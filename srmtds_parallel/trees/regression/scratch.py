"""What the kernels for regression take, beside a booster and its workspace."""

from typing import NamedTuple

import numpy as np

from ...support import Array
from ..boosting.booster import TILE


class NewRows(NamedTuple):
    values: Array  # float64 (d - N_LAGS, n)
    targets: Array  # float64 (n,): NaN for a row that is only to be predicted
    weights: Array  # uint16 (n,)


class Scratch(NamedTuple):
    values: Array  # float64 (d, TILE): a tile of new rows, with their lags
    labels: Array  # int32 (TILE,): negative for those that are not to be stored
    previous: Array  # float32 (TILE,): the scaled target before each
    table: Array  # float32, flat: the columns that the linear model is fitted on


def new_scratch(d: int) -> Scratch:
    n_linear = max(min(8192, 2**20 // d), 256)
    table = np.empty((d + 3) * n_linear, np.float32)
    return Scratch(np.empty((d, TILE)), np.empty(TILE, np.int32), np.empty(TILE, np.float32), table)
