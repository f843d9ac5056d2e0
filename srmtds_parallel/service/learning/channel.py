"""A socket between the service and its own worker. It carries pickles, so no other may use it."""

import contextlib
import functools
import io
import pickle
import socket
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._compile.signatures import usual_dtype

_SIZE = struct.Struct("q")
_LEAST_APART = 2**15  # Bytes. Larger arrays are read straight into place, without Python's lock.


@functools.lru_cache(maxsize=1000)
def _dtype_of(data: bytes) -> np.dtype[Any]:
    return usual_dtype(pickle.loads(data))


class _Pickler(pickle.Pickler):
    def __init__(self, out: io.BytesIO, known: set[int], is_small: Callable[[Any], bool]) -> None:
        super().__init__(out, 5, buffer_callback=is_small)
        self._known = known

    def persistent_id(self, value: Any) -> int | None:
        return id(value) if id(value) in self._known else None

    def reducer_override(self, value: Any) -> Any:
        return (
            (_dtype_of, (pickle.dumps(value),)) if isinstance(value, np.dtype) else NotImplemented
        )


class Channel:
    """One thread may send while another receives."""

    def __init__(self, own: socket.socket) -> None:
        self._socket = own
        self._sent, self._received = dict[int, Any](), dict[int, Any]()

    def send(self, message: Any, lasting: Sequence[Any] = ()) -> None:
        """`lasting` objects never change. Those of the last such message are not sent again."""
        apart, out = list[memoryview](), io.BytesIO()
        kept = {id(each): each for each in lasting}
        known = kept.keys() & self._sent.keys()

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes >= _LEAST_APART:
                apart.append(raw)
            return raw.nbytes < _LEAST_APART

        _Pickler(out, known, is_small).dump((message, kept))
        self._sent = kept or self._sent
        sizes = [1 + len(apart), out.tell(), *(each.nbytes for each in apart)]
        self._socket.sendall(b"".join([*map(_SIZE.pack, sizes), out.getbuffer()]))
        for piece in apart:
            self._socket.sendall(piece)

    def receive(self) -> Any:
        """Raises EOFError or OSError once the other side has gone."""
        [n_pieces] = _SIZE.unpack(self._read(_SIZE.size))
        sizes = _SIZE.iter_unpack(self._read(n_pieces * _SIZE.size))
        first, *apart = (self._read(size) for [size] in sizes)
        received = self._received

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: int) -> Any:
                return received[key]

        message, kept = Unpickler(io.BytesIO(first), buffers=apart).load()
        self._received = kept or received
        return message

    def _read(self, n_bytes: int) -> memoryview:
        view, at = np.empty(n_bytes, np.uint8).data, 0
        while at < n_bytes:
            if not (n_read := self._socket.recv_into(view[at:], 0, socket.MSG_WAITALL)):
                raise EOFError
            at += n_read
        return view

    def shut(self) -> None:
        """End the waits of both sides."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
