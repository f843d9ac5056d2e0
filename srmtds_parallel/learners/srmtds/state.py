"""An SRMTDS tree's own fields, and the hyperparameters as its kernels take them."""

from typing import NamedTuple

from ...trees.core.storage import state_dtype

STATE = state_dtype(
    ("next_scan", "i8"),  # The row count at which the next rescan is due.
    ("n_cuts_by_bound", "i8"),
    ("n_cuts_by_tie", "i8"),
    ("n_cuts_by_full_list", "i8"),
)


class Params(NamedTuple):
    height: int  # h0
    n_min: int
    delta: float
    tau: float
    max_split_rows: int
    max_scan_period: int
