import numpy as np
import pandas as pd
import pytest
from helpers import command, run

from srmtds_parallel._compile import kernel
from srmtds_parallel.evaluation.alarms import Alarms
from srmtds_parallel.evaluation.alarms.columns import _significant_psi
from srmtds_parallel.evaluation.distances import between_histograms
from srmtds_parallel.evaluation.measures import Accuracy, Rmse
from srmtds_parallel.streams.rows import Attribute, EncodedBatch, Schema


def of_errors(errors, is_regression=False):
    alarms = Alarms(Rmse() if is_regression else Accuracy(), 0, lambda alarm: None)
    alarms.take_errors(errors.astype(np.float64))
    return alarms.raised()


def of_columns(**columns):
    alarms, values = (
        Alarms(Accuracy(), 0, lambda alarm: None),
        np.array([*columns.values()], np.float64),
    )
    schema = Schema(attributes=[Attribute(name, None) for name in columns])
    alarms.take_rows(schema, EncodedBatch(values, np.zeros(values.shape[1], np.int32)))
    return alarms.raised()


@pytest.mark.parametrize("rate", [0.0005, 0.005, 0.1, 0.5])
def test_steady_errors_raise_no_alarm(rate):
    random = np.random.default_rng(0)
    assert not any(of_errors(random.random(300_000) < rate) for _ in range(30))


@pytest.mark.parametrize(("before", "after", "within"), [(0.05, 0.3, 200), (0.005, 0.03, 2000)])
def test_a_rise_raises_one_alarm_of_its_size_and_a_fall_none(before, after, within):
    rates = np.repeat([after, before, after], [5000, 95_000, 20_000])
    [alarm] = of_errors(np.random.default_rng(0).random(rates.size) < rates)
    assert 100_000 < alarm["row"] <= 100_000 + within
    assert alarm["before"] == pytest.approx(before, rel=0.3)
    assert 0.5 < alarm["size"] / (after - before) < 2


@pytest.mark.parametrize("unit", [1e-200, 1, 1e290])
def test_in_regression_a_larger_error_raises_an_alarm_but_wild_values_do_not(unit):
    errors = np.abs(np.random.default_rng(0).standard_t(3, 60_000))
    errors[[5000, 5001, 20_000]], errors[50_000:] = 1e9, 2 * errors[50_000:]
    [alarm] = of_errors(unit * errors, is_regression=True)
    assert 50_000 < alarm["row"] < 51_000


def test_moved_columns_are_named_once_and_counters_and_cycles_never():
    random, rows = np.random.default_rng(0), np.arange(60_000)
    is_late, noise = rows >= 30_000, random.normal(size=(4, rows.size))
    alarms = of_columns(
        steady=noise[0],
        shifted=noise[1] + 3 * is_late,
        gaps=np.where(is_late & (noise[2] > 0), np.nan, noise[3]),
        constant=5 - is_late,
        counter=rows,
        alternating=rows % 4,
        season=np.sin(rows / 300),
        begins_late=np.where(is_late, noise[0], np.nan),
    )
    assert [(a["row"], {*a["columns"]}) for a in alarms] == [
        (30_500, {"constant", "shifted", "gaps"})
    ]


def test_a_jump_does_not_hide_the_next_shift_and_a_code_for_errors_is_found():
    random, rows = np.random.default_rng(0), np.arange(14_000)
    x, other = random.normal(size=(2, rows.size))
    alarms = of_columns(
        twice=x + 5 * (rows >= 3000) + (rows >= 7000),
        coded=np.where((rows >= 10_000) & (random.random(rows.size) < 0.1), 9999, other),
    )
    assert [alarm["columns"] for alarm in alarms] == [["twice"], ["twice"], ["coded"]]
    for alarm, change in zip(alarms, (3000, 7000, 10_000), strict=True):
        assert change < alarm["row"] <= change + 2000


def test_errors_that_always_come_in_bursts_raise_no_alarm():
    random = np.random.default_rng(0)
    rates = random.choice([0.02, 0.6], 10_000, p=[0.9, 0.1]).repeat(20)
    assert not of_errors(random.random(rates.size) < rates)


def test_a_slow_shift_is_found_too():
    rows = np.arange(100_000)
    assert of_columns(x=np.random.default_rng(0).normal(size=rows.size) + rows / 50_000)


def test_the_kernels_score_is_that_of_drift():
    def score(old, total) -> float:
        return _significant_psi(old, total, 4000, 500)

    random = np.random.default_rng(0)
    old, new = (random.multinomial(n, random.dirichlet([0.5] * 18)) * 1.0 for n in (4000, 500))
    assert kernel(score)(old, old + new) == pytest.approx(between_histograms(old, new).score)


def changing_stream():
    random, rows = np.random.default_rng(0), np.arange(14_000)
    x, other = random.normal(size=(2, rows.size)).round(3)
    frame = pd.DataFrame({"x": x, "other": other + 2 * (rows >= 6000)})
    frame["shop"] = [f"s{shop}" for shop in random.integers(9000, size=rows.size)]
    frame["late"] = np.where(rows > 3333, x, np.nan)
    frame.assign(y=(x > 0) ^ (rows >= 10_000)).to_csv("d.csv", index=False)
    return "d.csv"


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"learner": "hybrid", "label_delay": 300}])
def test_a_run_raises_the_same_alarms_whatever_its_batches_and_across_a_resume(settings):
    settings = settings | {"prequential": True, "nominal": "shop"}
    alarms = run(changing_stream(), **settings)["alarms"]
    assert [(a["kind"], a["columns"]) for a in alarms] == [("columns", ["other"]), ("error", [])]
    assert 6000 < alarms[0]["row"] <= 7000
    assert 10_000 < alarms[1]["row"] < 10_200
    assert run("d.csv", batch_size=333, workers=2, **settings)["alarms"] == alarms
    settings["label_delay"] = 0  # A finished run has learned the labels that it held back.
    whole = run("d.csv", **settings)["alarms"]
    for n_rows in (6123, 10_010, None):
        resumed = run("d.csv", save="m.srmtds", resume=True, max_rows=n_rows, **settings)
    assert resumed["alarms"] == whole


def test_a_pipes_alarms_are_printed_as_they_come_and_a_hold_out_run_has_none():
    with open(changing_stream()) as rows:
        done = command("-", "--prequential", "--workers", 0, input=rows.read())
    assert "alarm at row 6,500: 'other' moved" in done.stderr
    assert "the error rose from" in done.stdout
    assert run("d.csv")["alarms"] == []
