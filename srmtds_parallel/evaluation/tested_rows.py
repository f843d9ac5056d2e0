"""Every tested row's keys, label and vote, for --predictions.

They wait in a temporary file, because a classifier's table needs a column for each class, and the
last class may come with the last row. The file is a series of records, each of some rows' votes,
of their keys, or of labels that came after the votes.
"""

import contextlib
import itertools
import os
import struct
import tempfile
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import pyarrow as pa

from ..model.labels.records import let_go, new_records
from ..streams.columns import Column
from ..streams.output.tables import names_beside, open_table
from ..streams.rows import ParsedBatch, are_numbers, joining
from ..streams.rows.spool import packed_columns, unpacked_columns, writing_temporarily
from ..support import Array, record

# A record's rows, and the width of its votes; or one of these kinds, and then its size in bytes.
_SHAPE, _SIZE = struct.Struct("<QQ"), struct.Struct("<Q")
_VOTES, _KEYS, _LABELS = 0, 2**63, 2**63 + 1
_LATE_LABEL = record(row="i8", label="f8")

Columns = Callable[[Array, Array], list[Column]]  # Of some rows' votes and labels.


class Tested(Protocol):
    """What takes the tested rows. See `TestedRows`."""

    def add(self, votes: Array, labels: Array) -> None: ...

    def add_keys(self, parsed: ParsedBatch) -> None: ...

    def add_labels(self, ages: Array, labels: Array) -> None: ...

    def write(self, path: str, names: list[str], is_numeric: bool, columns: Columns) -> None: ...


class TestedRows:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self._n_rows: int | None = None

    def _write(self, *parts: bytes) -> None:
        with writing_temporarily("the predictions"):
            self.file.seek(0, os.SEEK_END)
            self.file.write(b"".join(parts))
            self.file.flush()

    @property
    def n_rows(self) -> int:
        """With those of a checkpoint, which is restored before any row is added."""
        if self._n_rows is None:
            self._n_rows = sum(n for n, _, _ in self._records(_VOTES))
        return self._n_rows

    def add(self, votes: Array, labels: Array) -> None:
        """A numeric target's labels are stored as the first column of the votes."""
        if labels.size:
            self._n_rows = self.n_rows + labels.size
            if are_numbers(labels):
                votes, labels = np.column_stack([labels, votes]), np.zeros(labels.size, np.int32)
            self._write(_SHAPE.pack(*votes.shape), labels.tobytes(), votes.tobytes())

    def add_keys(self, parsed: ParsedBatch) -> None:
        """Every row's kept columns come here, in the order of the votes, though sooner."""
        data = packed_columns(parsed.kept)
        self._write(_SHAPE.pack(len(parsed), _KEYS), _SIZE.pack(len(data)), data)

    def add_labels(self, ages: Array, labels: Array) -> None:
        """Label rows that were added without one. The last row that was added has the age 1."""
        late = np.empty(labels.size, _LATE_LABEL)
        late["row"], late["label"] = self.n_rows - ages, labels
        late = late[late["row"] >= 0]
        self._write(_SHAPE.pack(late.size, _LABELS), _SIZE.pack(late.nbytes), late.tobytes())

    def _records(self, kind: int) -> Iterator[tuple[int, int, bytes]]:
        """The rows, the width and the bytes of each record of a kind. Several may read at once."""
        offset = 0
        while self.file.seek(offset) >= 0 and (shape := self.file.read(_SHAPE.size)):
            n, width = _SHAPE.unpack(shape)
            is_votes = width < _KEYS
            size = n * (4 + 8 * width) if is_votes else _SIZE.unpack(self.file.read(_SIZE.size))[0]
            offset = self.file.tell() + size
            if kind == (_VOTES if is_votes else width):
                yield n, width, self.file.read(size)

    def _votes(self, is_numeric: bool) -> Iterator[tuple[Array, Array]]:
        late, start = new_records(self.n_rows, record(has_label="?", label="f8"), True), 0
        for _, _, data in self._records(_LABELS):
            given = np.frombuffer(data, _LATE_LABEL)
            late["has_label"][given["row"]], late["label"][given["row"]] = True, given["label"]
            let_go(late)
        for n, width, data in self._records(_VOTES):
            labels: Array = np.frombuffer(data, np.int32, n)
            votes = np.frombuffer(data[4 * n :]).reshape(n, width)
            own, start = late[start : start + n], start + n
            votes, labels = (votes[:, 1:], votes[:, 0]) if is_numeric else (votes, labels)
            yield votes, np.where(own["has_label"], own["label"], labels).astype(labels.dtype)
            let_go(late)

    def write(self, path: str, names: list[str], is_numeric: bool, columns: Columns) -> None:
        """Write the table: the keys, and then the task's own `columns` under these `names`."""
        kept, n_keyed = dict[str, None](), 0
        for n, _, data in self._records(_KEYS):
            kept, n_keyed = kept | dict.fromkeys(unpacked_columns(data)), n_keyed + n
        # Rows from a checkpoint may lack keys.
        records = itertools.chain([(max(self.n_rows - n_keyed, 0), 0, b"")], self._records(_KEYS))
        keys, n_keys = [pa.nulls(0) for _ in kept], 0
        with open_table(path, names_beside(path, list(kept), names)) as table:
            for votes, labels in self._votes(is_numeric):
                while kept and n_keys < labels.size:
                    n, _, data = next(records)
                    more, n_keys = unpacked_columns(data), n_keys + n
                    pairs = zip(keys, (more.get(name, pa.nulls(n)) for name in kept), strict=True)
                    keys = [joining.joined_cells(list(pair)) for pair in pairs]
                table.write([*(each[: labels.size] for each in keys), *columns(votes, labels)])
                keys, n_keys = [each[labels.size :] for each in keys], n_keys - labels.size

    def close(self) -> None:
        with contextlib.suppress(OSError):  # What a full disk has refused is of no use now.
            self.file.close()
