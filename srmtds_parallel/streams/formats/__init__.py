"""The file formats. A reader is imported only when it is used, since each needs other libraries."""

from collections.abc import Callable

from .context import Reader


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


def _excel() -> Reader:
    from .workbook import read_workbook

    return read_workbook


# `_extensions.py` has the same names.
READERS: dict[str, Callable[[], Reader]] = {
    "csv": _csv,
    "arff": _arff,
    "parquet": _parquet,
    "jsonl": _jsonl,
    "libsvm": _libsvm,
    "excel": _excel,
}
