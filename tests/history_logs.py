"""Logs whose signal is in their entities' histories, and a look at the features of one."""

import numpy as np
import pandas as pd

from srmtds_parallel.coordinator.tracking import tracker_for
from srmtds_parallel.model.history.events import Events
from srmtds_parallel.notices import Notices
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.source import Source

START = pd.Timestamp("2024-03-01")


def bursts(n, seed=0, n_cards=150):
    """A stolen card pays several times within minutes. Only that tells of fraud.

    Times are whole minutes, so many repeat. Fraud is known within two days, and the rest then.
    """
    random = np.random.default_rng(seed)
    minutes, cards = random.integers(5 * n, size=n), random.integers(n_cards, size=n)
    is_fraud = np.arange(n) < n // 8
    first = np.arange(is_fraud.sum()) // 5 * 5
    cards[is_fraud] = cards[first]
    minutes[is_fraud] = minutes[first] + random.integers(4, size=first.size)
    times = START + pd.to_timedelta(minutes, "min")
    hours = np.where(is_fraud, random.integers(1, 48, size=n), 48)
    log = pd.DataFrame(
        {
            "time": times,
            "card": [f"card-{x}" for x in cards],
            "terminal": [f"t{x}" for x in random.integers(30, size=n)],
            "channel": random.choice(["shop", "web", "phone"], n),
            "amount": random.lognormal(2 + cards % 3, 0.3, n).round(2),
            "known": times + pd.to_timedelta(hours, "h"),
            "fraud": np.where(is_fraud, "yes", "no"),
        }
    ).sort_values("time", kind="stable", ignore_index=True)
    return pd.concat([pd.Series([f"p{at}" for at in range(n)], name="id"), log], axis=1)


def plain(log):
    """With the labels in the rows, and no word of when they came."""
    return log.drop(columns=["id", "known"])


def tracked(log, **settings):
    """The tracker that a run on this log would begin with, and the log's events."""
    log.to_csv("tracked.csv", index=False)
    own = Settings.of({"learner": "hybrid"} | settings)
    batches = list((source := Source(["tracked.csv"], own, Notices())).batches())
    if not (tracker := tracker_for(source, None, own, is_resumed=False)):
        return None, None
    columns = tracker.history.recipe.columns
    return tracker, Events.joined([Events.of(each, columns) for each in batches])


def names_of(tracker):
    return [f"{each.column}: {each.name}" for each in tracker.derived]
