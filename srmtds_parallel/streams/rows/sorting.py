"""Sorting rows by their time in bounded memory. Rows of one time keep their order.

Sorted runs go to a temporary file in chunks. Those are read back in the order of their first rows,
and a row is let out once no chunk that is still on disk can have an earlier one.
"""

import contextlib
import dataclasses
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .joining import joined
from .parsed import EVENT_TIME, IDLE, ParsedBatch
from .spool import Spool

_RUN_CELLS, _CHUNKS_OF_A_RUN = 2**21, 64
_LEAST_CHUNK, _BATCH_ROWS = 2048, 2**15  # Rows.
_OTHER_CELLS = 8  # What a row's label, stamps and kept columns count for.
_NUMBER = "number"  # A stamp: the row's place in the input.


class _Chunk(NamedTuple):
    time: int  # Of its first row, like the next.
    number: int
    offset: int


def _sorted(parts: list[ParsedBatch]) -> ParsedBatch:
    rows = joined(parts)
    return rows[np.lexsort((rows.stamps[_NUMBER], rows.stamps[EVENT_TIME]))]


def _n_cells(parsed: ParsedBatch) -> int:
    n_tokens = sum(each.used.size for each in parsed.tokens.values())
    return parsed.values.size + _OTHER_CELLS * len(parsed) + n_tokens


def _write(spool: Spool, rows: ParsedBatch) -> Iterator[_Chunk]:
    size = max(-(-len(rows) // _CHUNKS_OF_A_RUN), _LEAST_CHUNK)
    for part in rows.split_at_multiples(size, 0):
        time, number = (int(part.stamps[name][0]) for name in (EVENT_TIME, _NUMBER))
        yield _Chunk(time, number, spool.file.tell())
        spool.write(part)


def _merged(spool: Spool, chunks: list[_Chunk]) -> Iterator[ParsedBatch]:
    """As many rows are read at a time as still wait, so each is sorted only a few times."""
    waiting, n_waiting, n_read = list[ParsedBatch](), 0, 0
    for chunk, following in zip(chunks, [*chunks[1:], None], strict=True):
        spool.file.seek(chunk.offset)
        waiting.append(next(spool.batches(rewinds=False)))
        if following and (n_read := n_read + len(waiting[-1])) < max(n_waiting, _BATCH_ROWS):
            continue
        n = len(rows := _sorted(waiting))
        if following:
            times, numbers = rows.stamps[EVENT_TIME], rows.stamps[_NUMBER]
            is_tied = (times == following.time) & (numbers < following.number)
            n = int(np.count_nonzero((times < following.time) | is_tied))
        waiting, n_waiting, n_read = [rows[n:]], len(rows) - n, 0
        yield from rows[:n].split_at_multiples(_BATCH_ROWS, 0)


def in_order_of_time(batches: Iterable[ParsedBatch]) -> Generator[ParsedBatch, None, None]:
    """Rows without bad ones, with empty batches while it takes them in."""
    with contextlib.closing(Spool()) as spool:
        chunks, run, n_rows, header = list[_Chunk](), list[ParsedBatch](), 0, None
        for parsed in batches:
            if n := len(parsed):
                stamps = parsed.stamps | {_NUMBER: np.arange(n_rows, n_rows := n_rows + n)}
                run.append(dataclasses.replace(parsed, stamps=stamps, bad=None, fault=None))
                header = parsed.header
            if sum(map(_n_cells, run)) >= _RUN_CELLS:
                chunks += _write(spool, _sorted(run))
                run = []
            yield IDLE
        chunks += _write(spool, _sorted(run)) if run else ()
        for rows in _merged(spool, sorted(chunks)) if chunks else ():
            stamps = {name: each for name, each in rows.stamps.items() if name != _NUMBER}
            yield dataclasses.replace(rows, stamps=stamps, header=header)
