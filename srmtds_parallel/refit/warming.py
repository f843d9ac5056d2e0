"""Loading the kernels of fits ahead of their use."""

import functools

import numpy as np

from .. import _compile
from ..streams.rows import EncodedBatch
from ..trees.batch.loop import boost
from . import mixing
from .fitting import completed, fitting, in_turn
from .frozen import FrozenFit
from .kinds import Budget
from .roles import Roles


def is_compiled() -> bool:
    return _compile.is_compiled(boost)


@functools.cache
def warm_up(is_numeric: bool) -> None:
    """One tiny fit uses them all, whatever its loss."""
    codes, budget = np.arange(30) % 6, Budget(0, 0.02, 1, 2**20, 1, None, None)
    rows = EncodedBatch(np.array([codes, codes], np.float64), codes / 1.0, np.ones(codes.size))
    fit = completed(fitting(rows, 0, Roles([0], [], [1], {1: 1}, False), budget, in_turn))
    fitted, weights = FrozenFit([fit]).predict(rows.values, {}), np.empty(codes.size)
    own = fitted.astype(np.float64 if is_numeric else np.float32)
    labels = codes.astype(np.float64 if is_numeric else np.int32)
    mixing.weigh(own, fitted, labels, codes.astype(np.uint16), 1.0, mixing.no_evidence(), weights)
    for each in (own, fitted.copy()):
        mixing.mix(each, fitted, weights)
