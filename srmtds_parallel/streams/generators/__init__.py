"""Generated streams, written `gen:NAME,option=value,...`.

Rows are made 8,000 at a time, each time from a new random state. So threads can share the work, and
a longer stream starts with the shorter one.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...support import Array, values
from ..columns import NOMINAL, NUMERIC, Column, RawBatch, from_numpy, from_texts, is_text
from ..folders import GENERATOR_PREFIX
from ..formats.context import ParseJob, ReadContext
from . import concepts
from .friedman import friedman
from .payments import TABLES, payments
from .shops import shops
from .transactions import transactions
from .variables import WANTED, RowSpan, Variable

_SPAN_ROWS = 8000
_OPTIONS = {
    "rows": values.whole(1),
    "seed": values.whole(0),
    "noise": values.number(0, 1),
    "every": values.whole(0),
    "width": values.whole(0),
    "speed": values.number(0, 1),
    "function": values.whole(1, 10),
    "attributes": values.whole(1, 1000),
    "classes": values.whole(2, 1000),
    "centroids": values.whole(1, 10_000),
    "concepts": values.whole(2, 1000),
    "blur": values.number(0, 1000),
    "merchants": values.whole(1, 10**8),
    "fraud": values.number(0, 1),
    "cards": values.whole(1, 10**8),
    "terminals": values.whole(1, 10**8),
    "shops": values.whole(1, 10**6),
    "size": values.number(0.001, 1e9),
    "table": values.choice(*TABLES),
    "shift": values.number(-1e12, 1e12),
}
_DRIFT = {"every": 0, "width": 0}

GENERATORS: dict[str, tuple[Callable[..., list[Variable]], dict[str, Any]]] = {
    "waveform21": (functools.partial(concepts.waveform, 21), {}),
    "waveform40": (functools.partial(concepts.waveform, 40), {}),
    "led24": (concepts.led24, _DRIFT | {"noise": 0.0}),
    "sea": (concepts.sea, _DRIFT | {"noise": 0.1}),
    "agrawal": (concepts.agrawal, _DRIFT | {"noise": 0.05, "function": 1}),
    "hyperplane": (concepts.hyperplane, _DRIFT | {"noise": 0.05, "speed": 0.0, "attributes": 10}),
    "rbf": (concepts.rbf, _DRIFT | {"speed": 0.0, "attributes": 10, "classes": 5, "centroids": 50}),
    "recurring": (
        concepts.recurring,
        _DRIFT | {"every": 500, "noise": 0.05, "attributes": 10, "concepts": 4, "blur": 0.25},
    ),
    "transactions": (transactions, _DRIFT | {"merchants": 50_000, "fraud": 0.005}),
    "payments": (payments, {"cards": 5000, "terminals": 2000, "table": TABLES[0]}),
    "shops": (shops, {"shops": 50, "size": 30.0}),
    "friedman": (friedman, _DRIFT | {"noise": 1.0, "shift": 0.0}),
}
# Here the noise is a standard deviation, and not a share.
_OWN_OPTIONS = {"friedman": {"noise": values.number(0, 1e6)}}


def _concepts(random: np.random.Generator, rows: Array, every: int, width: int) -> Array:
    """A new concept starts every so many rows. Over `width` rows its chance rises on a sigmoid."""
    if not every:
        return np.zeros_like(rows)
    blur = np.round(random.logistic(scale=width / 4, size=rows.size)).astype(np.int64)
    return np.maximum(rows + blur, 0) // every


def parse(spec: str) -> tuple[str, dict[str, Any]]:
    """A generator's name and all its options."""
    name, *given = (part.strip() for part in spec.removeprefix(GENERATOR_PREFIX).split(","))
    if name not in GENERATORS:
        raise InputError(f"there is no generator {name!r}; choose from {', '.join(GENERATORS)}")
    options = {"rows": 100_000, "seed": 0} | GENERATORS[name][1]
    kinds = _OPTIONS | _OWN_OPTIONS.get(name, {})
    for option, _, text in (part.partition("=") for part in given):
        if option not in options:
            raise InputError(f"{spec}: {name} has no option {option!r}, only {', '.join(options)}")
        try:
            options[option] = kinds[option].parse(text)
        except (ValueError, LookupError, OverflowError):
            raise InputError(f"{spec}: {option} must be {kinds[option].expected}") from None
    if options.get("width") and not options["every"]:
        raise InputError(f"{spec}: width needs every=ROWS, the rows between two changes")
    return name, options


def _column(variable: Variable, n_rows: int) -> Column:
    data = variable.data[:n_rows]
    if variable.categories:
        codes = from_numpy(data.astype(np.int32))
        return pa.DictionaryArray.from_arrays(codes, from_texts(variable.categories))
    is_numeric = isinstance(data, np.ndarray)
    return from_numpy(np.ascontiguousarray(data, np.float64)) if is_numeric else data


def read_generator(spec: str, context: ReadContext) -> Iterator[ParseJob]:
    name, options = parse(spec)
    n_rows, seed = options.pop("rows"), options.pop("seed")
    every, width = options.pop("every", 0), options.pop("width", 0)

    def generate(start: int, _: object) -> RawBatch:
        random, n = np.random.default_rng([seed, start]), min(_SPAN_ROWS, n_rows - start)
        rows = np.arange(start, start + _SPAN_ROWS)
        rows_concepts = _concepts(random, rows, every, width)
        variables = GENERATORS[name][0](RowSpan(random, rows, rows_concepts, seed), **options)
        columns = [_column(variable, n) for variable in variables if variable.name != WANTED]
        if variables[-1].name == WANTED:
            wanted = np.flatnonzero(variables.pop().data[:n])
            columns, n = [column.take(from_numpy(wanted)) for column in columns], wanted.size
        kinds = (NOMINAL if is_text(column) else NUMERIC for column in columns)
        declared = dict(zip((variable.name for variable in variables), kinds, strict=True))
        return RawBatch(list(declared), columns, n, lambda row: spec, declared=declared)

    for start in range(0, n_rows, _SPAN_ROWS):
        context.share_read = start / n_rows
        yield functools.partial(generate, start)
