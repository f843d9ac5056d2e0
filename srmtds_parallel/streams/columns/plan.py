"""The plan: what each column of an input is for, and the conversion of cells that follows."""

import difflib
import functools
import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..._names import key, listing, quoted
from ..._types import Array
from ...errors import InputError
from ..rows.block import NO_LABEL, Block, Fault, Header
from .cells import (
    IGNORED,
    NOMINAL,
    NOT_A_NUMBER,
    NUMERIC,
    Cells,
    Column,
    Notation,
    read_categories,
    read_numbers,
    read_text,
)


def find_columns(wanted: tuple[str, ...], names: list[str], flag: str) -> list[str]:
    """The columns that a flag means: by name, else as a list with commas, else by 0-based index."""
    by_key, found = {key(name): name for name in names}, []
    for item in wanted:
        for word in [item] if key(item) in by_key else item.split(","):
            if key(word) in by_key:
                found.append(by_key[key(word)])
            elif word.strip().removeprefix("-").isdecimal() and -len(names) <= int(word) < len(
                names
            ):
                found.append(names[int(word)])
            else:
                close = difflib.get_close_matches(key(word), by_key, 1)
                hint = f"Did you mean {quoted(by_key[close[0]])}? " if close else ""
                raise InputError(
                    f"{flag}: there is no column {quoted(word)}. {hint}"
                    f"The columns, numbered from 0, are {listing(names, 15)}"
                )
    return found


@dataclass
class Plan:
    """A column that is not in `kinds` has had no value yet.

    A plan in use is never changed, since threads share it. `planning` makes new ones.
    """

    columns: list[str]
    target: str
    notation: Notation
    kinds: dict[str, str] = field(default_factory=dict)  # By key.
    weight: str = ""
    keep: list[str] = field(default_factory=list)
    has_numeric_labels: bool = False  # Then NaN and the like are missing labels, not classes.
    keeps_empty_rows: bool = False  # Each needs a prediction, or all later ones would shift.
    is_closed: bool = False  # The attributes are a model's, and other columns are of no use.

    def kind_of(self, name: str) -> str | None:
        return self.kinds.get(key(name), IGNORED if self.is_closed else None)

    def parse_as(self, name: str) -> str:
        """The form in which a parser had best deliver a column."""
        if name in self.keep:
            return IGNORED
        if key(name) == key(self.target):
            return NOMINAL
        return self.kind_of(name) or IGNORED

    @functools.cached_property
    def header(self) -> Header:
        left_out = frozenset(name for name, kind in self.kinds.items() if kind == IGNORED)
        return Header(self.target, tuple(self.columns), left_out)

    def unsettled(self, cells: Cells) -> list[tuple[str, Column]]:
        """The columns that may have their first value in `cells`."""
        pairs = zip(cells.names, cells.columns, strict=True)
        return [(n, c) for n, c in pairs if self.kind_of(n) is None and c.null_count < len(c)]

    def convert(self, cells: Cells) -> Block:
        columns = dict(zip(map(key, cells.names), cells.columns, strict=True))
        names = [name for name in cells.names if self.kind_of(name) in (NUMERIC, NOMINAL)]
        faults = _Faults(cells)
        names, categories, values = self._attributes(names, columns, faults)
        labels, classes = np.full(cells.n_rows, NO_LABEL, np.int32), list[str]()
        if key(self.target) in columns:
            labels, classes = self._labels(columns[key(self.target)])
        if self.target in classes:
            repeats = labels == classes.index(self.target)
            for name, known, row in zip(names, categories, values, strict=True):
                repeats &= row == known.index(name) if known and name in known else known is None
            if repeats.any():
                faults.add(repeats, "the row repeats the header", first=True)
        weights = self._weights(columns.get(key(self.weight)), faults) if self.weight else None
        nothing = np.full(cells.n_rows, "", dtype=object)
        kept = {n: read_text(columns[key(n)]) if key(n) in columns else nothing for n in self.keep}
        bad, fault = faults.found()
        block = Block(
            names,
            categories,
            values,
            classes,
            labels,
            weights,
            absent=cells.absent,
            bad=bad,
            fault=fault,
            kept=kept,
            is_complete=not np.isnan(values.min(initial=0)),
        )
        if cells.find_blanks is None or labels.min(initial=0) != NO_LABEL:
            return block
        if not ((labels == NO_LABEL) & np.isnan(values).all(axis=0)).any():
            return block
        return block.where(~cells.find_blanks(not self.keeps_empty_rows))

    def _attributes(
        self, names: list[str], columns: dict[str, Column], faults: "_Faults"
    ) -> tuple[list[str], list[list[str] | None], Array]:
        """Read in the table's order, but laid out in a schema's, which then need not copy them."""
        ordered, values = sorted(names, key=key), np.empty((len(names), faults.bad.size))
        outs, categories = dict(zip(ordered, values, strict=True)), dict[str, list[str]]()
        for name in names:
            if self.kind_of(name) == NUMERIC:
                outs[name][:] = self._numbers(name, columns[key(name)], faults)
            else:
                codes, categories[name] = _categories(name, columns[key(name)], self.notation)
                outs[name][:] = codes
                outs[name][codes == NO_LABEL] = np.nan
        return ordered, list(map(categories.get, ordered)), values

    def _labels(self, column: Column) -> tuple[Array, list[str]]:
        labels, classes = _categories(self.target, column, self.notation)
        if self.has_numeric_labels and self.notation.missing is None:
            words = set(map(str.casefold, NOT_A_NUMBER))
            if absent := [code for code, name in enumerate(classes) if name.casefold() in words]:
                labels[np.isin(labels, absent)] = NO_LABEL
        return labels, classes

    def _numbers(self, name: str, column: Column, faults: "_Faults") -> Array:
        try:
            numbers, bad = read_numbers(column, self.notation)
        except pa.ArrowException:
            raise InputError(f"column {quoted(name)} holds {column.type}, not numbers") from None
        if bad is not None:
            value = str(column[int(bad.argmax())].as_py()).strip()
            remedies = ["list it in --missing"]
            if not self.is_closed:
                remedies.append("use --nominal or --ignore")
            if re.fullmatch(r"-?\d+[.,]\d+", value):
                remedies.append("name the --decimal mark")
            cause = f"column {quoted(name)} holds numbers, but here has {quoted(value)}"
            faults.add(bad, cause, *remedies)
        return numbers

    def _weights(self, column: Column | None, faults: "_Faults") -> Array:
        weights = np.full(faults.bad.size, np.nan)
        if column is not None:
            weights = self._numbers(self.weight, column, faults)
        if (bad := (weights < 0) | np.isinf(weights)).any():
            faults.add(bad, f"the weight {weights[bad.argmax()]:g} is not usable")
        return weights


def _categories(name: str, column: Column, notation: Notation) -> tuple[Array, list[str]]:
    if pa.types.is_nested(column.type):
        raise InputError(f"column {quoted(name)} holds {column.type}, not categories")
    return read_categories(column, notation)


class _Faults:
    """The bad rows of some cells, and what is wrong with the first."""

    def __init__(self, cells: Cells) -> None:
        self._locate = cells.locate
        self._causes = {row: Fault(cause) for row, cause in cells.faults.items()}
        self.bad = np.zeros(cells.n_rows, np.bool_)
        self.bad[list(cells.faults)] = True

    def add(self, rows: Array, cause: str, *remedies: str, first: bool = False) -> None:
        """Of two causes for one row, the earlier stands unless this one comes `first`."""
        self.bad |= rows
        if first or rows.argmax() not in self._causes:
            self._causes[int(rows.argmax())] = Fault(cause, remedies)

    def found(self) -> tuple[Array | None, Fault | None]:
        if not self._causes:
            return None, None
        first = min(self._causes)
        cause, remedies = self._causes[first]
        return self.bad, Fault(f"{self._locate(first)}: {cause}", remedies)
