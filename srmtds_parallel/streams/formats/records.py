"""Turning a chunk of delimited records into cells, with Arrow's parser."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...support import Array, plural, quoted
from ..columns import NOMINAL, NUMERIC, Plan, RawBatch
from ..columns.arrays import Column, from_numpy, whole
from ..values import Notation
from .context import ReadContext
from .dialect import Dialect
from .quotes import stray_line
from .text import CHUNK_BYTES, Chunk, count_lines

_TYPES = {NUMERIC: pa.float64(), NOMINAL: pa.dictionary(pa.int32(), pa.string())}
_BLOCK_BYTES, _FEW_COLUMNS = 300_000, 100
_ESCAPE_REMEDY = "if a backslash escapes quotes here, pass --escape-char '\\'"


def chunk_bytes(width: int) -> int:
    """The size of a chunk. Each column costs something in each, so wide tables get larger ones."""
    return max(2 * CHUNK_BYTES, 8192 * width)


@dataclass
class RecordParser:
    """Parses the chunks of files that are written alike."""

    dialect: Dialect
    names: list[str]
    context: ReadContext
    declared: dict[str, str] = field(default_factory=dict)
    _needs_care: bool = False  # Numbers here have needed the careful path, so go straight to it.
    _options: tuple[Plan, Any] | None = None  # The quick path's, for the last plan.

    def parse(self, chunk: Chunk, plan: Plan | None) -> RawBatch:
        data = self.dialect.tidy(chunk.data)
        if plan is not None and plan.notation.decimal is not None and not self._needs_care:
            try:
                columns, n_rows = self._read(data, self._quick_options(plan), None)
                return self._cells(chunk, columns, n_rows, {})
            except pa.ArrowInvalid:
                return self._parse_carefully(chunk, data, has_failed=True)
        return self._parse_carefully(chunk, data, has_failed=False)

    def _quick_options(self, plan: Plan) -> Any:
        if (options := self._options) is None or options[0] is not plan:
            types = [_TYPES.get(kind, pa.string()) for kind in plan.parse_as(self.names)]
            options = self._options = plan, self._convert_options(types, plan.notation.decimal)
        return options[1]

    @functools.cached_property
    def _text_options(self) -> Any:
        return self._convert_options([pa.string()] * len(self.names), ".")

    @functools.cached_property
    def _places(self) -> list[str]:
        return [str(place) for place in range(len(self.names))]

    def _convert_options(self, types: list[Any], decimal: str | None) -> Any:
        return pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict(zip(self._places, types, strict=True)),
            null_values=Notation(self.context.settings.missing).missing_anywhere,
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            decimal_point=decimal,
        )

    def _parse_carefully(self, chunk: Chunk, data: bytes, has_failed: bool) -> RawBatch:
        """Read every cell as text, and keep an empty row in the place of each ragged one."""
        ragged: list[Any] = []
        columns, n_rows = self._read(data, self._text_options, ragged)
        if has_failed and not ragged:  # So a number was the cause, or a very long row.
            self._needs_care = True
        faults = {}
        if ragged:
            is_whole = np.ones(n_rows + len(ragged), np.bool_)
            is_whole[[row.number - 1 for row in ragged]] = False
            places = from_numpy(np.cumsum(is_whole) - 1, is_whole)
            columns, n_rows = [column.take(places) for column in columns], is_whole.size
            filler = " \t" + self.dialect.delimiter + self.dialect.quote
            faults = {row.number - 1: self._cause(row) for row in ragged if row.text.strip(filler)}
        return self._cells(chunk, columns, n_rows, faults)

    def _cause(self, ragged: Any) -> str:
        text, cause = stray_line(ragged.text, self.dialect.delimiter), "a quote is never closed"
        if text is None:
            text, n_cells = ragged.text, plural(ragged.actual_columns, "cell")
            cause = f"the row has {n_cells} where the table has {ragged.expected_columns}"
        hint = f" ({_ESCAPE_REMEDY})" if '\\"' in text and not self.dialect.escape else ""
        return f"{cause}: {quoted(text)}{hint}"

    def _read(
        self, data: bytes, options: Any, ragged: list[Any] | None
    ) -> tuple[list[Column], int]:
        """Ragged rows are set aside, if there is a list for them."""

        def set_aside(row: Any) -> str:
            assert ragged is not None
            ragged.append(row)
            return "skip"

        may_span_lines, size = self.dialect.may_span_lines(data), len(data) + 2
        # Arrow reads a block once for each column, which is faster if it stays in the cache.
        # It refuses a row longer than a block, and the careful path then takes the chunk whole.
        if ragged is None and not may_span_lines and len(self.names) <= _FEW_COLUMNS:
            size = min(size, _BLOCK_BYTES)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(column_names=self._places, use_threads=False, block_size=size),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.quote,
                escape_char=self.dialect.escape or False,
                newlines_in_values=may_span_lines,
                invalid_row_handler=None if ragged is None else set_aside,
            ),
            options,
        )
        if len(batches := table.to_batches()) == 1:
            return batches[0].columns, table.num_rows
        return list(map(whole, table.columns)), table.num_rows

    def _cells(
        self, chunk: Chunk, columns: list[Column], n: int, faults: dict[int, str]
    ) -> RawBatch:
        def locate(row: int) -> str:
            return f"{chunk.source}, line {self._records(chunk)[row][0]}"

        def find_blanks(separators_too: bool) -> Array:
            # A table of one column has no separator, and writes a missing value as two quotes.
            filler = " \t\n".replace(self.dialect.delimiter, "")
            if separators_too:
                quote = self.dialect.quote if len(self.names) > 1 else ""
                filler += self.dialect.delimiter + quote
            records = self._records(chunk)
            return np.array([not text.strip(filler.encode()) for _, text in records], np.bool_)

        if self.dialect.quote == '"' and b'"' in chunk.data:
            self._warn_of_quotes(chunk, n, faults)
        cells = RawBatch(self.names, columns, n, locate, faults, self.declared)
        cells.find_blanks, cells.has_quotes = find_blanks, True
        return cells

    def _warn_of_quotes(self, chunk: Chunk, n_rows: int, faults: dict[int, str]) -> None:
        """Warn of quotes that may have been misread, though no row is ragged."""
        delimiter, n_delimiters = self.dialect.delimiter.encode(), len(self.names) - 1
        if not faults and not self.dialect.escape and b"\\" in chunk.data:
            escaped = rb'\\"(?![\n"' + re.escape(delimiter) + b"])"
            if re.search(escaped, chunk.data):
                message = f'{chunk.source} has \\" inside cells; {_ESCAPE_REMEDY}'
                self.context.warn_of_file("escapes", message)
        # Two stray quotes make one cell of all the rows between them.
        for line, record in self._records(chunk) if count_lines(chunk.data) > n_rows else []:
            lines = record.splitlines()
            n_like_rows = sum(text.count(delimiter) == n_delimiters > 0 for text in lines)
            if len(lines) > 1 and 4 * n_like_rows > 3 * len(lines):
                found = f"{chunk.source}, lines {line} to {line + len(lines) - 1} look like rows"
                self.context.warn_of_file("joined", f"{found}, but quotes join them into one")
                return

    def _records(self, chunk: Chunk) -> list[tuple[int, bytes]]:
        """The line and text of each of Arrow's rows, which leave out empty lines."""
        line, found = chunk.first_line, []
        for record in self.dialect.record.findall(chunk.data):
            if record.strip() or self.dialect.tidy(record) != b"\n":
                found.append((line, record))
            line += record.count(b"\n")
        return found
