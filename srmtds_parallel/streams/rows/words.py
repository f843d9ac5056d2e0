"""From texts to hashes and tokens. They depend only on the characters, so models can be moved.

A text's tokens are its distinct words and signs, after Unicode's compatibility and case folding.
A long number also gives its length, and a word such as `shop123` its first letters. Scripts without
spaces give character n-grams instead of words.
"""

import hashlib
import re
import unicodedata

import numpy as np

from ..._compile import inline, kernel
from ...support import Array
from ..values import meaning
from .hashing import scramble
from .limits import MAX_TOKENS
from .tokens import Tokens

END = "\0"  # Follows each text.
WORDS_OF_A_SENTENCE = 4  # At least, for a cell to count as text.

# What a character is to the tokeniser. An ideograph says more than a letter, so its n-grams are
# shorter.
_UNKNOWN, _END, _BLANK, _SIGN, _DIGIT, _LETTER, _IDEOGRAPH, _UNSPACED_LETTER, _UNSEEN = range(9)
_IDEOGRAPHS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "YI ", "BOPOMOFO")
_UNSPACED_LETTERS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "JAVANESE", "BALINESE")
_CLASSES = np.zeros(0x110000, np.uint8)  # By code point. It is filled as characters turn up.

_SEPARATOR = re.compile(r"[\s|,;/*]")
_LONG_NUMBER, _LONG_PREFIX = 3, 3  # Digits; and letters before a digit.
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_PLUS, _MINUS, _POINT, _COMMA, _ZERO, _NINE = b"+-.,09"
_SEEN_SLOTS = 2 * MAX_TOKENS


def _class_of(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character == END:
        return _END
    if name.startswith("VARIATION") or (category == "Cf" and name != "ZERO WIDTH SPACE"):
        return _UNSEEN  # Soft hyphens, joiners and marks of direction.
    if name == "COMBINING DOT ABOVE":
        return _UNSEEN  # Case folding leaves one on the i of a Turkish capital.
    if category[0] in "LM":
        if name.startswith(_IDEOGRAPHS):
            return _IDEOGRAPH
        return _UNSPACED_LETTER if name.startswith(_UNSPACED_LETTERS) else _LETTER
    if category[0] == "N":
        return _DIGIT
    return _BLANK if category[0] == "Z" or category in ("Cc", "Cf") else _SIGN


def _classes_of(characters: Array) -> Array:
    classes: Array = _CLASSES[characters]
    if classes.all():
        return classes
    for code in np.unique(characters[classes == _UNKNOWN]).tolist():
        _CLASSES[code] = _class_of(chr(code))
    return _classes_of(characters)


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", errors="replace"), np.uint32)


def count_words(text: str) -> int:
    """Count words roughly. Blanks and the marks of a list, a path or a statement part them.

    An emoji is one, and so are three characters of a script without spaces.
    """
    n_parted = len([part for part in _SEPARATOR.split(text) if part])
    if text.isascii():
        return n_parted
    characters = _code_points(text)
    classes = _classes_of(characters[characters > 127])
    n_unspaced = np.isin(classes, (_IDEOGRAPH, _UNSPACED_LETTER)).sum()
    return max(n_parted, int((n_unspaced + 2) // 3 + (classes == _SIGN).sum()))


def hash_texts(starts: Array, data: Array) -> Array:
    """A uint64 for each whole text in some bytes, and 0 for an empty one."""
    hashes = np.zeros(starts.size - 1, np.uint64)
    _hash_cells(starts, data, hashes)
    return hashes


def tokenise(texts: str, wholes: Array) -> Tokens:
    """Each text ends with END. Its first token is its hash in `wholes`: 0 for a missing text."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", texts).casefold())
    characters = _code_points(folded)
    starts = np.zeros(wholes.size + 1, np.int64)
    hashes = np.empty(min(3 * characters.size, MAX_TOKENS * wholes.size), np.uint64)
    seen = np.full(_SEEN_SLOTS, -1, np.int64)
    _tokenise(characters, _classes_of(characters), wholes, seen, starts, hashes)
    return Tokens(starts, hashes[: starts[-1]].copy())


def tokens_of_categories(names: list[str], codes: Array) -> Tokens:
    """The tokens of rows with these codes, or NaN. Only a name of several words is split."""
    used, places = np.unique(np.fmin(codes, len(names)).astype(np.int64), return_inverse=True)
    values = [meaning(names[code]) if code < len(names) else "" for code in used.tolist()]
    values = [value.lstrip("0") if value.isdigit() else value for value in values]
    digests = (hashlib.blake2b(value.encode(), digest_size=8).digest() for value in values)
    wholes = np.frombuffer(b"".join(digests), "<u8") * (used < len(names))
    texts = (value.replace(END, " ") if count_words(value) > 1 else "" for value in values)
    return tokenise("".join(text + END for text in texts), wholes).take(places)


@inline
def _extended(bits: np.uint64, code: int) -> np.uint64:
    """One step of the FNV-1a hash (Fowler, Noll and Vo)."""
    return (np.uint64(bits) ^ np.uint64(code)) * _FNV_PRIME


@inline
def _add(token: np.uint64, first: int, n: int, seen: Array, hashes: Array) -> int:
    """Append a token, unless the row, which starts at `first`, has it. Returns the new count.

    `seen` is a hash table of places in `hashes`. Those of earlier rows count as empty.
    """
    if n - first == MAX_TOKENS:
        return n
    slot = np.int64((np.uint64(token) * _FNV_PRIME >> np.uint64(32)) % np.uint64(_SEEN_SLOTS))
    while seen[slot] >= first:
        if hashes[seen[slot]] == np.uint64(token):
            return n
        slot = (slot + 1) % _SEEN_SLOTS
    seen[slot], hashes[n] = n, token
    return n + 1


@kernel
def _tokenise(
    characters: Array, classes: Array, wholes: Array, seen: Array, starts: Array, hashes: Array
) -> None:
    at, n = 0, 0
    for row in range(wholes.size):
        first, kind = n, np.int64(_BLANK)
        word, n_characters, n_digits = _FNV_START, 0, 0
        last, last_two, n_in_run = _FNV_START, _FNV_START, 0
        if wholes[row]:
            n = _add(wholes[row], first, n, seen, hashes)
        while kind != _END:
            code, kind = characters[at], np.int64(classes[at])
            at += 1
            if kind == _UNSEEN:
                continue
            if kind == _DIGIT and n_digits == 0 and n_characters >= _LONG_PREFIX:
                n = _add(word, first, n, seen, hashes)
            if kind in (_DIGIT, _LETTER):
                word, n_in_run = _extended(word, code), 0
                n_characters, n_digits = n_characters + 1, n_digits + (kind == _DIGIT)
                continue
            if n_characters:
                n = _add(word, first, n, seen, hashes)
                if n_digits == n_characters >= _LONG_NUMBER:
                    n = _add(np.uint64(n_digits), first, n, seen, hashes)
                word, n_characters, n_digits = _FNV_START, 0, 0
            n_in_run = n_in_run + 1 if kind in (_IDEOGRAPH, _UNSPACED_LETTER) else 0
            one, two = _extended(_FNV_START, code), _extended(last, code)
            if kind in (_SIGN, _IDEOGRAPH):
                n = _add(one, first, n, seen, hashes)
            if n_in_run >= 2:
                n = _add(two, first, n, seen, hashes)
            if n_in_run >= 3 and kind == _UNSPACED_LETTER:
                n = _add(_extended(last_two, code), first, n, seen, hashes)
            last, last_two = one, two
        starts[row + 1] = n


@inline
def _plain_number(data: Array, start: int, stop: int) -> tuple[int, int]:
    """The part of a cell that counts. `+12`, `012`, `12.0` and `12,0` are `12`."""
    first = at = start + (data[start] in (_PLUS, _MINUS))
    while at < stop and _ZERO <= data[at] <= _NINE:
        at += 1
    end = at
    if at < stop and (data[at] == _POINT or (data[at] == _COMMA and at + 2 == stop)):
        at += 1
        while at < stop and data[at] == _ZERO:
            at += 1
    if at < stop or end == first:
        return start, stop
    while first < end - 1 and data[first] == _ZERO:
        first += 1
    return start if data[start] == _MINUS else first, end


_scrambled = inline(scramble)


@kernel
def _hash_cells(starts: Array, data: Array, hashes: Array) -> None:
    for row in range(hashes.size):
        if starts[row] < starts[row + 1]:
            start, stop = _plain_number(data, starts[row], starts[row + 1])
            bits = _FNV_START
            for at in range(start, stop):
                bits = _extended(bits, data[at])
            hashes[row] = _scrambled(bits)
