"""Keeping users' values out of what others may read: pages, exports and a service's log."""

import re
from collections.abc import Iterable

from .names import quoted

HIDDEN_VALUE = "(not shown)"

_PERSONAL = re.compile(r"\S@\S|\d{3}[ .-]?\d{4}|\d[\d ().-]{7,}\d|\S{32}|(\S+\s+){6}")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# Names that follow the word "column", or else one quotation. An apostrophe starts none.
_QUOTATIONS = re.compile(rf"(columns? {_QUOTED}(?:, {_QUOTED})*)|(?<![^\s(]){_QUOTED}")
_EXAMPLE_NUMBERS = re.compile(r"(such as|most lately|the others:) -?\d(?:[\d.,e+-]*\d)?")


def looks_personal(text: str) -> bool:
    """Whether it is like an e-mail address, a phone or account number, a token or a sentence."""
    return bool(_PERSONAL.search(text))


def quoted_value(text: str) -> str:
    """A cell's value for a warning, which unlike an error need not show it."""
    return HIDDEN_VALUE if looks_personal(text) else quoted(text)


def without_values(message: str, names: Iterable[str]) -> str:
    """A message that quotes only columns, and these `names`."""
    allowed, message = set(map(quoted, names)), _EXAMPLE_NUMBERS.sub(rf"\1 {HIDDEN_VALUE}", message)
    return _QUOTATIONS.sub(lambda x: x[0] if x[1] or x[0] in allowed else HIDDEN_VALUE, message)
