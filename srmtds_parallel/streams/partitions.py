"""Hive partitions: columns whose values stand in folders' names, as in `year=2024/day=9/`."""

import dataclasses
import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ..support import KnownNames, key
from .columns import NOMINAL, Column, RawBatch
from .folders import InputFile
from .values import as_number, as_text

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Partition(NamedTuple):
    """The columns that a file's folders name."""

    values: dict[str, str]  # Empty for a missing value.
    with_words: frozenset[str]  # The columns that are not numbers in every file.


def _pairs(folder: str) -> dict[str, str]:
    if "=" not in folder:
        return {}
    matches = (re.fullmatch(r"(.[^=]*)=(.*)", as_text(name)) for name in folder.split(os.sep))
    pairs = (match.group(1, 2) for match in filter(None, matches))
    return {unquote(name): "" if value == _NO_VALUE else unquote(value) for name, value in pairs}


def find_partitions(files: Sequence[InputFile], wanted: Collection[str]) -> list[Partition]:
    """A folder's name is a column if it was found and not typed, differs by file, or is `wanted`.

    So `runs/rate=0.1/data.csv` on its own gains no column.
    """
    pairs = [_pairs(os.path.dirname(file.path)) for file in files]
    values: dict[str, set[str]] = {}
    columns, keys = set[str](), set(map(key, wanted))
    for file, found in zip(files, pairs, strict=True):
        for name, value in found.items():
            values.setdefault(name, set()).add(value)
        if found and file.root is not None:
            columns.update(_pairs(os.path.dirname(file.path[len(file.root) :])))
    columns.update(name for name, seen in values.items() if len(seen) > 1 or key(name) in keys)
    worded = (name for name in columns if any(x and as_number(x) is None for x in values[name]))
    with_words = frozenset(worded)
    return [Partition({n: x for n, x in own.items() if n in columns}, with_words) for own in pairs]


def with_partition(cells: RawBatch, partition: Partition) -> RawBatch:
    """Put the partition's columns first, so the last stays the target. A file's own wins.

    pandas records where they stood in its frame and what types they had, and then that holds.
    """
    own = KnownNames(cells.names)
    names = [name for name in partition.values if name not in own]
    names = [name for name in names if name in cells.frame_types or not own.find(name)]
    columns, declared, typed = {}, dict(cells.declared), set(cells.typed)
    for name in names:
        text, frame_type = partition.values[name], cells.frame_types.get(name, "")
        columns[name] = _repeated(text, cells.n_rows)
        if frame_type in ("bool", "categorical") or name in partition.with_words:
            declared[name] = NOMINAL
        if frame_type == "bool" and text.lower() in ("true", "false"):
            columns[name] = columns[name].cast(pa.bool_())
        if columns[name].type == pa.bool_() or frame_type == "unicode":
            typed.add(name)
    columns |= dict(zip(cells.names, cells.columns, strict=True))
    order = list(columns)
    is_all_text = all(columns[name].type == pa.string() for name in names)
    if cells.frame_types.keys() >= columns.keys():
        order = [name for name in cells.frame_types if name in columns]
    ordered = [columns[name] for name in order]
    return dataclasses.replace(
        cells,
        names=order,
        columns=ordered,
        declared=declared,
        typed=typed,
        from_folders=names,
        form=cells.form if is_all_text else None,
    )


def _repeated(text: str, n_rows: int) -> Column:
    if not text:
        return pa.nulls(n_rows, pa.string())
    data = text.encode()
    ends = np.arange(n_rows + 1, dtype=np.int32) * len(data)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(data * n_rows)]
    return pa.Array.from_buffers(pa.string(), n_rows, buffers)
