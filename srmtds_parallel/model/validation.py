"""Checks on the parts of a loaded model that all learners have."""

import numpy as np

from ..encoders.features import AS_IT_IS, Feature, are_nominal
from ..refit.state import RefitState
from ..streams.rows import Schema
from ..streams.rows.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS
from ..support import Array, require, within
from ..trees.binning.row_sample import N_ROWS
from ..trees.binning.summary import HORIZON, SAMPLE_SIZE, StreamSummary
from ..trees.binning.weights import WeightTotals
from ..trees.core import NEVER
from ..trees.core.layout import MAX_BINS, N_INTERVALS, NUMERIC_WIDTH, Layout


def _nominal(schema: Schema, features: list[Feature]) -> Array:
    return np.array(are_nominal(features, schema), np.bool_)


def check_layout(layout: Layout, schema: Schema, features: list[Feature]) -> None:
    nominal, d = _nominal(schema, features), layout.n_attributes
    require(d <= nominal.size and len(schema.attributes) <= MAX_COLUMNS, "the attributes")
    require(layout.nominal.view(np.uint8) == nominal[:d], "the attributes' kinds")
    n_classes = len(schema.classes.names)
    require(n_classes == len(schema.classes.numbers) <= MAX_CLASSES, "the classes")
    require(not (n_classes and schema.has_numeric_target), "the task")
    require(
        layout.n_classes == schema.n_strata or layout.n_classes == n_classes == d == 0,
        "the classes",
    )
    require(schema.raw_labels.keys() <= schema.classes.numbers.keys(), "the labels")
    require(layout.offsets.shape == (d + 1,), "the bins")
    require(layout.edges.shape == (d, N_INTERVALS - 1), "the bins")
    widths = np.diff(layout.offsets.astype(np.int64))
    require(layout.offsets[0] == 1 and layout.n_bins <= MAX_BINS, "the bins")
    require(np.where(layout.nominal, widths >= 2, widths == NUMERIC_WIDTH), "the bins")


def check_summary(
    summary: StreamSummary, schema: Schema, features: list[Feature], is_export: bool
) -> None:
    nominal, (clock, attributes, sample, _) = _nominal(schema, features), summary
    require(clock.shape == (1,) and attributes.shape == nominal.shape, "the sample")
    size = sample.shape[1]
    require(len(sample) == nominal.size and (size == SAMPLE_SIZE or is_export), "the sample")
    n_rows, next_review = clock[0].item()
    require(0 <= n_rows <= min(next_review, NEVER // 2) and next_review <= NEVER, "the row count")
    require(within(attributes["first_row"], 0, n_rows - 1), "the attributes' first rows")
    require(within(attributes["next_review"], n_rows, NEVER), "the reviews")
    require(within(attributes["next_sample"], 0, n_rows + HORIZON), "the sample")
    require(attributes["nominal"] == nominal, "the attributes' kinds")
    require(within(attributes["n_sampled"][~nominal], 1, SAMPLE_SIZE), "the sample")
    is_unfilled = np.arange(size) >= attributes["n_sampled"][:, None]
    require(np.isnan(sample) == is_unfilled, "the sample")
    for feature, n_seen in zip(features, attributes["n_categories"], strict=True):
        n_named = len(feature.categories(schema) or [])
        is_sound = n_seen == n_named if feature.part == AS_IT_IS else n_seen <= n_named
        require(is_sound, "the categories")
    require(within(attributes["n_categories"], 0, MAX_CATEGORIES), "the categories")


def check_values(values: Array, summary: StreamSummary, what: str) -> None:
    """Some rows' features, which members are to predict."""
    is_nominal, limits = summary.attributes["nominal"] != 0, summary.attributes["n_categories"]
    require(len(values) == is_nominal.size, what)
    codes = values[is_nominal]
    require(np.isnan(codes) | (codes >= 0) & (codes < limits[is_nominal, None]), what)


def check_row_sample(summary: StreamSummary, n_classes: int) -> None:
    (counts, numbers, labels, values), what = summary.rows, "the sampled rows"
    require(counts.shape == (1,) and numbers.shape == labels.shape == (N_ROWS,), what)
    n_offered, n_of_first_class, n_kept, n_to_pass = counts[0].item()
    require(0 <= n_of_first_class <= n_offered <= summary.n_rows and 0 <= n_to_pass < NEVER, what)
    require(0 <= n_kept <= min(n_offered, N_ROWS) and values.shape[1] == N_ROWS, what)
    require(within(labels[:n_kept], 0, n_classes - 1), what)
    if n_kept or len(values):
        check_values(values, summary, what)


def check_weight_totals(totals: WeightTotals, n_classes: int) -> None:
    overall, by_class = totals
    require(overall.shape == (1,) and by_class.shape == (n_classes,), "the rows' weights")
    sums = (overall["n_rows"], overall["weight"], by_class)
    require([within(each, 0, 1e300) for each in sums], "the rows' weights")


def check_refit(refit: RefitState, schema: Schema, summary: StreamSummary) -> None:
    sizes = summary.n_rows, summary.attributes.size, len(schema.attributes)
    n_classes = 0 if schema.has_numeric_target else len(schema.classes.names)
    refit.validate(*sizes, n_classes)
    require(not refit.answers_alone or refit.final.n_classes == n_classes, "a fit")
    if refit.sample.numbers.size:
        check_values(refit.sample.values, summary, "the sample")
