"""Which reader an input gets."""

import importlib
import os
from collections.abc import Iterator

from ..errors import InputError
from . import generators
from .cells import Piece
from .opening import Opening
from .text import COMPRESSIONS, check_readable

_EXTENSIONS = {
    ".arff": "arff",
    **dict.fromkeys([".parquet", ".pq", ".parq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
}
_UNREADABLE = {
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "is a spreadsheet. Save it as CSV"),
    **dict.fromkeys([".zip", ".7z", ".tar", ".tgz"], "is an archive. Unpack the table from it"),
}


def extension(path: str) -> str:
    """In lower case, and inside any compression."""
    stem, last = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if last in COMPRESSIONS else last


def format_of(path: str, given: str | None = None) -> str:
    return given or _EXTENSIONS.get(extension(path), "csv")


def check_input(path: str, given: str | None) -> None:
    """Refuse at once what could never be read."""
    if path.startswith(generators.PREFIX):
        generators.parse(path)
        return
    check_readable(path)
    if given is None and extension(path) in _UNREADABLE:
        raise InputError(f"{path} {_UNREADABLE[extension(path)]}")


def read_pieces(path: str, opening: Opening) -> Iterator[Piece]:
    if path.startswith(generators.PREFIX):
        return generators.read_generator(path, opening)
    name = format_of(path, opening.settings.input_format).replace("csv", "delimited")
    module = importlib.import_module(f".{name}", __package__)  # Only this format's libraries.
    pieces: Iterator[Piece] = getattr(module, f"read_{name}")(path, opening)
    return pieces


def same_rows(path: str) -> str:
    """Equal for two inputs if one starts with the rows of the other."""
    if not path.startswith(generators.PREFIX):
        return os.path.realpath(path)
    name, options = generators.parse(path)
    return f"{name} {options | {'rows': 0}}"
