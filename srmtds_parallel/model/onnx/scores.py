"""Linear models, and the steps from scores to predictions."""

import numpy as np

from ...support import Array
from .graph import DOUBLE, FLOAT, Graph

_F = np.float32


def linear(graph: Graph, values: str, columns: Array, slopes: Array) -> str:
    """float (rows, lanes). `columns` standardise the values, and the last slope is the bias."""
    low, high, centre, factor = (
        columns[x].astype(np.float64) for x in ("low", "high", "centre", "factor")
    )
    standardised = graph("Mul", graph("Sub", graph.clipped(values, low, high), centre), factor)
    known = graph("Where", graph("Equal", values, values), standardised, np.float64(0))
    weights = slopes.astype(np.float64)
    return graph.cast(graph("Add", graph("MatMul", known, weights[:-1]), weights[-1]), FLOAT)


def exp(graph: Graph, x: str, least: float = -25) -> str:
    """As `exp_in_place`, whose series differs from e^x by more than the answers may."""
    power = graph("Mul", graph.clipped(x, _F(least), _F(25)), _F(1.4426950409))
    rounded = graph("Round", power)
    rest = graph("Mul", graph("Sub", power, rounded), _F(0.6931471806))
    series: str | np.float32 = _F(1 / 24)
    for coefficient in (1 / 6, 1 / 2, 1, 1):
        series = graph("Add", graph("Mul", rest, series), _F(coefficient))
    return graph("Mul", series, graph("Pow", _F(2), rounded))


def normalised(graph: Graph, shares: str) -> str:
    return graph("Div", shares, graph.row_sums(shares))


def softmax(graph: Graph, scores: str) -> str:
    """double (rows, classes), from float scores."""
    lowered = graph("Sub", scores, graph("ReduceMax", scores, axes=[1]))
    return normalised(graph, graph.cast(exp(graph, lowered, -40), DOUBLE))


def unscaled(graph: Graph, score: str, target: np.void) -> str:
    """A number in the target's unit, from a float score."""
    scale, centre, low, high = (np.float64(target[x]) for x in ("scale", "centre", "low", "high"))
    number = graph("Add", graph("Mul", graph.cast(score, DOUBLE), scale), centre)
    return graph.clipped(number, low, high)
