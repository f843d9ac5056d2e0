"""A pipeline's refitter, and how it keeps step with the members.

A table that fits the sample is answered by its final fit alone. So the members are *deferred*: they
learn nothing until a live answer is wanted or the sample overflows. Then they catch up from the
sample, and are just as if they had learned all along.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..encoders.outliers import OutlierFilter
from ..refit import marks
from ..refit.fit import Fit
from ..refit.frozen import FrozenFit
from ..refit.inspection import describe_boosters
from ..refit.mixing import learned_weight
from ..refit.refitter import Refitter
from ..refit.roles import Columns
from ..refit.state import Fits, RefitState
from ..settings import Settings
from ..streams.columns.targets import target_of
from ..streams.rows import EncodedBatch
from ..support import Array, cpu_time
from .ensemble import Ensemble, Training
from .fitting import PoolRunner
from .refitted import NO_FIT, Fitted, Refitted
from .voting import Outputs

_LONG_STREAM = 2**15
_RECENT = 0.8  # A fit of this share of the rows may stand in for the final one in a test.


def cuts(n_before: int, n_rows: int) -> list[int]:
    """After how many of the next rows each cut falls."""
    found, at = [], n_before
    while (at := marks.next_cut(at)) <= n_before + n_rows:
        found.append(at - n_before)
    return found


class Refitting:
    def __init__(
        self,
        settings: Settings,
        ensemble: Ensemble,
        state: RefitState,
        is_export: bool,
        columns: Callable[[], Columns],
    ) -> None:
        self.refitter, self._ensemble, self._columns = (
            Refitter(settings, state, columns),
            ensemble,
            columns,
        )
        self._exported = state if is_export else None
        self._exported_fits = state.frozen() if is_export else None
        self.runner, self._is_numeric = PoolRunner(ensemble.pool), target_of(settings).is_numeric
        self._tested: FrozenFit | None = None
        self._boosters: list[FrozenFit] = []  # Of that fit, each by itself.
        self._test_seconds: list[float] = []

    def state(self) -> RefitState:
        return self._exported or self.refitter.state()

    def _final(self, n_rows: int) -> FrozenFit | None:
        started, before = cpu_time(), self.runner.seconds
        final = self.refitter.final(n_rows, self.runner)
        pool = self._ensemble.pool
        is_own_thread = len(pool.assignments) == 1 and not pool.backend.can_lose_workers
        of_jobs = self.runner.seconds - before if is_own_thread else 0
        self._ensemble.shared_seconds += max(cpu_time() - started - of_jobs, 0)
        return final

    def fits(self, with_final: bool) -> Fits:
        if self._exported_fits:
            return self._exported_fits
        final = self._final(self.refitter.sample.n_rows) if with_final else None
        return Fits(final, self.refitter.weight if final else 0.0, self.refitter.running)

    def held_out(self) -> Array | None:
        """The trials' predictions, if the final fit answers alone and had every row."""
        final = self.fits(True).final if self.refitter.sample.is_whole else None
        return final.fits[0].held_out if final else None

    def as_saved(self) -> tuple[RefitState, Callable[[], Fit] | None]:
        """The state of a frozen copy, and what makes a light stand-in for its final fit.

        On a long stream the running fit and the long booster stand in, and none is needed.
        """
        state, refitter = RefitState.new(n_rows := self.refitter.sample.n_rows), self.refitter
        state = state._replace(running=refitter.running.fits[0] if refitter.running else Fit.none())
        if refitter.weight < 1 or (refitter.running and n_rows > _LONG_STREAM):
            return state, None
        return state, refitter.stand_in()

    def predictions(
        self, rows: EncodedBatch, turns: Array | None = None, is_test: bool = False
    ) -> Refitted:
        """The running fit's; and the final fits' for the first rows, after so many `turns` each.

        Rows that only test the model make do with the final fit at hand; or, if which one that is
        depends on timing, with the long booster.
        """
        refitter, n = self.refitter, rows.labels.size
        running = Fitted.of(refitter.running, rows)
        which, finals = np.full(n, NO_FIT), list[FrozenFit]()
        if turns is not None and is_test:
            if not refitter.postpones and (latest := refitter.latest_final):
                n_rows = latest.fits[0].n_rows
                which[: turns.size], finals = (
                    np.where((n_rows <= turns) & (_RECENT * turns <= n_rows), 0, NO_FIT),
                    [latest],
                )
        elif turns is not None and refitter.weight:
            due, firsts = np.unique(refitter.marks_at(turns)[1], return_index=True)
            for mark, first in zip(due.tolist(), firsts.tolist(), strict=True):
                if (final := self._final(mark)) and final not in finals[-1:]:
                    finals.append(final)
                which[first : turns.size] = len(finals) - 1 if final else NO_FIT
        widths = [each.n_outputs + len(each.fits[0].spreads) for each in finals]
        predictions = np.zeros((n if finals else 0, max(widths, default=0)))
        for at, final in enumerate(finals):
            own = Fitted.of(final, rows.take(places := np.flatnonzero(which == at)))
            assert own is not None
            predictions[places, : widths[at]] = np.hstack([own.predictions, own.spreads])
        return Refitted(
            running, tuple(finals), which if finals else which[:0], predictions, refitter.weight
        )

    def add(self, rows: EncodedBatch, unfiltered: EncodedBatch) -> None:
        """The sample gets the targets from before the outlier filter, since a fit has its own."""
        self.refitter.sample.add(
            rows._replace(labels=unfiltered.labels, weights=unfiltered.weights)
        )

    def take_back(
        self,
        outliers: OutlierFilter,
        rows: EncodedBatch,
        unfiltered: EncodedBatch,
        refitted: Refitted,
    ) -> None:
        """Let the members learn the outliers that the running fit explains. `rows` are the last."""
        if self._is_numeric and refitted.running:
            predictions = refitted.running.predictions[-rows.labels.size :]
            outliers.taking_back(rows, unfiltered, np.ascontiguousarray(predictions))()

    def after_rows(self, outliers: OutlierFilter) -> None:
        """Call this once the members have been given the rows that the sample has."""
        refitter, n_rows = self.refitter, self.refitter.sample.n_rows
        is_full = marks.is_review(n_rows) and refitter.is_full
        if is_full:
            self.catch_up(outliers)
        if self._ensemble.is_deferring:
            return
        started = cpu_time()
        refitter.advance(n_rows)
        if is_full:
            refitter.thin()
        self._ensemble.shared_seconds += cpu_time() - started
        is_due = is_full or (
            marks.is_review(n_rows) and marks.is_round(n_rows, marks.REVIEW_DIGITS)
        )
        if is_due and not refitter.sample.is_whole:
            ensemble, reweigh = self._ensemble, refitter.reweighing()
            ensemble.pool.then(lambda: reweigh(learned_weight(ensemble.voting.evidence)))
            # Only these read the weight while workers are busy.
            if refitter.weight == 1 or ensemble.voting.options().is_settled:
                ensemble.pool.drain()

    def catch_up(self, outliers: OutlierFilter) -> None:
        """`outliers` is the encoder's filter, which has had the rows already."""
        ensemble, (features, schema, *_) = self._ensemble, self._columns()
        if not ensemble.is_deferring:
            return
        with ensemble.catching_up():
            again = OutlierFilter.empty(1)
            for span in self._deferred_spans():
                unfiltered = self.refitter.sample.take(np.r_[span], len(features))
                weights = np.array(unfiltered.weights)
                rows = unfiltered._replace(values=np.array(unfiltered.values, order="C")).to_learn(
                    weights
                )
                refitted = self.predictions(rows)
                if self._is_numeric:
                    again.apply(rows.labels, weights)
                self.take_back(outliers, rows, unfiltered, refitted)
                training = Training(rows, rows.labels.copy(), None, False, refitted)
                for submission in ensemble.training(
                    training, slice(0, weights.size), features, schema
                ):
                    ensemble.pool.submit(*submission)
                self.refitter.advance(span.stop)
            ensemble.pool.drain()

    def _deferred_spans(self) -> Iterator[slice]:
        (features, schema, *_), n = self._columns(), self.refitter.sample.n_rows
        return self._ensemble.spans(n, len(features), schema.n_strata, True, cuts(0, n))

    def n_boosters(self, is_settled: bool) -> int:
        """So many batch boosters are tested, after the members."""
        final = self.fits(is_settled).final if is_settled else None
        if final is not self._tested:
            self._tested, n = final, final.fits[0].boosters.size if final else 0
            self._boosters, self._test_seconds = (
                [final.only(at) for at in range(n)] if final else [],
                [0.0] * n,
            )
        return len(self._boosters)

    def tested(self, rows: EncodedBatch, is_settled: bool) -> Outputs:
        """The fits' predictions, with each batch booster's own as those of members."""
        learner, fits = self._ensemble.learner, self.fits(is_settled)
        shape = self.n_boosters(is_settled), rows.labels.size, learner.n_outputs
        outputs, final = np.zeros(shape, learner.output_dtype), fits.final if is_settled else None
        for at, booster in enumerate(self._boosters):
            started = cpu_time()
            outputs[at, :, : booster.n_outputs] = booster.predict(rows.values, rows.tokens)
            self._test_seconds[at] += cpu_time() - started
        running = Fitted.of(None if final else fits.running, rows)
        return Outputs(outputs, running, Fitted.of(final, rows), fits.weight)

    def describe_tested(self, first: int) -> list[dict[str, Any]]:
        """The entries of the tested batch boosters in a report, from number `first` on."""
        timings = itertools.chain(self.runner.timings, itertools.repeat((0, 0.0)))
        described = describe_boosters(self._tested.fits[0]) if self._tested else []
        return [
            {
                "tree": first + at,
                "worker": worker,
                "train_seconds": seconds,
                "test_seconds": self._test_seconds[at],
            }
            | own
            for at, (own, (worker, seconds)) in enumerate(zip(described, timings, strict=False))
        ]
