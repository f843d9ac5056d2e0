"""Delimited records: where they end, and how Arrow's parser turns a chunk of them into cells."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..._names import plural, quoted
from ..._types import Array
from ...notices import Notices
from ..columns.cells import NOMINAL, NUMERIC, Cells, Column, Notation, from_numpy
from ..columns.plan import Plan
from .text import Chunk, count_lines

_DICTIONARY = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class Dialect:
    """A delimiter of " " stands for any run of spaces and tabs."""

    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def _pattern(self, template: str) -> re.Pattern[bytes]:
        """Compile with D for the delimiters, P for padding, Q for the quote and S for a string."""
        inside = r"(?:[^Q\\\n]++|\\.)*+" if self.escape else r"(?:[^Q]++|QQ)*+"
        delimiters = r" \t" if self.delimiter == " " else re.escape(self.delimiter)
        padding = "" if self.delimiter == " " else "[ ]" if self.delimiter == "\t" else r"[ \t]"
        parts = {"D": delimiters, "P": padding or "(?!)", "Q": self.quote}
        template = template.replace("S", f"Q{inside}Q")
        return re.compile(re.sub("[DPQ]", lambda m: parts[m[0]], template).encode())

    @functools.cached_property
    def record(self) -> re.Pattern[bytes]:
        """One record with its line end. A quote opens a string only at the start of a cell."""
        cell = r"(?:P*+(?:S|(?!Q))[^D\n]*+)"
        return self._pattern(rf"{cell}(?:[D]{cell})*+\n")

    @functools.cached_property
    def _records(self) -> re.Pattern[bytes]:
        return re.compile(b"(?:" + self.record.pattern + b")*+")

    def whole_records(self, data: bytes) -> int:
        """The length of the whole records that `data` starts with."""
        if self.quote.encode() not in data:
            return data.rfind(b"\n") + 1
        match = self._records.match(data)
        return match.end() if match else 0

    def tidy(self, data: bytes) -> bytes:
        """Remove what Arrow does not expect: runs of blanks as delimiters, blanks before quotes."""
        quote = self.quote.encode()
        if self.delimiter == " ":
            if quote in data:
                pattern = self._pattern(r"(?<![^D\n])(S)|(?<![^\n])[D]++|[D]++(?=\n)|[D]*([D])")
                data = pattern.sub(lambda m: m[1] or (b" " if m[2] else b""), data)
            else:
                data = data.replace(b"\t", b" ")
                while b"  " in data:
                    data = data.replace(b"  ", b" ")
                data = data.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")
        elif quote in data and (b" " + quote in data or b"\t" + quote in data):
            data = self._pattern(r"(?<![^D\n])P*+(S)").sub(rb"\1", data)
        return data

    def split(self, record: str) -> list[str]:
        """The cells of one record, for looking at the top of a file."""
        data = self.tidy(record.encode() + b"\n")[:-1]
        if self.quote.encode() not in data:
            return [cell.strip() for cell in data.decode().split(self.delimiter)]
        cells = self._pattern(r"(?:^|(?<=[D]))(S?)([^D]*)".replace("S?", "(?:S)?")).findall(data)
        texts = (inside[1:-1].decode() + rest.decode() for inside, rest in cells)
        return [text.replace(2 * self.quote, self.quote).strip() for text in texts]


@dataclass
class RecordParser:
    """Parses the chunks of one file."""

    source: str
    dialect: Dialect
    names: list[str]
    notation: Notation
    notices: Notices
    declared: dict[str, str] = field(default_factory=dict)
    _needs_care: bool = False  # Numbers here have needed the careful path, so go straight to it.

    def parse(self, chunk: Chunk, plan: Plan | None) -> Cells:
        data = self.dialect.tidy(chunk.data)
        if plan is not None and plan.notation.decimal is not None and not self._needs_care:
            kinds = {NUMERIC: pa.float64(), NOMINAL: _DICTIONARY}
            types = [kinds.get(plan.parse_as(name), pa.string()) for name in self.names]
            try:
                columns, n_rows = self._read(data, types, plan.notation.decimal, None)
                return self._cells(chunk, columns, n_rows, {})
            except pa.ArrowInvalid:
                return self._parse_carefully(chunk, data, has_failed=True)
        return self._parse_carefully(chunk, data, has_failed=False)

    def _parse_carefully(self, chunk: Chunk, data: bytes, has_failed: bool) -> Cells:
        """Read every cell as text, and keep an empty row in the place of each ragged one."""
        ragged: list[Any] = []

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        columns, n_rows = self._read(data, [pa.string()] * len(self.names), ".", set_aside)
        if has_failed and not ragged:  # So a number was the cause.
            self._needs_care = True
        faults = {}
        if ragged:
            whole = np.ones(n_rows + len(ragged), np.bool_)
            whole[[row.number - 1 for row in ragged]] = False
            places = from_numpy(np.cumsum(whole) - 1, whole)
            columns, n_rows = [column.take(places) for column in columns], whole.size
            for row in ragged:
                if row.text.strip(" \t" + self.dialect.delimiter + self.dialect.quote):
                    faults[row.number - 1] = (
                        f"the row has {plural(row.actual_columns, 'cell')} "
                        f"where the table has {row.expected_columns}: {quoted(row.text)}"
                    )
        return self._cells(chunk, columns, n_rows, faults)

    def _read(
        self, data: bytes, types: list[Any], decimal: str, on_ragged: Callable[[Any], str] | None
    ) -> tuple[list[Column], int]:
        names = [str(place) for place in range(len(types))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.quote,
                escape_char=self.dialect.escape or False,
                newlines_in_values=self.dialect.quote.encode() in data,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict(zip(names, types, strict=True)),
                null_values=self.notation.missing_anywhere,
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                decimal_point=decimal,
            ),
        )
        columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
        return columns, table.num_rows

    def _cells(self, chunk: Chunk, columns: list[Column], n: int, faults: dict[int, str]) -> Cells:
        def locate(row: int) -> str:
            return f"{self.source}, line {self._records(chunk)[row][0]}"

        def find_blanks(separators_too: bool) -> Array:
            # A table of one column has no separator, and writes a missing value as two quotes.
            filler = " \t\n".replace(self.dialect.delimiter, "")
            if separators_too:
                filler += self.dialect.delimiter + (
                    self.dialect.quote if len(self.names) > 1 else ""
                )
            return np.array([not text.strip(filler.encode()) for _, text in self._records(chunk)])

        if self.dialect.quote.encode() in chunk.data and count_lines(chunk.data) > n:
            self._warn_of_stray_quotes(chunk)
        return Cells(self.names, columns, n, locate, faults, self.declared, find_blanks=find_blanks)

    def _warn_of_stray_quotes(self, chunk: Chunk) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        delimiter, n_delimiters = self.dialect.delimiter.encode(), len(self.names) - 1
        for line, record in self._records(chunk):
            lines = record.splitlines()
            if len(lines) > 1 and all(text.count(delimiter) == n_delimiters > 0 for text in lines):
                self.notices.warn(
                    f"{self.source}, lines {line} to {line + len(lines) - 1} look like rows, "
                    "but quotes join them into one"
                )
                return

    def _records(self, chunk: Chunk) -> list[tuple[int, bytes]]:
        """The line and text of each of Arrow's rows, which leave out empty lines."""
        line, found = chunk.first_line, []
        for record in self.dialect.record.findall(chunk.data):
            if record.strip() or self.dialect.tidy(record) != b"\n":
                found.append((line, record))
            line += record.count(b"\n")
        return found
