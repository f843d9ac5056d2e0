"""ARFF, dense and sparse, as Weka, MOA and OpenML write it.

Rows are rewritten as plain comma-separated records, and then parsed like any others. No step adds
or removes a line, so that messages name the right one.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...support import quoted
from ..columns import IGNORED, NOMINAL, NUMERIC, Plan, RawBatch, unique_names
from ..columns.arrays import Column, compute, is_text, to_text
from ..columns.time_spellings import DAY_FIRST, MONTH_FIRST, YEAR_FIRST
from ..rows.limits import check_width
from . import arff_rows
from .context import EmptyInputError, ParseJob, ReadContext
from .dialect import Dialect
from .records import RecordParser, chunk_bytes
from .text import Chunk, Text

_STRING = arff_rows.STRING
_ATTRIBUTE = re.compile(rf"@attribute\s+({_STRING}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUES = re.compile(rf"\{{(?=(?P<all>(?:{_STRING}|[^}}])*))\s*(?P<first>{_STRING}|[^,}}]*)")
_KINDS = {
    "numeric": NUMERIC,
    "real": NUMERIC,
    "integer": NUMERIC,
    "string": NOMINAL,
    "date": IGNORED,
}
_DATE_ORDERS = {"d": DAY_FIRST, "M": MONTH_FIRST, "y": YEAR_FIRST}  # By a pattern's first part.


class _Attribute(NamedTuple):
    name: str
    kind: str
    default: bytes  # Its value in a sparse row that leaves it out.
    pattern: re.Pattern[bytes] | frozenset[bytes]  # Its values.
    has_percent: bool = False  # In a value without quotes, where Weka would see a comment.
    date_order: str | None = None


class _Table(NamedTuple):
    header: list[str]  # Its lines.
    parser: RecordParser
    rewriter: arff_rows.Rewriter
    date_orders: dict[str, str]


def read_arff(text: Text, context: ReadContext) -> Iterator[ParseJob]:
    table = context.previous.get("arff")
    if table is None or text.live or text.peek(len(table.header)) != table.header:
        table = context.previous["arff"] = _read_table(text, context)
    text.skip(len(table.header))
    width = len(table.parser.names)
    for chunk in text.chunks(chunk_bytes(width)):
        for part in chunk.limited_to(width) if b"{" in chunk.data else [chunk]:
            yield functools.partial(_parse, table, part)


def _read_table(text: Text, context: ReadContext) -> _Table:
    header, attributes = _read_header(text, context)
    check_width(text.name, len(attributes))
    names = unique_names(text.name, [attribute.name for attribute in attributes], context.notices)
    kinds = {name: attribute.kind for name, attribute in zip(names, attributes, strict=True)}
    defaults = [attribute.default for attribute in attributes]
    has_percent = any(attribute.has_percent for attribute in attributes)
    parser = RecordParser(Dialect(",", "'", "\\"), names, context, kinds)
    return _Table(
        header,
        parser,
        arff_rows.Rewriter(defaults, [each.pattern for each in attributes], has_percent),
        {name: a.date_order for name, a in zip(names, attributes, strict=True) if a.date_order},
    )


def _read_header(text: Text, context: ReadContext) -> tuple[list[str], list[_Attribute]]:
    attributes: list[_Attribute] = []
    n_read = 0
    while len(lines := text.peek(n_read + 1, or_more=True)) > n_read:
        for number, line in enumerate(map(str.strip, lines[n_read:]), n_read + 1):
            where = f"{text.name}, line {number}"
            if line.lower().startswith("@data") and attributes:
                return lines[:number], attributes
            if match := _ATTRIBUTE.match(line):
                name = match[1]
                if name[0] in "'\"":
                    name = arff_rows.unescaped(name[1:-1])
                attributes.append(_attribute(name, match[2], where))
            elif line and not line.lower().startswith(("%", "@relation", "@input", "@output")):
                raise InputError(f"{where}: {quoted(line)} does not belong in an ARFF header")
        n_read = len(lines)
    if not n_read:
        raise EmptyInputError(f"{text.name} is empty")
    raise InputError(f"{text.name} has no @data line")


def _attribute(name: str, kind: str, where: str) -> _Attribute:
    if listed := _VALUES.match(kind):
        unquoted = re.sub(_STRING, "", listed["all"])
        default = listed["first"].strip()
        if "," not in unquoted and default[:1] not in "'\"":  # Blanks may part the values too.
            default = default.split()[0]
        values = arff_rows.declared_values(listed["all"])
        return _Attribute(name, NOMINAL, default.encode(), values, "%" in unquoted)
    word = re.split(r"[^a-z]", kind.lower())[0]
    if word not in _KINDS:
        raise InputError(f"{where}: attributes of type {quoted(kind)} are not supported")
    if _KINDS[word] == NUMERIC:
        return _Attribute(name, NUMERIC, b"0", arff_rows.NUMBER)
    letter = re.search("[dMy]", kind[len(word) :].partition("%")[0]) if word == "date" else None
    order = letter and _DATE_ORDERS[letter[0]]
    return _Attribute(name, _KINDS[word], b"?", arff_rows.ANYTHING, date_order=order)


def _parse(table: _Table, chunk: Chunk, plan: Plan | None) -> RawBatch:
    """Most files take the quick way. The other is for chunks that it finds fault with."""
    cells, weights = None, list[float]()
    with contextlib.suppress(pa.ArrowInvalid):
        data, weights = table.rewriter.quickly(chunk.data)
        cells = table.parser.parse(chunk._replace(data=data), plan)
    if cells is None or cells.faults or _has_joined_lines(data, cells.n_rows):
        data, weights = table.rewriter.line_by_line(chunk.data)
        cells = table.parser.parse(chunk._replace(data=data), plan)
    cells.date_orders = table.date_orders
    if weights:
        cells.weights = np.array(weights)
    if b"\\" in chunk.data and arff_rows.LINE_BREAK.encode() in data:
        cells.columns = list(map(_with_line_breaks, cells.columns))
    return cells


def _has_joined_lines(data: bytes, n_rows: int) -> bool:
    """Whether the parser has joined lines, as a stray quote makes it do."""
    if b"'" not in data:
        return False
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return bool(np.count_nonzero(np.diff(ends, prepend=-1) > 1) != n_rows)


def _with_line_breaks(column: Column) -> Column:
    if not is_text(column):
        return column
    return compute().replace_substring(to_text(column), arff_rows.LINE_BREAK, "\n")
