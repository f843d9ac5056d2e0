"""When two spellings are the same name, category or label."""

import functools
import re
import unicodedata

_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?)?")


def clean(text: str) -> str:
    """Without outer spaces, with plain inner ones, and with accents composed."""
    return unicodedata.normalize("NFC", text.strip().replace("\u00a0", " "))


@functools.lru_cache(maxsize=2**14)
def key(name: str) -> str:
    """What identifies a column."""
    return clean(name).casefold()


@functools.lru_cache(maxsize=2**14)
def category(text: str) -> str:
    """A category or label in its one spelling: `1.0` and `+1` are `1`, but `01` stays."""
    text = clean(text)
    if match := _WHOLE_NUMBER.fullmatch(text):
        if not match[1]:
            return text.removeprefix("+")
        if float(text).is_integer() and abs(float(text)) < 2**53:
            return str(int(float(text)))
    return text


def loosely(text: str) -> str:
    """Equal for categories that differ only by case or a final period."""
    return text.casefold().removesuffix(".")


def listing(names: list[str], most: int = 8) -> str:
    """Some names for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def plural(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")
