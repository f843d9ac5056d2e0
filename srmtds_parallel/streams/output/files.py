"""Opening a file that we write as we go, and saying why it could not be written."""

import contextlib
import lzma
import os
import sys
from collections.abc import Iterator
from typing import Any, cast

import pyarrow as pa

from ...errors import InputError, OutputClosedError, RunError, explain


def is_standard_output(file: Any) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return os.path.sameopenfile(file.fileno(), 1)
    return False


class OutputFile:
    """Binary and unbuffered, so that a failure shows at once. `-` is standard output."""

    def __init__(self, path: str) -> None:
        self.name, self.closed = path, False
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
def open_output(path: str, compression: str | None) -> Iterator[Any]:
    with contextlib.closing(OutputFile(path)) as file:
        if compression == "xz":
            with lzma.LZMAFile(cast(Any, file), "w") as packed:
                yield packed
        elif compression:
            with pa.CompressedOutputStream(pa.PythonFile(file, "w"), compression) as packed:
                yield packed
        else:
            yield file
