"""Control messages: msgpack over one duplex socket per worker. Its end tells of a death."""

import collections
import contextlib
import math
import socket
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

from .job import Array, WorkItem

Message = dict[str, Any]


def describe(arrays: Mapping[str, Array]) -> Message:
    """Arrays for a message. Those in the ring have their offset there in place of their bytes."""
    return {name: [array.dtype.str, array.shape, array.tobytes()] for name, array in arrays.items()}


def message_for(
    sequence: int, item: WorkItem, arrays: Message, outputs: list[Any] | None
) -> Message:
    return {
        "sequence": sequence,
        "mode": item.mode,
        "details": item.details,
        "arrays": arrays,
        "outputs": outputs,
    }


def array_at(description: list[Any], ring: Any) -> Array:
    dtype, shape, place = description
    buffer, offset = (ring, place) if isinstance(place, int) else (bytearray(place), 0)
    return np.frombuffer(buffer, dtype, math.prod(shape), offset).reshape(shape)


class Channel:
    """One end of a socket. On a non-blocking socket, what cannot be sent yet waits for `flush`."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.unsent: collections.deque[memoryview] = collections.deque()
        self._unpacker = msgpack.Unpacker(max_buffer_size=0)
        self._buffer = memoryview(bytearray(256 * 1024))

    def send(self, message: Message) -> None:
        self.unsent.append(memoryview(msgpack.packb(message)))
        self.flush()

    def flush(self) -> None:
        try:
            while self.unsent:
                self.unsent[0] = self.unsent[0][self.socket.send(self.unsent[0]) :]
                if not self.unsent[0]:
                    self.unsent.popleft()
        except BlockingIOError:
            pass
        except ConnectionError:  # `receive` reports it.
            self.unsent.clear()

    def receive(self) -> list[Message] | None:
        """The messages that one read completes, or None once the other side has gone."""
        with contextlib.suppress(ConnectionError):
            if n_bytes := self.socket.recv_into(self._buffer):
                self._unpacker.feed(self._buffer[:n_bytes])
                return list(self._unpacker)
        return None
