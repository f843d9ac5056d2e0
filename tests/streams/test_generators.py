import collections

import numpy as np
import pandas as pd
import pytest
from helpers import read

from srmtds_parallel import Model
from srmtds_parallel.streams.output.generating import generate


def test_waveform_classes_are_midway_between_two_waves():
    rows = read("gen:waveform40,rows=9000")
    means = {
        label: np.mean(
            [[row[f"x{i:02}"] for i in (7, 11, 15, 30)] for row in rows if row[None] == label], 0
        )
        for label in "012"
    }
    expected = {"0": [1, 4, 4, 0], "1": [4, 4, 1, 0], "2": [3, 2, 3, 0]}
    for label, mean in means.items():
        assert mean == pytest.approx(expected[label], abs=0.15)


def test_led_shows_ten_digits_and_noise_flips_its_share_of_segments():
    def segments(row):
        return tuple(row[f"x0{i}"] for i in range(1, 8))

    clean = {(row[None], segments(row)) for row in read("gen:led24,rows=500")}
    lit = {digit: shown.count("on") for digit, shown in clean}
    assert len(clean) == 10
    assert [lit[str(digit)] for digit in range(10)] == [6, 2, 5, 5, 4, 5, 6, 3, 7, 6]
    eights = [segments(row) for row in read("gen:led24,rows=9000,noise=0.2") if row[None] == "8"]
    counts = collections.Counter(segment for shown in eights for segment in shown)
    assert counts["off"] / counts.total() == pytest.approx(0.2, abs=0.02)


def test_a_longer_stream_starts_with_the_shorter_one():
    assert read("gen:waveform21,rows=8100")[:50] == read("gen:waveform21,rows=50")
    assert read("gen:waveform21,rows=5,seed=1") != read("gen:waveform21,rows=5")


def test_sea_changes_its_threshold_abruptly_or_gradually():
    def first_concept(width):
        rows = read(f"gen:sea,rows=16000,every=10000,noise=0,width={width}")
        between = [(at, row) for at, row in enumerate(rows) if 8.001 < row["x01"] + row["x02"] < 9]
        return [at for at, row in between if row[None] == "0"], [at for at, _ in between]

    old, every = first_concept(0)
    assert old == [at for at in every if at < 10_000]
    old, every = first_concept(4000)
    assert max(old) > 11_000
    assert 1000 < min(set(every) - set(old)) < 9000


def test_recurring_concepts_come_back_in_their_season():
    rows = read("gen:recurring,rows=6000,every=1500,concepts=2,noise=0,blur=0")
    assert [row.pop("season") for row in rows] == ([0] * 1500 + [1] * 1500) * 2
    labels = np.array([row.pop(None) for row in rows])
    right = Model(learner="adaptive").learn(rows[:1500], labels[:1500]).predict(rows) == labels
    _, other, same, other_again = right.reshape(4, -1).mean(axis=1)
    assert same > 0.9 > 0.8 > max(other, other_again)


@pytest.mark.parametrize(
    ("function", "rule"),
    [
        (1, lambda r: not 40 <= r["age"] < 60),
        (7, lambda r: 0.67 * (r["salary"] + r["commission"]) - 0.2 * r["loan"] > 20_000),
    ],
)
def test_agrawal_follows_its_functions(function, rule):
    rows = read(f"gen:agrawal,rows=3000,noise=0,function={function}")
    assert sum((row[None] == "A") != rule(row) for row in rows) <= 2  # Numbers are rounded.


@pytest.mark.slow
@pytest.mark.parametrize(
    "drift",
    [
        "hyperplane,speed=0.0001",
        "hyperplane,every=8000",
        "rbf,speed=0.0002",
        "rbf,every=8000",
        "led24,every=8000",
    ],
)
def test_drift_makes_an_old_model_stale(drift):
    def change_in_accuracy(name):
        rows = read(f"gen:{name},rows=16000")
        labels = np.array([row.pop(None) for row in rows])
        right = Model(learner="adaptive").learn(rows[:2000], labels[:2000]).predict(rows) == labels
        return right[-1000:].mean() - right[2000:3000].mean()

    assert change_in_accuracy(drift) < -0.06 < change_in_accuracy(drift.split(",")[0])


def test_transactions_have_their_share_of_fraud_and_drift():
    generate("gen:transactions,rows=20000,fraud=0.2,every=10000", "d.csv")
    rows = pd.read_csv("d.csv", parse_dates=["time"])
    assert rows["id"].is_unique
    assert np.mean(rows["fraud"] == "yes") == pytest.approx(0.2, abs=0.01)
    fraud = rows[rows["fraud"] == "yes"]
    for concept, risky in enumerate([(1, 4), (8, 11)]):
        hours = fraud[fraud.index // 10_000 == concept]["time"].dt.hour
        assert hours.between(*risky).mean() > 0.4


@pytest.mark.parametrize("path", ["d.csv", "d.arff", "d.parquet", "d.jsonl"])
def test_transactions_read_back_as_the_same_rows(path):
    generate("gen:transactions,rows=300", path)
    assert read(path, learner="hybrid") == read("gen:transactions,rows=300", learner="hybrid")


def test_friedman_follows_its_formula_and_drift_moves_the_attributes_and_the_level():
    generate("gen:friedman,rows=9000,every=3000,noise=2,shift=50", "d.csv")
    frame = pd.read_csv("d.csv")
    a, b, c, d, e = frame.to_numpy().T[:5]
    left = frame["y"] - (10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)
    concepts = left.to_numpy().reshape(3, -1)
    assert concepts.mean(axis=1) == pytest.approx([0, 50, 100], abs=0.5)
    assert concepts[0].std() == pytest.approx(2, abs=0.1)
    assert concepts[1:].std(axis=1).min() > 4
