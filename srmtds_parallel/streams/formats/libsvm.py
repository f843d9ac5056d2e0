"""LIBSVM: a label, then `index:value` pairs. An index that is absent has the value 0."""

import functools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ...support import Array, quoted
from ..columns import NOMINAL, NUMERIC, RawBatch
from ..columns.arrays import Column, compute, from_numpy, truths, view
from ..rows.limits import check_width
from ..values import TRUE_MINUS
from .context import ParseJob, ReadContext
from .text import Chunk, Text

TARGET = "label"
_PAIR = r"(?i)^\d{1,15}:[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|nan)$"
_CELLS_PER_JOB = 2_000_000


def read_libsvm(text: Text, context: ReadContext) -> Iterator[ParseJob]:
    is_first = True
    for chunk in text.chunks():
        if not chunk.data.isascii():
            chunk = chunk._replace(data=chunk.data.replace(TRUE_MINUS.encode(), b"-"))
        if b"#" in chunk.data or b"qid:" in chunk.data:
            chunk = chunk._replace(data=re.sub(rb"#[^\n]*|qid:\d+", b"", chunk.data))
        if not chunk.data.isspace():
            rows = _SparseRows(chunk)
            if is_first and rows.indexes.size:
                is_first = False
                _warn_if_shifted(text.name, rows.indexes, context)
            size = max(1, _CELLS_PER_JOB // (rows.indexes.size + 1))
            for start in range(0, rows.n_rows, size):
                yield functools.partial(rows.cells, start, min(start + size, rows.n_rows))


def _warn_if_shifted(source: str, indexes: Array, context: ReadContext) -> None:
    """LIBSVM counts columns from 1 and scikit-learn from 0, and a file does not say which."""
    known = [int(name) for name in context.columns if re.fullmatch(r"[0-9]{1,15}", name)]
    if not known or (min(known) == 0) == (indexes[0] == 0):
        return
    # A short file may lack the index 0 by chance, but then it has none past the highest.
    if indexes[0] == 0 or indexes[-1] == max(known) + 1:
        here, there = (0, 1) if indexes[0] == 0 else (1, 0)
        context.warn_of_file(
            "shifted",
            f"{source} seems to count its indexes from {here}, and the training rows from {there}. "
            "If so, each value is taken for its neighbour's; write both the same way",
        )


def _words(data: bytes) -> Column:
    """A list of words for each line that has any."""
    pc, ends = compute(), np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    offsets = pa.py_buffer(np.append(0, ends).astype(np.int32))
    lines = pa.Array.from_buffers(pa.string(), ends.size, [None, offsets, pa.py_buffer(data)])
    lines = pc.ascii_trim_whitespace(lines)
    return pc.ascii_split_whitespace(lines.filter(pc.match_substring_regex(lines, ".")))


class _SparseRows:
    def __init__(self, chunk: Chunk) -> None:
        pc, lines = compute(), _words(chunk.data)
        self._locate, self.n_rows = chunk.locate, len(lines)
        words, starts = lines.flatten(), view(lines.offsets, np.int32)
        rows = np.repeat(np.arange(self.n_rows), np.diff(starts))
        is_pair = truths(pc.match_substring_regex(words, _PAIR))
        is_label = np.zeros(len(words), np.bool_)
        is_label[starts[:-1]] = True
        is_label &= ~truths(pc.match_substring_regex(words, "[:,]"))
        self._faults = {
            int(rows[at]): f"{quoted(words[int(at)].as_py())} is neither a label nor index:value"
            for at in np.flatnonzero(~is_pair & ~is_label)[::-1]
        }
        firsts = starts[:-1].copy()
        self._labels = words.take(from_numpy(firsts, is_label[firsts]))
        halves = pc.split_pattern(words.take(from_numpy(np.flatnonzero(is_pair))), ":").flatten()
        numbers = view(halves.cast(pa.float64()), np.float64)
        self.indexes, self._columns = np.unique(numbers[0::2].astype(np.int64), return_inverse=True)
        check_width(chunk.source, self.indexes.size + 1)
        self._rows, self._values = rows[is_pair], numbers[1::2]

    def cells(self, start: int, stop: int, _: object) -> RawBatch:
        pairs = slice(*np.searchsorted(self._rows, [start, stop]))
        dense = np.zeros((self.indexes.size, stop - start))
        dense[self._columns[pairs], self._rows[pairs] - start] = self._values[pairs]
        declared = {str(index): NUMERIC for index in self.indexes} | {TARGET: NOMINAL}
        return RawBatch(
            names=list(declared),
            columns=[*map(from_numpy, dense), self._labels[start:stop]],
            n_rows=stop - start,
            locate=lambda row: self._locate(start + row),
            faults={row - start: why for row, why in self._faults.items() if start <= row < stop},
            declared=declared,
            absent=0.0,
            keyed=True,
            default_target=TARGET,
        )
