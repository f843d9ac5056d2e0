"""Workbooks of Excel and LibreOffice. One sheet is a table, laid out as freely as a CSV file."""

import contextlib
import datetime
import functools
import io
import itertools
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import python_calamine as calamine

from ...errors import InputError
from ...support import Array, KnownNames, listing, quoted
from ..columns import RawBatch
from ..columns.objects import cells_of_values, values_of
from ..rows.limits import MAX_UNPACKED_BYTES, MAX_WORKBOOK_BYTES, check_width
from ..values import Notation
from .context import EmptyInputError, ParseJob, ReadContext
from .headers import read_top
from .sniffing import Record
from .text import display_name, read_whole

_CELLS_PER_JOB = 200_000
_SAVE_AS = "A workbook is read whole, so save it as CSV or Parquet, which have no limit"


def read_workbook(path: str, context: ReadContext) -> Iterator[ParseJob]:
    source, sheet = _open_sheet(path, context)
    check_width(source, sheet.width)
    n_skipped = context.settings.skip_lines or 0
    rows: Iterator[list[Any]] = itertools.islice(sheet.iter_rows(), n_skipped, None)
    first_rows, records = list[list[Any]](), list[Record]()
    for row in rows:
        first_rows.append(row)
        if any(texts := [str(_plain(value)).strip() for value in row]):
            records.append(Record(texts, len(first_rows) - 1, 1))
        if len(records) == max(1000, context.settings.infer_rows):
            break
    if not records:
        raise EmptyInputError(f"{source} is empty")
    top = read_top(source, records, 1 + n_skipped, "row", context)
    rows, number = itertools.chain(first_rows[top.n_lines :], rows), 1 + n_skipped + top.n_lines
    rows = _with_merged_cells(rows, number - 1, sheet)
    while some := list(itertools.islice(rows, max(1, _CELLS_PER_JOB // sheet.width))):
        context.share_read = number / (sheet.total_height + 1)
        yield functools.partial(_cells, source, top.names, some, number, context)
        number += len(some)


def _merged_ranges(sheet: Any) -> list[Any]:
    try:
        return list(sheet.merged_cell_ranges)
    except calamine.MergedCellsNotSupported:  # An .ods file.
        return []


def _with_merged_cells(rows: Iterator[list[Any]], start: int, sheet: Any) -> Iterator[list[Any]]:
    """A cell that is merged down over several rows is in each of them. `start` counts from 0."""
    last_rows: dict[int, dict[int, int]] = {}  # By first row and column.
    for (top, left), (bottom, _) in _merged_ranges(sheet):
        if bottom > top and 0 <= (column := left - sheet.start[1]) < sheet.width:
            last_rows.setdefault(top, {})[column] = bottom
    merged: dict[int, tuple[int, Any]] = {}
    for at, row in enumerate(rows, start):
        merged |= {column: (last, row[column]) for column, last in last_rows.get(at, {}).items()}
        for column, (last, value) in merged.items():
            row[column] = value if at <= last else row[column]
        yield row


def _open_sheet(path: str, context: ReadContext) -> tuple[str, Any]:
    """The sheet's name for messages, and the sheet."""
    name, data = display_name(path), read_whole(path, MAX_WORKBOOK_BYTES + 1, context)
    if len(data) > MAX_WORKBOOK_BYTES:
        raise InputError(f"{name} is over {MAX_WORKBOOK_BYTES >> 20} MB. {_SAVE_AS}")
    if _unpacked_size(data) > MAX_UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB. {_SAVE_AS}")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = _choose_sheet(book, name, context)
    except calamine.PasswordError:
        raise InputError(f"{name} has a password. Save it without one") from None
    except BaseException as error:
        # A panic in the library's Rust code is no `Exception`, and its class cannot be imported.
        is_panic = type(error).__name__ == "PanicException"
        if not is_panic and not isinstance(error, calamine.CalamineError | OSError):
            raise
        is_workbook = data.startswith((b"PK", b"\xd0\xcf"))
        hint = "" if is_workbook else "; for text, pass --input-format csv"
        raise InputError(f"{name} cannot be read as a workbook: {error}{hint}") from None
    return f"{name}, sheet {quoted(sheet.name)}", sheet


def _unpacked_size(data: bytes) -> int:
    """0 for what is no archive."""
    with contextlib.suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
        return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    return 0


def _load_sheet(book: Any, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _choose_sheet(book: Any, source: str, context: ReadContext) -> Any:
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names, wanted = [sheet.name for sheet in sheets], context.settings.sheet
    if wanted is not None:
        by_index = {str(index): name for index, name in enumerate(names)}
        if name := KnownNames(names).find(wanted) or by_index.get(wanted):
            return _load_sheet(book, name)
        raise InputError(
            f"--sheet: {source} has no sheet {quoted(wanted)}. "
            f"Its sheets, numbered from 0, are {listing(names, 15)}"
        )
    shown = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    for at, name in enumerate(shown):
        if (sheet := _load_sheet(book, name)).height:
            if others := shown[at + 1 :]:
                found = f"{source}: only the sheet {quoted(name)} is read"
                context.warn_of_file("sheets", f"{found}; --sheet names another: {listing(others)}")
            return sheet
    raise EmptyInputError(f"{source} is empty")


def _plain(value: Any) -> Any:
    """A value as a spreadsheet shows it: a whole number has no fraction, and a date is text."""
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    return value if isinstance(value, str | int | datetime.timedelta) else str(value)


def _cells(
    source: str,
    names: list[str],
    rows: list[list[Any]],
    first: int,
    context: ReadContext,
    _: object,
) -> RawBatch:
    def locate(row: int) -> str:
        return f"{source}, row {first + row}"

    def find_blanks(separators_too: bool) -> Array:
        """An empty row is like `,,,` in CSV."""
        return np.array([separators_too and not "".join(map(str, row)).strip() for row in rows])

    missing, columns = Notation(context.settings.missing).missing_anywhere, {}
    for name, given in zip(names, zip(*rows, strict=True), strict=False):
        values = [None if value in missing else _plain(value) for value in given]
        if context.settings.decimal == "comma" and str in set(map(type, values)):
            values = [str(x).replace(".", ",") if type(x) is float else x for x in values]
        columns[name] = values_of(values)
    cells = cells_of_values(columns, len(rows), locate)
    cells.find_blanks = find_blanks
    return cells
