"""A backlog: something for each of the rows that wait, in the parts that it came in.

Rows are numbered from 0 as they are put. Any may be taken, in any order. Beyond 32 MB the
newest parts go to files without a name, since the oldest are wanted first.
"""

import bisect
import io
import itertools
import tempfile
from collections.abc import Callable, Sequence
from typing import IO, Any, Generic, NamedTuple, TypeVar

import msgpack
import numpy as np

from ...streams.rows import ParsedBatch, joining
from ...streams.rows.spool import Spool, writing_temporarily
from ...support import Array

Part = TypeVar("Part")

_RESIDENT_BYTES, _FILE_BYTES, _PART_BYTES = 32 * 2**20, 64 * 2**20, 2**20
_BYTES_OF_A_PART = 2000  # Besides its arrays.


class Form(NamedTuple, Generic[Part]):
    """How parts of one type are measured, written and read."""

    n_bytes: Callable[[Part], int]
    write: Callable[[IO[bytes], Part], None]
    read: Callable[[IO[bytes]], Part]


class _Stored(NamedTuple):
    file: IO[bytes]
    offset: int


class Backlog(Generic[Part]):
    def __init__(
        self, cut: Callable[[Part, Any], Part], start: int, form: Form[Part] | None = None
    ) -> None:
        """`cut` takes a part's rows by a slice or indexes. Without a `form` none go to disk."""
        self._cut, self.end, self._form = cut, start, form
        self._starts, self._parts, self._sizes = list[int](), list[Part | _Stored](), list[int]()
        self._n_resident_bytes, self._files = 0, list[IO[bytes]]()

    @property
    def start(self) -> int:
        """It has no row before this one."""
        return self._starts[0] if self._starts else self.end

    def put(self, n_rows: int, part: Part) -> None:
        n_bytes = _BYTES_OF_A_PART + (self._form.n_bytes(part) if self._form else 0)
        if not n_rows:
            return
        if self._form is None or self._n_resident_bytes < _RESIDENT_BYTES:
            self._add(n_rows, part, n_bytes)
            return
        size = -(-n_rows // -(-n_bytes // _PART_BYTES))  # A part is read back whole.
        for start in range(0, n_rows, size):
            own = self._cut(part, slice(start, start + size))
            self._add(min(size, n_rows - start), self._stored(own, self._form), 0)

    def _add(self, n_rows: int, part: Part | _Stored, n_bytes: int) -> None:
        self._starts.append(self.end)
        self._parts.append(part)
        self._sizes.append(n_bytes)
        self.end += n_rows
        self._n_resident_bytes += n_bytes

    def _stored(self, part: Part, form: Form[Part]) -> _Stored:
        with writing_temporarily("the waiting rows"):
            if not self._files or self._files[-1].seek(0, io.SEEK_END) > _FILE_BYTES:
                self._files.append(tempfile.TemporaryFile())  # noqa: SIM115
            offset = (file := self._files[-1]).seek(0, io.SEEK_END)
            form.write(file, part)
            file.flush()
        return _Stored(file, offset)

    def _loaded(self, at: int) -> Part:
        if not isinstance(part := self._parts[at], _Stored):
            return part
        assert self._form is not None
        part.file.seek(part.offset)
        return self._form.read(part.file)

    def take(self, numbers: Array) -> tuple[list[tuple[int, Part]], Array | None]:
        """The rows as parts, each with its size; and each row's place there, if not its own."""
        if not numbers.size:
            return [], None
        order = None if (numbers[1:] > numbers[:-1]).all() else numbers.argsort()
        numbers, starts, parts = numbers if order is None else numbers[order], self._starts, []
        first, last = (bisect.bisect_right(starts, int(numbers[at])) - 1 for at in (0, -1))
        bounds = [*np.searchsorted(numbers, starts[first : last + 1]).tolist(), numbers.size]
        for at, (start, stop) in enumerate(itertools.pairwise(bounds), first):
            if start < stop:
                own = numbers[start:stop] - starts[at]
                is_run = own[-1] - own[0] + 1 == own.size
                rows = slice(int(own[0]), int(own[-1]) + 1) if is_run else own
                parts.append((own.size, self._cut(self._loaded(at), rows)))
        return parts, None if order is None else order.argsort()

    def drop_before(self, number: int) -> None:
        n = (
            len(self._starts)
            if number >= self.end
            else bisect.bisect_right(self._starts, number) - 1
        )
        if n <= 0:
            return
        self._n_resident_bytes -= sum(self._sizes[:n])
        was_stored = not all(self._sizes[:n])
        del self._starts[:n], self._parts[:n], self._sizes[:n]
        if was_stored:
            used = next((part.file for part in self._parts if isinstance(part, _Stored)), None)
            while self._files and self._files[0] is not used:
                self._files.pop(0).close()

    def close(self) -> None:
        self.drop_before(self.end)


def _n_bytes_of_rows(parsed: ParsedBatch) -> int:
    arrays = [parsed.values, *parsed.stamps.values(), *(x.used for x in parsed.tokens.values())]
    arrays += [] if parsed.history is None else [parsed.history]
    columns = [*parsed.kept.values(), *parsed.cells.values()]
    n_names = sum(map(len, filter(None, parsed.categories)))
    return sum(each.nbytes for each in [*arrays, *columns]) + 64 * n_names


def backlog_of_rows(start: int = 0) -> Backlog[ParsedBatch]:
    form = Form[ParsedBatch](
        _n_bytes_of_rows,
        lambda file, parsed: Spool(file).write(parsed),
        lambda file: next(Spool(file).batches(rewinds=False)),
    )
    return Backlog(ParsedBatch.__getitem__, start, form)


def rows_of(backlog: Backlog[ParsedBatch], numbers: Array) -> ParsedBatch:
    """At least one of a backlog's rows, as one batch."""
    parts, places = backlog.take(numbers)
    parsed = joining.joined([part for _, part in parts])
    return parsed if places is None else parsed[places]


Arrays = dict[Any, Array]  # Each has a line for each row. The keys are text, or tuples of numbers.


def _write_arrays(file: IO[bytes], arrays: Arrays) -> None:
    file.write(len(keys := msgpack.packb(list(arrays))).to_bytes(8) + keys)
    for array in arrays.values():
        np.save(file, array, allow_pickle=False)


def _read_arrays(file: IO[bytes]) -> Arrays:
    keys = msgpack.unpackb(file.read(int.from_bytes(file.read(8))), use_list=False)
    return {key: np.load(file) for key in keys}


def backlog_of_arrays(start: int = 0, may_use_disk: bool = True) -> Backlog[Arrays]:
    def cut(arrays: Arrays, rows: Any) -> Arrays:
        return {key: each[rows] for key, each in arrays.items()}

    form = Form[Arrays](
        lambda own: sum(x.nbytes for x in own.values()), _write_arrays, _read_arrays
    )
    return Backlog(cut, start, form if may_use_disk else None)


def arrays_of(backlog: Backlog[Arrays], numbers: Array, filler: float) -> Arrays:
    """Some of a backlog's rows. The `filler` stands where a part lacks an array, or is narrower."""
    parts, places = backlog.take(numbers)
    joined = {}
    for key in {key: None for _, part in parts for key in part}:
        own = [part[key] for _, part in parts if key in part]
        if len(own) == len(parts) and len({(x.shape[1:], x.dtype) for x in own}) == 1:
            whole = np.concatenate(own)
        else:
            shape: Sequence[int] = np.max([each.shape for each in own], axis=0)[1:]
            whole, start = np.full((numbers.size, *shape), filler, own[-1].dtype), 0
            for n_rows, part in parts:
                if (found := part.get(key)) is not None:
                    whole[slice(start, start + n_rows), *map(slice, found.shape[1:])] = found
                start += n_rows
        joined[key] = whole if places is None else whole.take(places, axis=0)
    return joined
