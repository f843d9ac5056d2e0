"""A fit: batch boosters, with the bins and the keys that they share. It never changes."""

from typing import NamedTuple

import numpy as np

from ..support import Array, record, require, within
from ..trees.batch.booster import LOGISTIC, PINBALL, POISSON, SOFTMAX, SQUARED, Forest
from ..trees.boosting.booster import MAX_LEAVES, N_BYTE_VALUES
from ..trees.simd.softmax import n_lanes
from .keys import NONE, SOURCE
from .kinds import KINDS

HEADER = record(
    n_rows="i8",  # Of the stream, that it was made from.
    signature="i8",  # Of the settings and the columns' kinds that it was made for.
    n_classes="i8",  # 0 for a number.
    centre="f8",  # A number is this, plus...
    scale="f8",  # ...this times its score,
    low="f8",  # and no less than this,
    high="f8",  # nor more than this.
    dispersion="f8",  # The mean squared error of the score in validation; 1 for classes.
    n_outliers="i8",  # Targets that were left out.
    last_outlier="f8",
    loss="i8",  # For a number. With POISSON, a score is the logarithm of what `scale` multiplies.
    quantile="f8",  # Of the pinball loss.
    n_features="i8",  # That one of the `spreads` has before its last, which is of the prediction.
)
# A column that is a feature. The linear model takes ((its value clipped) - centre) * factor.
PLAIN = record(feature="i8", is_nominal="i8", low="f8", high="f8", centre="f8", factor="f8")
# `linear` is its place among the slopes and effects, or NONE.
BOOSTER = record(kind="i8", weight="f8", n_trees="i8", linear="i8")

_LARGEST_SCORE = 1e9


class Encoding(NamedTuple):
    """From a row to its bins. The `plain` columns come first, and then the sources' statistics."""

    plain: Array  # PLAIN, beginning with those that have slopes
    edges: Array  # float64 (columns, 256)
    attributes: Array  # int64 (lines,): those whose tokens it reads
    sources: Array  # SOURCE
    keys: Array  # int64: those of each source in turn
    statistics: Array  # float32 (keys, statistics + 1), with the number of rows last


class Fit(NamedTuple):
    """A row's scores are `prior`, plus the weighted sum of what the boosters add."""

    header: Array  # HEADER (1,), or empty if there is no fit
    encoding: Encoding
    prior: Array  # float32 (lanes,)
    shifts: Array  # float32 (lanes,): added last, for what one class weighs more than another
    boosters: Array  # BOOSTER
    forest: Forest  # The trees of each booster in turn.
    slopes: Array  # float32 (linear models, sloped columns + 1, lanes), with the bias last
    effects: Array  # float32 (linear models, keys that are no pairs, lanes)
    held_out: Array  # float64 (rows, outputs): the trials' predictions for rows that they left out
    targets: Array  # float64 (rows,): those rows', for a number
    spreads: "tuple[Fit, ...]" = ()  # See `spread`.

    @staticmethod
    def none() -> "Fit":
        def floats(n_dimensions: int) -> Array:
            return np.zeros((0,) * n_dimensions, np.float32)

        whole, table = np.zeros(0, np.int64), np.zeros((0, 0))
        encoding = Encoding(np.zeros(0, PLAIN), table, whole, np.zeros(0, SOURCE), whole, floats(2))
        boosters = np.zeros(0, BOOSTER), Forest.with_room(0, 1), floats(3), floats(3)
        return Fit(
            np.zeros(0, HEADER), encoding, floats(1), floats(1), *boosters, table, np.zeros(0)
        )

    @property
    def n_rows(self) -> int:
        return int(self.header["n_rows"].sum())

    @property
    def n_classes(self) -> int:
        return int(self.header["n_classes"].sum())

    def trees_of(self, booster: int) -> slice:
        stop = int(self.boosters["n_trees"][: booster + 1].sum())
        return slice(stop - int(self.boosters["n_trees"][booster]), stop)

    def validate(self, n_features: int, n_attributes: int, n_classes: int) -> None:
        """Raise ValueError unless kernels can trust it. `n_classes` is 0 for a number."""
        if not self.header.size:
            require(not self.boosters.size, "a fit")
            return
        what, header, lanes = "a fit", self.header[0], lanes_of(self.n_classes)
        require(self.header.size == 1 and bool(n_classes) <= self.n_classes <= n_classes, what)
        require(np.isfinite(header.item()) & (header["low"] <= header["high"]), what)
        require(header["scale"] > 0 and header["dispersion"] > 0 and header["n_rows"] > 0, what)
        _check_encoding(self.encoding, n_features, n_attributes)
        _check_forest(self.forest, len(self.encoding.edges), lanes)
        boosters, (n_linear, n_slopes, _) = self.boosters, self.slopes.shape
        require(
            within(boosters["kind"], 0, len(KINDS) - 1) and within(boosters["weight"], 0, 100), what
        )
        require(within(boosters["n_trees"], 0, self.forest.trees.size), what)
        require(boosters["n_trees"].sum() == self.forest.trees.size, what)
        require(within(boosters["linear"], NONE, n_linear - 1), what)
        require(
            1 <= n_slopes <= self.encoding.plain.size + 1 and len(self.effects) == n_linear, what
        )
        require(self.effects.shape[1] <= self.encoding.keys.size, what)
        for scores in (self.prior, self.shifts, self.slopes, self.effects):
            require(
                scores.shape[-1] == lanes and within(scores, -_LARGEST_SCORE, _LARGEST_SCORE), what
            )
        n_held, n_outputs = self.held_out.shape
        require(n_outputs == max(self.n_classes, 1) and np.isfinite(self.held_out).all(), what)
        require(
            self.targets.size == (0 if n_classes else n_held) and np.isfinite(self.targets).all(),
            what,
        )
        require(header["loss"] in (SQUARED, POISSON, PINBALL) and 0 <= header["quantile"] < 1, what)
        for each in self.spreads:
            require(each.header.size == 1 and not (each.spreads or n_classes), what)
            n_own = int(each.header["n_features"][0])
            require(0 <= n_own == self.spreads[0].header["n_features"][0] <= n_features, what)
            each.validate(n_own + 1, n_attributes, 0)
        for first in self.spreads[:1]:
            require(first.held_out.shape == self.held_out.shape and first.held_out > 0, what)


def lanes_of(n_classes: int) -> int:
    return n_lanes(n_classes) if n_classes > 2 else 1


def loss_of(n_classes: int, of_a_number: int) -> int:
    return SOFTMAX if n_classes > 2 else LOGISTIC if n_classes else of_a_number


def _check_encoding(encoding: Encoding, n_features: int, n_attributes: int) -> None:
    what, (plain, edges, attributes, sources, keys, statistics) = "a fit's columns", encoding
    require(edges.shape[1] == N_BYTE_VALUES and plain.size <= len(edges), what)
    require(
        within(plain["feature"], 0, n_features - 1) and within(attributes, 0, n_attributes - 1),
        what,
    )
    require([np.isfinite(plain[name]).all() for name in ("low", "high", "centre", "factor")], what)
    for feature, line in (("feature", "line"), ("other_feature", "other_line")):
        require(within(sources[feature], NONE, n_features - 1), what)
        require(within(sources[line], NONE, attributes.size - 1), what)
    require(sources["line"][sources["has_words"] != 0] != NONE, what)
    require(
        len(statistics) == keys.size and within(statistics, -_LARGEST_SCORE, _LARGEST_SCORE), what
    )
    columns = sources["column"][sources["column"] != NONE]
    width = statistics.shape[1]
    require(width > 0 and np.array_equal(columns, np.arange(plain.size, len(edges), width)), what)
    require((len(edges) - plain.size) % width == 0, what)


def _check_forest(forest: Forest, n_columns: int, lanes: int) -> None:
    what, (trees, splits, values) = "a fit's trees", forest
    n_splits, n_leaves = (trees[name].astype(np.int64) for name in ("n_splits", "n_leaves"))
    require(within(n_splits, 1, MAX_LEAVES) and within(n_leaves, 1, MAX_LEAVES), what)
    require(
        n_leaves == np.where(trees["is_symmetric"], 1 << (n_splits - 1).clip(max=9), n_splits), what
    )
    require(trees["first_split"] == n_splits.cumsum() - n_splits, what)
    require(trees["first_leaf"] == n_leaves.cumsum() - n_leaves, what)
    require(splits.size == n_splits.sum() and values.shape == (n_leaves.sum(), lanes), what)
    require(within(values, -_LARGEST_SCORE, _LARGEST_SCORE), what)
    numbers = np.arange(splits.size) - trees["first_split"].repeat(n_splits)
    require((splits["attribute"] < n_columns) | (numbers == 0), what)
    for following in (splits["next_inside"], splits["next_outside"]):
        require(
            (following == 0) | (following > numbers) & (following < n_splits.repeat(n_splits)), what
        )
