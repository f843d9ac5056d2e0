"""Telling a stray opening quote from one that starts a cell of several lines.

A stray quote would swallow the lines after it. Its line is rewritten as a row that a parser finds
ragged, so that it is one bad row, and reading goes on with the next line.
"""

import contextlib
import enum
from collections.abc import Iterator

import numpy as np

from ..rows.limits import MAX_LINE_BYTES
from .dialect import Dialect

_ENOUGH_LINES = 20  # To see whether the lines inside a quote look like rows.
_MARK = "\x01stray:"


class Wait(enum.Enum):
    """What is known of the text that is still to come."""

    MORE = enum.auto()
    TOO_LONG = enum.auto()  # A pipe has kept us waiting for a closing quote.
    END = enum.auto()


def as_stray(line: bytes, delimiter: str, width: int) -> bytes:
    """Read a line, which has no line end, as if its quotes were stray."""
    return (_MARK + line[:200].hex() + (delimiter + _MARK[0]) * width).encode()


def stray_line(row: str, delimiter: str) -> str | None:
    """The line that `as_stray` made a row of."""
    with contextlib.suppress(ValueError):
        if row.startswith(_MARK):
            digits = row.removeprefix(_MARK).partition(delimiter)[0]
            return bytes.fromhex(digits).decode(errors="ignore")
    return None


class RecordSplitter:
    def __init__(self, dialect: Dialect, width: int) -> None:
        self._dialect, self._width = dialect, width

    def whole_records(self, data: bytes, wait: Wait) -> tuple[bytes, int]:
        """The whole records that `data` starts with, and how much of it they were."""
        dialect, parts, at = self._dialect, [], 0
        if not dialect.may_span_lines(data) or self._has_only_simple_quotes(data):
            at = data.rfind(b"\n") + 1
            return data[:at], at
        ordinary = dialect.ordinary_records(self._width)
        while match := ordinary.match(data, at):
            parts.append(match[0])
            at = match.end()
            if (line_end := data.find(b"\n", at)) < 0:
                break
            record = dialect.record.match(data, at)
            if self._is_stray(data, at, record and record[0], wait):
                parts.append(as_stray(data[at:line_end], dialect.delimiter, self._width) + b"\n")
                at = line_end + 1
            elif record:
                parts.append(record[0])
                at = record.end()
            else:
                break
        return b"".join(parts), at

    def _has_only_simple_quotes(self, data: bytes) -> bool:
        """Whether each line's quotes pair up, with every opening one at the start of a cell.

        Most quoted files are so, and this is several times as fast as a pattern.
        """
        if self._dialect.escape:
            return False
        text = np.frombuffer(data, np.uint8, data.rfind(b"\n") + 1)
        quotes = np.flatnonzero(text == ord('"'))
        # The first byte's neighbour is the last, a line end.
        before_openers, delimiter = text[quotes[::2] - 1], ord(self._dialect.delimiter)
        if not np.isin(before_openers, [delimiter, ord("\n"), ord('"')]).all():
            return False
        return not (np.searchsorted(quotes, np.flatnonzero(text == ord("\n"))) % 2).any()

    def _is_stray(self, data: bytes, at: int, record: bytes | None, wait: Wait) -> bool:
        """Whether the quote that is open at the end of the line at `at` is stray."""
        if record is None and (wait is Wait.END or len(data) - at > MAX_LINE_BYTES):
            return True
        if record is None and wait is Wait.MORE:
            return False
        is_whole = record and self._dialect.well_formed_record.fullmatch(record)
        if record and is_whole and len(self._dialect.split(record[:-1].decode())) == self._width:
            return False  # Valid CSV is read as it stands, whatever its cells look like.
        first, *below = _lines(data, at, len(data) if record is None else at + len(record))
        like_rows = list(map(self._is_like_a_row, below or [first]))
        return 2 * sum(like_rows) > len(like_rows)

    def _is_like_a_row(self, line: bytes) -> bool:
        n_cells = line.count(self._dialect.delimiter.encode()) + 1
        return self._width == n_cells or self._width == len(self._dialect.split(line.decode()))


def _lines(data: bytes, start: int, stop: int) -> Iterator[bytes]:
    """A first line and up to enough more, less the blank ones."""
    n_lines = 0
    while n_lines <= _ENOUGH_LINES and (end := data.find(b"\n", start, stop)) >= 0:
        if data[start:end].strip() or not n_lines:
            n_lines += 1
            yield data[start:end]
        start = end + 1
