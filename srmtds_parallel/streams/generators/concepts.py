"""The generated problems. One that names its authors follows their definition."""

import functools
from typing import Any

import numpy as np

from ...support import Array
from .variables import RowSpan, Variable, class_variable, numbered_variables

_DIGITS = "1110111 0010010 1011101 1011011 0111010 1101011 1101111 1010010 1111111 1111011"
_EPOCH, _EPOCHS_PER_ERA = 1000, 1024


def waveform(n_attributes: int, span: RowSpan) -> list[Variable]:
    """Breiman, Friedman, Olshen and Stone (1984): a class mixes two of three triangular waves."""
    random, n = span.random, span.rows.size
    waves = np.maximum(6 - np.abs(np.arange(1, 22)[:, None] - [11, 15, 7]), 0.0)
    labels, mix = random.integers(3, size=n), random.random(n)
    data = random.standard_normal((n_attributes, n))
    first, second = np.array([0, 0, 1])[labels], np.array([1, 2, 2])[labels]
    for column, heights in zip(data, waves, strict=False):
        column += mix * heights[first] + (1 - mix) * heights[second]
    return [*numbered_variables(data), class_variable(labels, 3)]


def led24(span: RowSpan, noise: float) -> list[Variable]:
    """Breiman (1984): seven segments show a digit, beside 17 coin tosses. Drift moves them."""
    random, n = span.random, span.rows.size
    lit = np.array([[int(bit) for bit in digit] for digit in _DIGITS.split()], np.int32).T
    labels = random.integers(10, size=n)
    data = random.integers(2, size=(24, n), dtype=np.int32)
    data[:7] = lit[:, labels] ^ (random.random((7, n)) < noise)
    if span.concepts.any():
        data = np.take_along_axis(data, (np.arange(24)[:, None] - 3 * span.concepts) % 24, axis=0)
    return [*numbered_variables(data, ("off", "on")), class_variable(labels, 10)]


def _two_classes(truth: Array, span: RowSpan, noise: float) -> Variable:
    return class_variable(truth ^ (span.random.random(truth.size) < noise), 2)


def sea(span: RowSpan, noise: float) -> list[Variable]:
    """Street and Kim (2001): is the sum of two of three numbers at most 8, 9, 7 or 9.5?"""
    data = 10 * span.random.random((3, span.rows.size))
    truth = data[0] + data[1] <= np.array([8, 9, 7, 9.5])[span.concepts % 4]
    return [*numbered_variables(data), _two_classes(truth, span, noise)]


def agrawal(span: RowSpan, noise: float, function: int) -> list[Variable]:
    """Agrawal, Imielinski and Swami (1993): ten rules for a loan. `noise` perturbs the numbers."""
    random, n = span.random, span.rows.size
    level, car, zone = (random.integers(size, size=n) for size in (5, 20, 9))
    ranges: dict[str, tuple[Any, Any]] = {
        "salary": (20e3, 150e3),
        "commission": (10e3, 75e3),
        "age": (20, 80),
        "hvalue": (50e3 * (zone + 1), 150e3 * (zone + 1)),
        "hyears": (1, 30),
        "loan": (0, 500e3),
    }
    x = {name: random.uniform(low, high, n) for name, (low, high) in ranges.items()}
    x["commission"] *= x["salary"] < 75e3
    truth = _loan_rules(x, level)[(function - 1 + span.concepts) % 10, np.arange(n)]
    numbers = []
    for name, (low, high) in ranges.items():
        moved = np.clip(x[name] + noise * (high - low) * random.uniform(-0.5, 0.5, n), low, high)
        numbers.append(Variable(name, np.where(x[name] > 0, moved, 0).round(2)))
    named = (("elevel", level, 5), ("car", car, 20), ("zipcode", zone, 9))
    categories = [Variable(name, x, tuple(f"{name}{i}" for i in range(m))) for name, x, m in named]
    return [*numbers, *categories, Variable("class", ~truth, ("A", "B"))]


def _loan_rules(x: dict[str, Array], level: Array) -> Array:
    """Whether each row is in group A, by each of the ten functions."""
    salary, loan, band = x["salary"] / 1000, x["loan"] / 1000, np.digitize(x["age"], [40, 60])

    def within(values: Array, lows: list[int] | Array, width: int | Array) -> Array:
        """`lows` has one bound for each band of age."""
        low = np.choose(band, lows)
        return (low <= values) & (values <= low + width)  # type: ignore[no-any-return]

    paid, schooled = within(salary, [50, 75, 25], 50), within(level, [0, 1, 2], 1 + (band > 0))
    income, equity = salary + x["commission"] / 1000, x["hvalue"] / 1e4 * (x["hyears"] - 20).clip(0)
    return np.array(
        [
            band != 1,
            paid,
            schooled,
            np.where(schooled, within(salary, [25, 50, 50], 50), paid),
            np.where(paid, within(loan, [100, 200, 300], 200), within(loan, [200, 300, 100], 200)),
            within(income, [50, 75, 25], 50),
            0.67 * income - 0.2 * loan > 20,
            0.67 * income - 5 * level > 20,
            0.67 * income - 5 * level - 0.2 * loan > 10,
            0.67 * income - 5 * level + 0.2 * equity > 10,
        ]
    )


@functools.lru_cache(maxsize=4)
def _era(seed: int, d: int, era: int) -> tuple[Array, Array]:
    """Each weight's direction in each epoch of an era, and how far it has come by then."""
    turns = np.random.default_rng([seed, era, 1]).random((_EPOCHS_PER_ERA, d)) < 0.1
    if era:
        directions, distances = (last[-1] for last in _era(seed, d, era - 1))
        distances = distances + _EPOCH * directions
    else:
        directions, distances = np.random.default_rng([seed, 2]).choice([-1, 1], d), np.zeros(d)
    directions = directions * np.cumprod(np.where(turns, -1, 1), axis=0)
    return directions, distances + _EPOCH * (np.cumsum(directions, axis=0) - directions)


def hyperplane(span: RowSpan, noise: float, speed: float, attributes: int) -> list[Variable]:
    """Hulten, Spencer and Domingos (2001). Each weight moves by `speed` a row, and after every
    1,000 rows turns round with chance 0.1."""
    data = span.random.random((attributes, span.rows.size))
    weights = np.empty_like(data.T)
    for concept in np.unique(span.concepts):
        start = np.random.default_rng([span.seed, concept, 3]).random(attributes)
        weights[span.concepts == concept] = start
    eras, epochs = np.divmod(span.rows // _EPOCH, _EPOCHS_PER_ERA)
    for era in np.unique(eras):
        own = eras == era
        directions, distances = (x[epochs[own]] for x in _era(span.seed, attributes, int(era)))
        weights[own] += speed * (distances + directions * (span.rows[own, None] % _EPOCH))
    truth = (weights * (data.T - 0.5)).sum(axis=1) >= 0
    return [*numbered_variables(data), _two_classes(truth, span, noise)]


def recurring(
    span: RowSpan, noise: float, attributes: int, concepts: int, blur: float
) -> list[Variable]:
    """A few hyperplanes take turns. `season` is the number of the one in force, plus noise."""
    current, n = span.concepts % concepts, span.rows.size
    weights = np.random.default_rng([span.seed, 6]).standard_normal((concepts, attributes))
    data = span.random.random((attributes, n))
    truth = (weights[current] * (data.T - 0.5)).sum(axis=1) >= 0
    season = Variable("season", (current + blur * span.random.standard_normal(n)).round(6))
    return [*numbered_variables(data), season, _two_classes(truth, span, noise)]


def rbf(
    span: RowSpan, speed: float, attributes: int, classes: int, centroids: int
) -> list[Variable]:
    """Bifet, Holmes, Pfahringer, Kirkby and Gavalda (2009): rows lie around weighted centroids,
    which move by `speed` a row and bounce in the unit cube. Each concept deals the classes anew."""
    fixed, random, n = np.random.default_rng([span.seed, 4]), span.random, span.rows.size
    places, (spreads, weights) = fixed.random((centroids, attributes)), fixed.random((2, centroids))
    headings = _unit_vectors(fixed, centroids, attributes)
    chosen = random.choice(centroids, n, p=weights / weights.sum())
    centres = 1 - np.abs((places[chosen] + speed * span.rows[:, None] * headings[chosen]) % 2 - 1)
    lengths = random.standard_normal(n) * spreads[chosen]
    data = centres + lengths[:, None] * _unit_vectors(random, n, attributes)
    labels = np.empty(n, np.int32)
    for concept in np.unique(span.concepts):
        dealt = np.random.default_rng([span.seed, concept, 5]).permutation(centroids) % classes
        labels[span.concepts == concept] = dealt[chosen[span.concepts == concept]]
    return [*numbered_variables(data.T.copy()), class_variable(labels, classes)]


def _unit_vectors(random: np.random.Generator, n: int, d: int) -> Array:
    vectors = random.standard_normal((n, d))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
