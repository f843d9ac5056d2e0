"""A JSON array of objects, rewritten piece by piece as one object on each line."""

from collections.abc import Iterator

import numpy as np

from ...errors import InputError
from ...support import Array
from ..rows.limits import MAX_LINE_BYTES
from .text import Chunk, Text, count_lines

_STEPS = np.zeros(256, np.int8)  # By byte: how it changes the depth.
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_IS_SIGN = _STEPS != 0
_IS_SIGN[list(b'",')] = True


def _ends_of_items(data: bytes) -> tuple[Array, int | None]:
    """The commas between items, and the array's closing bracket. `data` starts at an item."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    text = np.frombuffer(data, np.uint8)
    places = np.flatnonzero(_IS_SIGN[text])
    places = places[np.cumsum(text[places] == ord('"')) % 2 == 0]  # Outside strings.
    signs = text[places]
    depths = np.cumsum(_STEPS[signs], dtype=np.int64)
    end = int(places[(depths < 0).argmax()]) if (depths < 0).any() else None
    commas = places[(signs == ord(",")) & (depths == 0)]
    return commas if end is None else commas[commas < end], end


def items_as_lines(text: Text) -> Iterator[Chunk]:
    """`text` starts with the array. A chunk's lines count items."""
    data, number = text.take().lstrip().removeprefix(b"["), 1
    while True:
        commas, end = _ends_of_items(data)
        if end is not None or commas.size:
            stop = int(commas[-1]) if end is None else end
            lines = np.frombuffer(bytearray(data[: stop + 1].replace(b"\n", b" ")), np.uint8)
            lines[commas], lines[stop] = ord("\n"), ord("\n")
            chunk, data = Chunk(lines.tobytes(), number, text.name, "item"), data[stop + 1 :]
            number += count_lines(chunk.data)
            yield chunk
        if end is not None:
            break
        if len(data) > MAX_LINE_BYTES:
            raise InputError(f"{text.name}, item {number}: longer than {MAX_LINE_BYTES >> 20} MB")
        if not (more := text.take()):
            raise InputError(f"{text.name}, item {number}: the JSON array is cut short")
        data += more
    while not data.strip():
        if not (data := text.take()):
            return
    raise InputError(f"{text.name} goes on after its JSON array, which must hold all the rows")
