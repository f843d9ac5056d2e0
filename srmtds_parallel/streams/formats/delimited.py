"""Delimited text: CSV and its relatives."""

import contextlib
import functools
import re
from collections.abc import Iterator

from ..._names import clean, key
from ...errors import InputError
from ..columns.cells import Cells, Notation
from ..columns.naming import numbered, unique_names
from ..columns.plan import Plan
from ..rows.limits import check_width
from .context import ParseJob, ReadContext
from .records import Dialect, RecordParser
from .sniffing import Record, count_titles, guess_delimiter, has_header, records, table_width
from .text import CHUNK_BYTES, Chunk, Text

_MOST_TITLES = 20
_OTHER_FORMATS = {
    "jsonl": r'\s*\{\s*"[^"]*"\s*:',
    "arff": r"(?i)\s*@relation\s",
    "libsvm": r"[^\s,;]+( +\d+:[\d.eE+-]+){2,}\s*$",
}


def read_delimited(path: str, context: ReadContext) -> Iterator[ParseJob]:
    settings = context.settings
    with contextlib.closing(Text(path, context)) as text:
        text.skip(settings.skip_lines or 0)
        dialect, rows = _top_of_table(text, context)
        names = _read_names(text, rows, context)
        parser = RecordParser(
            text.name, dialect, names, Notation(settings.missing), context.notices
        )
        # Each column costs something in each chunk, so wide tables get larger chunks.
        for chunk in text.chunks(max(CHUNK_BYTES, 8192 * len(names)), dialect.whole_records):
            yield functools.partial(_parse, parser, chunk)


def _parse(parser: RecordParser, chunk: Chunk, plan: Plan | None) -> Cells:
    cells = parser.parse(chunk, plan)
    cells.delimiter = parser.dialect.delimiter
    return cells


def _top_of_table(text: Text, context: ReadContext) -> tuple[Dialect, list[Record]]:
    """The dialect and the first records, less any titles."""
    settings, delimiter = context.settings, context.settings.delimiter
    known = set(map(key, context.columns))
    first = "".join(text.peek(1)).strip('"')
    for name, sign in _OTHER_FORMATS.items():
        if settings.input_format is None and re.match(sign, first):
            raise InputError(f"{text.name} looks like {name}; say so with --input-format {name}")
    # The last comment line may be the header, and a value such as #ff0000 is no comment.
    while (
        settings.skip_lines is None and first[:2] == "# " and "".join(text.peek(2)[1:])[:1] == "#"
    ):
        context.notices.warn(
            f"{text.name}: the comment lines at the top were skipped (see --skip-lines)"
        )
        text.skip(1)
    if first.lower().startswith("sep=") and len(first) > 4:
        delimiter = delimiter or first[4]
        text.skip(1)
    # A pipe with known columns is answered from its first row, so it is not read ahead.
    n_lines = 1 if text.live and known else max(settings.infer_rows, 2 if text.live else 1000)
    while True:
        lines = text.peek(n_lines)
        dialect = Dialect(delimiter or guess_delimiter(lines, known))
        rows = records(lines, dialect, n_lines)
        if len(lines) < n_lines or (rows and (n_lines > _MOST_TITLES or _fits(rows[-1], context))):
            break
        n_lines += 1 if n_lines <= _MOST_TITLES else n_lines
    if not rows:
        fault = "has a quote that is never closed" if '"' in "".join(lines) else "is empty"
        raise InputError(f"{text.name} {fault}")
    n_titles = count_titles(rows, known) if settings.skip_lines is None else 0
    if n_titles:
        context.notices.warn(
            f"{text.name}: the table starts on line {text.line + rows[n_titles].line}; "
            "the text above it was skipped (see --skip-lines)"
        )
    return dialect, rows[n_titles:]


def _fits(row: Record, context: ReadContext) -> bool:
    """Whether a record could be part of the expected table, rather than a title."""
    if not context.columns:
        return len(row.cells) > 1
    known = set(map(key, context.columns)).intersection(map(key, row.cells))
    is_title = len(row.cells) > 2 and not any(row.cells[1:]) and not row.cells[0][:1].isdigit()
    return bool(known) or (len(context.columns) - len(row.cells) in (0, 1) and not is_title)


def _read_names(text: Text, rows: list[Record], context: ReadContext) -> list[str]:
    """Name the columns, and leave `text` at the first row of data."""
    first, header = rows[0], context.settings.header
    width = len(first.cells)
    check_width(text.name, width)
    if header is None:
        table = [row.cells for row in rows if len(row.cells) == width]
        header = has_header(table, set(map(key, context.columns)))
        if not header and not context.columns:
            context.notices.warn(
                f"{text.name}: the first row looks like data, not names "
                "(see --header and --no-header)"
            )
    text.skip(first.line + first.n_lines * header)
    usual = table_width(rows)
    if not header:
        extra = usual - len(context.columns) == 1 and not any(row.cells[-1] for row in rows)
        if extra:
            return [*context.names_by_position(text.name, usual - 1), numbered(usual - 1)]
        return context.names_by_position(text.name, usual)
    names = [clean(cell) for cell in first.cells]
    # Some programs end only the header, or only the rows, with a delimiter.
    while len(names) > usual and not names[-1]:
        names.pop()
    if all(not any(row.cells[len(names) :]) for row in rows):
        names += [""] * (usual - len(names))
    return unique_names(text.name, names)
