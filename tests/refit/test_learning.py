"""What the default learner makes of noise, identifiers, text, dates and outliers."""

import os

import numpy as np
import pandas as pd
import pytest
import vowpalwabbit
from helpers import in_process, json_of, run
from sklearn.metrics import log_loss, roc_auc_score

from srmtds_parallel import Model

NUMERIC = {"task": "regression"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def rmse(found, truths):
    return np.sqrt(np.mean((np.asarray(found) - np.asarray(truths)) ** 2))


def named(prefix, numbers):
    return [f"{prefix}{number}" for number in numbers]


def metrics_of(frame, **settings):
    frame.to_csv("d.csv", index=False)
    return run("d.csv", learner="hybrid", **settings)["metrics"]


def live_answers(frame, **settings):
    metrics_of(frame, prequential=True, predictions="p.csv", **settings)
    return pd.read_csv("p.csv")


def noise(random, n, with_identifiers):
    frame = pd.DataFrame(random.normal(size=(n, 4))).add_prefix("x")
    for at, size in enumerate((20, 70, 200, n // 3) if with_identifiers else ()):
        frame[f"key{at}"] = named("k", random.integers(size, size=n))
    return frame


@pytest.mark.parametrize("with_identifiers", [False, True])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_classes_of_pure_noise_score_as_chance(random, n_classes, with_identifiers):
    rows, labels = noise(random, 6000, with_identifiers), random.integers(n_classes, size=6000)
    model = Model().learn(rows[:3000], labels[:3000])
    found = model.predict_proba(rows[3000:])[:, np.argsort(model.classes)]
    assert log_loss(labels[3000:], found) == pytest.approx(np.log(n_classes), rel=0.005)
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-12)
    reported = metrics_of(rows.assign(y=labels))["accuracy"]
    assert reported == pytest.approx(1 / n_classes, abs=0.04)


@pytest.mark.parametrize("with_identifiers", [False, True])
def test_numbers_of_pure_noise_score_as_chance_with_honest_bounds(random, with_identifiers):
    rows, y = noise(random, 6000, with_identifiers), random.normal(size=6000)
    model = Model(**NUMERIC).learn(rows[:3000], y[:3000])
    assert rmse(model.predict(rows[3000:]), y[3000:]) == pytest.approx(y[3000:].std(), rel=0.005)
    lower, upper = model.predict_interval(rows[3000:], 0.9).T
    assert np.mean((lower <= y[3000:]) & (y[3000:] <= upper)) == pytest.approx(0.9, abs=0.025)


def test_a_pair_of_identifiers_is_learned_where_neither_tells_anything(random):
    a, b = random.integers(40, size=(2, 14_000))
    rows = pd.DataFrame({"user": named("u", a), "item": named("i", b)})
    labels = random.integers(2, size=(40, 40))[a, b]
    found = Model().learn(rows[:12_000], labels[:12_000]).predict(rows[12_000:])
    assert np.mean(found == labels[12_000:]) > 0.97


@pytest.mark.parametrize("form", ["c{}", "the order of shop w{}x was sent on time"])
def test_an_identifier_or_a_word_is_used_beside_a_strong_column(random, form):
    store, x = random.integers(300, size=13_000), random.normal(size=13_000).clip(-2, 2)
    y = 30 * x + random.normal(size=300)[store] + 0.1 * random.normal(size=13_000)
    rows = pd.DataFrame({"store": list(map(form.format, store)), "x": x})
    found = Model(**NUMERIC).learn(rows[:12_000], y[:12_000]).predict(rows[12_000:])
    assert rmse(found, y[12_000:]) < 0.2


def test_late_labels_cost_short_texts_no_more_than_they_cost_vowpal_wabbit(random):
    n, shares = 5000, 1 / (np.arange(8000) + 8.0)
    words = [random.choice(8000, random.integers(5, 30), p=shares / shares.sum()) for _ in range(n)]
    effects = random.normal(size=8000) * (random.random(8000) < 0.15)
    labels = np.array([1 * (effects[own].sum() + random.logistic() > 0) for own in words])
    texts = [" ".join(named("w", own)) for own in words]
    frame, leads = pd.DataFrame({"review": texts, "y": labels}), []
    for delay in (0, 1000):
        peer, theirs = vowpalwabbit.Workspace("--loss_function logistic -b 22 --quiet"), []
        for row, text in enumerate(texts):
            theirs.append(peer.predict(f"| {text}"))
            if row >= delay:
                peer.learn(f"{2 * labels[row - delay] - 1} | {texts[row - delay]}")
        answers = live_answers(frame, label_delay=delay)["p_1"], theirs
        leads.append(np.subtract(*(roc_auc_score(labels[2500:], x[2500:]) for x in answers)))
    assert leads[1] > leads[0] > -0.02  # Pairs of words, which it also learns, are noise here.


def test_a_log_whose_classes_come_in_runs_scores_as_its_shuffled_rows_do(random):
    rows = []
    while len(rows) < 2000:
        part = len(rows) // 500
        is_usual = random.random() < (0.7 if part < 2 else 0.1)
        program = 0 if is_usual else 7 * part + min(random.geometric(0.4), 7)
        for host in 4 * program + random.integers(4, size=random.geometric(0.15)):
            name = chr(97 + host // 26) + chr(97 + host % 26)
            rows.append((f"host{name} closed after {random.integers(9999)} bytes", f"p{program}"))
    frame = pd.DataFrame(rows, columns=["content", "program"])
    assert metrics_of(frame)["accuracy"] > metrics_of(frame, shuffle=True)["accuracy"] - 0.02


def test_a_classifier_sees_the_order_of_birthdays_and_drift_sees_them_collapse(random):
    born = np.datetime64("1940-01-01") + random.integers(365 * 65, size=4000)
    frame = pd.DataFrame({"born": np.datetime_as_string(born), "y": born < np.datetime64("1972")})
    assert metrics_of(frame[:3000], save="m.srmtds")["accuracy"] > 0.99
    frame[3000:].to_csv("new.csv", index=False)
    assert not json_of("drift", "m.srmtds", "new.csv")["drifted"]
    frame[3000:].assign(born="1970-01-01").to_csv("new.csv", index=False)
    [column] = json_of("drift", "m.srmtds", "new.csv")["columns"]
    assert (column["drifted"], column["measure"]) == (True, "date")


@pytest.mark.parametrize("is_in_order", [True, False])
def test_online_members_see_a_time_itself_only_if_it_is_out_of_order(random, is_in_order):
    """Only the time itself tells the class, which changes with the year."""
    days = random.integers(365 * 8, size=6000)
    dates = np.datetime64("2001-01-01") + (np.sort(days) if is_in_order else days)
    frame = pd.DataFrame({"on": np.datetime_as_string(dates), "y": dates < np.datetime64("2003")})
    in_parts = Model(vote="live")
    for start in range(0, 6000, 700):
        in_parts.learn(frame[start : start + 700])
    (whole := Model(vote="live").learn(frame)).save("m.srmtds")
    shown = in_process("inspect", "m.srmtds", "--tree", 0).stdout
    assert ("on in days since 1970" in shown) != is_in_order
    rows = frame[["on"]][::50]
    np.testing.assert_array_equal(in_parts.predict_proba(rows), whole.predict_proba(rows))


def test_the_live_vote_sees_the_order_of_birthdays_in_the_first_rows(random):
    born = np.datetime64("1940-01-01") + random.integers(365 * 65, size=1000)
    frame = pd.DataFrame({"born": np.datetime_as_string(born), "y": born < np.datetime64("1972")})
    assert metrics_of(frame, prequential=True)["accuracy"] > 0.93


def test_a_rare_price_that_a_column_explains_is_learned(random):
    plans = np.where(random.random(20_000) < 0.003, "top", random.choice(list("abc"), 20_000))
    prices = pd.Series(plans).map({"a": 9.99, "b": 19.99, "c": 49.99, "top": 499.0})
    model = Model(**NUMERIC).learn({"plan": plans}, prices)
    np.testing.assert_allclose(model.predict({"plan": ["top", "a"]}), [499, 9.99], rtol=0.01)
    live = live_answers(pd.DataFrame({"plan": plans, "y": prices}), **NUMERIC)["prediction"]
    assert live[plans == "top"].iloc[-1] == pytest.approx(499, rel=0.1)


@pytest.mark.parametrize("n_wild", [6, 12])
def test_a_run_of_wild_targets_that_nothing_explains_does_no_harm(random, n_wild):
    rows = pd.DataFrame(random.random((8000, 2))).add_prefix("x")
    clean = 3 * rows["x0"] + np.sin(6 * rows["x1"]) + 0.25 * random.normal(size=8000)
    y = clean.mask((rows.index >= 4000) & (rows.index < 4000 + n_wild), 1e6)
    assert rmse(Model(**NUMERIC).learn(rows[:7000], y[:7000]).predict(rows[7000:]), y[7000:]) < 0.27
    live = live_answers(rows.assign(y=y), **NUMERIC)["prediction"]
    assert rmse(live[4000:], clean[4000:]) < 0.28


def test_intervals_hold_a_value_that_most_rows_have(random):
    rows = random.random((12_000, 4))
    y = (random.random(12_000) < 0.06 * rows[:, 0]) * random.lognormal(7, 1, 12_000)
    model = Model(**NUMERIC).learn(rows[:10_000], y[:10_000])
    assert (model.predict_interval(rows[10_000:], 0.9)[:, 0] <= 0).all()


def test_a_key_that_never_repeats_makes_an_export_no_larger(random):
    def size(frame):
        metrics_of(frame, save="m.srmtds")
        in_process("export", "m.srmtds", "-o", "e.srmtds")
        return os.path.getsize("e.srmtds")

    frame = noise(random, 30_000, with_identifiers=False)
    frame["y"] = 1 * (frame["x0"] * frame["x1"] + random.logistic(size=30_000) > 0)
    keys = pd.Series([f"r{key:x}" for key in random.integers(2**60, size=30_000)], name="request")
    assert size(pd.concat([keys, frame], axis=1)) < 1.25 * size(frame)


@pytest.mark.parametrize(("n_days", "is_used"), [(300, False), (1100, True)])
def test_a_log_uses_its_months_once_they_have_come_round_again(n_days, is_used):
    times = pd.date_range("2021-01-01", periods=4 * n_days, freq="6h")
    model = Model().learn(pd.DataFrame({"at": times}), times.month % 2)
    later = pd.date_range("2025-01-01", periods=300, freq="D")
    accuracy = np.mean(model.predict(pd.DataFrame({"at": later})) == later.month % 2)
    assert accuracy > 0.95 if is_used else accuracy < 0.8


@pytest.mark.parametrize("change_at", [0.5, 0.9])
def test_a_log_whose_class_rate_has_changed_predicts_the_new_rate(random, change_at):
    n, x = 12_000, random.normal(size=14_000)
    times = pd.date_range("2022-01-01", periods=x.size, freq="80min")
    odds = np.exp(x + np.where(np.arange(x.size) > change_at * n, 1.5, -1.5))
    rows, labels = (
        pd.DataFrame({"x": x, "at": times}),
        1 * (random.random(x.size) < odds / (1 + odds)),
    )
    model = Model().learn(rows[:n], labels[:n])
    found = model.predict_proba(rows[n:])[:, model.classes.index(1)]
    assert log_loss(labels[n:], found) < 1.1 * log_loss(labels[n:], (odds / (1 + odds))[n:])


def test_a_trend_in_a_logs_latest_rows_does_not_rescale_the_earlier_ones(random):
    store, day = np.tile(np.arange(20), 400), np.arange(400).repeat(20)
    dates = np.datetime64("2022-01-01") + day
    rows = pd.DataFrame({"store": named("s", store), "date": np.datetime_as_string(dates)})
    means = (10 + 10 * store) * np.exp(day / 200)
    found = Model(**NUMERIC).learn(rows, random.poisson(means)).predict(rows)
    assert np.polyfit(means, found, 1)[0] == pytest.approx(1, abs=0.02)


def test_a_count_that_names_its_category_means_the_same_for_new_rows(random):
    sizes, (city, x) = (
        random.lognormal(5, 1.5, 50),
        (random.integers(50, size=9000), random.random(9000)),
    )
    rows, y = (
        pd.DataFrame({"city": named("c", city), "x": x}),
        random.poisson(sizes[city] * (1 + x)),
    )
    model = Model(**NUMERIC).learn(rows[:6000], y[:6000])
    lower, upper = model.predict_interval(rows[6000:], 0.9).T
    assert np.mean((lower <= y[6000:]) & (y[6000:] <= upper)) > 0.88


@pytest.mark.parametrize("share", [0.01, 0.17])
def test_a_fixed_payout_that_nothing_explains_counts_in_the_mean(random, share):
    y = np.where(random.random(6000) < share, 100, random.integers(4, size=6000))
    model = Model(**NUMERIC).learn(rows := random.normal(size=(6000, 3)), y)
    assert model.predict(rows).mean() == pytest.approx(y.mean(), rel=0.05)
