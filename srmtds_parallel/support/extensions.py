"""What a file's name says about it. Importing this loads nothing heavy."""

import os
import re

from ..errors import InputError

COMPRESSIONS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
}
EXTENSIONS = {
    "csv": (".csv", ".tsv", ".tab", ".psv"),  # And any that no other format has.
    "arff": (".arff",),
    "parquet": (".parquet", ".pq", ".parq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
_FORMATS = {extension: name for name, each in EXTENSIONS.items() for extension in each}


def is_topic(path: str) -> bool:
    return path.lower().startswith("kafka://")


def scheme_of(path: str) -> str | None:
    """The scheme of a URL, in lower case. A message may show that, but not the rest."""
    found = re.match(r"([A-Za-z][A-Za-z0-9+.:-]+)://", path)
    return found[1].lower() if found else None


def refuse_url(path: str, what: str) -> None:
    """`what` must be a file of this machine."""
    if scheme := scheme_of(path):
        raise InputError(
            f"{what} must be a local file, not an address with {scheme}://. "
            "Copy it with that store's own tool"
        )


def compression_of(path: str) -> str | None:
    return COMPRESSIONS.get(os.path.splitext(path)[1].lower())


def extension(path: str) -> str:
    """A path's extension in lower case, and inside any compression."""
    stem, last = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if last in COMPRESSIONS else last


def named_format(path: str) -> str | None:
    return _FORMATS.get(extension(path))


def format_of(path: str, given: str | None = None) -> str:
    return "jsonl" if is_topic(path) else given or named_format(path) or "csv"
