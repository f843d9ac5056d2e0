"""ARFF, dense and sparse, as Weka, MOA and OpenML write it.

Rows are rewritten as plain comma-separated records, and then parsed like any others.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._names import clean, quoted
from ...errors import InputError
from ..columns.cells import IGNORED, NOMINAL, NUMERIC, Cells, Notation
from ..columns.naming import unique_names
from ..columns.plan import Plan
from ..rows.limits import check_width
from .context import ParseJob, ReadContext
from .records import Dialect, RecordParser
from .text import CHUNK_BYTES, Chunk, Text

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_STRING}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_FIRST_VALUE = re.compile(rf"\{{\s*({_STRING}|[^,}}]*)")
_COMMENT = re.compile(rf"((?:{_STRING}))|(?<![^\s,}}'\"])%[^\n]*".encode())
_DOUBLE_QUOTED = re.compile(rb"""('(?:[^'\\\n]|\\.)*+')|"((?:[^"\\\n]|\\.)*+)\"""")
_ESCAPE_OR_QUOTE = re.compile(rb"(\\.)|'")
_PAIR = re.compile(rf"\s*(\d+)\s+((?:{_STRING})|[^,}}]*?)\s*[,}}]".encode())
_KINDS = {
    "numeric": NUMERIC,
    "real": NUMERIC,
    "integer": NUMERIC,
    "string": NOMINAL,
    "date": IGNORED,
}


class _Attribute(NamedTuple):
    name: str
    kind: str
    default: bytes  # Its value in a sparse row that leaves it out.


def read_arff(path: str, context: ReadContext) -> Iterator[ParseJob]:
    with contextlib.closing(Text(path, context)) as text:
        attributes = _read_header(text)
        check_width(text.name, len(attributes))
        names = unique_names(text.name, [attribute.name for attribute in attributes])
        kinds = {name: attribute.kind for name, attribute in zip(names, attributes, strict=True)}
        notation = Notation(context.settings.missing)
        parser = RecordParser(
            text.name, Dialect(",", "'", "\\"), names, notation, context.notices, kinds
        )
        defaults = [attribute.default for attribute in attributes]
        for chunk in text.chunks(max(CHUNK_BYTES, 8192 * len(names))):
            for part in chunk.limited_to(len(names)) if b"{" in chunk.data else [chunk]:
                yield functools.partial(_parse, parser, defaults, part)


def _read_header(text: Text) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    n_read = 0
    while len(lines := text.peek(n_read + 1, or_more=True)) > n_read:
        for number, line in enumerate(map(str.strip, lines[n_read:]), n_read + 1):
            where = f"{text.name}, line {number}"
            if line.lower().startswith("@data") and attributes:
                text.skip(number)
                return attributes
            if match := _ATTRIBUTE.match(line):
                attributes.append(_attribute(match[1], match[2], where))
            elif line and not line.lower().startswith(("%", "@relation", "@input", "@output")):
                raise InputError(f"{where}: {quoted(line)} does not belong in an ARFF header")
        n_read = len(lines)
    raise InputError(f"{text.name} " + ("has no @data line" if n_read else "is empty"))


def _attribute(name: str, kind: str, where: str) -> _Attribute:
    name = clean(re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name)
    if first := _FIRST_VALUE.match(kind):
        return _Attribute(name, NOMINAL, first[1].strip().encode())
    word = re.split(r"[^a-z]", kind.lower())[0]
    if word not in _KINDS:
        raise InputError(f"{where}: attributes of type {quoted(kind)} are not supported")
    return _Attribute(name, _KINDS[word], b"0" if _KINDS[word] == NUMERIC else b"?")


def _parse(parser: RecordParser, defaults: list[bytes], chunk: Chunk, plan: Plan | None) -> Cells:
    """No step adds or removes a line, so that messages name the right one."""
    data = chunk.data
    if b"%" in data:
        data = _COMMENT.sub(rb"\1", data)
    if b"{" in data:
        data = b"\n".join(_as_dense(line, defaults) for line in data.split(b"\n"))
    if b'"' in data:
        data = _DOUBLE_QUOTED.sub(_as_single_quoted, data)
    # MOA ends each row with a comma. Searching for two bytes is slow, so look before line ends.
    text = np.frombuffer(data, np.uint8)
    if np.isin(text[np.flatnonzero(text == ord("\n")) - 1], list(b", \t")).any():
        data = re.sub(rb"[ \t]+\n", b"\n", data) if b" " in data or b"\t" in data else data
        data = data.replace(b",\n", b"\n")
    return parser.parse(chunk._replace(data=data), plan)


def _as_single_quoted(match: re.Match[bytes]) -> bytes:
    return match[1] or b"'" + _ESCAPE_OR_QUOTE.sub(lambda m: m[1] or b"\\'", match[2]) + b"'"


def _as_dense(line: bytes, defaults: list[bytes]) -> bytes:
    """A sparse row in full. One that makes no sense is left to be reported as ragged."""
    sparse = line.strip()
    if not sparse.startswith(b"{"):
        return line
    row, at = defaults.copy(), 1
    while (pair := _PAIR.match(sparse, at)) and int(pair[1]) < len(row):
        row[int(pair[1])], at = pair[2], pair.end()
    is_whole = sparse.endswith(b"}") and sparse[at:].strip() in (b"", b"}")
    return b",".join(row) if is_whole else sparse.replace(b",", b";")
