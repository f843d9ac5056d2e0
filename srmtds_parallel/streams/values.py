"""What a single value is, whichever format or Python type it came in.

A category or a class has three forms:

    name     its text without accidents of spelling: `+1`, `1.0` and the float 1.0 are `1`
    meaning  equal for names of one value: `True`, `true` and `1`; a day, and its midnight
    label    a class as it was first given, type and all, if the input had types
"""

import ast
import contextlib
import decimal
import hashlib
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, cast

import numpy as np

from ..support import cached_if_short, clean

Label = bool | int | float | str | bytes

NOT_A_NUMBER = (
    *("?", "NA", "N/A", "NaN", "null", "None", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
# What people put where they have no number or time. Among categories each is a value.
PLACEHOLDERS = (
    *("-", "--", "---", "\u2013", "\u2014", ".", "..", "n.a.", "n.a", "nil"),
    *("unknown", "missing", "undefined", "not available", "tbd"),
)
TRUTHS = {"true": "1", "false": "0"}
TRUE_MINUS = "\u2212"

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?)?")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_BYTES = re.compile(r"""b('([ -&(-\[\]-~]|\\(x[0-9a-f]{2}|[nrt\\']))*'|"[ !#-\[\]-~]*")""")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(\.0+)?")
# One of pandas's bins: as pandas shows it, and as Arrow does.
_INTERVALS = (r"\((\S+), ?(\S+)\]", r"\[(\S+), ?(\S+)\)", r"\{'left': (\S+), 'right': (\S+)\}")
_LONG_FRACTION = re.compile(r"-?\d+\.\d{9,}(e-?\d+)?")
_LONGEST_NAME = 2**14
FEW_CLASSES = 20


class Notation(NamedTuple):
    """How text spells numbers and missing values."""

    missing: tuple[str, ...] | None = None  # None for the usual words.
    decimal: str | None = "."  # None allows both marks.
    is_decimal_sure: bool = False  # Then the other mark groups digits, even in `1,065`.
    keeps_question_mark: bool = False  # A `?` is a category like any other.
    # One column's own: the sign of its numbers (see `signs`), or the clock of its times (`zones`).
    convention: str = ""

    def with_convention(self, convention: str) -> "Notation":
        return self if convention == self.convention else self._replace(convention=convention)

    @property
    def missing_anywhere(self) -> tuple[str, ...]:
        return ("", "?") if self.missing is None else ("", *self.missing)


def is_placeholder(text: str, notation: Notation) -> bool:
    return notation.missing is None and text.strip().lower() in PLACEHOLDERS


@cached_if_short
def category(text: str) -> str:
    """The name for some text: `1.0` and `+1` are `1`, but `01` and `1.10` stay."""
    text = clean(text)
    if len(text) > _LONGEST_NAME:  # A model keeps its names, so they must be small.
        return f"{text[:200]}... {hashlib.sha256(as_text(text).encode()).hexdigest()}"
    if match := _WHOLE_NUMBER.fullmatch(text):
        if not match[1]:
            return text.removeprefix("+")
        if float(text).is_integer() and abs(float(text)) < 2**53:
            return str(int(float(text)))
    return text


def name_of(value: Any, notation: Notation) -> str:
    """The name of a value as a category or class; empty if it is missing."""
    if value is None or value != value:
        return ""
    name = category(as_text(value) if isinstance(value, bytes) else str(value))
    if name == "?" == value and notation.missing is None and notation.keeps_question_mark:
        return name
    return "" if name in notation.missing_anywhere else name


def as_text(value: Any) -> str:
    """Text that can be written as UTF-8."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="replace").decode()


@cached_if_short
def meaning(name: str) -> str:
    if _BYTES.fullmatch(name):  # As pandas writes bytes to CSV.
        name = as_text(ast.literal_eval(name))
    name = category(name.replace("\r\n", "\n").replace(TRUE_MINUS, "-"))
    if match := _MOMENT.fullmatch(name):
        return f"{match[1]} {match[2]}".removesuffix(" 00:00:00")
    for pattern in _INTERVALS if name[:1] in "([{" else ():
        if match := re.fullmatch(pattern, name):
            return f"({category(match[1])}, {category(match[2])}]"
    if _LONG_FRACTION.fullmatch(name) and abs(number := float(name)) < 1e38:
        narrow = np.float32(number)  # A float32's 0.1 has been widened to 0.10000000149011612.
        return str(narrow) if float(narrow) == number else name
    return TRUTHS.get(name.lower(), name)


def as_number(name: str) -> decimal.Decimal | None:
    """Exactly, so that long codes stay apart."""
    return decimal.Decimal(name) if _NUMBER.fullmatch(name) else None


def loosely(name: str) -> str:
    """Equal for names that differ only by case or a final period."""
    return name.casefold().removesuffix(".")


def label_of(value: Any) -> Label | None:
    """A value as a label; None for a type that a model does not store, such as a date."""
    if isinstance(value, str):
        return as_text(value)
    value = value.item() if hasattr(value, "item") else value
    kind = next((kind for kind in (bool, int, float, bytes) if isinstance(value, kind)), None)
    return None if kind is None else cast(Label, kind(value))  # An enum's member becomes plain.


def stored_label(label: Label) -> list[str]:
    """A label as its type and its text, since msgpack's own integers end at 64 bits."""
    return [type(label).__name__, label.hex() if isinstance(label, bytes) else str(label)]


def loaded_label(kind: str, text: str) -> Label:
    parsers: dict[str, Callable[[str], Label]] = {"int": int, "float": float, "str": str}
    return (parsers | {"bool": lambda text: text == "True", "bytes": bytes.fromhex})[kind](text)


def labels_for(names: list[str], given: dict[str, Label]) -> list[Label]:
    """Classes that came without types are integers if all of those look like it."""
    untyped: dict[str, Label] = {name: name for name in names if name not in given}
    with contextlib.suppress(ValueError):
        if all(str(int(name)) == name for name in untyped):
            untyped = {name: int(name) for name in untyped}
    return [given[name] if name in given else untyped[name] for name in names]


def looks_continuous(names: Collection[str]) -> bool:
    """Whether classes with these names are more likely a measurement."""
    if len(names) <= FEW_CLASSES:
        return False
    numbers = [n for name in names if (n := as_number(name.strip("%$€£¥ "))) is not None]
    return 2 * len(numbers) > len(names) and any(n != n.to_integral_value() for n in numbers)
