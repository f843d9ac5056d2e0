"""The file formats. A reader is imported only when it is used, since each needs other libraries."""

import contextlib
import importlib
import re
from collections.abc import Iterator
from typing import Any

from .context import ParseJob, ReadContext
from .text import Text

# Each format's module and function. `support/extensions.py` has the same names.
_OF_PATHS = {"parquet": ("parquet", "read_parquet"), "excel": ("workbook", "read_workbook")}
_OF_TEXT = {
    "csv": ("delimited", "read_delimited"),
    "arff": ("arff", "read_arff"),
    "jsonl": ("jsonl", "read_jsonl"),
    "libsvm": ("libsvm", "read_libsvm"),
}
READERS = _OF_PATHS | _OF_TEXT
# First lines that delimited text does not have. Any other name than a format's stands for `csv`.
_FIRST_LINES = {
    "jsonl": r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\{?\s*$',
    "arff": r"(?i)\s*@relation\s",
    "libsvm": r"[^\s,;]+( +\d+:[\d.eE+-]+){2,}\s*$",
}


def _reader(name: str) -> Any:
    module, function = READERS[name]
    return getattr(importlib.import_module(f".{module}", __name__), function)


def read_format(name: str, path: str, context: ReadContext) -> Iterator[ParseJob]:
    if name in _OF_PATHS:
        yield from _reader(name)(path, context)
        return
    with contextlib.closing(Text(path, context)) as text:
        text.skip(0 if name == "arff" else context.settings.skip_lines or 0)
        if name == "csv" and context.settings.input_format is None:
            first = "".join(text.peek(1))
            name = next((x for x, line in _FIRST_LINES.items() if re.match(line, first)), name)
        yield from _reader(name)(text, context)
