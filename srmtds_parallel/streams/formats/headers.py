"""The top of a table that people edit, in delimited text or a workbook: its titles and names."""

from typing import NamedTuple

from ...support import key
from ..columns import numbered, unique_names
from ..rows.limits import check_width
from .context import ReadContext
from .sniffing import Record, count_titles, has_header, table_width


class Top(NamedTuple):
    names: list[str]
    has_header: bool
    first: Record  # The header, or else the first row.

    @property
    def n_lines(self) -> int:
        """Above the first row of data."""
        return self.first.line + self.first.n_lines * self.has_header


def read_top(source: str, rows: list[Record], line: int, unit: str, context: ReadContext) -> Top:
    """`rows` are the first that have any text. Their lines, or other `unit`, count from `line`."""
    known, header = context.column_keys, context.settings.header
    if context.settings.skip_lines is None and (n_titles := count_titles(rows, known)):
        rows = rows[n_titles:]
        found = f"{source}: the table starts on {unit} {line + rows[0].line}"
        context.warn_of_file("titles", f"{found}; the text above it was skipped (see --skip-lines)")
    first = rows[0]
    check_width(source, len(first.cells))
    if header is None:
        table = [row.cells for row in rows if len(row.cells) == len(first.cells)]
        # Free text is unlike its column on every row, so there only the names tell a header.
        attributes = known - {key(context.target)}
        names_them_all = context.has_text and attributes <= set(map(key, first.cells))
        header = names_them_all or has_header(table, known)
        if not header and not context.columns:
            found = f"{source}: the first row looks like data, not names"
            context.warn_of_file("no header", f"{found} (see --header and --no-header)")
    read_names = _names_in_header if header else _names_by_position
    return Top(read_names(source, rows, context), header, first)


def _names_by_position(source: str, rows: list[Record], context: ReadContext) -> list[str]:
    width = table_width(rows)
    check_width(source, width)
    if width - len(context.columns) == 1 and not any(row.cells[-1] for row in rows):
        return [*context.names_by_position(source, width - 1), numbered(width - 1)]
    return context.names_by_position(source, width)


def _names_in_header(source: str, rows: list[Record], context: ReadContext) -> list[str]:
    names, width = list(rows[0].cells), table_width(rows)
    # Some programs end only the header, or only the rows, with a delimiter.
    while len(names) > width and not names[-1]:
        names.pop()
    if all(not any(row.cells[len(names) :]) for row in rows):
        names += [""] * (width - len(names))
    check_width(source, len(names))
    return unique_names(source, names, context.notices)
