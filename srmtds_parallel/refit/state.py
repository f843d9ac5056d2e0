"""What a model's file holds of the refitter, and what a predictor has of it."""

from typing import NamedTuple

import numpy as np

from ..support import Array, record, require, within
from . import marks
from .fit import Fit
from .frozen import FrozenFit
from .sample import SampleState

TOTALS = record(
    weight="f8",  # Of the final fit in the settled vote. The long booster has the rest.
    next_start="i8",  # Of a running fit.
)


class RefitState(NamedTuple):
    totals: Array  # TOTALS (1,)
    sample: SampleState  # An export's has no rows.
    final: Fit  # Either of these two may be lacking, except in an export.
    top_up: Fit
    running: Fit
    importance: Array = np.zeros(0)  # float64: by attribute in an export, and otherwise empty

    @staticmethod
    def new(n_rows: int = 0) -> "RefitState":
        """A model that has learned rows already goes on without a fit, until one proves itself."""
        totals = np.array([(not n_rows, marks.first_running(n_rows))], TOTALS)
        return RefitState(totals, SampleState.empty(n_rows), Fit.none(), Fit.none(), Fit.none())

    @property
    def weight(self) -> float:
        return float(self.totals["weight"][0])

    @property
    def is_whole(self) -> bool:
        return self.sample.numbers.size == self.sample.n_rows

    @property
    def answers_alone(self) -> bool:
        """Whether its final fit is there, and is all that the settled vote needs."""
        return bool(self.final.header.size and self.weight == 1)

    def answered_by(self, final: Fit) -> "RefitState":
        """With a final fit that answers alone."""
        totals = self.totals.copy()
        totals["weight"] = 1
        return self._replace(totals=totals, final=final)

    def frozen(self) -> "Fits":
        """The fits that it has, which must be up to date."""
        has_final = bool(self.final.header.size and self.weight)
        parts = [self.final, self.top_up][: 1 + bool(self.top_up.boosters.size)]
        final = FrozenFit(parts) if has_final else None
        return Fits(final, self.weight if final else 0.0, frozen_if_any(self.running))

    def exported(self, importance: Array, has_running: bool) -> "RefitState":
        sample, running = (
            SampleState.empty(self.sample.n_rows),
            self.running if has_running else Fit.none(),
        )
        final, top_up, running = map(_without_outlier, (self.final, self.top_up, running))
        return RefitState(self.totals, sample, final, top_up, running, importance)

    def validate(self, n_rows: int, n_features: int, n_attributes: int, n_classes: int) -> None:
        what = "the fits"
        require(self.totals.size == 1 and within(self.totals["weight"], 0, 1), what)
        require(
            self.sample.n_rows == n_rows and self.totals["next_start"][0] >= marks.FIRST_REVIEW,
            what,
        )
        require(
            self.importance.size in (0, n_attributes) and within(self.importance, 0, 1e30), what
        )
        self.sample.validate(n_attributes, n_classes)
        for fit in (self.final, self.top_up, self.running):
            fit.validate(n_features, n_attributes, n_classes)
        has_base = self.final.header.size and self.top_up.n_classes == self.final.n_classes
        require(has_base or not self.top_up.header.size, what)


def _without_outlier(fit: Fit) -> Fit:
    header = fit.header.copy()
    header["n_outliers"] = header["last_outlier"] = 0
    return fit._replace(header=header)


class Fits(NamedTuple):
    """What a predictor has of the refitter."""

    final: FrozenFit | None = None
    weight: float = 0
    running: FrozenFit | None = None


def frozen_if_any(fit: Fit) -> FrozenFit | None:
    return FrozenFit([fit]) if fit.header.size else None
