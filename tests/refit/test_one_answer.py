"""Fits depend on the rows and the settings, and on nothing else."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import answers_of, logged_events, run, table_for

from srmtds_parallel import Model
from srmtds_parallel.model import file, state
from srmtds_parallel.model.fitting import PoolRunner

N_ROWS = 9000
WIDE = 60  # With so many columns, the rows outgrow a sample of 2 MB.
TASKS = {"classes": {}, "number": {"task": "regression"}}


def frame_of(kind, settings):
    if kind == "log":
        frame = pd.DataFrame(logged_events(N_ROWS)).astype({"user_id": "Int64"})
        number = frame["size"] + 2 * (frame["label"] == "low")
        return frame.assign(label=number.round(3)) if settings else frame
    frame = pd.DataFrame(table_for(settings, N_ROWS)).replace("", None).astype({"weight": float})
    noise = np.random.default_rng(0).normal(size=(N_ROWS, WIDE * (kind == "thinned"))).round(2)
    return pd.concat([pd.DataFrame(noise).add_prefix("x"), frame], axis=1)


def learned(frame, stops, settings, between=lambda model, rows: model):
    model, rows = Model(**settings), frame.drop(columns="label")
    for start, stop in zip([0, *stops], [*stops, len(frame)], strict=True):
        model = between(model.learn(rows[start:stop], frame["label"][start:stop]), rows[:3])
    return model


def both_votes(model, rows):
    model.save("m.srmtds")
    return [answers_of(Model.load("m.srmtds", vote=vote), rows) for vote in ("settled", "live")]


def asked(model, rows):
    model.predict(rows)
    return pickle.loads(pickle.dumps(model))


def caught_up(model, rows):
    both_votes(model, rows)
    return Model.load("m.srmtds")


@pytest.mark.parametrize("kind", ["table", "log", "thinned"])
@pytest.mark.parametrize("task", TASKS)
def test_batches_questions_and_copies_on_the_way_change_neither_vote(task, kind):
    frame = frame_of(kind, TASKS[task])
    settings = TASKS[task] | {"effort": 0.5, "max_memory": "2MB", "vote": "settled"}
    rows, stops = frame.drop(columns="label")[::40], [1500, 1501, 4096, 8800]
    expected = both_votes(learned(frame, [], settings), rows)
    for between in (asked, caught_up):
        found = both_votes(learned(frame, stops, settings, between), rows)
        np.testing.assert_array_equal(found, expected)
    eager = learned(frame, stops, settings | {"vote": "live"})
    np.testing.assert_array_equal(both_votes(eager, rows), expected)


@pytest.mark.parametrize("task", TASKS)
def test_workers_share_a_fit_and_one_that_is_killed_in_it_changes_nothing(task, monkeypatch):
    frame = frame_of("table", TASKS[task])
    frame.to_csv("d.csv", index=False)
    others, rows, deal = set(psutil.Process().children()), frame.iloc[::40, :-1], PoolRunner._dealt

    def trained(**settings):
        report = run("d.csv", learner="hybrid", save="m.srmtds", **TASKS[task], **settings)
        return report, answers_of(Model.load("m.srmtds"), rows)

    def kill_then_deal(*arguments):
        if arguments[0]._sent is not None:  # The workers have the table, and will not get it again.
            monkeypatch.setattr(PoolRunner, "_dealt", deal)
            servers = set(psutil.Process().children()) - others
            next(worker for server in servers for worker in server.children()).kill()
        return deal(*arguments)

    _, expected = trained()
    report, found = trained(workers=2)
    np.testing.assert_array_equal(found, expected)
    assert sorted(tree["worker"] for tree in report["trees"]) == [0, 0, 1, 1]
    monkeypatch.setattr(PoolRunner, "_dealt", kill_then_deal)
    report, found = trained(workers=2)
    np.testing.assert_array_equal(found, expected)
    assert "carries on" in report["warnings"][0]


@pytest.mark.parametrize("task", TASKS)
def test_a_running_fit_in_the_background_outlasts_a_resume(task):
    """The run stops while the fit of 4,096 rows is being made, and after a new class has come."""
    frame = frame_of("thinned", TASKS[task])
    if not TASKS[task]:
        frame.loc[4200::100, "label"] = "late"
    frame.to_csv("d.csv", index=False)
    settings = TASKS[task] | {"learner": "hybrid", "prequential": True, "max_memory": "2MB"}
    expected = run("d.csv", save="alone.srmtds", **settings)
    settings |= {"read_threads": 2, "save": "helped.srmtds", "batch_size": 700}
    run("d.csv", max_rows=4300, **settings)
    assert run("d.csv", resume=True, **settings)["vote"] == expected["vote"]
    alone, helped = (file.read(f"{name}.srmtds") for name in ("alone", "helped"))
    assert state.load("helped.srmtds").refit.running.n_rows == 4096
    assert (helped["refit"], helped["members"]) == (alone["refit"], alone["members"])


def test_a_large_running_fit_comes_into_force_at_the_next_review():
    """Any longer wait costs precision on a stream that changes."""
    run("gen:sea,rows=73728", learner="boosted", prequential=True, save="m.srmtds")
    assert state.load("m.srmtds").refit.running.n_rows == 65_536


def test_a_sample_that_has_been_thinned_keeps_the_odds_of_a_rare_class():
    random = np.random.default_rng(0)
    rows = random.normal(size=(40_000, WIDE))
    labels = 1 * (random.random(40_000) < 0.04 * (rows[:, 0] > 0))
    model = Model(max_memory="8MB").learn(rows, labels)
    found = model.predict_proba(random.normal(size=(5000, WIDE)))[:, model.classes.index(1)]
    assert found.mean() == pytest.approx(labels.mean(), rel=0.15)


def without_a_sample(n_old):
    """A model as earlier releases saved it, more rows, and their targets."""
    rows = np.random.default_rng(0).normal(size=(46_000, 4))
    y = np.sin(2 * rows[:, 0]) * rows[:, 1] + rows[:, 2] * rows[:, 3]
    Model(task="regression", vote="live").learn(rows[:n_old], y[:n_old]).save("m.srmtds")
    body = file.read("m.srmtds")
    del body["refit"], body["evidence"]
    Path("m.srmtds").write_bytes(file.pack(body))
    return Model.load("m.srmtds", vote="settled"), rows, y


def test_a_model_that_began_without_a_sample_catches_up_with_a_new_one():
    old, rows, y = without_a_sample(4090)
    old.learn(rows[4090:42_000], y[4090:42_000])
    both, later = (old, Model(task="regression").learn(rows[:42_000], y[:42_000])), rows[42_000:]
    errors = [np.std(model.predict(later) - y[42_000:]) for model in both]
    widths = [np.diff(model.predict_interval(later, 0.9)).mean() for model in both]
    assert errors[0] < 1.2 * errors[1]
    assert widths[0] < 1.2 * widths[1]


def test_a_fit_of_a_few_new_rows_has_no_say_until_it_has_shown_its_worth():
    model, rows, y = without_a_sample(32_700)
    model.learn(rows[32_700:37_000], y[32_700:37_000]).save("m.srmtds")
    refit = state.load("m.srmtds").refit
    assert (refit.running.n_rows, refit.weight) == (32_768, 0)
