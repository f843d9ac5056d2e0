"""The refitter: a model's sample, and the fits that are made from it.

The *final* fit gives the settled vote. It is made when that vote is asked for, from the rows up to
the latest mark, and is topped up with nearly all rows since. The *running* fit is a light one, for
the live vote. It is of the latest rows before its mark, is made a little at a time while the next
rows are learned, and comes into force at the next review.
"""

import contextlib
import copy
import functools
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..settings import Settings
from ..streams.columns.targets import target_of
from ..streams.rows import EncodedBatch
from ..support import Array
from ..trees.batch.booster import SQUARED
from . import marks
from .fit import Fit
from .fitting import Runner, Steps, completed, in_turn, validating
from .frozen import FrozenFit
from .importance import importance
from .kinds import Budget
from .outliers import finding_outliers
from .roles import Columns, Roles
from .sample import MOST_ROWS, Sample
from .spread import N_HELD_OUT, with_spreads
from .staleness import with_stale_labels
from .state import TOTALS, RefitState, frozen_if_any
from .top_up import anchors_among, top_up
from .upcoming import Upcoming

_MOST_CLASSES, _MOST_CLASSES_WITH_TOKENS = 128, 32
# Binary digits of the marks of final fits, and of top-ups: before the first thinning, and after.
_FINAL_DIGITS, _TOP_UP_DIGITS, _THINNED_DIGITS = 5, 8, 6
_FORECAST_DIGITS = 3, 6  # The first two. A backtest makes each fit, and features carry the news.
_RUNNING_ROWS = 2**16
_USELESS_WEIGHT = 0.1
_MOST_SHOWN = 0.35
_SLOW_FIT_ROWS = 2**13


class _Prepared(NamedTuple):
    rows: EncodedBatch
    n_classes: int  # 0 for a number.
    roles: Roles
    outliers: Array  # The targets that are not among the rows.


def _most_classes(roles: Roles, has_tokens: bool) -> int:
    return _MOST_CLASSES_WITH_TOKENS if has_tokens or roles.has_identifiers else _MOST_CLASSES


class Refitter:
    """Its owner adds rows to the `sample`, and stops at every review to `advance` and to `thin`."""

    def __init__(
        self, settings: Settings, state: RefitState, columns: Callable[[], Columns]
    ) -> None:
        self._budget = self._final_budget = Budget.of(
            settings, settings.description.default_members
        )
        self._is_numeric, self._columns = target_of(settings).is_numeric, columns
        self._settings = settings
        self.weight, self._next_start = state.totals[0].item()
        self.sample = Sample(state.sample, np.float64 if self._is_numeric else np.int32)
        self._final, self._top_up, self.running = (
            state.final,
            state.top_up,
            frozen_if_any(state.running),
        )
        self._frozen_final: FrozenFit | None = None
        self._topped_up: FrozenFit | None = None
        self._upcoming: Upcoming | None = None
        self._mark_without_fit = 0
        self.n_slow_fits = 0  # Final ones, that this object has had.
        self.postpones = False  # Whether final fits are left to `postponed_fitting`.

    @property
    def _n_features(self) -> int:
        return len(self._columns().features)

    def state(self) -> RefitState:
        """With only those fits that are up to date."""
        final, top_up = self._marks(self.sample.n_rows)
        has_final = bool(self.weight) and self._is_for(self._final, final)
        has_top_up = has_final and self._is_for(self._top_up, top_up)
        return RefitState(
            np.array([(self.weight, self._next_start)], TOTALS),
            self.sample.state(self._n_features),
            self._final if has_final else Fit.none(),
            self._top_up if has_top_up else Fit.none(),
            self.running.fits[0] if self.running else Fit.none(),
        )

    def marks_at(self, n_rows: Array) -> tuple[Array, Array]:
        """The marks of the final fit and its top-up, after so many rows since the last review."""
        own = np.append(0, self.sample.marks)
        final = own[own.searchsorted(n_rows, "right") - 1]
        first, is_thinned = self.sample.first_row, self.sample.is_thinned

        def rounded(n_digits: int) -> Array:
            found: Array = np.maximum(final, first + marks.rounded_down(n_rows - first, n_digits))
            return found

        if is_thinned:
            return final, rounded(_THINNED_DIGITS)
        digits = _FORECAST_DIGITS if self._settings.horizon else (_FINAL_DIGITS, _TOP_UP_DIGITS)
        return rounded(digits[0]), rounded(digits[1])

    def _marks(self, n_rows: int) -> tuple[int, int]:
        final, top_up = self.marks_at(np.array([n_rows]))
        return int(final[0]), int(top_up[0])

    def _signature(self) -> int:
        retired = [at for at, each in enumerate(self._columns().features) if each.is_retired]
        work = self._final_budget[: Budget._fields.index("loss")]  # The loss never changes.
        return zlib.crc32(repr((*work, retired)).encode())

    def _is_for(self, fit: Fit, mark: int) -> bool:
        return bool(fit.n_rows == mark > 0 and fit.header["signature"][0] == self._signature())

    def _marked(self, fit: Fit, mark: int) -> Fit:
        fit.header["n_rows"], fit.header["signature"] = mark, self._signature()
        return fit

    def _preparing(self, mark: int, is_running: bool = False) -> Steps["_Prepared | None"]:
        """The sampled rows before a mark. None if there are none, or too many classes."""
        columns, stop = self._columns(), self.sample.n_before(mark)
        n_latest = min(max(mark // 2, marks.FIRST_REVIEW), _RUNNING_ROWS) if is_running else stop
        rows = self.sample.weighted(np.arange(max(stop - n_latest, 0), stop), self._n_features)
        if not is_running:
            rows = with_stale_labels(rows, columns.features, columns.schema)
        roles = columns.roles(mark, is_running)
        if roles.is_forecast:  # Rows whose series had no past teach nothing.
            rows = rows.take(np.flatnonzero(np.asarray(rows.weights)))
        n_classes = 0 if self._is_numeric else int(rows.labels.max(initial=0)) + 1
        if not rows.labels.size or n_classes > _most_classes(roles, rows.has_tokens):
            return None
        if (
            self._is_numeric
            and (are_far := (yield from finding_outliers(rows, roles, self._budget.seed))).any()
        ):
            return _Prepared(
                rows.take(np.flatnonzero(~are_far)), n_classes, roles, rows.labels[are_far]
            )
        return _Prepared(rows, n_classes, roles, np.zeros(0))

    def fitting(
        self, mark: int, budget: Budget, run: Runner, is_running: bool = False
    ) -> Steps[Fit]:
        if not (prepared := (yield from self._preparing(mark, is_running))):
            return Fit.none()
        rows, n_classes, roles, outliers = prepared
        settings = self._settings
        is_asked = not (is_running and settings.vote == "settled")
        has_spreads = bool(settings.quantiles or settings.horizon) and is_asked
        budget = budget._replace(n_held_out=N_HELD_OUT if has_spreads else 0)
        fit = (made := (yield from validating(rows, n_classes, roles, budget, run))).fit
        if has_spreads:
            quantiles = () if is_running else settings.quantiles
            fit = yield from with_spreads(made, rows, roles, budget, quantiles)
        fit.header["n_outliers"], fit.header["last_outlier"] = outliers.size, outliers[-1:].sum()
        fit.header["n_rows"] = mark
        return fit

    def importance(self) -> Array:
        """By attribute, on the scale of a long booster's; empty if there can be no fit."""
        if not (prepared := completed(self._preparing(self.sample.n_rows))):
            return np.zeros(0)
        attributes = np.array([feature.attribute for feature in self._columns().features], np.int64)
        rows, n_classes, roles, _ = prepared
        return importance(rows, n_classes, attributes, roles, self._budget.lightened())

    @contextlib.contextmanager
    def lightly(self) -> Iterator[None]:
        """Within this, light fits stand in for final ones."""
        self._final_budget = self._budget.lightened()
        try:
            yield
        finally:
            self._final_budget = self._budget

    def stand_in(self) -> Callable[[], Fit] | None:
        """What makes a quick stand-in for the final fit; None if there are too many classes.

        That fit is of the rows so far, however late it is made.
        """
        sample, roles = self.sample, self._columns().roles(self.sample.n_rows)
        if sample.n_strata > _most_classes(roles, sample.has_tokens):
            return None
        twin, n_rows = self._as_it_is(), sample.n_rows
        return lambda: completed(twin.fitting(n_rows, twin._budget.lightened(), in_turn))

    def _as_it_is(self) -> "Refitter":
        """A refitter for `fitting`, which later rows do not change."""
        twin, columns = copy.copy(self), self._columns().copy()
        twin.sample, twin._columns, twin._upcoming = self.sample.copy(), lambda: columns, None
        return twin

    def _is_due(self, mark: int) -> bool:
        is_wanted = self.weight and mark not in (0, self._mark_without_fit)
        return bool(is_wanted) and not self._is_for(self._final, mark)

    def _is_postponed(self, mark: int) -> bool:
        return self.postpones and self._is_due(mark)

    @property
    def has_postponed(self) -> bool:
        """Whether an earlier final fit stands in for the one that is due."""
        return self._is_postponed(self._marks(self.sample.n_rows)[0])

    def postponed_fitting(self) -> Steps[tuple[int, Fit]]:
        """The arguments for `take_final`. More rows may be learned between its steps."""
        mark, _ = self._marks(self.sample.n_rows)
        return mark, (yield from self.fitting(mark, self._budget, in_turn))

    def take_final(self, mark: int, fit: Fit) -> None:
        self._final, self._frozen_final = self._marked(fit, mark), frozen_if_any(fit)
        self._top_up, self._topped_up = Fit.none(), None
        self.n_slow_fits += self.sample.n_kept >= _SLOW_FIT_ROWS
        self._mark_without_fit = 0 if fit.header.size else mark

    def final(self, n_rows: int, run: Runner) -> FrozenFit | None:
        """The final fit with its top-up, after so many rows since the last review."""
        mark, top_mark = self._marks(n_rows)
        if self._is_postponed(mark):
            earlier = self.latest_final
            return earlier if earlier and earlier.n_outputs == self.sample.n_strata else None
        if self._is_due(mark):
            self.take_final(mark, completed(self.fitting(mark, self._final_budget, run)))
        if not self.weight or mark in (0, self._mark_without_fit):
            return None
        self._frozen_final = self._frozen_final or frozen_if_any(self._final)
        if not self._frozen_final or self.sample.n_before(top_mark) == self.sample.n_before(mark):
            return self._frozen_final
        if not self._is_for(self._top_up, top_mark):
            self._top_up, self._topped_up = (
                self._new_top_up(self._frozen_final, mark, top_mark),
                None,
            )
        if self._top_up.boosters.size:
            self._topped_up = self._topped_up or self._frozen_final.topped_up(self._top_up)
        return self._topped_up or self._frozen_final

    def _new_top_up(self, final: FrozenFit, start: int, stop: int) -> Fit:
        n_earlier = self.sample.n_before(start)
        roles = self._columns().roles(stop)
        new = np.arange(n_earlier, self.sample.n_before(stop))
        anchors = anchors_among(n_earlier, new.size)
        rows = self.sample.weighted(np.append(anchors, new), self._n_features)
        return self._marked(top_up(final, rows, anchors.size, n_earlier, roles, self._budget), stop)

    @property
    def latest_final(self) -> FrozenFit | None:
        """The final fit that was last asked for."""
        return (self._topped_up or self._frozen_final) if self.weight else None

    def _fullness(self) -> float:
        most_rows = int(MOST_ROWS * max(self._budget.effort, 1))
        return self.sample.fullness(most_rows, self._budget.max_memory, self._n_features)

    @property
    def is_full(self) -> bool:
        return self._fullness() > 1

    def thin(self) -> None:
        self.sample.thin(self._fullness())

    def reweighing(self) -> Callable[[float], None]:
        """What sets the final fit's weight as of now, given that of the running fit.

        The sample lacks rows that the long booster has had. The running fit shows what a fit is
        worth on later rows. But their order may mean nothing.
        """
        share, first = self.sample.n_kept / self.sample.n_rows, self.sample.first_row
        first_end = marks.next_review(marks.first_running(first))
        has_shown = self.running and self.sample.n_rows > first_end

        def reweigh(running_weight: float) -> None:
            if self._settings.horizon or self._budget.loss != SQUARED:
                return  # That booster knows neither.
            weight = max(min(running_weight, _MOST_SHOWN) if has_shown else 0, share**2)
            weight = max(weight, _USELESS_WEIGHT) if self._settings.quantiles else weight
            self.weight = weight if weight >= _USELESS_WEIGHT else 0.0

        return reweigh

    def advance(self, n_rows: int) -> None:
        """Do the work on the next running fit that is due after so many rows."""
        start, end = self._next_start, marks.next_review(self._next_start)
        if n_rows <= start:
            return
        if not self._upcoming:
            own = start, self._budget.for_running(start), in_turn, True
            self._upcoming = Upcoming(functools.partial(self._as_it_is().fitting, *own))
        if n_rows < end:
            self._upcoming.advance((n_rows - start) / (end - start))
            return
        self.running, self._upcoming = frozen_if_any(self._upcoming.fit()), None
        self._next_start = marks.next_running(start)
