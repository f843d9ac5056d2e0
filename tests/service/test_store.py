"""The store, beside a dict that does the same."""

import json
import random
import time
from unittest.mock import ANY

import pytest

from srmtds_parallel.service.requests import bodies
from srmtds_parallel.service.storage import id_index, packing
from srmtds_parallel.service.storage.changes import Change, NewEntry
from srmtds_parallel.service.storage.events import Event
from srmtds_parallel.service.storage.store import EventStore


def opened():
    store = EventStore("s")
    store.ttl = 30
    return store


def test_through_indexing_expiry_and_restarts_it_holds_what_a_dict_would(monkeypatch):
    monkeypatch.setattr(id_index, "_MOST_RECENT", 200)
    monkeypatch.setattr("srmtds_parallel.service.storage.store._TURN_SECONDS", 0)
    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr("srmtds_parallel.service.storage.clock._elapsed", lambda: now)
    now = 0
    store, draws, events, times, n_expired = opened(), random.Random(0), {}, {}, 0
    labelled = set()
    for now in range(400):
        ids = [str(n) for n in draws.sample(range(3000), draws.choice([1, 5, 300]))]
        if draws.random() < 0.1:
            store.close()
            store = opened()
        for each in [each for each in events if times[each] < now - 30]:
            n_expired += events.pop(each).number not in labelled
        assert store.find(ids) == {each: events[each] for each in ids if each in events}
        numbers = {each: events[each].number for each in ids if each in events}
        assert store.known(ids) == {each: (n, n in labelled) for each, n in numbers.items()}
        new = [each for each in ids if each not in events]
        times |= dict.fromkeys(new, now)
        numbered = list(enumerate(new, store.counts.last_event + 1))
        if draws.random() < 0.3:
            fresh = {x: (b"own", None, 1.0) for x in ids if numbers.get(x) not in labelled}
            store.write(Change([NewEntry(b"entry", len(fresh))], fresh))
            events |= {each: Event(n, b"own", None, None, None, ANY) for n, each in numbered}
            labelled |= {events[each].number for each in ids}
        elif new:
            assert new == ids or not store.add_waiting([(each, b"row", b"a") for each in ids], now)
            assert store.add_waiting([(each, b"row", b"a") for each in new], now)
            events |= {each: Event(n, b"row", None, b"a", now, ANY) for n, each in numbered}
        if draws.random() < 0.3:
            store.index()
            while store.expire(store.counts.last_event):
                pass
            left = {event.number for event in events.values()}
            assert (
                store.rows(range(store.first_event(), store.counts.last_event + 1)).keys() == left
            )
            assert {n for [n] in store.query("SELECT number FROM labels")} == left & labelled
    assert n_expired > 1000


def test_an_id_that_was_freed_before_a_restart_is_not_indexed(monkeypatch):
    monkeypatch.setattr(id_index, "_MOST_RECENT", 2)
    store = opened()
    store.add_waiting([("old", b"row", b"a")], 0)
    store.ttl = -1
    assert not store.known(["old"])
    store.close()
    store = opened()
    store.add_waiting([("a", b"row", b"a"), ("b", b"row", b"a")], 0)
    store.index()
    assert store.query("SELECT * FROM ids") == [("a", 2), ("b", 3)]


@pytest.mark.parametrize(
    "text",
    [
        '{"rows": [{"a": 1}, {}, {"b": [1, "\\u007b"]}], "ids": [1, 2, 3]}',
        '{"rows": [{"a": {"b": NaN}}, {"a": 123456789012345678901234567890}]}',
        '{"rows": [{"a": "}"}, {"a": "{"}]}',
        '{"ids": ["{}"], "rows": [{"a": 1}]}',
        '{"rows": [{"old": 1}], "rows": [{"a": 1}]}',
    ],
)
def test_rows_are_packed_whole_whatever_braces_the_body_has(text):
    body = bodies.parse(text.encode(), ("rows",), ("ids",))
    assert json.dumps(packing.unpack_rows(packing.pack_rows(body))) == json.dumps(body.rows)
