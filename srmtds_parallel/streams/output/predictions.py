"""Predictions as CSV that is safe to open in a spreadsheet."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._types import Array
from ..columns.cells import Column, compute, from_numpy, from_texts, view
from ..rows.block import Block

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]((\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?)?")
# A semicolon or tab would start a new cell where the spreadsheet splits on those.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


class Output(NamedTuple):
    path: str = "-"
    proba: bool = False
    keep: tuple[str, ...] = ()
    tree: int | None = None
    raw: bool = False


def cell(text: str, raw: bool = False) -> str:
    """One CSV cell. Unless `raw`, what a spreadsheet would run as a formula gets an apostrophe."""
    if not raw and _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


class PredictionWriter:
    def __init__(self, output: Output, classes: list[str]) -> None:
        self._output, self._classes, self.is_open = output, classes, False

    def open(self, file: Any, kept: list[str]) -> None:
        """Write the header."""
        self._file, self.is_open, raw = file, True, self._output.raw
        names = [
            *kept,
            "prediction",
            *(f"p_{name}" for name in self._classes if self._output.proba),
        ]
        # An empty line would be read back as no row at all.
        nothing = '""' if len(names) == 1 else ""
        self._cells = from_texts([*(cell(name, raw) for name in self._classes), nothing])
        file.write(",".join(cell(name, raw) for name in names).encode() + b"\n")

    def write(self, block: Block, probabilities: Array) -> None:
        good = np.ones(len(block), np.bool_) if block.bad is None else ~block.bad
        codes = np.where(good, probabilities.argmax(axis=1), len(self._classes))
        columns = [self._kept(texts) for texts in block.kept.values()]
        columns.append(self._cells.take(from_numpy(codes)))
        for shares in probabilities.T if self._output.proba else []:
            columns.append(from_numpy(shares.copy(), good).cast(pa.string()))
        comma, nothing, line_end = from_texts([",", "", "\n"])
        join = compute().binary_join_element_wise
        lines = join(join(*columns, comma, null_handling="replace"), nothing, line_end)
        end = view(
            pa.Array.from_buffers(pa.int32(), len(lines) + 1, [None, lines.buffers()[1]]), "i4"
        )
        self._file.write(lines.buffers()[2][: end[-1]])
        self._file.flush()

    def _kept(self, texts: Array) -> Column:
        return from_texts([cell(text, self._output.raw) for text in texts])
