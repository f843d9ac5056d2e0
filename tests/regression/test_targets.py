"""Targets that break regressors: any scale, heavy tails, wild values, constants and shifts."""

import numpy as np
import pandas as pd
import pytest
from helpers import run, write, write_table
from scipy.stats import norm

from srmtds_parallel import InputError, Model

N = 6000
X = np.random.default_rng(0).normal(size=(N, 3)).round(4)
NOISE = np.random.default_rng(1).normal(size=N)
Y = 10 + 2 * X[:, 0] + 3 * (X[:, 1] > 0) + 0.5 * NOISE


def stream(targets, **settings):
    """The report of test-then-train, and its --predictions."""
    path = write_table("d.csv", {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": targets})
    how = {"prequential": True, "interval": 0.9, "predictions": "p.parquet", "save": "m.srmtds"}
    report = run(path, task="regression", **how | settings)
    assert np.isfinite(Model.load("m.srmtds").predict_interval(X[:9])).all()
    return report, pd.read_parquet("p.parquet")


def rmse(table):
    return np.sqrt(((table["label"] - table["prediction"]) ** 2).mean())


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-290, 0), (1e-9, 0), (1e12, 0), (-1e290, 0), (1, 1.7e12), (1e-6, 1)]
)
def test_the_scale_and_the_origin_do_not_matter(scale, offset):
    plain, moved = (stream(y)[0]["metrics"] for y in (Y, Y * scale + offset))
    assert moved["rmse"] / abs(scale) == pytest.approx(plain["rmse"], rel=0.03)
    assert moved["interval_width"] / abs(scale) == pytest.approx(plain["interval_width"], rel=0.05)
    assert moved["r2"] > 0.94
    assert 0.88 < moved["coverage"] < 0.92


@pytest.mark.parametrize("row", [1, 2, 5, 40, 3000])
@pytest.mark.parametrize("factor", [1e6, -1e6, 1e290])
def test_one_wild_target_spoils_no_other_row(row, factor):
    clean = stream(Y)[1]
    report, wild = stream(np.where(np.arange(N) == row, factor * Y, Y))
    assert rmse(wild.drop(row)) < 1.05 * rmse(clean.drop(row))
    assert wild["label"][row] == factor * Y[row]
    assert row < 4 or f"far from the others: {factor * Y[row]:g}" in report["warnings"][0]


@pytest.mark.parametrize(
    ("row", "n_outliers", "share"), [(50, 1, 0.01), (3000, 1, 0.001), (3000, 4, 1)]
)
def test_nor_do_a_few_together_or_one_among_zeros(row, n_outliers, share):
    targets = np.where(norm.cdf(X[:, 2]) < share, Y, 0)
    wild = np.where((row <= np.arange(N)) & (np.arange(N) < row + n_outliers), 1e9, targets)
    assert Model(task="regression").learn(X, wild).predict(X).max() <= targets.max()


def test_a_code_that_keeps_coming_is_not_learned(caplog):
    model = Model(task="regression").learn(X, np.where(np.arange(N) % 300 == 99, -9999, Y))
    assert abs(model.predict(X) - Y).mean() < 0.5
    assert "did not learn 20 targets" in caplog.messages[0]


def test_a_rare_kind_of_row_with_far_larger_targets_is_learned():
    is_rare = np.arange(90_000) % 3000 == 2000
    rows = {"x": np.tile(X[:, 0], 15), "is_rare": is_rare}
    model = Model(task="regression").learn(rows, rows["x"] + 1000 * is_rare)
    assert model.predict({"x": 0, "is_rare": True}) == pytest.approx([1000], rel=0.25)


def test_a_wild_first_target_spoils_only_the_answer_that_has_no_other_to_go_by():
    clean, wild = stream(Y)[1], stream(np.r_[1e6 * Y[0], Y[1:]])[1]
    assert rmse(wild[2:]) < 1.05 * rmse(clean[2:])


@pytest.mark.parametrize(
    ("targets", "means"),
    [
        (np.exp(X[:, 0] + 0.5 * NOISE), np.exp(X[:, 0] + 0.125)),
        (Y + np.random.default_rng(2).standard_t(2, N), Y - 0.5 * NOISE),
        (
            (X[:, 0] + NOISE > 2.5) * np.exp(0.5 * X[:, 1]),
            norm.cdf(X[:, 0] - 2.5) * np.exp(0.5 * X[:, 1]),
        ),
    ],
    ids=["log-normal", "student", "mostly 0"],
)
def test_heavy_tails_are_learned(targets, means):
    report, table = stream(targets)
    assert report["metrics"]["rmse"] < 1.15 * np.sqrt(np.mean((targets - means) ** 2))
    assert report["metrics"]["r2"] > 0.1
    assert table["prediction"].mean() == pytest.approx(targets.mean(), rel=0.2)
    zeros = np.mean(targets == 0)  # Every interval holds a value that is so common.
    assert max(0.87, zeros - 0.01) < report["metrics"]["coverage"] < max(0.94, zeros + 0.01)
    assert (table["lower"].min() >= 0) == (targets.min() >= 0)


@pytest.mark.parametrize("value", [0, 0.1, -7e200])
def test_a_constant_is_predicted_exactly(value):
    report, table = stream(np.full(N, value))
    assert (table[5:] == value).all(axis=None)
    assert (report["metrics"]["rmse"], report["metrics"]["r2"]) == (0, None)


@pytest.mark.parametrize(
    ("before", "after"), [(Y, Y + 30), (Y, Y - 1e7), (Y * 1e4, Y), (Y, Y * 1e4), (Y * 0, Y)]
)
@pytest.mark.parametrize("learner", ["hybrid", "boosted"])
def test_a_new_level_or_scale_is_followed(before, after, learner):
    table = stream(np.where(np.arange(N) < 3000, before, after), learner=learner)[1]
    assert rmse(table[3200:3500]) < 0.5 * after.std()
    assert rmse(table[4500:]) < 0.25 * after.std()
    assert 0.87 < table["label"].between(table["lower"], table["upper"])[3500:].mean() < 0.94


def test_first_targets_that_are_equal_do_no_lasting_harm():
    targets = np.r_[0, 0, 0, 0, 1, 1, 1, 1, X[8:, 0] > 0].astype(float)
    assert rmse(stream(targets, vote="settled")[1][1000:]) < 0.08


def test_the_settled_vote_warns_that_it_remembers_an_old_level(caplog):
    Model(task="regression").learn(X, Y + 30 * (np.arange(N) > 5000)).save("m.srmtds")
    assert abs(Model.load("m.srmtds", vote="live").predict(X) - Y - 30).mean() < 1
    assert not caplog.messages or "far from the others" in caplog.messages[-1]
    model = Model.load("m.srmtds")
    model.predict(X), model.predict(X)
    assert ["use --vote live" in message for message in caplog.messages].count(True) == 1


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999", "1e301", "many"])
def test_a_target_that_is_no_finite_number_is_a_bad_row(cell):
    lines = [f"{i % 7},{cell if i == 1500 else i / 4}\n" for i in range(2000)]
    path = write("d.csv", "x,y\n" + "".join(lines) + "1,\n1,NaN\n")
    with pytest.raises(InputError, match="line 1502: the target 'y' must be a finite number"):
        run(path, task="regression")
    report = run(path, task="regression", on_bad_rows="skip")
    assert report["rows"]["skipped"] == 3
    assert any("2 rows without a label" in warning for warning in report["warnings"])


@pytest.mark.parametrize("value", [np.inf, "many", pd.Timestamp(0)])
def test_in_python_such_a_target_refuses_the_call(value):
    model = Model(task="regression").learn({"x": [1, 2], "y": [1.5, 2.5]})
    for arguments in ([{"x": [1, 2]}, [1, value]], [{"x": [1, 2], "y": [1, value]}]):
        with pytest.raises(InputError, match=r"row 2: .* must be a finite number"):
            model.learn(*arguments)
    assert model.learn({"x": [1, 2]}, [None, 3]).rows_learned == 3
    assert np.isfinite(model.predict({"x": [1], "y": [value]})).all()


def test_weights_give_the_weighted_mean():
    is_high = NOISE > 0
    model = Model(task="regression").learn(X, 10.0 * is_high, np.where(is_high, 3, 1))
    assert model.predict(X + 0.01).mean() == pytest.approx(7.5, abs=0.3)


@pytest.mark.parametrize("delay", [0, 300])
def test_identifiers_and_text_are_used_and_leak_nothing(delay):
    random, n = np.random.default_rng(0), 12_000
    users, words = random.integers(600, size=n), random.integers(300, size=(n, 4))
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    effects = random.normal(size=600)[users] + 0.5 * random.normal(size=300)[words].sum(axis=1)
    how = {"task": "regression", "prequential": True, "label_delay": delay}
    for signal, r2 in ((1, 0.7), (0, 0)):
        targets = signal * effects + 0.5 * random.normal(size=n)
        path = write_table("d.csv", {"user_id": users, "note": notes, "y": targets})
        assert run(path, **how)["metrics"]["r2"] == pytest.approx(r2, abs=0.1 if signal else 0.04)
