"""When two spellings name the same column, and how messages show names."""

import difflib
import functools
import unicodedata
from collections.abc import Callable, Iterable

LONGEST_CACHED = 256  # Characters. A cache of longer texts could hold gigabytes.


def cached_if_short(function: Callable[[str], str]) -> Callable[[str], str]:
    cached = functools.lru_cache(maxsize=2**14)(function)

    @functools.wraps(function)
    def call(text: str) -> str:
        return cached(text) if len(text) <= LONGEST_CACHED else function(text)

    return call


def clean(text: str) -> str:
    """The text without outer spaces, with plain inner ones, and with accents composed."""
    return unicodedata.normalize("NFC", text.strip().replace("\u00a0", " "))


@cached_if_short
def key(name: str) -> str:
    """Equal for names that differ only by case, outer spaces or the encoding of accents."""
    return clean(name).casefold()


class KnownNames:
    """Columns' names, to match a table's against. An exact match wins; then case is ignored."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = dict.fromkeys(names)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def as_list(self) -> list[str]:
        return list(self._names)

    @functools.cached_property
    def _by_key(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for name in self._names:
            alike.setdefault(key(name), []).append(name)
        return alike

    def find(self, name: str) -> str | None:
        [found] = self.match([name])
        return found if found in self._names else None

    def match(self, given: list[str]) -> list[str]:
        """The known name for each of some different names, or else a new one. None stands twice."""
        inexact = [name for name in given if name not in self._names]
        if not inexact:
            return given
        taken, found = set(given), dict[str, str]()
        # A name that only needs cleaning has the first choice.
        for name in sorted(inexact, key=lambda name: clean(name) not in self._names):
            alike = [] if clean(name) not in self._names else [clean(name)]
            choices = [*alike, *self._by_key.get(key(name), []), clean(name) or name]
            found[name] = next((choice for choice in choices if choice not in taken), name)
            taken.add(found[name])
        return [found.get(name, name) for name in given]

    def learn(self, given: list[str]) -> list[str]:
        """Match, and know the new names from now on."""
        names = self.match(given)
        for name in names:
            if name not in self._names:
                self._by_key.setdefault(key(name), []).append(name)
                self._names[name] = None
        return names


def likeliest(name: str, known: Iterable[str]) -> str | None:
    """The known name that was probably meant."""
    by_key = {key(each): each for each in known}
    close = difflib.get_close_matches(key(name), by_key, 1)
    return by_key[close[0]] if close else None


def listing(names: list[str], most: int = 8) -> str:
    """Some names for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def quoted(text: str) -> str:
    """A long text loses its middle, since long names often differ only at the end."""
    return repr(text if len(text) <= 60 else f"{text[:30]}...{text[-27:]}")


def plural(n: int, noun: str) -> str:
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")
