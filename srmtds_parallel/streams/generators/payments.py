"""Card payments in order of time, each with the time at which its label became known.

Fraud comes in two ways. A stolen card makes a burst of large payments in minutes, mostly online.
A terminal is compromised for two weeks, during which most of its payments are fraud. A chargeback
comes after one to seven days, and any other payment counts as sound after seven.
"""

import numpy as np
import pyarrow as pa

from ...support import Array
from ..columns import Column, from_numpy, to_text
from ..rows.hashing import scramble
from .transactions import named
from .variables import WANTED, RowSpan, Variable

TABLES = ("joined", "rows", "labels", "chargebacks")

_START, _DAY = np.datetime64("2024-01-01", "ms").astype(np.int64), 86_400_000
_ROWS_A_DAY = 4000
_BURST_ROWS, _ROWS_BETWEEN_BURSTS, _SHARE_OF_A_BURST = 40, 1000, 0.125
_COMPROMISED_DAYS, _COMPROMISED, _FRAUD_IF_COMPROMISED = 14, 0.006, 0.8


def uniform_by_key(seed: int, salt: int, keys: Array) -> Array:
    """The same number from 0 to 1 for each key, whichever span of rows asks."""
    [offset] = scramble(np.array([(16 * seed + salt) % 2**64], np.uint64))
    return scramble(keys.astype(np.uint64) + offset) / 2.0**64


def _as_times(milliseconds: Array) -> Column:
    return to_text(from_numpy(milliseconds.astype(np.int64)).cast(pa.timestamp("ms")))


def payments(span: RowSpan, cards: int, terminals: int, table: str) -> list[Variable]:
    random, rows, seed, n = span.random, span.rows, span.seed, span.rows.size
    days = (rows + random.random(n)) / _ROWS_A_DAY
    days += 0.12 * np.sin(2 * np.pi * days)  # Payments are sparse at night.
    card, terminal = random.integers(cards, size=n), (terminals * random.random(n) ** 2).astype(int)
    amount = np.exp(2.5 + 1.5 * uniform_by_key(seed, 0, card) + 0.6 * random.normal(size=n))
    is_online = random.random(n) < 0.3

    bursts, places = np.divmod(rows, _ROWS_BETWEEN_BURSTS)
    places -= (uniform_by_key(seed, 1, bursts) * (_ROWS_BETWEEN_BURSTS - _BURST_ROWS)).astype(int)
    is_stolen = (places >= 0) & (places < _BURST_ROWS) & (random.random(n) < _SHARE_OF_A_BURST)
    card = np.where(is_stolen, uniform_by_key(seed, 2, bursts) * cards, card).astype(np.int64)
    amount *= np.where(is_stolen, random.uniform(2, 10, n), 1)
    is_online |= is_stolen & (random.random(n) < 0.8)

    periods = (days / _COMPROMISED_DAYS + uniform_by_key(seed, 3, terminal)).astype(np.int64)
    is_compromised = uniform_by_key(seed, 4, terminal + (periods << 32)) < _COMPROMISED
    is_fraud = is_stolen | (is_compromised & (random.random(n) < _FRAUD_IF_COMPROMISED))

    times = _START + np.floor(_DAY * days)
    delays = np.floor(_DAY * np.where(is_fraud, random.uniform(1, 7, n), 7))
    key = Variable("id", named("p", rows + (seed << 32) % 2**48, 18))
    own = [
        Variable("time", _as_times(times)),
        Variable("card", named("c", card, 10)),
        Variable("terminal", named("t", terminal, 8)),
        Variable("channel", is_online, ("shop", "online")),
        Variable("amount", amount.round(2)),
    ]
    labels = [
        Variable("labelled_at", _as_times(times + delays)),
        Variable("fraud", is_fraud, ("no", "yes")),
    ]
    by_table = own + labels, own, labels, [*labels, Variable(WANTED, is_fraud)]
    return [key, *by_table[TABLES.index(table)]]
