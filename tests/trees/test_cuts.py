import math

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

from srmtds_parallel._compile import kernel
from srmtds_parallel.trees.core.cuts import best_cut, hoeffding_bound, new_sort_space, sort_points


@kernel
def _search(space, by_class, out) -> None:
    n = space.points.shape[1]
    out[0], out[1], out[2] = best_cut(space.points[sort_points(space, n)], n, by_class)


@kernel
def _bound(n_classes, n_rows) -> float:
    return hoeffding_bound(n_classes, 1e-7, n_rows)


def search(points):
    space = new_sort_space(len(points))
    space.points[0] = points
    _search(space, np.empty((3, 4)), out := np.empty(3))
    return out.tolist()


VALUES = st.one_of(st.integers(0, 6).map(float), st.floats(allow_nan=False, allow_infinity=False))


@given(
    st.lists(st.tuples(VALUES, st.integers(0, 3), st.integers(1, 4096)), min_size=1, max_size=40)
)
def test_the_cut_has_the_highest_gain_among_class_boundaries(points):
    cut, best, second = search(points)
    gains = sorted((reference.gain(points, b) for b in reference.boundaries(points)), reverse=True)
    if not gains:
        assert math.isnan(cut)
        return
    assert best == pytest.approx(gains[0], abs=1e-9)
    assert second == pytest.approx([*gains, 0][1], abs=1e-9)
    assert reference.gain(points, cut) == pytest.approx(best, abs=1e-9)
    assert best >= max(reference.gain(points, p[0]) for p in points) - 1e-9


@pytest.mark.parametrize(
    ("low", "high"),
    [(1.7e9, 1.7e9 + 1), (1.0, math.nextafter(1, 2)), (-math.inf, 0.0), (1e308, math.inf)],
)
def test_a_cut_keeps_different_numbers_apart(low, high):
    cut, best, _ = search([(low, 0, 16), (high, 1, 16)])
    assert low < cut <= high
    assert best == 1


@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 3224), (26, 71_224)])
def test_the_bound_falls_under_tau_when_equation_1_says(n_classes, n_rows):
    assert _bound(n_classes, n_rows) < 0.05 < _bound(n_classes, n_rows - 2)
