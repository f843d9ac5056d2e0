"""The categories of an attribute, or the classes, and which spellings stand for each.

A *sealed* name is a few hashes: of the name, of its meaning, and of the number that it is, if any.
Rows find it as they would find the name, which cannot be read from it.
"""

import copy
import decimal
import hashlib
from collections.abc import Collection

import numpy as np

from ...notices import Notices
from ...support import Array, quoted
from ...support.discretion import quoted_value
from ..values import FEW_CLASSES, as_number, loosely, meaning
from .parsed import first_rows

_SEAL = "\0"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def _digest_of_number(number: decimal.Decimal) -> str:
    sign, digits, exponent = number.as_tuple()
    kept = "".join(map(str, digits)).rstrip("0")
    return _digest(f"{sign} {kept} {int(exponent) + len(digits)}" if kept else "0")


def is_sealed(name: str) -> bool:
    return name.startswith(_SEAL) and name.count(_SEAL) == 3


def _sealed(name: str) -> str:
    of_number = "" if (number := as_number(name)) is None else _digest_of_number(number)
    return _SEAL.join(["", _digest(name), _digest(meaning(name)), of_number])


class Codes:
    """Names, numbered in order of arrival. A value keeps the first name that it came under."""

    def __init__(self, names: list[str] | None = None) -> None:
        self.names: list[str] = []
        self.numbers: dict[str, int] = {}
        self.spellings: dict[str, list[str]] = {}
        self._by_meaning: dict[str, int] = {}
        self._by_number: dict[decimal.Decimal | str, list[int]] = {}
        self._by_digest: dict[str, int] = {}  # Of sealed names.
        self.is_full, self._warned_of = False, set[str]()
        for name in names or []:
            self.add(name)

    def add(self, name: str) -> None:
        code = self.numbers[name] = len(self.names)
        self.names.append(name)
        if is_sealed(name):
            _, own, of_meaning, of_number = name.split(_SEAL)
            self._by_digest[own] = code
            self._by_meaning.setdefault(_SEAL + of_meaning, code)
            self._by_number.setdefault(of_number, []).append(code)
            return
        self.spellings.setdefault(loosely(name), []).append(name)
        self._by_meaning.setdefault(meaning(name), code)
        if (number := as_number(name)) is not None:
            self._by_number.setdefault(number, []).append(code)

    def find(self, name: str) -> int | None:
        code = self.numbers.get(name)
        if code is None and self._by_digest:
            code = self._by_digest.get(_digest(name))
            code = self._by_meaning.get(_SEAL + _digest(meaning(name))) if code is None else code
        return self._by_meaning.get(meaning(name)) if code is None else code

    def sealed_but(self, shown: Collection[str]) -> "Codes":
        """A `?` stays too, since it decides how cells are read."""
        stays = {"?", *shown, *filter(is_sealed, self.names)}
        return Codes([name if name in stays else _sealed(name) for name in self.names])

    def recognise(self, name: str) -> int | None:
        """A name's code in rows that are not learned, where `7` or `0.5` is `007` or `0.50`.

        A format with types has lost such spellings. Learning keeps them apart, as codes may differ
        by nothing else.
        """
        if (code := self.find(name)) is not None or (number := as_number(name)) is None:
            return code
        equal = self._by_number.get(number, [])
        if self._by_digest:
            equal = equal + self._by_number.get(_digest_of_number(number), [])
        return equal[0] if len(equal) == 1 else None

    def find_loosely(self, name: str) -> int | None:
        """The code of a name that a user typed, or of the only one that it resembles."""
        if (code := self.recognise(name)) is not None:
            return code
        alike = self.spellings.get(loosely(name), [])
        return self.numbers[alike[0]] if len(alike) == 1 else None

    def learn(
        self, names: list[str], codes: Array, most: int, column: str, notices: Notices
    ) -> bool:
        """Add the `names` that `codes` uses. False if they do not all fit."""
        new = [code for code, name in enumerate(names) if self.find(name) is None]
        for _, code in first_rows(codes, new, len(names)) if new else []:
            if self.find(names[code]) is None:
                if len(self.names) >= most:
                    return False
                self.add(names[code])
                self._warn_if_alike(names[code], column, notices)
        return True

    def code(self, name: str, most: int) -> float:
        """An unknown category gets the next free code, which no tree has seen."""
        if (code := self.recognise(name)) is not None:
            return code
        return len(self.names) if len(self.names) < most and name != "?" else np.nan

    def warn_of_unknown(self, names: list[str], column: str, notices: Notices) -> None:
        for name in filter(self.resembles_another, names):
            self._warn_if_alike(name, column, notices)

    def resembles_another(self, name: str) -> bool:
        """Whether it is unknown, and differs from a known name only by case or a final period."""
        return self.recognise(name) is None and loosely(name) in self.spellings

    def _warn_if_alike(self, name: str, column: str, notices: Notices) -> None:
        first = self.spellings.get(loosely(name), [name])[0]
        if first != name and name not in self._warned_of and len(self._warned_of) < 3:
            self._warned_of.add(name)
            both = f"both {quoted_value(first)} and {quoted_value(name)}"
            if len(self.names) > FEW_CLASSES:  # Then they may be people's.
                both = "values that differ only by case or a final period"
            notices.warn(f"column {quoted(column)} has {both}, which count as different values")

    def copy(self) -> "Codes":
        """Faster than adding each name again."""
        twin = copy.copy(self)
        twin.names, twin.numbers = self.names.copy(), self.numbers.copy()
        twin.spellings = {name: each.copy() for name, each in self.spellings.items()}
        twin._by_meaning = self._by_meaning.copy()
        twin._by_number = {number: each.copy() for number, each in self._by_number.items()}
        twin._by_digest = self._by_digest.copy()
        twin._warned_of = self._warned_of.copy()
        return twin
