"""Delimited text: CSV and its relatives."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import InputError
from ...support import key
from ..columns import Plan, RawBatch
from .context import EmptyInputError, ParseJob, ReadContext
from .dialect import Dialect
from .headers import Top, read_top
from .quotes import RecordSplitter
from .records import RecordParser, chunk_bytes
from .sniffing import Record, guess_delimiter, is_word, records
from .text import Chunk, Text

_MOST_TITLES = 20


class _Form(NamedTuple):
    """How a file is written. The next one is likely to be the same, and guessing takes a while."""

    top: Top
    parser: RecordParser


def read_delimited(text: Text, context: ReadContext) -> Iterator[ParseJob]:
    form = context.previous.get("csv")
    if form is None or not _starts_like(text, form):
        form = context.previous["csv"] = _guess_form(text, context)
    text.skip(form.top.n_lines)
    parser, width = form.parser, len(form.top.names)
    splitter = RecordSplitter(parser.dialect, width)
    for chunk in text.chunks(chunk_bytes(width), splitter.whole_records):
        yield functools.partial(_parse, parser, chunk)


def _parse(parser: RecordParser, chunk: Chunk, plan: Plan | None) -> RawBatch:
    cells = parser.parse(chunk, plan)
    cells.delimiter = parser.dialect.delimiter
    return cells


def _starts_like(text: Text, form: _Form) -> bool:
    top, dialect = form.top, form.parser.dialect
    if text.live or top.first.line or top.first.n_lines > 1:
        return False
    rows = [dialect.split(line) for line in text.peek(2)]
    if not rows or any(len(cells) != len(top.names) for cells in rows):
        return False
    if top.has_header:
        return rows[0] == top.first.cells
    # Without a header, words must stand where they stood, and some numbers too.
    was_word = list(map(is_word, top.first.cells))
    pairs = zip(rows[0], was_word, strict=False)
    return not all(was_word) and all(was or not is_word(cell) for cell, was in pairs)


def _guess_form(text: Text, context: ReadContext) -> _Form:
    dialect, rows = _first_records(text, context)
    top = read_top(text.name, rows, text.line, "line", context)
    return _Form(top, RecordParser(dialect, top.names, context))


def _first_records(text: Text, context: ReadContext) -> tuple[Dialect, list[Record]]:
    settings, delimiter, known = context.settings, context.settings.delimiter, context.column_keys
    first = "".join(text.peek(1)).strip('"')
    # The last comment line may be the header, and a value such as #ff0000 is no comment.
    while (
        settings.skip_lines is None and first[:2] == "# " and "".join(text.peek(2)[1:])[:1] == "#"
    ):
        message = f"{text.name}: the comment lines at the top were skipped (see --skip-lines)"
        context.warn_of_file("comments", message)
        text.skip(1)
    if first.lower().startswith("sep=") and len(first) > 4:
        if not first[4].isascii() or first[4] == '"':
            raise InputError(f"{text.name}: {first[4]!r} cannot be a delimiter")
        delimiter = delimiter or first[4]
        text.skip(1)
    # A pipe with known columns is answered from its first row, so it is not read ahead.
    n_lines = 1 if text.live and known else max(context.n_first_rows, 2 if text.live else 1000)
    while True:
        lines, escape = text.peek(n_lines), settings.escape_char
        found = delimiter or guess_delimiter(lines, known, escape, context.has_text)
        dialect = Dialect(found, '"', escape)
        rows = records(lines, dialect, n_lines)
        if len(lines) < n_lines or (rows and (n_lines > _MOST_TITLES or _fits(rows[-1], context))):
            break
        n_lines += 1 if n_lines <= _MOST_TITLES else n_lines
    if dialect.delimiter == escape:
        raise InputError("--escape-char must not be the delimiter")
    if not rows and "".join(lines).count('"') % 2:
        raise InputError(f"{text.name} starts with a quote that is never closed")
    if not rows:
        raise EmptyInputError(f"{text.name} is empty")
    return dialect, rows


def _fits(row: Record, context: ReadContext) -> bool:
    """Whether a record could be part of the expected table, rather than a title."""
    if not context.columns:
        return len(row.cells) > 1
    known = context.column_keys.intersection(map(key, row.cells))
    is_title = len(row.cells) > 2 and not any(row.cells[1:]) and not row.cells[0][:1].isdigit()
    return bool(known) or (len(context.columns) - len(row.cells) in (0, 1) and not is_title)
