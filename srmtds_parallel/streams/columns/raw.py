"""A raw batch: some rows of a table as Arrow columns, with what their format knows about them."""

import bisect
import dataclasses
import itertools
import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...support import Array
from .arrays import Column, concatenated

NUMERIC, NOMINAL, IGNORED = "numeric", "nominal", "ignored"


@dataclass
class RawBatch:
    names: list[str]  # As the input spells them, until a plan has matched them to its own.
    columns: list[Column]
    n_rows: int
    locate: Callable[[int], str]  # Names the file and line of a row.
    faults: dict[int, str] = field(default_factory=dict)  # Rows that could not be split into cells.
    declared: dict[str, str] = field(default_factory=dict)  # Kinds that the format itself gives.
    typed: Collection[str] = ()  # Columns whose values have the types that they were given.
    mixed: dict[str, list[Any]] = field(default_factory=dict)  # Those that had to become text.
    frame_types: dict[str, str] = field(default_factory=dict)  # Of the frame that pandas wrote.
    from_folders: Collection[str] = ()  # Partition columns.
    weights: Array | None = None  # float64 (rows,), if the format has its own.
    absent: float = np.nan
    keyed: bool = False  # Columns may come and go.
    is_respelled: bool = False  # Keys were matched row by row, so the plan was more than a hint.
    has_quotes: bool = False  # A `?` that is still text was quoted, and so is a value.
    # For a table that people edit. If true, it finds rows of bare separators too.
    find_blanks: Callable[[bool], Array] | None = None
    default_target: str | None = None
    not_targets: Collection[str] = ()  # A frame's index.
    form: object = None  # Batches that share this object are known to have the same types.
    date_orders: dict[str, str] = field(default_factory=dict)  # That the format itself gives.
    source: str = ""  # The file.
    may_lack_columns: bool = False  # It is one part of a table, whose columns may have changed.
    delimiter: str = ""  # Of delimited text. It is a hint for the decimal mark.

    def renamed(self, names: list[str]) -> "RawBatch":
        if names == self.names:
            return self
        new = dict(zip(self.names, names, strict=True))
        return dataclasses.replace(
            self,
            names=names,
            declared={new[name]: kind for name, kind in self.declared.items() if name in new},
            typed={new[name] for name in self.typed if name in new},
            mixed={new[name]: values for name, values in self.mixed.items()},
            date_orders={new[name]: order for name, order in self.date_orders.items()},
            default_target=new.get(self.default_target or ""),
            from_folders=[new[name] for name in self.from_folders],
            not_targets=[new[name] for name in self.not_targets if name in new],
        )

    def n_bytes(self, n_rows: int) -> int:
        """The size of the first rows."""
        return sum(column[:n_rows].nbytes for column in self.columns)

    def can_precede(self, other: "RawBatch") -> bool:
        """Whether the two can be joined."""
        of_columns = operator.attrgetter("names", "declared", "date_orders", "typed", "keyed")
        of_text = operator.attrgetter("has_quotes", "delimiter", "may_lack_columns")
        forms = [(of_columns(each), of_text(each), not each.find_blanks) for each in (self, other)]
        if any(c.mixed or c.is_respelled or c.weights is not None for c in (self, other)):
            return False
        pairs = zip(self.columns, other.columns, strict=False)
        is_same_form = self.form is not None and self.form is other.form
        return forms[0] == forms[1] and (is_same_form or all(a.type == b.type for a, b in pairs))


def joined(parts: list[RawBatch]) -> RawBatch:
    """Join batches. Each has a fixed cost, which many small files should share."""
    if len(parts) == 1:
        return parts[0]
    starts = [0, *itertools.accumulate(part.n_rows for part in parts)]

    def locate(row: int) -> str:
        at = bisect.bisect_right(starts, row) - 1
        return parts[at].locate(row - starts[at])

    def find_blanks(separators_too: bool) -> Array:
        return np.concatenate([p.find_blanks(separators_too) for p in parts if p.find_blanks])

    pairs = zip(starts, parts, strict=False)
    return dataclasses.replace(
        parts[0],
        columns=[
            concatenated(list(each)) for each in zip(*(p.columns for p in parts), strict=True)
        ],
        n_rows=starts[-1],
        locate=locate,
        faults={start + row: cause for start, part in pairs for row, cause in part.faults.items()},
        find_blanks=find_blanks if parts[0].find_blanks else None,
    )
