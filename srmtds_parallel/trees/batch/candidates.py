"""The semi-random part of a tree: each level may split only on some columns, at some bins.

A *candidate* is such a column. Its bins are grouped into *cells*, whose ends fall at random.
"""

from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..core import uniform
from .booster import Workspace

_FOCUS = 0.5  # The part of a column's chance that goes by its merit.
_KEPT_MERIT = 0.97  # From one tree to the next.
_TRIES = 4  # For each candidate, since a column may be taken already.
_ONE = 2**16  # In fixed point.


@step
def weigh_columns(work: Workspace) -> None:
    """Give each column its chance to be a candidate in the next tree."""
    d, whole, end = work.merits.size, 0.0, 0.0
    for a in range(d):
        work.merits[a] = _KEPT_MERIT * work.merits[a] + 1e-12
        whole += work.merits[a]
    for a in range(d):
        end += (1 - _FOCUS) / d + _FOCUS * work.merits[a] / whole
        work.ends[a] = end


@inline
def _free_column(state: Any, work: Workspace) -> int:
    low, d = 0, work.ends.size
    for _ in range(_TRIES):
        place, low, high = uniform(state), 0, d - 1
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if work.ends[middle] < place else (low, middle)
        if not work.is_taken[low]:
            return low
    while work.is_taken[low]:
        low = (low + 1) % d
    return low


@inline
def _group_categories(
    candidate: Any, n_bins: int, n_cells: int, state: Any, cell_of: Array, stride: int
) -> None:
    """A stretch of the categories get a cell each, and the others share the last."""
    n_own = min(n_bins + 1, n_cells)
    first = int(uniform(state) * (n_bins + 1))
    for b in range(n_bins + 1):
        place = b - first if b >= first else b - first + n_bins + 1
        cell_of[b] = min(place, n_own) * stride
    candidate.n_cells, candidate.first = n_own + 1, first


@inline
def _group_numbers(
    candidate: Any, column: Any, n_cells: int, state: Any, cell_of: Array, stride: int
) -> None:
    """Missing values get the first cell or the last, by chance."""
    u = np.uint32
    step, offset = u(min(_ONE, _ONE * n_cells // column.n_bins)), u(uniform(state) * _ONE)
    is_first = u(column.has_missing and uniform(state) < 0.5)
    shift = u(is_first - u(u(step + offset) // u(_ONE)))
    for b in range(column.n_bins + 1):
        cell_of[b] = u(u(u(u(b) * step + offset) // u(_ONE)) + shift) * u(stride)
    n_used = np.int64(cell_of[column.n_bins]) // stride + 1
    is_last = column.has_missing and not is_first
    cell_of[0] = n_used * stride if is_last else 0
    candidate.n_cells, candidate.first = n_used + (1 if is_last else 0), 0 if is_first else 1


@step
def choose_candidates(
    n_cells: int, state: Any, columns: Array, work: Workspace, stride: int
) -> int:
    """A cell takes `stride` places in the histograms. Returns how many all take."""
    size = 0
    for c in range(work.candidates.size):
        candidate, a = work.candidates[c], _free_column(state, work)
        candidate.column, candidate.start, work.is_taken[a] = a, size, True
        if columns[a].is_nominal:
            _group_categories(
                candidate, columns[a].n_bins, 2 * n_cells, state, work.cell_of[c], stride
            )
        else:
            _group_numbers(candidate, columns[a], n_cells, state, work.cell_of[c], stride)
        size += candidate.n_cells * stride
    for c in range(work.candidates.size):
        work.is_taken[work.candidates[c].column] = False
    return size


@inline
def set_bins(
    split: Any, state: Any, columns: Array, work: Workspace, c: int, cell: int, stride: int
) -> None:
    """Let a split keep inside one cell of a category, or the cells of numbers up to this one."""
    candidate = work.candidates[c]
    column, split.attribute = columns[candidate.column], candidate.column
    if column.is_nominal:
        split.low, split.span = (candidate.first + cell) % (column.n_bins + 1), 0
        return
    top, most = 0, int(np.int64(column.n_bins))
    while top < most:
        middle = (top + most + 1) >> 1
        top, most = (
            (middle, most) if work.cell_of[c, middle] <= cell * stride else (top, middle - 1)
        )
    # If no value was missing, those go to a side by the chance that a row does. Over many trees
    # they then get the mean.
    inside, whole = 0.0, 0.0
    for at in range(0, 0 if column.has_missing else stride, work.sketches.shape[1]):
        inside += work.histograms[candidate.start + cell * stride + at]
        whole += work.totals[at]
    low = candidate.first if column.has_missing else int(uniform(state) * whole >= inside)
    split.low, split.span = low, top - low
