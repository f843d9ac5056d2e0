"""Turning a chunk of delimited records into cells, with Arrow's parser."""

import functools
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ...support import Array, plural, quoted
from ..columns import NOMINAL, NUMERIC, Plan, RawBatch
from ..columns.arrays import Column, from_numpy, has_value, view, whole
from ..values import Notation
from .context import ReadContext
from .dialect import Dialect
from .quotes import stray_line
from .text import CHUNK_BYTES, Chunk, count_lines

if TYPE_CHECKING:
    from .decimals import Sifted

_TYPES = {NUMERIC: pa.float64(), NOMINAL: pa.dictionary(pa.int32(), pa.string())}
_BLOCK_BYTES, _FEW_COLUMNS = 300_000, 100
LEAST_SIFTED = 2**20  # Bytes of a chunk.
_ESCAPE_REMEDY = "if a backslash escapes quotes here, pass --escape-char '\\'"


def chunk_bytes(width: int) -> int:
    """The size of a chunk. Each column costs something in each, so wide tables get larger ones."""
    return max(2 * CHUNK_BYTES, 8192 * width)


class _Options(NamedTuple):
    names: list[str]  # The columns' places.
    converting: Any


class _QuickForm(NamedTuple):
    """Arrow's options under a plan: for whole lines, and for the two parts of `Sifted` ones."""

    plan: Plan
    is_numeric: Array
    of_lines: _Options
    of_others: _Options
    of_odd: _Options


@dataclass
class RecordParser:
    """Parses the chunks of files that are written alike."""

    dialect: Dialect
    names: list[str]
    context: ReadContext
    declared: dict[str, str] = field(default_factory=dict)
    _needs_care: bool = False  # Numbers here have needed the careful path, so go straight to it.
    _has_short_decimals: bool = True  # Until a chunk shows that most numbers here are not.
    _form: _QuickForm | None = None  # For the last plan.

    def parse(self, chunk: Chunk, plan: Plan | None) -> RawBatch:
        data = self.dialect.tidy(chunk.data)
        if plan is not None and plan.notation.decimal is not None and not self._needs_care:
            try:
                columns, n_rows = self._read_quickly(data, self._quick_form(plan))
                return self._cells(chunk, columns, n_rows, {})
            except pa.ArrowInvalid:
                return self._parse_carefully(chunk, data, has_failed=True)
        return self._parse_carefully(chunk, data, has_failed=False)

    def _quick_form(self, plan: Plan) -> _QuickForm:
        if (form := self._form) is None or form.plan is not plan:
            kinds = plan.parse_as(self.names)
            types = [_TYPES.get(kind, pa.string()) for kind in kinds]
            others = [each for each in types if each != pa.float64()]
            parts = types, [*others, pa.null()], [pa.float64(), pa.null()]
            options = (self._convert_options(each, plan.notation.decimal) for each in parts)
            form = self._form = _QuickForm(plan, np.array(kinds) == NUMERIC, *options)
        return form

    def _read_quickly(self, data: bytes, form: _QuickForm) -> tuple[list[Column], int]:
        if found := self._sifted(data, form):
            return self._joined(found, form)
        return self._read(data, form.of_lines, None)

    def _sifted(self, data: bytes, form: _QuickForm) -> "Sifted | None":
        is_numeric, point = form.is_numeric, form.plan.notation.decimal
        delimiter = self.dialect.delimiter
        is_worth_it = len(data) >= LEAST_SIFTED and is_numeric.size > 1 and is_numeric.mean() > 0.5
        is_plain = self.context.settings.missing is None and point and point != delimiter
        if not (self._has_short_decimals and is_worth_it and is_plain):
            return None
        from .decimals import sifted  # Only now, since small files have no use for it.

        has_quotes = self.dialect.may_span_lines(data)
        return None if has_quotes else sifted(data, is_numeric, delimiter, str(point))

    def _joined(self, found: "Sifted", form: _QuickForm) -> tuple[list[Column], int]:
        """The columns, with what Arrow makes of the cells that were left."""
        is_numeric = form.is_numeric
        numbers, valid, others = found.numbers, None, list[Column]()
        if found.places.size:
            self._has_short_decimals = 2 * found.places.size < numbers.size
            [odd, _], _ = self._read(found.odd.tobytes(), form.of_odd, None)
            numbers.put(found.places, view(odd, np.float64))
            (valid := np.ones(numbers.shape, np.bool_)).put(found.places, has_value(odd))
        if not is_numeric.all():
            others, _ = self._read(found.others.tobytes(), form.of_others, None)
        masks = [None] * len(numbers) if valid is None else valid
        numeric, rest = map(from_numpy, numbers, masks), iter(others)
        return [next(numeric if own else rest) for own in is_numeric], numbers.shape[1]

    @functools.cached_property
    def _text_options(self) -> _Options:
        return self._convert_options([pa.string()] * len(self.names), ".")

    def _convert_options(self, types: list[Any], decimal: str | None) -> _Options:
        names = list(map(str, range(len(types))))
        converting = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict(zip(names, types, strict=True)),
            null_values=Notation(self.context.settings.missing).missing_anywhere,
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            decimal_point=decimal,
        )
        return _Options(names, converting)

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
        self, data: bytes, options: _Options, ragged: list[Any] | None
    ) -> tuple[list[Column], int]:
        """Ragged rows are set aside, if there is a list for them."""

        def set_aside(row: Any) -> str:
            assert ragged is not None
            ragged.append(row)
            return "skip"

        may_span_lines, size = self.dialect.may_span_lines(data), len(data) + 2
        names = options.names
        # Arrow reads a block once for each column, which is faster if it stays in the cache.
        # It refuses a row longer than a block, and the careful path then takes the chunk whole.
        if ragged is None and not may_span_lines and len(names) <= _FEW_COLUMNS:
            size = min(size, _BLOCK_BYTES)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=size),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char=self.dialect.quote,
                escape_char=self.dialect.escape or False,
                newlines_in_values=may_span_lines,
                invalid_row_handler=None if ragged is None else set_aside,
            ),
            options.converting,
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
