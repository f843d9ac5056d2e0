"""Which columns get a history, and over which windows."""

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, run
from history_logs import START, bursts, names_of, plain, tracked

from srmtds_parallel import InputError, Model

N_ROWS, HOUR, DAY = 1500, 3600, 86_400
RANDOM = np.random.default_rng(0)
WHO = RANDOM.integers(300, size=N_ROWS)


def log_of(seconds=60.0, **columns):
    times = START + pd.to_timedelta(np.arange(N_ROWS) * seconds, "s")
    return pd.DataFrame({"time": times, **columns, "y": WHO % 2})


@pytest.mark.parametrize(
    ("columns", "entities"),
    [
        ({"CUSTOMER_ID": WHO, "price": WHO * 3 % 71}, ["CUSTOMER_ID"]),
        ({"kunde": [f"k{x}" for x in WHO], "colour": WHO % 3}, ["kunde"]),
        ({"machine": WHO % 3, "temperature": WHO / 7}, ["machine"]),
        ({"user": WHO, "email": [f"{x}@example.org" for x in WHO]}, ["email"]),
        ({"user": WHO, "channel": np.array(["web", "shop"])[WHO % 2]}, ["user"]),
        ({"nr": RANDOM.integers(1000, 2200, N_ROWS), "producto": WHO % 80}, ["nr", "producto"]),
        ({"id_cliente": WHO, "importe": RANDOM.poisson(300, N_ROWS)}, ["id_cliente"]),
        ({"设备": [f"m{at % 40}" for at in range(N_ROWS)], "温度": WHO / 7}, ["设备"]),
        ({"dow": np.arange(N_ROWS) % 7, "wind": RANDOM.integers(360, size=N_ROWS)}, []),
        ({"age": WHO % 70, "size": WHO / 7, "colour": np.array(["a", "b"])[WHO % 2]}, []),
        ({"order_id": [f"o{at}" for at in range(N_ROWS)], "size": WHO / 7}, []),
    ],
    ids=lambda x: "-".join(x),
)
def test_entities_are_recognised_in_a_run_and_in_python(columns, entities):
    tracker = tracked(log := log_of(**columns))[0]
    assert (sorted(tracker.entities) if tracker else []) == entities
    assert Model(learner="boosted", effort=0.25).learn(log).entities == entities


def test_the_order_of_the_columns_does_not_matter():
    log = plain(bursts(N_ROWS))
    turned = log[["amount", "terminal", "channel", "time", "card", "fraud"]]
    assert names_of(tracked(log)[0]) == names_of(tracked(turned)[0])


@pytest.mark.parametrize(
    ("seconds", "windows"),
    [(0.5, [60, HOUR, DAY]), (60, [HOUR, DAY, 7 * DAY]), (DAY, [7 * DAY, 30 * DAY, 365 * DAY])],
)
def test_the_windows_suit_the_pace(seconds, windows):
    recipe = tracked(log_of(seconds, user=WHO))[0].history.recipe
    assert (recipe.formulas.windows // 10**6).tolist() == windows


def test_a_panels_windows_are_longer_than_its_round():
    log = log_of(machine=np.arange(N_ROWS) % 40)
    log["time"] = START + pd.to_timedelta(log.index // 40, "h")
    assert tracked(log)[0].history.recipe.formulas.windows[0] == DAY * 10**6


def test_a_user_comes_before_an_address_unless_they_are_named_the_other_way_round():
    log = log_of(ip=[f"10.0.{at % 700}.1" for at in range(N_ROWS)], user=WHO)
    assert tracked(log)[0].entities == ["user", "ip"]
    assert tracked(log, entity="ip,user")[0].entities == ["ip", "user"]


def test_a_log_without_entities_says_how_to_name_one():
    log_of(size=WHO / 7).to_csv("d.csv", index=False)
    flags = "d.csv", "--learner=boosted", "--prequential", "--workers=0"
    assert "No history is kept" in in_process(*flags).stdout
    assert "history" not in in_process(*flags, "--no-history").stdout


def test_a_table_without_a_time_is_untouched():
    log_of(user=WHO, size=WHO / 7).drop(columns="time").to_csv("d.csv", index=False)
    one, other = (run("d.csv", learner="hybrid", effort=0.25, history=x) for x in (True, False))
    assert (one["metrics"], one["entity_history"]) == (other["metrics"], None)
    with pytest.raises(InputError, match="--entity needs the time of each event"):
        run("d.csv", learner="hybrid", entity="user")


def test_stated_entities_overrule_the_recognised():
    assert tracked(log_of(user=WHO, region=WHO % 5), entity="region")[0].entities == ["region"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"entity": "usr"}, "Did you mean 'user'"),
        ({"entity": "y"}, "is the target"),
        ({"entity": "time"}, "is the event's time"),
        ({"entity": "user", "ignore": "user"}, "is left out"),
        ({"entity": "user", "history": False}, "--no-history"),
    ],
    ids=str,
)
def test_an_entity_that_cannot_be_kept_is_refused(settings, message):
    log_of(user=WHO, size=WHO / 7).to_csv("d.csv", index=False)
    with pytest.raises(InputError, match=message):
        run("d.csv", **{"learner": "hybrid"} | settings)


def test_a_learner_that_keeps_no_history_says_so():
    log_of(user=WHO, size=WHO / 7).to_csv("d.csv", index=False)
    assert any("--entity" in each for each in run("d.csv", entity="user")["warnings"])


def test_features_that_tell_nothing_are_left_out():
    log = plain(bursts(20_000)).assign(fraud=np.random.default_rng(1).choice(["yes", "no"], 20_000))
    log.to_csv("d.csv", index=False)
    report = run("d.csv", learner="boosted", prequential=True)
    assert len(report["entity_history"]["features"]) <= len(tracked(log)[0].derived) // 10


def test_a_rare_class_or_a_small_memory_admits_few_features():
    log = plain(bursts(6000))
    rare = log.assign(fraud=log.fraud.where(log.card.str.endswith("1"), "no"))
    for own, memory, most in ((rare, "64MB", (rare.fraud == "yes").sum() // 10), (log, "256KB", 4)):
        own.to_csv("d.csv", index=False)
        report = run("d.csv", learner="boosted", prequential=True, max_memory=memory)
        assert 0 < len(report["entity_history"]["features"]) <= most
