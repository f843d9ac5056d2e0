"""Ordinary inputs that break stream learners. Every learner passes each, in both tasks."""

import functools

import numpy as np
import pytest
from helpers import (
    FOR_PLUMBING,
    OF_BOTH_TASKS,
    WITH_BOOSTERS,
    answers_of,
    is_regression,
    run,
    write_table,
)

import srmtds_parallel
from srmtds_parallel.model import inspection

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(6000, 2))
Y = (X[:, 0] > 0).astype(int)


@pytest.fixture(params=FOR_PLUMBING)
def settings(request):
    return OF_BOTH_TASKS[request.param]


@pytest.fixture
def new(settings):
    return functools.partial(srmtds_parallel.Model, **settings)


def described(model):
    return inspection.describe(model._model.snapshot())["trees"]


def signs(x):
    """A table that every learner can use, with the answer in a numeric and a nominal column."""
    return {"x": x[:, 0], "noise": x[:, 1], "sign": np.where(x[:, 0] > 0, "plus", "minus")}


def assert_sound(model, rows):
    answers = answers_of(model, rows)
    assert np.isfinite(answers).all()
    if not is_regression(vars(model._model._settings)):
        assert answers.shape[1] == len(model.classes)
        assert np.allclose(answers.sum(axis=1), 1)


def assert_learned(model, rows, labels):
    assert_sound(model, rows)
    assert (model.predict(rows).round() == labels).mean() > 0.93


def test_a_new_category_is_learned(new):
    model = new().learn({"colour": ["red", "blue"] * 2000}, [1, 2] * 2000)
    assert_sound(model, {"colour": ["green"]})
    model.learn({"colour": ["red", "blue", "green"] * 2000}, [1, 2, 3] * 2000)
    assert model.predict({"colour": ["green", "red"]}).round().tolist() == [3, 1]


def test_a_class_that_first_appears_at_row_50000_is_learned(new):
    model = new().learn({"kind": ["a", "b"] * 25_000, "x": [0, 1] * 25_000}, [0, 1] * 25_000)
    rows = {"kind": ["a", "b", "c"] * 2000, "x": [0, 1, 2] * 2000}
    assert_learned(model.learn(rows, [0, 1, 2] * 2000), rows, [0, 1, 2] * 2000)


def test_prediction_before_training_and_far_from_any_row(settings, new):
    model = new()
    if is_regression(settings):
        assert np.isnan(model.predict(X[:2])).tolist() == [True, True]
    else:
        assert model.predict(X[:2]).tolist() == [None, None]
        assert model.predict_proba(X[:2]).shape == (2, 0)
    assert_sound(model.learn(signs(X), Y), [{"x": 1e9, "noise": -1e9, "sign": "other"}, {}])


def test_empty_and_constant_columns_block_nothing(new):
    rows = signs(X) | {"empty": [None] * 6000, "one": np.ones(6000), "half": Y * X[:, 1]}
    assert_learned(new().learn(rows, Y), rows, Y)


def test_one_column_and_one_class(settings):
    report = run(write_table("t.csv", {"sign": signs(X)["sign"], "y": Y * 0}), **settings)
    assert report["vote"]["error_rate"] == 0
    assert any("every training row has the same" in warning for warning in report["warnings"])


def test_hundreds_of_columns_give_sound_probabilities(new):
    rows = {f"x{i}": RANDOM.normal(size=900) + 3 * Y[:900] for i in range(500)}
    rows["sign"] = signs(X)["sign"][:900]
    assert_sound(new().learn(rows, Y[:900]), rows)


def test_huge_tiny_and_infinite_values_do_not_spoil_later_rows(new):
    wild = X.copy()
    wild[:120:10, :] = np.array([np.inf, -np.inf, 1e308, -1e308, 5e-324, 1e30] * 2)[:, None]
    model = new().learn(signs(wild), Y)
    assert_sound(model, signs(wild))
    assert_learned(model, signs(X), Y)


def test_keys_that_come_and_go_are_missing_values(new):
    table = signs(X[:2000])
    rows = [{k: v[i] for n, (k, v) in enumerate(table.items()) if (i + n) % 4} for i in range(2000)]
    filled = {name: [row.get(name) for row in rows] for name in table}
    expected = answers_of(new().learn(filled, Y[:2000]), filled)
    assert (answers_of(new().learn(rows, Y[:2000]), rows) == expected).all()


@pytest.mark.parametrize("size", [1, 7])
def test_small_batches_give_the_same_trees(new, size):
    model = new(trees=2)
    for start in range(0, 700, size):
        model.learn(signs(X[start : start + size]), Y[start : start + size])
    expected = answers_of(new(trees=2).learn(signs(X[:700]), Y[:700]), signs(X))
    assert (answers_of(model, signs(X)) == expected).all()


@pytest.mark.slow
def test_depth_and_memory_level_off_with_a_clock_as_a_column(new):
    model, sizes, n = new(trees=1), [], 500_000
    for start in range(0, 4 * n, n):
        clock = 1.7e9 + np.arange(start, start + n)
        model.learn({"clock": clock, "flag": clock % 2 == 0}, RANDOM.integers(2, size=n))
        sizes.append(described(model)[0])
    assert sizes[-1]["height"] <= 40
    assert sizes[-1]["model_bytes"] <= 2 * sizes[1]["model_bytes"]


@pytest.mark.parametrize("period", [pytest.param(1, marks=pytest.mark.slow), 400])
def test_periodic_work_with_period_1_and_on_its_boundary(settings, period):
    path = write_table("t.csv", signs(X[:400]) | {"y": Y[:400]})
    flags = {"max_scan_period": period, "n_min": max(2, period), "test_fraction": 0, "trees": 1}
    report = run(path, checkpoint_every=period, save="m.srmtds", **settings | flags)
    assert report["rows"]["train"] == 400
    assert_sound(srmtds_parallel.Model.load("m.srmtds"), signs(X))


def test_the_order_of_categories_in_later_rows_does_not_matter(new):
    model = new().learn(signs(X), Y)
    assert (answers_of(model, signs(X[::-1]))[::-1] == answers_of(model, signs(X))).all()


@pytest.mark.slow
def test_a_small_cap_holds_from_the_first_row(settings, new):
    cap = 20_000 if settings["learner"] in WITH_BOOSTERS else 3072
    model = new(max_memory=cap, trees=2)
    for start in [*range(20), *range(20, 3000, 20)]:
        stop = start + (1 if start < 20 else 20)
        model.learn(signs(X[start:stop]), Y[start:stop])
        assert max(tree["model_bytes"] for tree in described(model)) <= cap
    assert_sound(model, signs(X))


def test_a_model_trained_on_workers_is_like_any_other(settings, new):
    path = write_table("t.csv", signs(X) | {"y": Y})
    run(path, workers=3, test_fraction=0, save="m.srmtds", **settings)
    expected = answers_of(new().learn(signs(X), Y), signs(X))
    assert (answers_of(srmtds_parallel.Model.load("m.srmtds"), signs(X)) == expected).all()
