"""Batches put aside in a file, to be read back later."""

import contextlib
import struct
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import msgpack
import numpy as np
import pyarrow as pa

from ...errors import RunError, explain
from ...support import Array, require, within
from ..values import loaded_label, stored_label
from .limits import MAX_TARGET, MAX_TOKENS
from .parsed import ParsedBatch, are_numbers
from .tokens import Tokens

_LENGTH = struct.Struct("<Q")
# Checkpoints hold this format. Numeric labels have these classes, codes of 0, and a place of their
# own after the weights.
_CLASSES_OF_NUMBERS = [""]


@contextlib.contextmanager
def writing_temporarily(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write {what} to a temporary file in {tempfile.gettempdir()}: {explain(error)} "
            "(TMPDIR names the folder)"
        ) from None


def packed_columns(columns: Mapping[str, pa.Array]) -> bytes:
    """Arrow columns of one length, in Arrow's stream format."""
    if not columns:
        return b""
    batch = pa.RecordBatch.from_arrays([*columns.values()], [*columns])
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def unpacked_columns(data: bytes) -> dict[str, pa.Array]:
    """Raise ValueError if they are unsound."""
    if not data:
        return {}
    try:
        [batch] = pa.ipc.open_stream(data)
        batch.validate(full=True)
    except (pa.ArrowException, OSError):
        raise ValueError("something is wrong with some rows' cells") from None
    return dict(zip(batch.schema.names, batch.columns, strict=True))


class Spool:
    """Batches on disk. By default the file has no name, so even a kill leaves nothing behind."""

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self.file = file or tempfile.TemporaryFile()  # noqa: SIM115

    def write(self, parsed: ParsedBatch) -> None:
        codes, classes, numbers = parsed.labels, parsed.classes, []
        if are_numbers(codes):
            codes, classes, numbers = np.zeros(len(parsed), np.int32), _CLASSES_OF_NUMBERS, [codes]
        arrays = [parsed.values, codes, *([] if parsed.weights is None else [parsed.weights])]
        names = [parsed.names, parsed.categories, classes]
        labels = {name: stored_label(label) for name, label in parsed.raw_labels.items()}
        more: dict[str, Any] = {
            "labels": labels,
            "stamps": list(parsed.stamps),
            "kept": packed_columns(parsed.kept),
        }
        if parsed.cells:
            more["cells"] = packed_columns(parsed.cells)
        if parsed.history is not None:
            more["history"] = parsed.history.shape[1]
        sizes = len(parsed), len(arrays)
        head = msgpack.packb([*sizes, parsed.absent, *names, *parsed.tokens, more])
        arrays += numbers
        arrays += [array for each in parsed.tokens.values() for array in (each.counts, each.used)]
        arrays += parsed.stamps.values()
        arrays += [] if parsed.history is None else [parsed.history]
        with writing_temporarily("rows"):
            self.file.write(_LENGTH.pack(len(head)) + head)
            for array in arrays:
                self.file.write(np.ascontiguousarray(array).reshape(-1).data)
            self.file.flush()

    def batches(self, rewinds: bool = True) -> Iterator[ParsedBatch]:
        self.file.seek(0 if rewinds else self.file.tell())
        while length := self.file.read(_LENGTH.size):
            head = self.file.read(*_LENGTH.unpack(length))
            n, n_arrays, absent, names, categories, classes, *with_tokens = msgpack.unpackb(head)
            more = with_tokens.pop() if with_tokens and type(with_tokens[-1]) is dict else {}
            values, labels, weights = np.empty((len(names), n)), np.empty(n, np.int32), np.empty(n)
            for array in (values, labels, weights)[:n_arrays]:
                self.file.readinto(array.reshape(-1).data)  # type: ignore[attr-defined]
            found = weights if n_arrays == 3 else None
            if classes == _CLASSES_OF_NUMBERS:
                classes, labels = [], self._read_targets(n)
            tokens = {name: self._read_tokens(n) for name in with_tokens}
            rows = names, categories, values, classes, labels, found, absent
            yield ParsedBatch(
                *rows,
                kept=unpacked_columns(more.get("kept", b"")),
                cells=unpacked_columns(more.get("cells", b"")),
                raw_labels={name: loaded_label(*x) for name, x in more.get("labels", {}).items()},
                tokens=tokens,
                stamps={name: self._read_stamps(n) for name in more.get("stamps", [])},
                history=self._read_history(n, more["history"]) if "history" in more else None,
            )

    def _read_history(self, n_rows: int, n_features: int) -> Array:
        data = self.file.read(4 * n_rows * n_features)
        return np.frombuffer(data, np.float32).reshape(n_rows, n_features)

    def _read_stamps(self, n_rows: int) -> Array:
        stamps = np.frombuffer(self.file.read(8 * n_rows), np.int64).copy()
        require(stamps.size == n_rows, "some rows' times")
        return stamps

    def _read_targets(self, n_rows: int) -> Array:
        targets = np.frombuffer(self.file.read(8 * n_rows)).copy()
        require(targets.size == n_rows and not (np.abs(targets) > MAX_TARGET).any(), "some targets")
        return targets

    def _read_tokens(self, n_rows: int) -> Tokens:
        counts = np.frombuffer(self.file.read(8 * n_rows), np.int64)
        require(counts.size == n_rows and within(counts, 0, MAX_TOKENS), "some rows' tokens")
        hashes = np.frombuffer(self.file.read(8 * int(counts.sum())), np.uint64)
        require(hashes.size == counts.sum(), "some rows' tokens")
        return Tokens.of(counts, hashes)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # What a full disk has refused is of no use now.
            self.file.close()
