"""An input: a file, a pipe or a generator, as it is named on the command line."""

import os
from collections.abc import Iterator

from ..errors import InputError
from . import generators
from .formats import FORMATS, extension, format_of
from .formats.context import ParseJob, ReadContext
from .formats.text import check_readable

_UNREADABLE = {
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "is a spreadsheet. Save it as CSV"),
    **dict.fromkeys([".zip", ".7z", ".tar", ".tgz"], "is an archive. Unpack the table from it"),
}


def check_input(path: str, given: str | None) -> None:
    """Refuse at once what could never be read."""
    if path.startswith(generators.PREFIX):
        generators.parse(path)
        return
    check_readable(path)
    if given is None and extension(path) in _UNREADABLE:
        raise InputError(f"{path} {_UNREADABLE[extension(path)]}")


def read_input(path: str, context: ReadContext) -> Iterator[ParseJob]:
    if path.startswith(generators.PREFIX):
        return generators.read_generator(path, context)
    read = FORMATS[format_of(path, context.settings.input_format)].reader()
    return read(path, context)


def same_rows(path: str) -> str:
    """Equal for two inputs if one starts with the rows of the other."""
    if not path.startswith(generators.PREFIX):
        return os.path.realpath(path)
    name, options = generators.parse(path)
    return f"{name} {options | {'rows': 0}}"
