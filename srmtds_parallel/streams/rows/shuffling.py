"""Shuffling in bounded memory: an external sort by a hash of each row's number.

Sorted runs go to a file without a name. They are read back one range of hashes at a time.
"""

import contextlib
import os
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...support import Array
from ..values import Label
from .hashing import row_hashes
from .joining import in_codes
from .parsed import IDLE, Header, ParsedBatch, are_numbers
from .spool import Spool, writing_temporarily
from .tokens import Tokens

WINDOW = 20_000_000  # Rows. A longer stream is mixed in parts, so that the disk is bounded too.
_RUN_BYTES = 32 * 2**20
_N_BUCKETS = 2**12
_KEPT = "\0"  # Before the name of a kept column.
_HASH, _LABEL, _WEIGHT, _N_EXTRA = 0, 1, 2, 3  # A record is these, then the values.


class _Rows(NamedTuple):
    records: Array
    tokens: dict[str, Tokens]

    @property
    def n_bytes(self) -> int:
        return self.records.nbytes + sum(tokens.used.nbytes for tokens in self.tokens.values())


class _Section(NamedTuple):
    """An array in the file, bucket by bucket."""

    offsets: Array  # In bytes: where each bucket starts, and where the last ends.
    dtype: np.dtype[Any]


class _Run(NamedTuple):
    width: int
    records: _Section
    tokens: dict[str, tuple[_Section, _Section]]  # Their counts and their hashes.


class Shuffler:
    def __init__(self, seed: int) -> None:
        self._seed, self._position = ~seed & (2**62 - 1), 0  # Unrelated to the hold-out's hashes.
        self._places: dict[str, int] = {}
        self._names: list[str] = []
        self._categories: list[dict[str, int] | None] = []
        self._classes: dict[str, int] = {}
        self._raw_labels: dict[str, Label] = {}
        self._absent, self._weighted = np.nan, False
        self._label_dtype = IDLE.labels.dtype
        self._header: Header | None = None
        self._waiting: list[_Rows] = []
        self._runs: list[_Run] = []

    def shuffled(self, batches: Iterable[ParsedBatch]) -> Generator[ParsedBatch, None, None]:
        """Labelled rows in a new order, with empty batches while it takes them in."""
        with contextlib.closing(Spool()) as spool:
            self._file = spool.file
            for whole in batches:
                for parsed in whole.split_at_multiples(WINDOW, self._position):
                    kept = {_KEPT + name: _as_bytes(x) for name, x in parsed.kept.items()}
                    self._waiting.append(_Rows(self._records(parsed), parsed.tokens | kept))
                    self._position += len(parsed)
                    if sum(rows.n_bytes for rows in self._waiting) > _RUN_BYTES:
                        self._write_run()
                    if self._position % WINDOW == 0:
                        yield from self._read_back()
                yield IDLE
            yield from self._read_back()

    def _records(self, parsed: ParsedBatch) -> Array:
        """A batch's rows, in codes that hold for all batches."""
        self._absent, self._weighted = parsed.absent, self._weighted or parsed.weights is not None
        self._raw_labels = parsed.raw_labels | self._raw_labels
        self._header = parsed.header
        for name, categories in zip(parsed.names, parsed.categories, strict=True):
            if self._places.setdefault(name, len(self._names)) == len(self._names):
                self._names.append(name)
                self._categories.append(None if categories is None else {})
        records = np.full((len(parsed), _N_EXTRA + len(self._names)), parsed.absent)
        records[:, _HASH] = row_hashes(self._seed, self._position, len(parsed)).view(np.float64)
        labels, self._label_dtype = parsed.labels, parsed.labels.dtype
        own = labels if are_numbers(labels) else in_codes(labels, parsed.classes, self._classes)
        records[:, _LABEL] = own
        records[:, _WEIGHT] = 1 if parsed.weights is None else parsed.weights
        for name, names, values in zip(parsed.names, parsed.categories, parsed.values, strict=True):
            place = self._places[name]
            if names is not None and (codes := self._categories[place]) is not None:
                values = in_codes(values, names, codes)
            records[:, _N_EXTRA + place] = values
        return records

    def _sorted(self, parts: list[_Rows]) -> _Rows:
        n_rows, start = sum(len(part.records) for part in parts), 0
        records = np.full((n_rows, _N_EXTRA + len(self._names)), self._absent)
        for own, _ in parts:
            records[start : start + len(own), : own.shape[1]] = own
            start += len(own)
        order, tokens = np.argsort(records[:, _HASH].view(np.uint64)), {}
        for name in {name: None for part in parts for name in part.tokens}:
            each = [part.tokens.get(name) or Tokens.none(len(part.records)) for part in parts]
            tokens[name] = Tokens.joined(each).take(order)
        return _Rows(records[order], tokens)

    def _write_run(self) -> None:
        (records, tokens), self._waiting = self._sorted(self._waiting), []
        buckets = records[:, _HASH].view(np.uint64) // np.uint64(2**64 // _N_BUCKETS)
        starts = np.searchsorted(buckets, np.arange(_N_BUCKETS + 1, dtype=np.uint64))
        sections = {
            name: (self._write(own.counts, starts), self._write(own.hashes, own.starts[starts]))
            for name, own in tokens.items()
        }
        width = records.shape[1]
        self._runs.append(_Run(width, self._write(records, width * starts), sections))

    def _write(self, array: Array, starts: Array) -> _Section:
        offset = self._file.seek(0, os.SEEK_END)
        with writing_temporarily("the rows to shuffle"):
            self._file.write(array.tobytes())
            self._file.flush()
        return _Section(offset + array.itemsize * starts, array.dtype)

    def _read(self, run: _Run, low: int, high: int) -> _Rows:
        """The rows of some buckets."""

        def read(section: _Section) -> Array:
            self._file.seek(section.offsets[low])
            data = self._file.read(section.offsets[high] - section.offsets[low])
            return np.frombuffer(data, section.dtype)

        tokens = {name: Tokens.of(*map(read, sections)) for name, sections in run.tokens.items()}
        return _Rows(read(run.records).reshape(-1, run.width), tokens)

    def _read_back(self) -> Iterator[ParsedBatch]:
        self._write_run()
        step = max(1, _N_BUCKETS // (4 * len(self._runs)))
        for low in range(0, _N_BUCKETS, step):
            high = min(low + step, _N_BUCKETS)
            records, tokens = self._sorted([self._read(run, low, high) for run in self._runs])
            kept = {x[1:]: _as_texts(tokens.pop(x)) for x in list(tokens) if x.startswith(_KEPT)}
            yield ParsedBatch(
                names=list(self._names),
                categories=[None if codes is None else list(codes) for codes in self._categories],
                values=np.ascontiguousarray(records[:, _N_EXTRA:].T),
                classes=list(self._classes),
                labels=records[:, _LABEL].astype(self._label_dtype),
                weights=records[:, _WEIGHT].copy() if self._weighted else None,
                absent=self._absent,
                kept=kept,
                header=self._header,
                raw_labels=self._raw_labels,
                tokens=tokens,
            )
        self._runs = []
        self._file.truncate(0)


def _as_bytes(column: pa.Array) -> Tokens:
    """A kept column's text. It is mixed as tokens are, since its cells differ in length too."""
    texts = column.cast(pa.large_string()).fill_null("")
    _, starts, data = texts.buffers()
    own = np.frombuffer(starts, np.int64, len(texts) + 1, 8 * texts.offset)
    return Tokens(own, np.frombuffer(data or b"", np.uint8))


def _as_texts(tokens: Tokens) -> pa.Array:
    buffers = [None, *map(pa.py_buffer, (tokens.starts, tokens.hashes))]
    return pa.Array.from_buffers(pa.large_string(), tokens.counts.size, buffers).cast(pa.string())
