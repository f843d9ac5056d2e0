"""The columns that `predict --explain` adds."""

from typing import NamedTuple

import numpy as np

from ...support import Array
from ..columns import Column, from_numpy, from_texts


def reason_names(n_reasons: int) -> list[str]:
    pairs = ((f"reason_{rank}", f"effect_{rank}") for rank in range(1, n_reasons + 1))
    return ["base", *(name for pair in pairs for name in pair)] if n_reasons else []


class Reasons(NamedTuple):
    names: list[str]  # Of the attributes.
    bases: Array  # float64 (rows,)
    effects: Array  # float64 (rows, attributes)

    def columns(self, n_reasons: int, is_good: Array) -> list[Column]:
        """The largest effects first, whatever their sign. A bad row gets nulls."""
        order = np.argsort(-np.abs(self.effects), axis=1, kind="stable")[:, :n_reasons]
        largest, names = np.take_along_axis(self.effects, order, axis=1), from_texts(self.names)
        columns = [from_numpy(self.bases, is_good)]
        for places, effects in zip(order.T, largest.T, strict=True):
            columns.append(names.take(from_numpy(places.astype(np.int32), is_good)))
            columns.append(from_numpy(effects.copy(), is_good))
        return columns
