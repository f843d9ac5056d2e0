"""A history's size is capped, and a damaged one is refused."""

import copy

import numpy as np
import pandas as pd
import pytest
from helpers import run
from history_logs import START, bursts, names_of, plain, tracked

from srmtds_parallel.learners.base import n_bytes
from srmtds_parallel.model.history.events import Events
from srmtds_parallel.model.history.history import History

CAP = 2**20


@pytest.fixture
def tracker():
    return tracked(plain(bursts(1200)), max_memory=CAP)[0]


def of_cards(history, cards, first_second):
    cells = np.zeros((len(cards), len(history.recipe.columns)))
    cells[:, 0] = cards
    return Events((first_second + np.arange(len(cards))) * 10**6, cells)


def test_a_full_history_forgets_the_longest_idle_and_stays_within_its_cap(tracker):
    history, count = tracker.history, names_of(tracker).index("card: earlier events")
    cards = np.arange(200_000)
    cards[::1000] = 0  # The first card is never idle for long.
    history.observe(of_cards(history, cards, 0))
    assert n_bytes(history._memory.own) <= 1.1 * CAP
    counts = history.counts()
    assert 0.7 * counts["most_entities"] < counts["entities"] <= counts["most_entities"]
    assert counts["entities"] + counts["forgotten_entities"] == np.unique(cards).size + 1
    asked = [0, 1, 150_001, 198_001, 199_999]
    assert history.observe(of_cards(history, asked, cards.size))[:, count].tolist() == [
        50,
        0,
        0,
        1,
        1,
    ]


def test_batches_saving_and_drafts_change_nothing_in_a_full_history(tracker):
    history = tracker.history
    events = of_cards(history, np.random.default_rng(0).zipf(1.1, 40_000) % 10**6, 0)
    expected, found = copy.deepcopy(history).observe(events), []
    for start in range(0, 40_000, 3001):
        part, draft = events.take(slice(start, start + 3001)), tracker.draft(3001).history
        drafted = draft.observe(part)
        found.append(tracker.history.observe(part))
        np.testing.assert_array_equal(drafted, found[-1])
        tracker.history = History.restored(tracker.history.state(), CAP, is_numeric=False)
    assert tracker.history.has_forgotten
    np.testing.assert_array_equal(np.concatenate(found), expected)


def test_the_report_says_when_the_history_is_full():
    n = 20_000
    log = {"time": START + pd.to_timedelta(np.arange(n), "s"), "card": np.arange(n) // 2}
    pd.DataFrame(log | {"y": np.arange(n) % 2}).to_csv("d.csv", index=False)
    report = run("d.csv", learner="boosted", prequential=True, max_memory="1MB")
    most = report["entity_history"]["most_entities"]
    assert any(f"history is full at {most:,} entities" in each for each in report["warnings"])
    assert report["metrics"]["accuracy"] > 0.9


def arrays_in(state, path=()):
    if isinstance(state, dict) and "shape" in state:
        yield path
    elif isinstance(state, dict):
        for name, value in state.items():
            yield from arrays_in(value, (*path, name))


def test_a_history_with_any_array_damaged_is_refused_or_works():
    tracker, events = tracked(plain(bursts(1200)))
    tracker.history.observe(events)
    random, n_refused, whole = np.random.default_rng(0), 0, tracker.history.state()
    for path in list(arrays_in(whole)) * 4:
        array = state = copy.deepcopy(whole)
        for name in path:
            array = array[name]
        for name, parts in array.items():
            if isinstance(parts, list) and parts and isinstance(parts[0], bytes):
                array[name] = [random.bytes(len(part)) for part in parts]
        try:
            history = History.restored(state, 2**26, is_numeric=False)
        except (ValueError, TypeError):
            n_refused += 1
            continue
        assert history.observe(events).shape == (1200, len(tracker.derived))
    assert n_refused > 10
