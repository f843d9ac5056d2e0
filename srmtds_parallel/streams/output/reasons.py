"""The columns that `predict --explain` adds."""

from typing import NamedTuple

import numpy as np

from ...support import Array
from ..columns import Column, from_numpy, from_texts


def reason_names(n_reasons: int) -> list[str]:
    pairs = ((f"reason_{rank}", f"effect_{rank}") for rank in range(1, n_reasons + 1))
    return ["base", *(name for pair in pairs for name in pair)] if n_reasons else []


class Reasons(NamedTuple):
    """Each row's largest effects, in order."""

    bases: Array  # float64 (rows,)
    effects: Array  # float64 (rows, reasons)
    texts: list[list[str]]

    def columns(self, is_good: Array) -> list[Column]:
        """A bad row gets nulls."""
        columns, rows = [from_numpy(self.bases, is_good)], np.arange(is_good.size)
        for texts, effects in zip(zip(*self.texts, strict=True), self.effects.T, strict=True):
            columns.append(from_texts(texts).take(from_numpy(rows, is_good)))
            columns.append(from_numpy(effects.copy(), is_good))
        return columns
