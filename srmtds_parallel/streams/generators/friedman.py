"""Friedman's (1991) first regression problem, with drift."""

import numpy as np

from .variables import RowSpan, Variable, numbered_variables

_N_ATTRIBUTES, _N_USED = 10, 5


def friedman(span: RowSpan, noise: float, shift: float) -> list[Variable]:
    """y = 10 sin(pi a b) + 20 (c - 1/2)^2 + 10 d + 5 e, plus a normal error of deviation `noise`.

    At first a to e are the first five of ten uniform attributes. Each later concept draws five
    anew, and adds `shift` to the level.
    """
    n = span.rows.size
    data = span.random.random((_N_ATTRIBUTES, n))
    attributes, used = numbered_variables(data), data[:_N_USED].copy()
    for concept in np.unique(span.concepts[span.concepts > 0]):
        order = np.random.default_rng([span.seed, concept, 7]).permutation(_N_ATTRIBUTES)
        rows = span.concepts == concept
        used[:, rows] = data[order[:_N_USED]][:, rows]
    a, b, c, d, e = used
    truth = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    targets = truth + shift * span.concepts + noise * span.random.standard_normal(n)
    return [*attributes, Variable("y", targets.round(6))]
