"""The file formats. A reader is imported only when it is used, since each needs other libraries."""

import os
from collections.abc import Callable
from typing import NamedTuple

from .context import Reader
from .text import COMPRESSIONS


class Format(NamedTuple):
    extensions: tuple[str, ...]
    reader: Callable[[], Reader]


def _csv() -> Reader:
    from .delimited import read_delimited

    return read_delimited


def _arff() -> Reader:
    from .arff import read_arff

    return read_arff


def _parquet() -> Reader:
    from .parquet import read_parquet

    return read_parquet


def _jsonl() -> Reader:
    from .jsonl import read_jsonl

    return read_jsonl


def _libsvm() -> Reader:
    from .libsvm import read_libsvm

    return read_libsvm


FORMATS = {
    "csv": Format((), _csv),  # Any other extension.
    "arff": Format((".arff",), _arff),
    "parquet": Format((".parquet", ".pq", ".parq"), _parquet),
    "jsonl": Format((".jsonl", ".ndjson", ".json"), _jsonl),
    "libsvm": Format((".libsvm", ".svm", ".svmlight"), _libsvm),
}


def extension(path: str) -> str:
    """In lower case, and inside any compression."""
    stem, last = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if last in COMPRESSIONS else last


def format_of(path: str, given: str | None = None) -> str:
    names = (name for name, each in FORMATS.items() if extension(path) in each.extensions)
    return given or next(names, "csv")
