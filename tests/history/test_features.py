"""The history's features beside a slow twin in pandas, which looks at the earlier rows afresh."""

import numpy as np
import pandas as pd
import pytest
from history_logs import START, bursts, names_of, plain, tracked

from srmtds_parallel.streams.columns.targets import Labels

WINDOWS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}
LONGEST, N_BLANK, N_ROWS = WINDOWS["week"], 1000, 1150
LANES = ("", " (third class)", " (fourth class)")


def last(series):
    return series.iloc[-1] if len(series) else np.nan


class Twin:
    """The features of one row. `log` has `t` in seconds, and `y` with a column for each lane."""

    def __init__(self, log, lanes, at, delay):
        self.row, self.earlier, self.lanes = log.iloc[at], log[:at], lanes[: at - delay]
        self.priors, self.found = lanes.expanding().mean(), {}

    def rows(self, **cells):
        return self.earlier[(self.earlier[list(cells)] == pd.Series(cells)).all(axis=1)]

    def since(self, time):
        return np.log1p(self.row.t - time)

    def decayed(self, times, window=LONGEST):
        return np.exp((times - self.row.t) / window)

    def labelled(self, rows):
        return self.lanes[self.lanes.index.isin(rows.index)]

    def usual(self, rows, lane):
        if lane not in self.lanes or (labels := self.labelled(rows)).empty:
            return np.nan
        usual = self.priors[lane][labels.index[0]]
        for n, label in enumerate(labels[lane]):
            usual += max(1 / (n + 2), 0.05) * (label - usual)
        return usual

    def of_any(self, rows):
        return {
            "earlier events": min(len(rows), 50),
            "log seconds since the last event": self.since(last(rows.t)) if len(rows) else 20,
            "usual label": self.usual(rows, 0),
        }

    def of_entity(self, rows):
        found, labels = self.of_any(rows), self.labelled(rows)
        first = max(rows.t.min(), self.row.t - LONGEST) if len(rows) else np.nan
        found["log seconds since the first event"] = self.since(first)
        for name, window in WINDOWS.items():
            n = 1 + (self.row.t - rows.t < window).sum()
            estimate = max(9, 1 + self.decayed(rows.t, window).sum())
            found[f"events in the last {name}"] = n if n <= 8 else estimate
        for lane, words in enumerate(LANES):
            recent = labels[lane].ewm(alpha=0.3, adjust=False).mean() if lane in labels else []
            found[f"usual label{words}"] = self.usual(rows, lane)
            found[f"recent labels{words}"] = last(recent)
        known = rows.loc[labels.index]
        found["last label"] = last(known.y)
        found["log seconds since another label"] = self.since(
            last(known.t[known.y != last(known.y)])
        )
        found["decayed sum of labels"] = (labels[0] * self.decayed(known.t)).sum(min_count=1)
        return found

    def of_number(self, rows, column, entity):
        mean = spread = np.nan
        for n, value in enumerate(rows[column]):
            if np.isnan(mean):
                mean, spread = value, 0
            elif not np.isnan(value):
                spread += max(1 / n, 0.01) * (abs(value - mean) - spread)
                mean += max(1 / (n + 1), 0.01) * (value - mean)
        value = self.row[column]
        values = pd.Series([*rows[column].dropna(), value])
        recent = last(values.ewm(alpha=0.3, adjust=False).mean())
        lately = (recent - mean) / spread if spread and not np.isnan(value) else np.nan
        return {
            f"lately, in deviations of this {entity}": lately,
            f"over the usual of this {entity}": value / mean,
            f"in deviations of this {entity}": (value - mean) / spread if spread else np.nan,
            f"less the last of this {entity}": value - last(rows[column].dropna()),
        }

    def distinct(self, rows, column):
        others = rows[rows[column] != self.row[column]].groupby(column).t.max()
        return 1 + self.decayed(others).sum()

    def lead(self, first, second):
        ratings, counts = {}, {}
        for at, label in self.lanes[0].items():
            one, other = self.earlier.loc[at, [first, second]]
            error = label - self.priors[0][at] - ratings.get(one, 0) + ratings.get(other, 0)
            for who, change in ((one, error), (other, -error)):
                rate = max(1 / (counts.get(who, 0) + 8), 0.04)
                ratings[who], counts[who] = (
                    ratings.get(who, 0) + rate * change,
                    counts.get(who, 0) + 1,
                )
        return ratings.get(self.row[first], 0) - ratings.get(self.row[second], 0)

    def add(self, column, found, suffix="", needs=()):
        is_known = self.row[[column, *needs]].notna().all()
        self.found |= {
            f"{column}: {k}{suffix}": x if is_known else np.nan for k, x in found.items()
        }

    def of_two(self, first, second, number):
        for one, other in ((first, second), (second, first)):
            self.add(one, self.of_entity(rows := self.rows(**{one: self.row[one]})))
            self.add(one, {f"distinct {other}": self.distinct(rows, other)}, needs=[other])
            self.add(number, self.of_number(rows, number, one), needs=[one])
            self.add(one, self.of_any(self.rows(**{other: self.row[one]})), f" as {other}")
            both = self.rows(**{one: self.row[one], other: self.row[other]})
            self.add(one, self.of_any(both), f" with this {other}", needs=[other])
            reversed_ = self.rows(**{one: self.row[other], other: self.row[one]})
            self.add(one, self.of_any(reversed_), f" with this {other}, the other way round")

    def of_category(self, entity, column, hashes):
        rows = self.rows(**{entity: self.row[entity]})
        found = {"share of events": (rows[column] == self.row[column]).mean()}
        for back in (1, 2):
            found[f"{back} back"] = last(rows[column].dropna().map(hashes)[: 1 - back or None])
        self.add(column, found, f" for this {entity}", needs=[entity])
        self.add(entity, {f"distinct {column}": self.distinct(rows, column)}, needs=[column])


def check(log, delay, fill, **settings):
    """The last column has numbers, or the codes of classes."""
    tracker, events = tracked(log, **settings)
    history, y, is_number = tracker.history, log.iloc[:, -1], "task" in settings
    labels = Labels(y.to_numpy(float)) if is_number else Labels(y.to_numpy(np.int32), "0123")
    if not is_number:
        history.classes.add("0")
        assert y[y > 0].drop_duplicates().is_monotonic_increasing
    arrived = history.arrived(events, labels, np.arange(1, len(log) + 1) + delay)
    found = history.observe(events, arrived.take(arrived.places <= len(log)))
    assert np.isnan(found[:N_BLANK]).all()
    lanes = pd.DataFrame({0: y} if is_number else {k: y == k + 1 for k in range(y.max())}) * 1.0
    log, expected = log.assign(t=(log.time - START).dt.total_seconds(), y=y), []
    for at in range(N_BLANK, len(log), 3):
        fill(twin := Twin(log, lanes, at, delay), tracker, events)
        expected.append(twin.found)
    for name, own in zip(names_of(tracker), found[N_BLANK::3].T, strict=True):
        wanted = [each[name] for each in expected]
        np.testing.assert_allclose(own, wanted, rtol=1e-3, atol=1e-4, err_msg=name)
    return names_of(tracker)


@pytest.mark.parametrize(("n_classes", "delay"), [(2, 0), (4, 130), (0, 40)])
def test_the_features_of_payments_are_the_twins(n_classes, delay):
    log, random = plain(bursts(N_ROWS, n_cards=70)), np.random.default_rng(1)
    log["fraud"] = random.integers(n_classes, size=N_ROWS) if n_classes else log.amount.round()
    log.loc[:3, "fraud"] = np.arange(4) % (n_classes or 4)
    for column in ("card", "terminal", "channel", "amount"):
        log.loc[random.random(N_ROWS) < 0.05, column] = None

    def fill(twin, tracker, events):
        at = [column.name for column in tracker.history.recipe.columns].index("channel")
        twin.of_two("card", "terminal", "amount")
        twin.of_category(
            "card", "channel", dict(zip(log.channel, events.cells[:, at], strict=True))
        )

    names = check(log, delay, fill, **{} if n_classes else {"task": "regression"})
    assert {"card: distinct terminal", "amount: over the usual of this card"} <= set(names)


def test_the_features_of_an_entity_in_two_columns_are_the_twins():
    random = np.random.default_rng(0)
    first = random.integers(25, size=N_ROWS)
    second = (first + random.integers(1, 25, size=N_ROWS)) % 25
    log = pd.DataFrame(
        {
            "time": START + pd.to_timedelta(np.sort(random.integers(10**6, size=N_ROWS)), "s"),
            "sender": [f"u{x}" for x in first],
            "recipient": [f"u{x}" for x in second],
            "degrees": random.normal(5, 9, N_ROWS).round(1),
            "won": (first > second) * 1,
        }
    )
    log["time"] = START + (log.time - START) / 4

    def fill(twin, *_):
        twin.of_two("sender", "recipient", "degrees")
        twin.add("sender", {"lead in rating over recipient": twin.lead("sender", "recipient")})

    names = check(log[:1045], 7, fill)
    assert {"sender: lead in rating over recipient", "sender: usual label as recipient"} <= set(
        names
    )
    assert "degrees: in deviations of this sender" in names
