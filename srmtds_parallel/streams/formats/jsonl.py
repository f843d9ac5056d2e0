"""JSON Lines: one object on each line. A key that is absent is a missing value."""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.json

from ..._names import clean, key, quoted
from ..columns.cells import NOMINAL, Cells, Column
from ..columns.plan import Plan
from ..rows.limits import check_width
from .context import ParseJob, ReadContext
from .text import Chunk, Text


def read_jsonl(path: str, context: ReadContext) -> Iterator[ParseJob]:
    with contextlib.closing(Text(path, context)) as text:
        text.skip(context.settings.skip_lines or 0)
        for chunk in text.chunks():
            if not chunk.data.isspace():
                yield functools.partial(_parse, text.name, chunk)


def _parse(source: str, chunk: Chunk, plan: Plan | None) -> Cells:
    locate = functools.partial(chunk.locate, source)
    try:
        columns, n_rows = _parse_with_arrow(chunk.data, plan)
        faults: dict[int, str] = {}
    except ValueError:
        columns, n_rows, faults = _parse_line_by_line(source, chunk.data)
    check_width(source, len(columns))
    cells = Cells(list(columns), list(columns.values()), n_rows, locate, faults, keyed=True)
    if plan is None:  # Later keys may come and go, so the target is the last of the first row.
        first = _object(chunk.data.lstrip().partition(b"\n")[0])
        cells.default_target = clean(list(first)[-1]) if first else None
    return cells


def _parse_with_arrow(data: bytes, plan: Plan | None) -> tuple[dict[str, Column], int]:
    """Fast, but only for keys that keep one type and one spelling."""
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    table = pyarrow.json.read_json(pa.BufferReader(data), options)
    names = table.column_names
    if dates := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
        as_text = pyarrow.json.ParseOptions(pa.schema([(name, pa.string()) for name in dates]))
        table = pyarrow.json.read_json(pa.BufferReader(data), options, as_text)
    if len(set(map(key, names))) < len(names):
        raise ValueError("a key has several spellings")
    for field in table.schema:
        # Beside a fraction, a long code would have lost digits.
        if plan and field.type == pa.float64() and plan.kind_of(field.name) == NOMINAL:
            raise ValueError("categories must keep their spelling")
    return {clean(name): table[name].combine_chunks() for name in names}, table.num_rows


def _object(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _parse_line_by_line(source: str, data: bytes) -> tuple[dict[str, Column], int, dict[int, str]]:
    """Every value as text, to be judged like the cells of a CSV file."""
    lines = [line for line in data.split(b"\n") if line.strip()]
    names: dict[str, str] = {}
    texts: dict[str, list[str | None]] = {}
    faults = {}
    for row, line in enumerate(lines):
        if (values := _object(line)) is None:
            faults[row] = f"{quoted(line.decode())} is not one JSON object on one line"
        for spelling, value in (values or {}).items():
            name = names.setdefault(key(spelling), clean(spelling))
            if name not in texts:
                check_width(source, len(names))
                texts[name] = [None] * len(lines)
            if value is not None:
                text = value if isinstance(value, str) else json.dumps(value).title()
                texts[name][row] = text.encode(errors="replace").decode()
    return (
        {name: pa.array(column, pa.string()) for name, column in texts.items()},
        len(lines),
        faults,
    )
