"""Generated streams, written `gen:NAME,option=value,...`.

Waveform and LED follow Breiman, Friedman, Olshen and Stone, Classification and Regression Trees
(1984), section 2.6. Each stretch of rows has its own random state, so threads can make stretches
side by side and a longer stream starts with the shorter one.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import _values as values
from ..errors import InputError
from .block import Array
from .cells import NOMINAL, NUMERIC, Cells, Piece, from_numpy, from_texts
from .opening import Opening

PREFIX = "gen:"
_STRETCH = 8000
_OPTIONS = {"rows": values.whole(1), "seed": values.whole(0), "noise": values.number(0, 1)}
_OFF_ON = ("off", "on")


class Variable(NamedTuple):
    name: str
    data: Array
    categories: tuple[str, ...] = ()


def numbered_variables(data: Array, categories: tuple[str, ...] = ()) -> list[Variable]:
    return [Variable(f"x{i:02}", column, categories) for i, column in enumerate(data, 1)]


def class_variable(labels: Array, n_classes: int) -> Variable:
    return Variable("class", labels, tuple(map(str, range(n_classes))))


def _waveform(n_attributes: int, random: np.random.Generator, rows: Array) -> list[Variable]:
    """Each class mixes two of three triangular waves; every attribute has unit Gaussian noise."""
    waves = np.maximum(6 - np.abs(np.arange(1, 22)[:, None] - [11, 15, 7]), 0.0)
    labels, mix = random.integers(3, size=rows.size), random.random(rows.size)
    data = random.standard_normal((n_attributes, rows.size))
    first, second = np.array([0, 0, 1])[labels], np.array([1, 2, 2])[labels]
    for column, heights in zip(data, waves, strict=False):
        column += mix * heights[first] + (1 - mix) * heights[second]
    return [*numbered_variables(data.round(6, out=data)), class_variable(labels, 3)]


_SEGMENTS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"


def _led24(random: np.random.Generator, rows: Array, noise: float) -> list[Variable]:
    """Seven segments that show a digit, each flipped with chance `noise`, and 17 coin tosses."""
    lit = np.array([[int(bit) for bit in digit] for digit in _SEGMENTS.split()], np.int32).T
    labels = random.integers(10, size=rows.size)
    data = random.integers(2, size=(24, rows.size), dtype=np.int32)
    data[:7] = lit[:, labels] ^ (random.random((7, rows.size)) < noise)
    return [*numbered_variables(data, _OFF_ON), class_variable(labels, 10)]


GENERATORS: dict[str, tuple[Callable[..., list[Variable]], dict[str, Any]]] = {
    "waveform21": (functools.partial(_waveform, 21), {}),
    "waveform40": (functools.partial(_waveform, 40), {}),
    "led24": (_led24, {"noise": 0.0}),
}


def parse(spec: str) -> tuple[str, dict[str, Any]]:
    """A generator's name and all its options."""
    name, *given = (part.strip() for part in spec.removeprefix(PREFIX).split(","))
    if name not in GENERATORS:
        raise InputError(f"there is no generator {name!r}; choose from {', '.join(GENERATORS)}")
    options = {"rows": 100_000, "seed": 0} | GENERATORS[name][1]
    for option, _, text in (part.partition("=") for part in given):
        if option not in options:
            raise InputError(f"{spec}: {name} has no option {option!r}, only {', '.join(options)}")
        try:
            options[option] = _OPTIONS[option].parse(text)
        except (ValueError, LookupError, OverflowError):
            raise InputError(f"{spec}: {option} must be {_OPTIONS[option].expected}") from None
    return name, options


def read_generator(spec: str, opening: Opening) -> Iterator[Piece]:
    name, options = parse(spec)
    n_rows, seed = options.pop("rows"), options.pop("seed")

    def stretch(start: int, _: object) -> Cells:
        random, n = np.random.default_rng([seed, start]), min(_STRETCH, n_rows - start)
        variables = GENERATORS[name][0](random, np.arange(start, start + _STRETCH), **options)
        columns = [
            pa.DictionaryArray.from_arrays(from_numpy(data[:n].astype(np.int32)), from_texts(names))
            if names
            else from_numpy(np.ascontiguousarray(data[:n], np.float64))
            for _, data, names in variables
        ]
        declared = {v.name: NOMINAL if v.categories else NUMERIC for v in variables}
        return Cells(list(declared), columns, n, lambda row: spec, declared=declared)

    for start in range(0, n_rows, _STRETCH):
        opening.share_read = start / n_rows
        yield functools.partial(stretch, start)
