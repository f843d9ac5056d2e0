"""Reading a column as identifiers or as free text. A cell's value is a hash of it."""

import itertools
import re

import numpy as np
import pyarrow as pa

from ...support import Array
from ..rows import Tokens
from ..rows.words import END, hash_texts, tokenise
from ..values import Notation
from .arrays import Column, compute, from_numpy, from_texts, has_value, to_text, truths, view
from .numbers import MOST_EXACT

_BYTES_AT_ONCE = 2**20  # Tokenising takes about 30 bytes for each character.
_IN_POWERS = r"^\d(\.\d+)?[eE]\+1[1-9]$"  # As a spreadsheet or pandas writes a long identifier.


def read_identifiers(column: Column, notation: Notation) -> Array:
    """Whole numbers under 2**53 as float64, with NaN for missing."""
    return as_values(hash_texts(*_buffers(_cleaned(column, notation))))


def read_ids(column: Column, notation: Notation) -> Array:
    """The rows' keys as int64 hashes, with 0 for missing."""
    return hash_texts(*_buffers(_cleaned(column, notation))).view(np.int64)


def read_text(column: Column, notation: Notation) -> tuple[Array, Tokens]:
    """Each cell as an identifier, and its tokens."""
    texts, parts = _cleaned(column, notation), [Tokens.none(0)]
    offsets, every = _buffers(texts)
    hashes = hash_texts(offsets, every)
    ends = np.flatnonzero(np.diff(offsets // _BYTES_AT_ONCE)) + 1
    for start, stop in itertools.pairwise(sorted({0, *ends.tolist(), len(texts)})):
        rows = slice(start, stop)
        starts, data = _buffers(texts[rows])
        data = np.where(data == ord(END), np.uint8(ord(" ")), data)
        joined = np.insert(data, starts[1:], ord(END)).tobytes().decode()
        parts.append(tokenise(joined, hashes[rows]))
    return as_values(hashes), Tokens.joined(parts)


def may_be_rounded(text: str) -> bool:
    return "+" in text and bool(re.search(_IN_POWERS, text))


def are_rounded(column: Column) -> Array | None:
    """A mask of the cells whose last digits a float has lost, if there are any."""
    if pa.types.is_dictionary(column.type):
        if (of_values := are_rounded(column.dictionary)) is None:
            return None
        found = np.append(of_values, False)[view(column.indices.cast(pa.int32()), np.int32, -1)]
    elif pa.types.is_floating(column.type):
        sizes = np.abs(view(column.cast(pa.float64()), np.float64))
        most_exact = MOST_EXACT if column.type == pa.float64() else 2**24
        found = (sizes > most_exact) & (sizes <= 2.0**64)
    elif column.type == pa.string() and (_buffers(column)[1] == ord("+")).any():
        found = truths(compute().match_substring_regex(column, _IN_POWERS))
    else:
        return None
    return found if found.any() else None


def _spelled(column: Column) -> Column:
    """The cells as a text file would have them."""
    if pa.types.is_dictionary(column.type):
        return _spelled(column.dictionary).take(column.indices)
    if not pa.types.is_floating(column.type):
        return to_text(column)
    # Integers turn into floats beside a missing value, and Arrow spells large ones with an e.
    numbers = view(column.cast(pa.float64()), np.float64, np.nan)
    is_whole = (np.abs(numbers) < 2.0**63) & (numbers == np.floor(numbers))
    wholes = from_numpy(np.where(is_whole, numbers, 0).astype(np.int64), is_whole)
    others = column.take(from_numpy(np.arange(numbers.size), ~is_whole & ~np.isnan(numbers)))
    return compute().coalesce(to_text(wholes), to_text(others))


def _cleaned(column: Column, notation: Notation) -> Column:
    """The cells without outer spaces, in one encoding of accents and blanks; empty if missing."""
    pc, texts = compute(), _spelled(column)
    if _buffers(texts)[1].max(initial=0) > 127:
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFD"), "\u00a0", " ")
    texts = pc.utf8_trim_whitespace(texts)
    is_missing = truths(pc.is_in(texts, from_texts(notation.missing_anywhere)))
    if not is_missing.any() and not texts.null_count:
        return texts
    return texts.take(from_numpy(np.arange(len(texts)), has_value(texts) & ~is_missing))


def _buffers(texts: Column) -> tuple[Array, Array]:
    """Where each cell starts and the last ends, and the bytes."""
    if texts.null_count == len(texts):
        return np.zeros(len(texts) + 1, np.int64), np.zeros(0, np.uint8)
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset).astype(np.int64)
    return starts - starts[0], np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]].copy()


def as_values(hashes: Array) -> Array:
    return np.where(hashes == 0, np.nan, hashes >> np.uint64(11))


def as_value(own_hash: int) -> float:
    return float(own_hash >> 11) if own_hash else np.nan
