"""What the service learns is what a run would, and each row is learned once."""

import itertools
import json
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    FOR_PLUMBING,
    OF_BOTH_TASKS,
    logged_events,
    rows_of,
    run,
    table_for,
    wait_until,
    write,
)
from serving import Local, learned_parts, split

from srmtds_parallel import Model
from srmtds_parallel.model import file
from srmtds_parallel.refit.refitter import Refitter
from srmtds_parallel.service.learning.trainer import Trainer
from srmtds_parallel.service.refusal import Refusal

KINDS = {"datetime": "at", "hashed": "user_id", "text": "note", "nominal": "shop"}
ROWS, LABELS = split(rows_of(table_for({}, 600)))


def events_with_a_number(n):
    table = logged_events(n)
    return table | {"label": (np.array(table["size"]) + 3 * (np.array(table["label"]) == "high"))}


@pytest.mark.parametrize(
    ("table", "delay", "settings"),
    [
        pytest.param(table_for({}, 500), 25, {"learner": "hybrid"}, marks=pytest.mark.slow),
        (table_for({}, 300), 0, {"learner": "adaptive"}),
        (table_for({}, 300), 5, {"learner": "hybrid", "vote": "settled"}),
        (table_for({"task": "regression"}, 300), 25, {"task": "regression", "interval": 0.9}),
        pytest.param(logged_events(800), 10, {"learner": "hybrid"} | KINDS, marks=pytest.mark.slow),
        (events_with_a_number(200), 10, {"task": "regression"} | KINDS),
    ],
    ids=["hybrid", "at once", "settled", "regression", "events", "events with a number"],
)
def test_a_client_that_waits_gets_the_answers_of_a_run_with_late_labels(table, delay, settings):
    path = write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in rows_of(table)))
    late = {
        "prequential": True,
        "label_delay": delay,
        "predictions": "p.parquet",
        "save": "m.srmtds",
    }
    report = run(path, **late, **settings)
    (rows, labels), replies = split(rows_of(table)), []
    with Local(target="label", **settings) as local:
        for at in range(len(rows) + delay):
            if at < len(rows):
                replies.append(local("/predict", rows=[rows[at]], ids=[at]))
            if at >= delay:
                local("/labels", ids=[at - delay], labels=[labels[at - delay]])
                (learning := local.service.learning).hurry()
                while learning.quality["rows_learned"] <= at - delay or learning.n_queued:
                    time.sleep(0.0002)
        status, data = local.settled(), local.model_file()
    expected = pd.read_parquet("p.parquet").drop(columns="at", errors="ignore")
    if "task" in settings:
        found = [[*r["predictions"], *r.get("intervals", [[]])[0]] for r in replies]
        np.testing.assert_array_equal(np.array(found, float), expected.iloc[:, 1:])
    else:
        found = pd.DataFrame([reply["probabilities"][0] for reply in replies]).fillna(0)
        np.testing.assert_array_equal(found, expected.iloc[:, 2:].fillna(0))
    assert status["metrics"] == report["metrics"]
    assert learned_parts(data) == learned_parts(Path("m.srmtds").read_bytes())


@pytest.mark.parametrize("learner", FOR_PLUMBING)
def test_rows_that_come_with_labels_give_the_python_model(learner):
    settings = OF_BOTH_TASKS[learner]
    rows, labels = split(rows_of(table_for(settings, 900)))
    Model(target="label", **settings).learn(rows[:200], labels[:200]).save("first.srmtds")
    Model.load("first.srmtds").learn(rows[200:], labels[200:]).save("whole.srmtds")
    with Local(from_model="first.srmtds") as local:
        for start in range(200, 900, 70):
            local("/learn", rows=rows[start : start + 70], labels=labels[start : start + 70])
        assert learned_parts(local.model_file()) == learned_parts(Path("whole.srmtds").read_bytes())
        assert local.settled()["rows_scored"] == 700
        many, one = local("/predict", rows=rows[:30]), local("/predict", rows=rows[29:30])
    assert many["predictions"] == Model.load("whole.srmtds").predict(rows[:30]).tolist()
    assert many["predictions"][29:] == one["predictions"]


def test_labels_in_any_order_are_scored_on_the_answers_that_were_given():
    with Local(target="label") as local:
        local("/learn", rows=ROWS[:20], labels=LABELS[:20])
        before = local.settled()["metrics"]["accuracy"] * 19
        given = local("/predict", rows=ROWS[20:], ids=list(range(20, 600)))["predictions"]
        for part in np.array_split(np.random.default_rng(0).permutation(range(20, 500)), 12):
            local("/labels", ids=part.tolist(), labels=[LABELS[at] for at in part])
        status = local.settled()
    hits = sum(a == b for a, b in zip(given[:480], LABELS[20:500], strict=True))
    assert status["metrics"]["accuracy"] * 499 == pytest.approx(before + hits)
    assert (status["rows_learned"], status["pending"]) == (500, 100)
    assert (
        status["recent"]["majority_accuracy"] == pd.Series(LABELS[1:500]).value_counts().max() / 499
    )


def test_a_repeated_request_changes_nothing():
    with Local(target="label") as local:
        assert local("/labels", ids=["y"], labels=["no"])["unknown"] == ["y"]
        first = {"rows": ROWS[:100], "labels": LABELS[:100], "ids": list(range(100))}
        assert local("/learn", **first)["learned"] == 100
        local.settled()
        answer = local("/predict", rows=[ROWS[100], ROWS[101], ROWS[100]], ids=["a", "b", "a"])
        assert answer["repeated"] == ["a"]
        reply = local("/labels", ids=["a", "a", "7", "z"], labels=["no", "yes", "no", "no"])
        assert (reply["learned"], reply["repeated"], reply["unknown"]) == (1, ["a", "7"], ["z"])
        local("/learn", rows=ROWS[300:], labels=LABELS[300:])
        data = local.model_file()

        reordered = dict(reversed(ROWS[100].items()))
        again = local("/predict", rows=[reordered, ROWS[101]], ids=["a", "b"])
        assert again["probabilities"] == answer["probabilities"][:2]
        assert local("/labels", ids=["a"], labels=["no"])["repeated"] == ["a"]
        assert local("/learn", **first)["repeated"] == list(range(100))
        for path, taken in (("/predict", "a"), ("/predict", "b"), ("/learn", 7)):
            with pytest.raises(Refusal, match=r"row 2 .* has come before, with another row"):
                local(path, rows=[ROWS[200] | {"label": "no"}] * 2, ids=["new", taken])
        assert (local.model_file(), local.settled()["pending"]) == (data, 1)

        assert local("/learn", rows=ROWS[101:102], labels=["no"], ids=["b"])["learned"] == 1
        assert local("/labels", ids=["b"], labels=["no"])["repeated"] == ["b"]
        assert local.settled()["pending"] == 0


def test_a_row_waits_only_for_its_time_and_counts_outlive_a_restart():
    with Local(target="label", label_ttl=0.3, max_pending=400) as local:
        local("/predict", rows=ROWS[:400], ids=list(range(400)))
        local("/predict", rows=ROWS[:1], ids=[0])
        with pytest.raises(Refusal, match="400 rows wait for labels"):
            local("/predict", rows=ROWS[:1], ids=["one more"])
        local("/labels", ids=[0], labels=["no"])
        time.sleep(0.35)
        assert local("/labels", ids=[0, 1], labels=["no", "no"])["unknown"] == [0, 1]
        wait_until(lambda: not local.service.expire())
        assert local("/predict", rows=ROWS[9:11], ids=[2, 5])["repeated"] == []
    with Local() as local:
        status = local.settled()
    assert (status["rows_learned"], status["pending"], status["expired"]) == (1, 2, 399)


def test_when_learning_is_behind_labels_are_refused_and_answers_go_on(monkeypatch):
    with Local(target="label", max_backlog=150) as local:
        local("/learn", rows=ROWS[:100], labels=LABELS[:100])
        local.settled()
        learn, is_held = Trainer.learn, [True]
        monkeypatch.setattr(
            Trainer, "learn", lambda *x: wait_until(lambda: not is_held) and learn(*x)
        )
        local("/learn", rows=ROWS[100:300], labels=LABELS[100:300])
        assert local("/predict", rows=ROWS[:1], ids=["a"])["predictions"][0] in LABELS
        with pytest.raises(Refusal, match="behind by 200 rows") as refusal:
            local("/labels", ids=["a"], labels=["no"])
        assert (refusal.value.status, local.status.report()["behind"]) == (429, True)
        is_held.clear()
        assert not local.settled()["behind"]
        assert local("/labels", ids=["a"], labels=["no"])["learned"] == 1


def saved_alarms():
    return file.read("live/checkpoint.srmtds")["service"]["quality"]["alarms"]["raised"]


def test_columns_that_move_raise_an_alarm_before_any_label_and_errors_after(monkeypatch):
    monkeypatch.setattr("srmtds_parallel.service.learning.saving._RETRY_SECONDS", 0)
    random = np.random.default_rng(0)
    rows = [{"a": a, "b": b} for a, b in random.normal(size=(9000, 2)).tolist()]
    with Local(target="y", learner="adaptive") as local:
        local("/learn", rows=rows[:6000], labels=[row["a"] > 0 for row in rows[:6000]])
        assert local.settled()["alarms"] == []
        moved = [row | {"b": row["b"] + 3} for row in rows[6000:]]
        local("/predict", rows=moved, ids=list(range(3000)))
        [alarm] = wait_until(lambda: local.settled()["alarms"])
        assert (alarm["kind"], alarm["columns"]) == ("columns", ["b"])
        local("/labels", ids=list(range(3000)), labels=[row["a"] < 0 for row in moved])
        alarms = local.settled()["alarms"]
        assert alarms[1]["kind"] == "error"
        wait_until(lambda: len(saved_alarms()) == len(alarms))
    with Local() as local:
        assert local.settled()["alarms"] == alarms


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_explanations_add_up_to_the_answer(task):
    rows, labels = split(rows_of(table_for({"task": task}, 600)))
    with Local(target="label", task=task) as local:
        assert local("/predict", rows=rows[:1], explain=2)["predictions"] == [None]
        local("/learn", rows=rows, labels=labels)
        local.settled()
        reply = local("/predict", rows=rows[:5], explain=True)
        [top] = local("/predict", rows=rows[:1], explain=1)["explanations"]
    for at, each in enumerate(reply["explanations"]):
        is_number = task == "regression"
        answer = (
            reply["predictions"][at] if is_number else reply["probabilities"][at][each["class"]]
        )
        assert each["base"] + sum(each["effects"].values()) == pytest.approx(answer)
    assert [*top["effects"]] == [*reply["explanations"][0]["effects"]][:1]


def test_labels_are_learned_while_a_fit_is_made_and_then_the_answers_are_pythons(monkeypatch):
    def held_up(refitter):
        steps = fitting(refitter)
        next(steps)
        while not may_finish.wait(0.005):
            yield
        return (yield from steps)

    fitting, may_finish = Refitter.postponed_fitting, threading.Event()
    monkeypatch.setattr(Refitter, "postponed_fitting", held_up)
    rows, labels = split(rows_of(table_for({}, 12_000)))
    with Local(target="label", max_backlog=3000) as service:
        learning = service.service.learning
        for start in range(0, 12_000, 2000):
            service("/learn", rows=rows[start : start + 2000], labels=labels[start : start + 2000])
            wait_until(lambda: not learning.backlog.n_rows)
            assert len(service("/predict", rows=rows[:5])["predictions"]) == 5
        assert service.status.report()["queued"] == 12_000
        may_finish.set()
        wait_until(lambda: not service.status.report()["queued"])
        found = pd.DataFrame(service("/predict", rows=rows[:200])["probabilities"])
    model = Model().learn(rows, labels)
    np.testing.assert_array_equal(found[model.classes], model.predict_proba(rows[:200]))


def test_a_class_that_the_fit_at_hand_lacks_is_answered_for_at_once(monkeypatch):
    with Local(target="label", positive="new") as service:
        service("/learn", rows=ROWS, labels=LABELS)
        service.settled()
        monkeypatch.setattr(Refitter, "postponed_fitting", lambda _: itertools.repeat(None))
        service("/learn", rows=ROWS[:3], labels=["new"] * 3)
        wait_until(lambda: service.service.learning.serving.predictor.n_rows == 603)
        reply = service("/predict", rows=ROWS[:1], explain=True)
        assert reply["probabilities"][0].keys() == {*LABELS, "new"}
