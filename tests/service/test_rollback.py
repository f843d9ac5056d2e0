"""Versions, and going back to one: wrong labels leave no trace, and corrected ones are taken."""

import os
import time

import numpy as np
import pandas as pd
import pytest
from helpers import rows_of, table_for, wait_until
from history_logs import bursts, plain
from serving import Local, Server, learned_parts, split

from srmtds_parallel import Model
from srmtds_parallel.model import file
from srmtds_parallel.model.history.carrying import features_in
from srmtds_parallel.service.refusal import Refusal
from srmtds_parallel.service.storage import versions
from srmtds_parallel.service.storage.folder import Folder
from srmtds_parallel.service.storage.store import EventStore

ROWS, LABELS = split(rows_of(table_for({}, 2400)))
WRONG = ["yes" if label == "no" else "no" for label in LABELS]
IDS = list(range(2400))


def ask(service, part):
    return service("/predict", rows=ROWS[part], ids=IDS[part])


def label(service, part, labels=LABELS):
    return service("/labels", ids=IDS[part], labels=labels[part])


def answers(service):
    reply = service("/predict", rows=ROWS[:20])
    return reply["model_version"], reply["probabilities"]


@pytest.fixture
def first():
    Model(target="label", effort=0.2).learn(ROWS[:1500], LABELS[:1500]).save("first.srmtds")
    return "first.srmtds"


def test_wrong_labels_are_undone_across_a_kill_and_their_corrections_taken(first):
    good, bad, waiting = slice(1500, 1800), slice(1800, 2200), slice(2200, 2400)
    with Server("--from-model", first) as server:
        began = answers(server)
        ask(server, slice(1500, 2400))
        label(server, good)
        status, before, model = server.settled(), answers(server), server("/model")
        kept = server("/versions")["versions"]
        assert [(x["version"], x["rows_learned"]) for x in kept] == [(0, 1500), (before[0], 1800)]
        assert kept[1]["metrics"]["accuracy"] == status["metrics"]["accuracy"]
        assert began[0] == 0 < status["model_version"] == before[0]
        assert time.time() - 60 < kept[0]["time"] <= kept[1]["time"]

        label(server, bad, WRONG)
        server("/labels", ids=["not yet asked"], labels=["typo"])
        spoiled = server.settled()["model_version"]
        server("/versions")
        too_soon = label(server, bad)
        assert (too_soon["learned"], "/rollback" in too_soon["warnings"][0]) == (0, True)
        counts = {"rows_learned": 1800, "labels_undone": 401, "waiting_again": 400, "rows_lost": 0}
        assert server("/rollback", version=before[0]) == {"model_version": before[0]} | counts
        assert answers(server) == before
        assert server("/rollback", version=before[0])["labels_undone"] == 0
        assert Model.load("live/undone.srmtds").rows_learned == 2200
    with Server() as server:
        after = server.settled()
        assert (answers(server), after["pending"]) == (before, 600)
        assert (after["metrics"], after["labels"]["learned"]) == (status["metrics"], 300)
        assert learned_parts(server("/model")) == learned_parts(model)
        code, reply, _ = server.ask("/rollback", {"version": spoiled})
        assert (code, "undone" in reply["error"]) == (404, True)
        assert [label(server, good)[key] for key in ("learned", "warnings")] == [0, []]
        assert label(server, bad)["learned"] + label(server, waiting)["learned"] == 600
        assert server.settled()["model_version"] > spoiled
        corrected = server("/model")

        assert server("/rollback", version=0)["waiting_again"] == 900
        assert answers(server) == began
        for body in ({"version": "0"}, {"version": 0, "to": 1}, {}):
            assert server.ask("/rollback", body)[0] == 400
    with Local("clean", from_model=first) as clean:
        ask(clean, slice(1500, 2400))
        label(clean, slice(1500, 2400))
        assert learned_parts(clean.model_file()) == learned_parts(corrected)
    assert Model.load("live/undone.srmtds").rows_learned >= 1800


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_service_from_nothing_goes_back_to_nothing_with_its_classes_and_columns(task):
    rows, labels = split(rows_of(table_for({"task": task}, 300)))
    junk = [1e6] * 100 if task == "regression" else [f"junk {n}" for n in range(100)]
    with Local(target="label", task=task) as local:
        local("/learn", rows=[x | {"stray": 1} for x in rows[:100]], labels=junk)
        local("/learn", rows=rows[100:200], labels=junk, ids=IDS[100:200])
        local.settled()
        local("/predict", rows=rows[200:], ids=IDS[200:300])
        counts = local.service.roll_back(0)
        assert (counts["waiting_again"], counts["rows_lost"]) == (100, 100)
        assert local("/predict", rows=rows[200:201], ids=[200])["predictions"] == [None]
        assert (
            local("/learn", rows=rows[100:200], labels=labels[100:200], ids=IDS[100:200])["learned"]
            == 100
        )
        assert local("/labels", ids=IDS[200:300], labels=labels[200:])["learned"] == 100
        status, data = local.settled(), local.model_file()
    assert (status["rows_learned"], status["pending"], status["problems"]) == (200, 0, [])
    schema = file.unpack(data, "it")["schema"]
    assert "stray" not in schema["columns"]
    assert set(schema["classes"]) <= {"yes", "no", "maybe", ""}


def test_labels_that_the_version_had_accepted_stand_though_it_had_not_learned_them(first):
    with Local(from_model=first, label_default="no") as local:
        ask(local, slice(1500, 1600))
        label(local, slice(1510, 1550))
        version = local.kept()
        label(local, slice(1560, 1570), WRONG)
        label(local, slice(1500, 1510), WRONG)
        assert [local.settled()[key] for key in ("rows_learned", "held")] == [1550, 10]
        assert local.service.roll_back(version)["waiting_again"] == 20
        status = local.settled()
        assert [status[key] for key in ("rows_learned", "held", "pending")] == [1540, 0, 60]
        undone = os.stat("live/undone.srmtds").st_ino
        local.kept()
        assert local.service.roll_back(version)["labels_undone"] == 0
        assert os.stat("live/undone.srmtds").st_ino == undone
        assert label(local, slice(1500, 1600))["learned"] == 60
        assert local.settled()["rows_learned"] == 1600
        assert local.service.roll_back(version)["waiting_again"] == 60
        assert local.settled()["rows_learned"] == 1540


def test_a_second_rollback_keeps_the_checkpoint_that_alone_has_rows_without_ids(first):
    with Local(from_model=first) as local:
        for n in (10, 30):
            local("/learn", rows=ROWS[1500:][:n], labels=LABELS[1500:][:n])
            local.kept()
            assert local.service.roll_back(0)["rows_lost"] == n
            assert Model.load("live/undone.srmtds").rows_learned == 1500 + n


def payments(n):
    """Rows, and the settings under which those after the first 3,000 wait for about 200 more."""
    log = bursts(n)
    rows, _ = split(plain(log).astype({"time": str}).to_dict("records"), "fraud")
    ttl = f"{int((log['time'].iloc[3200] - log['time'].iloc[3000]).total_seconds())}s"
    Model(target="fraud", effort=0.2).learn(plain(log[:3000])).save("m.srmtds")
    return rows, {"from_model": "m.srmtds", "label_default": "no", "label_ttl": ttl}


def test_a_row_whose_label_came_late_does_not_wait_again():
    rows, how = payments(7000)
    with Local(**how) as local:
        for start in range(3000, 7000, 100):
            local("/predict", rows=rows[start : start + 100], ids=[*range(start, start + 100)])
            local.settled()
        version, before, late = local.kept(), local.settled(), [*range(3000, 6000)]
        assert local("/labels", ids=late, labels=["yes"] * 3000)["late"] == late
        assert local.service.roll_back(version)["waiting_again"] == 0
        assert local.settled()["rows_learned"] == before["rows_learned"]


def test_rows_that_have_had_the_default_since_are_learned_again():
    rows, how = payments(3600)

    def outcome(state, goes_back):
        with Local(state, **how) as local:
            local("/predict", rows=rows[3000:3100], ids=IDS[:100])
            local("/labels", ids=IDS[50:70], labels=["yes"] * 20)
            version = local.kept()
            for start, stop, late in ((100, 350, IDS[:9]), (350, 500, IDS[9:18])):
                local("/predict", rows=rows[3000:][start:stop], ids=IDS[start:stop])
                assert local("/labels", ids=late, labels=["yes"] * 9)["late"] == late
            if goes_back:
                local("/labels", ids=IDS[480:500], labels=["yes"] * 20)
                local.settled()
                assert local.service.roll_back(version)["rows_lost"] == 0
            status = local.settled()
            found = local("/predict", rows=rows[3500:])["probabilities"]
        return status["rows_learned"], status["labels"]["learned"], [x["yes"] for x in found]

    (*counts, found), (*expected, usual) = outcome("back", True), outcome("clean", False)
    assert counts == expected
    assert counts[0] > 3200
    assert found == pytest.approx(usual, abs=0.01)


def test_a_row_whose_time_is_up_does_not_wait_again(first):
    with Local(from_model=first, label_ttl=2) as local:
        ask(local, slice(1500, 1600))
        label(local, slice(1500, 1600), WRONG)
        time.sleep(2.1)
        ask(local, slice(1600, 1610))
        label(local, slice(1600, 1610), WRONG)
        assert local.service.roll_back(0)["waiting_again"] == 10
        reply = label(local, slice(1500, 1610))
        assert (reply["learned"], len(reply["unknown"])) == (10, 100)


@pytest.mark.parametrize(
    ("where", "name", "holds"), [(EventStore, "write", False), (Folder, "finish_restoring", True)]
)
def test_a_rollback_that_is_cut_short_holds_whole_or_not_at_all(
    first, monkeypatch, where, name, holds
):
    def die(*_):
        local.service.learning.resume = lambda: None
        raise KeyboardInterrupt

    with Local(from_model=first) as local:
        ask(local, slice(1500, 1600))
        label(local, slice(1500, 1600), WRONG)
        local.kept()
        with monkeypatch.context() as patch:
            patch.setattr(where, name, die)
            with pytest.raises(KeyboardInterrupt):
                local.service.roll_back(0)
    with Local() as local:
        status = local.settled()
        assert (status["rows_learned"], status["pending"]) == ((1500, 100) if holds else (1600, 0))
    assert not os.path.exists("live/restored.srmtds")


def test_a_version_that_cannot_be_loaded_changes_nothing(first):
    with Local(from_model=first) as local:
        ask(local, slice(1500, 1600))
        label(local, slice(1500, 1550))
        local.kept()
        os.truncate("live/versions/0.srmtds", 100)
        with pytest.raises(Refusal, match="version 0 could not be loaded"):
            local.service.roll_back(0)
        label(local, slice(1550, 1600))
        assert local.settled()["rows_learned"] == 1600


def test_the_history_keeps_every_event_and_forgets_the_undone_labels():
    log = bursts(3600)
    Model(target="fraud", effort=0.2).learn(plain(log[:3000])).save("m.srmtds")
    rows, labels = split(plain(log[3000:]).astype({"time": str}).to_dict("records"), "fraud")

    def history_after(state, has_wrong_labels):
        with Local(state, from_model="m.srmtds") as local:
            local("/predict", rows=rows[:300], ids=IDS[:300])
            local("/labels", ids=IDS[:100], labels=labels[:100])
            version = local.kept()
            if has_wrong_labels:
                local("/labels", ids=IDS[100:300], labels=["yes"] * 200)
            local("/predict", rows=rows[300:590], ids=IDS[300:590])
            if has_wrong_labels:
                local.settled()
                local.service.roll_back(version)
            local.settled()
            found = local("/predict", rows=rows[590:595], ids=IDS[590:595])["probabilities"]
            local.kill()
        with Local(state) as local:
            return found + local("/predict", rows=rows[595:])["probabilities"]

    assert history_after("spoiled", True) == history_after("clean", False)


DAYS = pd.date_range("2024-01-01", periods=160).astype(str)
STORES = [{"date": day, "store": store} for day in DAYS for store in "ab"]
SALES = (100 + 10 * (np.arange(320) // 2 % 7)).tolist()


def forecaster(state="live"):
    local = Local(state, target="sales", horizon="7d", entity="store", effort=0.2)
    local("/learn", rows=STORES[:200], labels=SALES[:200])
    return local


@pytest.mark.parametrize("route", ["/learn", "/labels"])
def test_a_forecast_takes_corrected_values_and_learns_nothing_from_the_wrong_ones(route):
    def teach(values):
        for part in (slice(at, at + 10) for at in range(200, 280, 10)):
            body = {"rows": STORES[part], "ids": IDS[part]}
            if route == "/labels":
                local("/predict", **body)
                del body["rows"]
            assert local(route, labels=values[part], **body)["learned"] == 10
        return local.settled()

    with forecaster() as local:
        version = local.kept()
        teach([100 * value for value in SALES])
        local.service.roll_back(version)
        assert teach(SALES)["metrics"]["rmse"] < 20
        found = local("/predict", rows=STORES[280:294])["predictions"]
        assert found == pytest.approx(SALES[280:294], 0.05)


def test_the_history_keeps_a_label_that_came_before_the_version_and_its_row_after():
    with forecaster() as local:
        local("/labels", ids=IDS[200:214], labels=SALES[200:214])
        version = local.kept()
        local("/predict", rows=STORES[200:214], ids=IDS[200:214])
        local.settled()
        assert local.service.roll_back(version)["rows_lost"] == 0
        assert local.settled()["rows_learned"] == 214
        before = local("/predict", rows=STORES[214:228])["predictions"]
        assert before == pytest.approx(SALES[214:228], 0.05)
        local.kill()
    with Local() as local:
        assert local("/predict", rows=STORES[214:228])["predictions"] == before


def test_rows_that_saw_undone_labels_lose_the_features_of_labels_and_keep_the_others():
    log = bursts(3300)
    Model(target="fraud", effort=0.2).learn(plain(log[:3000])).save("m.srmtds")
    rows, _ = split(plain(log[3000:]).astype({"time": str}).to_dict("records"), "fraud")
    with Local(from_model="m.srmtds", label_order="arrival") as local:

        def features():
            tracker, events = local.service.tracking.tracker, local.service.store.events(IDS[1:301])
            found = features_in([x.context for x in events], tracker.derived, tracker.tag, None)
            return found, np.array([each.is_of_labels for each in tracker.derived])

        local("/predict", rows=rows[:100], ids=IDS[:100])
        local("/labels", ids=IDS[:100], labels=["yes"] * 100)
        local("/predict", rows=rows[100:200], ids=IDS[100:200])
        expected, of_labels = features()
        local.service.roll_back(0)
        local("/predict", rows=rows[200:], ids=IDS[200:300])
        assert not np.isnan(expected[100:, of_labels]).all()
        expected[100:, of_labels] = np.nan
        np.testing.assert_array_equal(features()[0][:200], expected)
        assert not np.isnan(features()[0][200:, of_labels]).all()


def test_asking_for_the_versions_keeps_one_with_every_label_so_far(first):
    with Server("--from-model", first) as server:
        server("/learn", rows=ROWS[1500:1800], labels=LABELS[1500:1800])
        reply = server("/versions")
        assert (reply["versions"][-1]["rows_learned"], reply["has_all_labels"]) == (1800, True)


def test_a_young_versions_rows_go_at_their_own_time_even_after_a_rollback():
    with Local(target="label", learner="adaptive", label_ttl=1000) as local:
        service, store = local.service, local.service.store
        local("/learn", rows=ROWS[:1], labels=LABELS[:1])
        store.note(first_row_at=(first_at := store.clock.now() - 900))
        version = local.kept()
        local("/learn", rows=ROWS[1:1100], labels=LABELS[1:1100])
        local.kept()
        service.expire_first_rows()
        service.roll_back(version)
        assert service.learning.versions.find(version).expires_at == pytest.approx(
            first_at + 1000, abs=0.01
        )
        assert store.noted("first_row_at") == pytest.approx(first_at, abs=0.01)
        store.ttl = 800
        service.expire_first_rows()
        assert not service.labelling.has_first_rows


@pytest.mark.parametrize("route", ["/labels", "/learn"])
def test_a_label_that_races_its_row_is_learned_once(first, route):
    def known(ids, **options):
        del store.known
        found = store.known(ids, **options)
        ask(local, part)
        return found

    with Local(from_model=first) as local:
        store, part = local.service.store, slice(1500, 1510)
        store.known = known
        rows = {"rows": ROWS[part]} if route == "/learn" else {}
        local(route, ids=IDS[part], labels=LABELS[part], **rows)
        status = local.settled()
    assert (status["rows_learned"], status["pending"]) == (1510, 0)


def test_the_series_is_bounded_and_keeps_the_first_and_those_before_a_pause(monkeypatch):
    monkeypatch.setattr(versions, "MOST_VERSIONS", 5)
    with Local(target="label", learner="adaptive") as local:
        numbers = []
        for at in range(12):
            local("/learn", rows=ROWS[at : at + 1], labels=LABELS[at : at + 1])
            numbers.append(local.kept())
            time.sleep(1.5 if at == 3 else 0)
        kept = [each.version for each in local.service.learning.versions.kept]
        assert len(kept) == 5
        assert {0, numbers[3], numbers[-1]} < set(kept)
        assert sorted(os.listdir("live/versions")) == sorted(f"{n}.srmtds" for n in kept)
        with pytest.raises(Refusal, match=r"is not kept\. The last one before it is"):
            local.service.roll_back(next(n for n in numbers if n not in kept))
        local("/learn", rows=ROWS[:1], labels=LABELS[:1])
        wait_until(lambda: local.service.learning.versions.kept[-1].version > numbers[-1])
