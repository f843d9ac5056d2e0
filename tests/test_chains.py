"""Chains of kernels' calls, and the small calls between them."""

from functools import partial

import numpy as np
import pytest

from srmtds_parallel._compile import kernel
from srmtds_parallel._compile.chains import Chain
from srmtds_parallel._compile.links import RowBuffer, gathering, unless_changed, unless_present


@kernel
def add(total, amount: float) -> None:
    total[0] = 10 * total[0] + amount


@kernel
def is_under(total, limit: float) -> bool:
    return total[0] < limit


@pytest.mark.parametrize("has_python", [False, True])
def test_a_chain_makes_its_calls_in_order_stops_at_a_false_and_goes_on_from_anywhere(has_python):
    total = np.zeros(1)
    second = (lambda: add(total, 2.0)) if has_python else partial(add, total, 2.0)
    calls = [partial(add, total, 1.0), second, partial(is_under, total, 99.0)]
    chain = Chain([*calls, partial(add, total, 3.0)])
    assert chain.is_compiled != has_python
    assert (chain.run(), chain.position, total[0]) == (True, 4, 123)
    assert (chain.run(), chain.position, total[0]) == (False, 2, 12312)
    chain.replace(3, [partial(add, total, 7.0)])
    assert (chain.run(3), chain.run(4), total[0]) == (True, True, 123127)


def test_a_chain_keeps_its_arguments_alive():
    out = np.zeros(1000)
    chain = Chain([partial(np.copyto, out, np.arange(1000.0))])
    litter = [np.full(1000, -1.0) for _ in range(9)]
    assert chain.is_compiled
    assert chain.run()
    assert (out == np.arange(len(litter[0]))).all()


def test_a_copy_that_converts_or_skips_is_left_to_numpy():
    out, source = np.zeros(4, np.float32), np.arange(8.0)
    chain = Chain([partial(np.copyto, out, 5), partial(np.copyto, out[:2], source[2::4])])
    assert not chain.is_compiled
    assert chain.run()
    assert out.tolist() == [2, 6, 5, 5]


def test_guards_watch_one_field_and_some_places():
    records, values = np.zeros(3, [("a", "i8"), ("b", "i8")]), np.array([1, np.nan, np.nan])
    chain = Chain([unless_changed(records["b"]), unless_present(values, [1, 2])])
    records["a"] = 4
    assert chain.run()
    values[2] = 0
    assert (chain.run(), chain.position) == (False, 1)
    records["b"][2] = 1
    assert (chain.run(), chain.position) == (False, 0)


def test_a_buffer_keeps_each_row_that_was_gathered():
    source, row = np.zeros(3), np.zeros(2)
    buffer = RowBuffer(row, 4)
    chain = Chain([gathering(row, [0, 1], source, [2, 0]), buffer.keeping(row)])
    for first in range(3):
        source[:] = first + np.arange(3)
        chain.run()
    assert buffer.take().tolist() == [[2, 0], [3, 1], [4, 2]]
    assert not len(buffer.take())
