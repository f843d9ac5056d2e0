import numpy as np
import pytest
from helpers import run, write_table

N = 30_000
X = np.random.default_rng(0).random(N)
LATE = np.arange(N) >= N // 3


@pytest.mark.parametrize(
    "column",
    [np.where(LATE, X, 0), X + 1000 * LATE, np.where(np.arange(N) == 1, 1e300, X), X * 1e-200],
    ids=["constant at first", "moves its range", "one wild value", "tiny"],
)
def test_intervals_survive(column):
    train = write_table("train.csv", {"x": column, "label": X > 0.5})
    test = write_table("test.csv", {"x": column[-2000:], "label": X[-2000:] > 0.5})
    # A lone root, so that only its intervals can tell the classes apart.
    report = run(train, test=test, trees=1, height=1, max_scan_period=10**9)
    assert report["min_error_rate"] < 0.08


def test_a_value_too_rare_for_the_sample_has_its_own_interval():
    rare = np.arange(N) % 3000 == 2999
    path = write_table("d.csv", {"flag": rare.astype(int), "label": rare})
    assert run(path, test=path, trees=1, height=1, max_scan_period=10**9)["vote"]["errors"] == 0
