"""JSON: one object on each line, or one array of objects. An absent key is a missing value."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from ...errors import InputError
from ...support import KnownNames, key, quoted
from ..columns import NOMINAL, Column, Plan, RawBatch, view
from ..columns.nesting import check_names, maps_among
from ..columns.objects import Values, cells_of_values, columns_of_rows, is_nested
from ..rows import HASHED
from .context import ParseJob, ReadContext
from .json_arrays import items_as_lines
from .text import Chunk, Text, count_lines

_AS_ROWS = "Write an object on each line, or one array of objects (in pandas, orient='records')"


def read_jsonl(text: Text, context: ReadContext) -> Iterator[ParseJob]:
    is_array = text.first_byte() == b"["
    if not is_array:
        _refuse_one_document(text, context)
        text.peek(0 if context.columns else context.n_first_rows)  # For the first chunk.
    for chunk in items_as_lines(text) if is_array else text.chunks():
        if not chunk.data.isspace():
            if not context.columns:
                leave_out_maps(chunk, context)
            yield functools.partial(parse_chunk, chunk, context)


def _refuse_one_document(text: Text, context: ReadContext) -> None:
    if "".join(text.peek(1)).strip() == "{":
        raise InputError(f"{text.name} has a JSON object of many lines, not rows. {_AS_ROWS}")
    if not text.live and not context.columns and len(lines := text.peek(2)) == 1:
        row = _object(lines[0].encode())
        if row and any(isinstance(value, dict | list) and len(value) > 1 for value in row.values()):
            raise InputError(f"{text.name} is a single JSON object, not rows. {_AS_ROWS}")


def leave_out_maps(first: Chunk, context: ReadContext) -> None:
    """An object with a key for each product or user would soon pass the limit on columns."""
    lines = first.lines()[: context.settings.infer_rows]
    if sum(line.count(b"{") for line in lines) <= len(lines):
        return
    with contextlib.suppress(InputError):
        for name in maps_among(context.nesting.flat_row(_object(line) or {}) for line in lines):
            context.nesting = context.nesting._replace(whole=context.nesting.whole | {key(name)})
            context.notices.warn(
                f"column {quoted(name)} has keys that seldom repeat, and is not opened"
            )


def parse_chunk(chunk: Chunk, context: ReadContext, plan: Plan | None) -> RawBatch:
    try:
        cells = _parse_with_arrow(chunk, context, plan)
    except (ValueError, pa.ArrowException):
        cells = _parse_line_by_line(chunk, context, plan)
    cells.keyed = True
    if plan is None:  # Later keys may come and go, so the target is the last of the first row.
        with contextlib.suppress(InputError):
            first = context.nesting.flat_row(_object(chunk.data.lstrip().partition(b"\n")[0]) or {})
            names = [name for name, value in first.items() if not is_nested(value)]
            cells.default_target = KnownNames(cells.names).find(names[-1]) if names else None
    return cells


def _parse_with_arrow(chunk: Chunk, context: ReadContext, plan: Plan | None) -> RawBatch:
    """Fast, but only for keys that keep one type and one spelling."""
    table = _read(chunk.data, None)
    if table.num_rows != count_lines(chunk.data) and table.num_rows != len(chunk.lines()):
        raise ValueError("objects and lines do not pair up")
    schema, [batch] = table.schema, table.to_batches()
    # Looking at each column's type takes longer than parsing a small file does.
    last: tuple[Plan | None, RawBatch] | None = context.previous.get("jsonl")
    if last and last[0] is plan and schema.equals(last[1].form):
        rows = {"columns": batch.columns, "n_rows": len(batch), "locate": chunk.locate}
        return dataclasses.replace(last[1], **rows)
    has_dates = (as_text := _without_dates(pa.struct(schema))) != pa.struct(schema)
    if has_dates:
        [batch] = _read(chunk.data, pa.schema(as_text)).select(schema.names).to_batches()
    columns = list(context.nesting.flat_columns(zip(schema.names, batch.columns, strict=True)))
    names = [name for name, _ in columns]
    if len(set(map(key, names))) < len(names):
        raise ValueError("a key has several spellings")
    for name, (_, column) in zip(plan.known.match(names) if plan else [], columns, strict=False):
        # Beside a fraction, a long code would have lost digits.
        if plan and plan.kind_of(name) in (NOMINAL, HASHED) and column.type == pa.float64():
            raise ValueError("categories must keep their spelling")
    if plan is None and any(_has_lost_digits(column) for _, column in columns):
        raise ValueError("identifiers must keep their digits")
    check_names(chunk.source, names)
    values = {name: Values(column) for name, column in columns}
    cells = cells_of_values(values, len(batch), chunk.locate)
    if names == schema.names and not has_dates:
        cells.form = schema
        context.previous["jsonl"] = plan, dataclasses.replace(cells, columns=[])
    return cells


def _has_lost_digits(column: Column) -> bool:
    return column.type == pa.float64() and bool((np.abs(view(column, np.float64)) > 2**53).any())


def _read(data: bytes, schema: Any) -> Any:
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    if not data.lstrip().startswith(b"{"):  # Some versions of Arrow crash on a leading null.
        raise ValueError("the first row is no object")
    return pyarrow.json.read_json(pa.BufferReader(data), options, pyarrow.json.ParseOptions(schema))


def _without_dates(kind: Any) -> Any:
    """Arrow takes text for a date only if all of a chunk's looks like one."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _without_dates(field.type)) for field in kind])
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _object(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _parse_line_by_line(chunk: Chunk, context: ReadContext, plan: Plan | None) -> RawBatch:
    rows, faults = [], {}
    for line in chunk.lines():
        try:
            if (row := _object(line)) is None:
                on_a_line = " on one line" if chunk.unit == "line" else ""
                raise InputError(
                    f"{quoted(line.decode().strip())} is not one JSON object{on_a_line}"
                )
            rows.append(context.nesting.flat_row(row))
        except InputError as error:
            faults[len(rows)] = str(error)
            rows.append({})
    known = plan.known.as_list() if plan else [*context.columns, *_twins(rows)]
    columns, is_respelled = columns_of_rows(chunk.source, rows, context.nesting, known)
    cells = cells_of_values(columns, len(rows), chunk.locate)
    cells.faults, cells.is_respelled = faults, is_respelled
    return cells


def _twins(rows: list[dict[str, Any]]) -> list[str]:
    """Keys that differ only by case and share one of the first rows are apart from the start."""
    twins: dict[str, None] = {}
    for names in dict.fromkeys(map(tuple, rows[:1000])):
        keys = list(map(key, names))
        if len(set(keys)) < len(keys):
            twins |= {name: None for name in names if keys.count(key(name)) > 1}
    return list(twins)
