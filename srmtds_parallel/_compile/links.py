"""Small calls for a chain, between those that do its work: copies, guards and a buffer."""

from functools import partial
from typing import Any

import numpy as np

from ..support import Array
from . import Call, kernel


def _bytes_of(array: Array) -> Array:
    assert array.flags.c_contiguous
    return array.reshape(-1).view(np.uint8)


def as_compiled(call: Call) -> Call:
    """A kernel's call in place of a plain `np.copyto`, of a number or between like arrays."""
    if not (isinstance(call, partial) and call.func is np.copyto and len(call.args) == 2):
        return call
    target, source = call.args
    source = np.full_like(target, source) if np.isscalar(source) else source
    is_alike = (source.shape, source.dtype) == (target.shape, target.dtype)
    if is_alike and target.flags.c_contiguous and source.flags.c_contiguous:
        return partial(_copy, _bytes_of(target), _bytes_of(source))
    return call


def gathering(target: Array, places: Any, source: Array, source_places: Any) -> Call:
    """The call for `target.flat[places] = source.flat[source_places]`, of float64 arrays."""
    pairs = np.array([places, source_places], np.int64).reshape(2, -1)
    return partial(_gather, target.reshape(-1), source.reshape(-1), pairs)


def unless_changed(numbers: Array) -> Call:
    """A guard, which stops a chain once a line of int64 differs from what it is now."""
    [stride] = numbers.strides
    n_spanned = max(numbers.size - 1, 0) * stride // 8 + min(numbers.size, 1)
    spanned = np.lib.stride_tricks.as_strided(numbers, (n_spanned,), (8,))
    return partial(_are_equal, spanned, stride // 8, numbers.copy())


def unless_present(values: Array, places: Any) -> Call:
    """A guard, which stops a chain unless the values at these places are all NaN."""
    return partial(_are_missing, values, np.array(places, np.int64))


class RowBuffer:
    """Keeps copies of arrays `like` one, up to `n_rows` at a time."""

    def __init__(self, like: Array, n_rows: int) -> None:
        self._rows = np.empty((n_rows, *like.shape), like.dtype)
        self._n_kept = np.zeros(1, np.int64)

    def keeping(self, array: Array) -> Call:
        return partial(_keep, _bytes_of(array), _bytes_of(self._rows), self._n_kept)

    def take(self) -> Array:
        """The kept rows, which it then forgets."""
        rows, self._n_kept[0] = self._rows[: self._n_kept[0]].copy(), 0
        return rows


@kernel
def _copy(target: Array, source: Array) -> None:
    for at in range(target.size):
        target[at] = source[at]


@kernel
def _gather(target: Array, source: Array, pairs: Array) -> None:
    for at in range(pairs.shape[1]):
        target[pairs[0, at]] = source[pairs[1, at]]


@kernel
def _are_equal(numbers: Array, stride: int, expected: Array) -> bool:
    n_changed = 0
    for at in range(expected.size):
        n_changed += numbers[at * stride] != expected[at]
    return n_changed == 0


@kernel
def _are_missing(values: Array, places: Array) -> bool:
    n_present = 0
    for at in range(places.size):
        n_present += values[places[at]] == values[places[at]]
    return n_present == 0


@kernel
def _keep(row: Array, rows: Array, n_kept: Array) -> None:
    _copy(rows[n_kept[0] * row.size : (n_kept[0] + 1) * row.size], row)
    n_kept[0] += 1
