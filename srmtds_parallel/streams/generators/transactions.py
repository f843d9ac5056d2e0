"""Card payments as an application logs them, a few of them fraud.

The class is drawn first. Given that, the hour, the merchant, the amount and each word are
independent, so a logistic regression on them is a strong baseline.
"""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...support import Array
from ..columns import Column, compute, from_numpy, from_texts, to_text
from ..rows.hashing import scramble
from .variables import RowSpan, Variable

_START, _ROWS_A_DAY = np.datetime64("2024-01-01", "s").astype(np.int64), 2000
_N_USERS, _N_WORDS, _WORDS_IN_A_ROW = 20_000, 3000, 5
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
# Fraud takes these shares of its hours, merchants and words from the risky ones.
_RISKY_HOURS, _RISKY_MERCHANTS, _RISKY_WORDS = 0.4, 0.4, 0.12


class _Risks(NamedTuple):
    first_hour: int  # Of four.
    merchants: Array
    words: Array


@functools.lru_cache(maxsize=8)
def _risks(seed: int, concept: int, n_merchants: int) -> _Risks:
    random = np.random.default_rng([seed, concept, 7])
    merchants = random.choice(n_merchants, max(1, n_merchants // 200), replace=False)
    return _Risks((1 + 7 * concept) % 24, merchants, random.choice(_N_WORDS, 30, replace=False))


@functools.cache
def _vocabulary() -> Column:
    digits = np.unravel_index(np.arange(_N_WORDS) * 113 + 71, [len(_SYLLABLES)] * 3)
    words = zip(*digits, strict=True)
    return from_texts(["".join(_SYLLABLES[at] for at in word) for word in words])


def _popular(random: np.random.Generator, n_values: int, shape: tuple[int, ...]) -> Array:
    """A few values are common, and most are rare."""
    return (n_values * random.random(shape) ** 3).astype(np.int64)


def _joined(separator: str, *parts: Column | str) -> Column:
    texts = (from_texts([x])[0] if isinstance(x, str) else x for x in (*parts, separator))
    return compute().binary_join_element_wise(*texts)


def named(letter: str, numbers: Array, n_digits: int) -> Column:
    """Names for numbers, which say nothing of those numbers."""
    scrambled = scramble(numbers.astype(np.uint64) + np.uint64(ord(letter) << 48))
    return _joined("", letter, to_text(from_numpy(scrambled % np.uint64(10**n_digits))))


def transactions(span: RowSpan, merchants: int, fraud: float) -> list[Variable]:
    """Days follow in order. Each concept has its own risky hours, merchants and words."""
    random, n = span.random, span.rows.size
    is_fraud, hours = random.random(n) < fraud, random.normal(14, 5, n)
    shops = _popular(random, merchants, (n,))
    words = _popular(random, _N_WORDS, (_WORDS_IN_A_ROW, n))
    for concept in np.unique(span.concepts[is_fraud]).tolist():
        risks, own = _risks(span.seed, concept, merchants), is_fraud & (span.concepts == concept)
        for values, share, risky in (
            (hours, _RISKY_HOURS, risks.first_hour + 4 * random.random(n)),
            (shops, _RISKY_MERCHANTS, random.choice(risks.merchants, n)),
            (words, _RISKY_WORDS, random.choice(risks.words, words.shape)),
        ):
            np.copyto(values, risky, where=own & (random.random(values.shape) < share))
    seconds = _START + 86400 * (span.rows // _ROWS_A_DAY) + (hours % 24 * 3600).astype(np.int64)
    descriptions = _joined(" ", *(_vocabulary().take(from_numpy(each)) for each in words))
    return [
        Variable("id", named("t", span.rows + (span.seed << 32) % 2**48, 18)),
        Variable("time", to_text(from_numpy(seconds).cast(pa.timestamp("s")))),
        Variable("user", named("u", _popular(random, _N_USERS, (n,)), 10)),
        Variable("merchant", named("m", shops, 12)),
        Variable("amount", random.lognormal(3 + 0.3 * is_fraud, 1).round(2)),
        Variable("description", descriptions),
        Variable("fraud", is_fraud, ("no", "yes")),
    ]
