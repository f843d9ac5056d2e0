"""Shops' daily sales, as counts, in order of time.

The shops differ in size by a factor of about a hundred. Each has a weekly pattern, a yearly season
and a level that wanders. A promotion raises a day's sales by 30% to 100%. All are busier before
Christmas. The counts are negative binomial, so small shops are the noisier, and some have zeros.
"""

import numpy as np
import pyarrow as pa

from ..columns import from_numpy, to_text
from .payments import uniform_by_key
from .transactions import named
from .variables import RowSpan, Variable

_START = np.datetime64("2022-01-03")  # A Monday.
_WEEK = np.array([-0.2, -0.2, -0.1, 0.0, 0.15, 0.35, 0.0])
_KNOT_DAYS, _WANDERING = 60, 0.4
_PROMOTED, _SHAPE = 0.1, 50.0


def shops(span: RowSpan, shops: int, size: float) -> list[Variable]:
    """`size` is the mean of a middling shop's day."""
    random, n = span.random, span.rows.size
    days, shop = np.divmod(span.rows, shops)
    trait = [uniform_by_key(span.seed, salt, shop) for salt in range(6)]
    dates = _START + days
    of_year = (dates - dates.astype("datetime64[Y]")).astype(np.int64)
    means = size * np.exp(2.3 * (trait[0] + trait[1] - 1) * 1.4)
    means *= 1 + (0.3 + 1.2 * trait[2]) * _WEEK[days % 7]
    means *= 1 + 0.4 * trait[3] * np.sin(2 * np.pi * (of_year / 365 + 0.3 * trait[4]))
    means *= np.where((of_year >= 345) & (of_year < 358), 1.4, 1)
    knots, rests = np.divmod(days, _KNOT_DAYS)
    before, after = (uniform_by_key(span.seed, 6, shop + (x << 32)) for x in (knots, knots + 1))
    means *= np.exp(_WANDERING * (before + (after - before) * rests / _KNOT_DAYS - 0.5))
    is_promoted = random.random(n) < _PROMOTED
    means *= np.where(is_promoted, 1.3 + 0.7 * trait[5], 1)
    return [
        Variable("date", to_text(from_numpy(dates.astype(np.int32)).cast(pa.date32()))),
        Variable("store", named("s", shop, 12)),
        Variable("promotion", is_promoted, ("no", "yes")),
        Variable("sales", random.poisson(means * random.gamma(_SHAPE, 1 / _SHAPE, n))),
    ]
