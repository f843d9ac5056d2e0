"""Delimited text: CSV and its relatives."""

import contextlib
import functools
import logging
import re
from collections.abc import Iterator

from ..errors import InputError
from .cells import Notation, Piece
from .limits import check_width
from .names import clean, key
from .opening import Opening, numbered, unique_names
from .records import Dialect, RecordParser
from .sniffing import Record, count_titles, guess_delimiter, has_header, records, table_width
from .text import CHUNK_BYTES, Text

log = logging.getLogger("srmtds")

_MOST_TITLES = 20
_OTHER_FORMATS = {
    "jsonl": r'\s*\{\s*"[^"]*"\s*:',
    "arff": r"(?i)\s*@relation\s",
    "libsvm": r"[^\s,;]+( +\d+:[\d.eE+-]+){2,}\s*$",
}


def read_delimited(path: str, opening: Opening) -> Iterator[Piece]:
    settings = opening.settings
    with contextlib.closing(Text(path, opening)) as text:
        text.skip(settings.skip_lines or 0)
        dialect, rows = _top_of_table(text, opening)
        names = _read_names(text, rows, opening)
        parser = RecordParser(text.name, dialect, names, Notation(settings.missing))
        opening.delimiter = dialect.delimiter
        # Each column costs something in each chunk, so wide tables get larger chunks.
        for chunk in text.chunks(max(CHUNK_BYTES, 8192 * len(names)), dialect.whole_records):
            yield functools.partial(parser.parse, chunk)


def _top_of_table(text: Text, opening: Opening) -> tuple[Dialect, list[Record]]:
    """The dialect and the first records, less any titles."""
    settings, delimiter = opening.settings, opening.settings.delimiter
    known = set(map(key, opening.columns))
    first = "".join(text.peek(1)).strip('"')
    for name, sign in _OTHER_FORMATS.items():
        if settings.input_format is None and re.match(sign, first):
            raise InputError(f"{text.name} looks like {name}; say so with --input-format {name}")
    # The last comment line may be the header, and a value such as #ff0000 is no comment.
    while (
        settings.skip_lines is None and first[:2] == "# " and "".join(text.peek(2)[1:])[:1] == "#"
    ):
        log.warning("%s: the comment lines at the top were skipped (see --skip-lines)", text.name)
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
        if len(lines) < n_lines or (rows and (n_lines > _MOST_TITLES or _fits(rows[-1], opening))):
            break
        n_lines += 1 if n_lines <= _MOST_TITLES else n_lines
    if not rows:
        fault = "has a quote that is never closed" if '"' in "".join(lines) else "is empty"
        raise InputError(f"{text.name} {fault}")
    n_titles = count_titles(rows, known) if settings.skip_lines is None else 0
    if n_titles:
        log.warning(
            "%s: the table starts on line %d; the text above it was skipped (see --skip-lines)",
            text.name,
            text.line + rows[n_titles].line,
        )
    return dialect, rows[n_titles:]


def _fits(row: Record, opening: Opening) -> bool:
    """Whether a record could be part of the expected table, rather than a title."""
    if not opening.columns:
        return len(row.cells) > 1
    known = set(map(key, opening.columns)).intersection(map(key, row.cells))
    is_title = len(row.cells) > 2 and not any(row.cells[1:]) and not row.cells[0][:1].isdigit()
    return bool(known) or (len(opening.columns) - len(row.cells) in (0, 1) and not is_title)


def _read_names(text: Text, rows: list[Record], opening: Opening) -> list[str]:
    """Name the columns, and leave `text` at the first row of data."""
    first, header = rows[0], opening.settings.header
    width = len(first.cells)
    check_width(text.name, width)
    if header is None:
        table = [row.cells for row in rows if len(row.cells) == width]
        header = has_header(table, set(map(key, opening.columns)))
        if not header and not opening.columns:
            log.warning(
                "%s: the first row looks like data, not names (see --header and --no-header)",
                text.name,
            )
    text.skip(first.line + first.n_lines * header)
    usual = table_width(rows)
    if not header:
        extra = usual - len(opening.columns) == 1 and not any(row.cells[-1] for row in rows)
        return opening.names_by_position(text.name, usual - extra) + [numbered(usual - 1)] * extra
    names = [clean(cell) for cell in first.cells]
    # Some programs end only the header, or only the rows, with a delimiter.
    while len(names) > usual and not names[-1]:
        names.pop()
    if all(not any(row.cells[len(names) :]) for row in rows):
        names += [""] * (usual - len(names))
    return unique_names(text.name, names)
