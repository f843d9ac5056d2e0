"""Every tested row's label and vote, for --predictions.

They wait in a temporary file, because a classifier's table needs a column for each class, and the
last class may come with the last row.
"""

import contextlib
import struct
import tempfile
from collections.abc import Iterator

import numpy as np

from ..streams.rows.spool import writing_temporarily
from ..support import Array

_SHAPE = struct.Struct("<QQ")


class TestedRows:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, votes: Array, labels: Array) -> None:
        if labels.size:
            with writing_temporarily("the predictions"):
                self.file.write(_SHAPE.pack(*votes.shape) + labels.tobytes() + votes.tobytes())
                self.file.flush()

    def parts(self) -> Iterator[tuple[Array, Array]]:
        """What was added. A classifier's votes have the classes that were known at the time."""
        self.file.seek(0)
        while shape := self.file.read(_SHAPE.size):
            n, width = _SHAPE.unpack(shape)
            labels = np.frombuffer(self.file.read(4 * n), np.int32)
            yield np.frombuffer(self.file.read(8 * n * width)).reshape(n, width), labels

    def close(self) -> None:
        with contextlib.suppress(OSError):  # What a full disk has refused is of no use now.
            self.file.close()
