"""Columns whose kinds are easy to misjudge. Each maker gives Python values for some 0s and 1s."""

import datetime
import uuid
import zoneinfo

import numpy as np

NEW_YORK, LONDON = map(zoneinfo.ZoneInfo, ["America/New_York", "Europe/London"])


def _amounts(random, signal):
    return (random.uniform(1, 900, signal.size) + 900 * signal).round(2).tolist()


def _codes(random, signal, n):
    return (2 * random.integers(n // 2, size=signal.size) + signal).tolist()


def _first(word, n=1):
    return lambda random, signal: [word] * n + _amounts(random, signal)[n:]


def _spelled(form):
    return lambda random, signal: list(map(form.format, _amounts(random, signal)))


def _clock_times(random, signal):
    """Through a year, so that summer time begins and ends."""
    days = np.sort(random.integers(365, size=signal.size)).tolist()
    minutes = (random.integers(300, 720, signal.size) + 600 * signal).tolist()
    start = datetime.datetime(2024, 1, 1)
    return [start + datetime.timedelta(d, 60 * m) for d, m in zip(days, minutes, strict=True)]


def _accounts(random, signal):
    amounts = np.subtract(_amounts(random, signal) * np.full(signal.size, 3), 2700).tolist()
    return [f"{x:,.2f}" if x >= 0 else f"({-x:,.2f})" for x in amounts]


def _postcodes(random, signal):
    codes = [str(10_000 + 997 * code) for code in _codes(random, signal, 40)]
    return [f"K{at % 3}A 0B1" if at % 50 == 30 else code for at, code in enumerate(codes)]


# Each column's maker, and its kind for a learner that reads events.
COLUMNS = {
    "first n/a": (_first("N/A"), "numeric"),
    "first dashes": (_first("-", 25), "numeric"),
    "first unknown": (_first("unknown"), "numeric"),
    "in quotes": (_spelled("{}"), "numeric"),
    "dollars": (_spelled("${:,.2f}"), "numeric"),
    "euros": (lambda *x: [f"{a:.2f} €".replace(".", ",") for a in _amounts(*x)], "numeric"),
    "london": (lambda *x: [t.replace(tzinfo=LONDON) for t in _clock_times(*x)], "datetime"),
    "percent": (_spelled("{:.1f}%"), "numeric"),
    "mass": (_spelled("{} kg"), "numeric"),
    "balance": (_accounts, "numeric"),
    "wait": (lambda *x: [datetime.timedelta(seconds=99 * a) for a in _amounts(*x)], "numeric"),
    "local": (_clock_times, "datetime"),
    "zoned": (lambda *x: [t.replace(tzinfo=NEW_YORK) for t in _clock_times(*x)], "datetime"),
    "offset": (
        lambda *x: [t.replace(tzinfo=NEW_YORK).isoformat() for t in _clock_times(*x)],
        "datetime",
    ),
    "in utc": (lambda *x: [t.replace(tzinfo=datetime.UTC) for t in _clock_times(*x)], "datetime"),
    "day first": (lambda *x: [f"{t:%d/%m/%Y %H:%M}" for t in _clock_times(*x)], "datetime"),
    "address": (lambda *x: [f"192.168.100.{90 + c}" for c in _codes(*x, 30)], "nominal"),
    "post": (_postcodes, "nominal"),
    "ref": (lambda *x: [10**18 + 7 * code for code in _codes(*x, 40)], "hashed"),
    "user_id": (lambda *x: _codes(*x, 60), "hashed"),
    "token": (lambda *x: [uuid.UUID(int=c * 7**40) for c in _codes(*x, 30)], "nominal"),
    "rooms": (lambda *x: [c if c < 5 else "more" for c in sorted(_codes(*x, 6))], "nominal"),
    "note": (
        lambda *x: ["ok", *(f"it was {c % 2} and {c} too" for c in _codes(*x, 9000)[1:])],
        "text",
    ),
}


def in_json(value):
    """A value as a client would send it."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value if isinstance(value, int | float | str | None) else str(value)
