"""Opening a file that we write as we go, and saying why it could not be written."""

import contextlib
import lzma
import os
import sys
from collections.abc import Iterator
from typing import Any, cast

import pyarrow as pa

from ...errors import InputError, OutputClosedError, RunError, explain
from ...support.drafts import draft_of


def is_standard_output(file: Any) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return os.path.sameopenfile(file.fileno(), 1)
    return False


class OutputFile:
    """Binary and unbuffered, so that a failure shows at once. `-` is standard output."""

    def __init__(self, path: str, name: str) -> None:
        self.name, self.closed = name, False
        self.failure: Exception | None = None
        if path == "-":
            sys.stdout.flush()
            self.name = "standard output"
        try:
            self._file = open(1 if path == "-" else path, "wb", 0, closefd=path != "-")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot write {self.name}: {explain(error)}") from None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        n_bytes = len(rest)
        try:
            while rest and not self.failure:  # After a failure, a format's last bytes are dropped.
                rest = rest[self._file.write(rest) or 0 :]
        except OSError as error:
            self.failure = failure_to_write(self._file, self.name, error)
            raise self.failure from None
        return n_bytes

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self.closed = True
        self._file.close()


def failure_to_write(file: Any, name: str, error: OSError) -> Exception:
    if isinstance(error, BrokenPipeError) and is_standard_output(file):
        return OutputClosedError()
    return RunError(f"cannot write {name}: {explain(error)}")


@contextlib.contextmanager
def _whole_or_not_at_all(path: str) -> Iterator[str]:
    is_ours = True  # Whether an OSError would be the draft's.
    try:
        with draft_of(path) as draft:
            is_ours = False
            yield draft
            is_ours = True
    except OSError as error:
        if not is_ours:
            raise
        kind = InputError if isinstance(error, BlockingIOError | PermissionError) else RunError
        raise kind(f"cannot write {path}: {explain(error)}") from None


@contextlib.contextmanager
def open_output(path: str, compression: str | None, streams: bool = False) -> Iterator[Any]:
    """A file is replaced only once it is whole, unless it `streams`."""
    draft = contextlib.nullcontext(path) if streams or path == "-" else _whole_or_not_at_all(path)
    with draft as name, contextlib.closing(OutputFile(name, path)) as file:
        if compression == "xz":
            with lzma.LZMAFile(cast(Any, file), "w") as packed:
                yield packed
        elif compression:
            with pa.CompressedOutputStream(pa.PythonFile(file, "w"), compression) as packed:
                yield packed
        else:
            yield file
