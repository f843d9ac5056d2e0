"""The reference: what the training rows were like. It is made from their sample, and holds none.

Explanations start from its background, and `drift` compares new rows with its histograms.
"""

from typing import NamedTuple

import numpy as np

from ..encoders.encoder import FeatureEncoder
from ..encoders.features import AS_IT_IS, ELAPSED, FIRST_SCORE, HOUR, LENGTH, Feature
from ..errors import InputError
from ..support import Array, require, within
from ..trees.binning.summary import StreamSummary
from .background import MOST_ROWS, background
from .counters import are_counters, trust_in_features
from .histograms import N_BINS, N_MARKS, histogram, lone_values, nominal_marks, numeric_marks
from .predictor import Predictor
from .validation import check_values

LEAST_SAMPLED = 200
_MANY_CATEGORIES, _FEW_ROWS_EACH = 30, 200
# The feature that stands for a column. A score only shows whether an identifier is missing.
_WATCHED_PARTS = (AS_IT_IS, HOUR, LENGTH, FIRST_SCORE)


class Reference(NamedTuple):
    """The histograms have a line for each attribute, and a last one for the predictions."""

    background: Array  # float64 (features, rows)
    marks: Array  # float64 (attributes + 1, N_MARKS)
    counts: Array  # int64 (attributes + 1, N_BINS)
    lone_values: Array  # float64 (attributes + 1, N_BINS): by which bins are named
    is_counter: Array  # bool (attributes,)
    is_blanked: Array  # bool (features,): whether it is made missing for the predictions' histogram
    trust: Array  # float64 (features,): see `trust_in_features`
    dates: Array = np.zeros(0, np.int64)  # Attributes that are watched by their dates, not hours.
    # int64 (N_BINS,), or empty: the predictions' histogram again, from rows that were held out. A
    # model is surer of the rows that it has learned than of any others.
    held_out_counts: Array = np.zeros(0, np.int64)

    @staticmethod
    def empty() -> "Reference":
        table, flags = np.zeros((0, 0)), np.zeros(0, np.bool_)
        return Reference(table, table, table.astype(np.int64), table, flags, flags, np.zeros(0))

    @staticmethod
    def of(predictor: Predictor, summary: StreamSummary, held_out: Array | None) -> "Reference":
        """`held_out` are predictions for rows that had not been learned."""
        schema, features = predictor.schema, predictor.encoder.features
        rows = summary.rows.in_order()
        watched = watched_features(
            features, dates := _dates_out_of_order(predictor.encoder, rows.values)
        )
        is_counter = are_counters(rows.values[watched], rows.numbers)
        # These features would let a model tell its training rows from any others.
        is_blanked = have_small_categories(summary) & (held_out is None)
        is_blanked |= np.array(
            [x.is_derived or (x.part == ELAPSED and x.attribute not in dates) for x in features],
            bool,
        )
        is_blanked[np.array(watched, np.int64)[is_counter]] = True
        votes = predictor.predict_features(np.where(is_blanked[:, None], np.nan, rows.values))
        columns = []
        for at in watched:
            sample = rows.values[at, rows.numbers >= summary.attributes["first_row"][at]]
            is_binned = features[at].part != FIRST_SCORE and not features[at].is_retired
            columns.append((sample, features[at].n_categories(schema), is_binned))
        # A row has the scores that it got before it was learned. Early ones had little to go on.
        has_scores = any(feature.is_score for feature in features)
        late_votes = votes[len(votes) // 2 :] if has_scores else votes
        columns.append((*predictor.objective.watched(late_votes), True))
        histograms = map(np.array, zip(*(_fitted(*column) for column in columns), strict=True))
        marks, counts, lone = histograms
        attributes = np.array([feature.attribute for feature in features], np.int64)
        made_up = background(rows.values, summary.attributes["nominal"] != 0, attributes, votes)
        trust = trust_in_features(summary)
        found = Reference(made_up, marks, counts, lone, is_counter, is_blanked, trust, dates)
        if held_out is None:
            return found
        values, n_categories = predictor.objective.watched(held_out)
        return found._replace(held_out_counts=histogram(values, marks[-1], n_categories))

    def validate(self, n_attributes: int, summary: StreamSummary) -> None:
        what, n = "the reference", n_attributes + 1
        check_values(self.background, summary, what)
        shapes = [(n, N_MARKS), (n, N_BINS), (n, N_BINS), (n_attributes,)]
        shapes += [summary.attributes.shape] * 2
        require([array.shape for array in self[1:-2]] == shapes, what)
        require(self.held_out_counts.shape in ((0,), (N_BINS,)), what)
        require(within(self.held_out_counts, 0, 2**40) and self.counts[-1].any(), what)
        require(1 <= self.background.shape[1] <= MOST_ROWS, what)
        require(within(self.counts, 0, 2**40) and within(self.trust, 0, 1), what)


def has_sampled_enough(summary: StreamSummary) -> bool:
    return summary.rows.n_kept >= max(1, min(summary.n_rows, LEAST_SAMPLED))


def required(reference: Reference | None, model: str, need: str) -> Reference:
    if reference is None:
        raise InputError(
            f"{model} comes from an earlier version, and lacks the sample of training rows that "
            f"{need}. Train it again; or, unless it is an export, further (--from-model) on at "
            f"least {LEAST_SAMPLED} rows"
        )
    return reference


def _dates_out_of_order(encoder: FeatureEncoder, values: Array) -> Array:
    """Such times that have no hours, like birthdays. Those of the events always move on."""
    of = dict(zip(encoder.features, values, strict=True))
    times = [at for at in encoder.times.out_of_order if Feature(at, ELAPSED) in of]
    return np.array(
        [at for at in times if not np.nan_to_num(of.get(Feature(at, HOUR), 0)).any()], np.int64
    )


def watched_features(features: list[Feature], dates: Array) -> list[int]:
    """The place of each attribute's feature whose histogram is kept."""
    places: dict[int, int] = {}
    for part in _WATCHED_PARTS:
        places = {f.attribute: at for at, f in enumerate(features) if f.part == part} | places
    places |= {
        f.attribute: at
        for at, f in enumerate(features)
        if f.part == ELAPSED and f.attribute in dates
    }
    places = {f.attribute: at for at, f in enumerate(features) if f.is_retired} | places
    return [places[attribute] for attribute in sorted(places)]


def have_small_categories(summary: StreamSummary) -> Array:
    """Whether each feature has many categories with few rows each."""
    most = max(_MANY_CATEGORIES, summary.n_rows / _FEW_ROWS_EACH)
    found: Array = summary.attributes["n_categories"] > most
    return found


def _fitted(sample: Array, n_categories: int | None, is_binned: bool) -> tuple[Array, ...]:
    fit = numeric_marks if n_categories is None else nominal_marks
    binned = sample if is_binned else sample[:0]
    marks = fit(binned)
    return marks, histogram(sample, marks, n_categories), lone_values(binned, marks)
