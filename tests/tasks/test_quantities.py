"""Whole numbers as the target: counts are predicted as numbers, and codes as classes."""

import numpy as np
import pytest
from helpers import run, write_table

from srmtds_parallel.notices import Notices
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.source import Source

N = 1500


def task_for(name, y, X):
    path = write_table("t.csv", {f"x{at}": x.round(3) for at, x in enumerate(X.T)} | {name: y})
    source = Source([path], Settings(), Notices(), is_task_open=True)
    list(source.batches())
    return source.settings.task


QUANTITIES = {
    "counts": lambda random, x: random.poisson(np.exp(2.5 + 0.8 * x)),
    "counts that nothing explains": lambda random, x: random.poisson(60, N),
    "ages": lambda random, x: np.clip(45 + 12 * x + random.normal(0, 9, N), 18, 90).astype(int),
    "whole prices": lambda random, x: np.exp(7 + x + random.normal(0, 0.3, N)).astype(int),
    "round prices": lambda random, x: 50 * np.exp(3 + 0.6 * x).astype(int) - 1,
}
CODES = {
    "from 0": lambda random: random.integers(100, size=N),
    "of unequal sizes": lambda random: random.permutation(60)[random.zipf(1.3, N) % 60],
    "sorted by size": lambda random: random.geometric(0.08, N),
    "with gaps": lambda random: random.choice(random.integers(1000, 9999, 45), N),
    "few": lambda random: random.integers(3, 10, N),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", QUANTITIES)
def test_a_quantity_is_predicted_as_a_number(case, seed):
    X = (random := np.random.default_rng(seed)).normal(size=(N, 5))
    assert task_for("y", QUANTITIES[case](random, X[:, 0]), X) == "regression"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", CODES)
def test_codes_stay_classes(case, seed):
    y = CODES[case](random := np.random.default_rng(seed))
    X = random.normal(size=(10_000, 5))[y] + random.normal(size=(N, 5))
    assert task_for("y", y, X) == "classification"


def test_a_name_or_a_flag_says_which():
    X = np.random.default_rng(0).random((N, 1))
    y = (60 * X[:, 0]).astype(int)
    assert task_for("age", y, X) == "regression"
    assert task_for("class", y + 20, X) == task_for("store_id", y + 20, X) == "classification"
    path = write_table("t.csv", {"x": X[:, 0], "age": y})
    assert run(path, task="classification")["schema"]["classes"]
    report = run(path, learner="hybrid")
    assert report["metrics"]["rmse"] < 2
    assert "'age' looks like a quantity" in report["warnings"][0]


@pytest.mark.parametrize("case", ["even", "sorted by size"])
def test_codes_stay_classes_where_no_column_shows_an_order(case):
    random = np.random.default_rng(0)
    y = random.integers(101, 131, N) if case == "even" else np.minimum(random.geometric(0.1, N), 30)
    assert task_for("y", y, random.normal(size=(N, 1))) == "classification"
