"""Raw batches that wait for their labels. They are read only then, once the kinds are known."""

import dataclasses
import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...support import Array, require
from ..rows import ParsedBatch
from ..rows.spool import packed_columns, unpacked_columns
from .arrays import concatenated, from_numpy, from_texts, to_objects
from .objects import Values, cells_of_values, plain_value, values_of
from .raw import NOMINAL, RawBatch


def _locate(row: int) -> str:
    return f"waiting row {row + 1}"


def _columns_of(cells: RawBatch) -> dict[str, Values]:
    pairs = zip(cells.names, cells.columns, strict=True)
    return {
        x: Values(own, cells.mixed.get(x), cells.declared.get(x) == NOMINAL) for x, own in pairs
    }


def rows_at(cells: RawBatch, rows: slice | Array) -> RawBatch:
    """Rows at some indexes are copies, and so share no memory with a caller's table."""
    places, columns = np.arange(cells.n_rows)[rows], {}
    for name, (column, mixed, is_categorical) in _columns_of(cells).items():
        own = column[rows] if isinstance(rows, slice) else column.take(from_numpy(places))
        columns[name] = Values(own, mixed and [mixed[at] for at in places], is_categorical)
    return cells_of_values(columns, places.size, _locate)


def only_columns(cells: RawBatch, names: Sequence[str]) -> RawBatch:
    wanted = set(names)
    columns = {name: own for name, own in _columns_of(cells).items() if name in wanted}
    return cells_of_values(columns, cells.n_rows, _locate)


def merged(parts: Sequence[RawBatch]) -> RawBatch:
    """Batches of any columns and types as one."""
    if len(parts) == 1:
        return parts[0]
    tables, columns = [(_columns_of(part), part.n_rows) for part in parts], {}
    for name in {name: None for part in parts for name in part.names}:
        own = [table.get(name) or Values(pa.nulls(n)) for table, n in tables]
        kinds = {each.column.type for each in own} - {pa.null()} or {pa.null()}
        if len(kinds) == 1 and all(each.mixed is None for each in own):
            [kind] = kinds
            typed = [
                x.column if x.column.type == kind else pa.nulls(len(x.column), kind) for x in own
            ]
            columns[name] = Values(concatenated(typed), None, any(x.is_categorical for x in own))
        else:
            columns[name] = values_of(
                [x for each in own for x in each.mixed or to_objects(each.column)]
            )
    return cells_of_values(columns, sum(part.n_rows for part in parts), _locate)


def of_parsed(parsed: ParsedBatch) -> RawBatch:
    """Cells that read as these rows did, which must have kept theirs."""
    columns = {name: Values(column) for name, column in parsed.cells.items()}
    for name, categories, values in zip(
        parsed.names, parsed.categories, parsed.values, strict=True
    ):
        if name in columns:
            continue
        has_value = ~np.isnan(values)
        if categories is None:
            columns[name] = Values(from_numpy(values, has_value))
        else:
            codes = from_numpy(np.nan_to_num(values).astype(np.int64), has_value)
            columns[name] = Values(from_texts(categories).take(codes))
    return cells_of_values(columns, len(parsed), _locate)


def as_dicts(cells: RawBatch) -> list[dict[str, Any]]:
    """The rows in JSON's types."""
    columns = [
        map(plain_value, own.mixed or to_objects(own.column)) for own in _columns_of(cells).values()
    ]
    return [dict(zip(cells.names, row, strict=True)) for row in zip(*columns, strict=True)]


def packed(cells: RawBatch) -> dict[str, Any]:
    mixed = {name: list(map(plain_value, values)) for name, values in cells.mixed.items()}
    return {
        "n_rows": cells.n_rows,
        "columns": packed_columns(dict(zip(cells.names, cells.columns, strict=True))),
        "mixed": json.dumps(mixed),
        "nominal": [name for name, kind in cells.declared.items() if kind == NOMINAL],
    }


def unpacked(state: dict[str, Any]) -> RawBatch:
    """Raise ValueError if the `state` is unsound."""
    n_rows, mixed = int(state["n_rows"]), json.loads(state["mixed"])
    columns = unpacked_columns(state["columns"])
    require(
        [len(each) == n_rows for each in [*columns.values(), *mixed.values()]], "the waiting rows"
    )
    own = {x: Values(column, mixed.get(x), x in state["nominal"]) for x, column in columns.items()}
    return cells_of_values(own, n_rows, _locate)


def without(cells: RawBatch, unwanted: Collection[str | None]) -> RawBatch:
    """The batch less some of its columns."""
    kept = {x: own for x, own in zip(cells.names, cells.columns, strict=True) if x not in unwanted}
    mixed = {name: own for name, own in cells.mixed.items() if name in kept}
    return dataclasses.replace(cells, names=list(kept), columns=list(kept.values()), mixed=mixed)
