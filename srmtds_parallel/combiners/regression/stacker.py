"""The stacker for regression, behind the interface of a combiner."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ..._compile import Call, kernel
from ...support import Array, plural, require
from ...trees.core import BinnedBatch
from ..base import (
    Combination,
    Combiner,
    Delay,
    HeldOut,
    PredictionOptions,
    RowUpdate,
    Updated,
    Usage,
)
from .blends import stack
from .inputs import fill_along_trail
from .intervals import (
    LARGEST_NUMBER,
    LEAST_NUMBER,
    RecentErrors,
    are_enough,
    bounds_from,
    window_of,
    with_known_sign,
)
from .state import NumberStackerState, Trail

_LIVE, _LIVE_VOLATILITY = -2, -1  # Places in a record.
_MEDIAN = PredictionOptions(quantiles=(0.5,))
_FEW_ROWS = 20  # So many may be predicted between two labels, as if each came at once.
_ENOUGH_ROWS, _STALE, _LEANING = 100, 2.0, 1.5  # The last two are ratios of errors.


def _as_inputs(records: Array) -> Array:
    """Pending inputs are float32, so each float64 is kept as two of those."""
    return records[:, :, None].view(np.float32)


def _as_records(inputs: Array) -> Array:
    return np.ascontiguousarray(inputs).view(np.float64)[..., 0]


def _put_predictions(
    records: Array, options: PredictionOptions, errors: RecentErrors, ages: Array, out: Array
) -> None:
    """`out` has the prediction, and then its bounds. The members predict means."""
    out[:, 0] = predicted = records[:, 0 if options.is_settled else _LIVE]
    if options.n_bounds or options.is_median:
        volatility = np.ones(len(records)) if options.is_settled else records[:, _LIVE_VOLATILITY]
        if options.n_bounds:
            out[:, 1:] = errors.bounds(options, predicted, volatility, ages)
        if options.is_median:
            [median] = errors.bounds(_MEDIAN, predicted, volatility, ages).T
            out[:, 0] = np.where(np.isnan(median), predicted, median)


def _put_means(outputs: Array, groups: list[list[int]], means: Array) -> None:
    """Put the mean output of each group of members into `means`."""
    for mean, group in zip(means, groups, strict=False):
        is_alone = len(group) == 1
        mean[:] = outputs[group[0], :, 0] if is_alone else sum(outputs[group, :, 0] / len(group))


def _putting_means(outputs: Array, groups: list[list[int]], means: Array) -> list[Call]:
    if max(map(len, groups)) > 1:
        return [partial(_put_means, outputs, groups, means)]
    pairs = zip(means, groups, strict=False)
    return [partial(np.copyto, mean, outputs[member, :, 0]) for mean, [member] in pairs]


@kernel
def _put_gains(records: Array, rivals: Array, targets: Array, gains: Array) -> None:
    """The difference of the two votes' errors over their sum, which is free of any scale."""
    for row in range(gains.size):
        answer = rivals[row, 0] if rivals[row, 0] != 0 else records[row, 0]
        settled, live = abs(answer - targets[row]), abs(records[row, _LIVE] - targets[row])
        gain = (settled - live) / (settled + live + LEAST_NUMBER)
        gains[row] = gain if gain == gain else 0.0


def _is_stale(held_out: HeldOut) -> bool:
    """Whether most of the error on the last rows is a shift of their level."""
    errors = held_out.targets - held_out.predictions
    latest = errors[-max(errors.size // 10, _FEW_ROWS) :] / (np.abs(errors).max(initial=0) or 1)
    return bool(
        errors.size > _ENOUGH_ROWS and np.sqrt(np.mean(latest**2)) > _STALE * latest.std() + 0.01
    )


class NumberStacker(Combiner):
    """The first of the `groups` also gives the settled prediction. The second follows recent rows
    without being told the latest targets."""

    learns = True
    state: NumberStackerState
    _sizes: Array | None = None

    def __init__(self, groups: list[list[int]]) -> None:
        self._groups, self.settled_members = groups, groups[0]
        self.state = NumberStackerState.new(len(groups))
        self.n_inputs = self.state.penalties.size + 2  # Of a record.
        self._is_trailing = False

    @property
    def trail(self) -> Array:
        targets: Array = self.state.trail.totals["previous"]
        return targets

    def set_trailing(self, is_on: bool) -> None:
        self._is_trailing = is_on
        if is_on:
            self.state = self.state._replace(trail=Trail.empty().with_moment(self.state))

    def combining(self, outputs: Array, options: PredictionOptions) -> Combination:
        n, width = outputs.shape[1], self.n_inputs
        rows = np.full(n, np.nan), np.zeros(n, np.uint16), np.zeros(n, np.bool_)
        waiting = np.empty((0, width)), 0, np.zeros(0, np.int64)
        means, records = np.empty((len(self._groups), n)), np.empty((n, width))
        filling = partial(stack, self.state, means, *rows, *waiting, records, np.empty(width))
        return self._combination(outputs, options, means, records, filling)

    def along_trail(self, outputs: Array, options: PredictionOptions, places: Array) -> Combination:
        means = np.empty((len(self._groups), places.size))
        records = np.empty((places.size, self.n_inputs))
        own = {name: getattr(self.state, name).copy() for name in Trail._fields}
        filling = partial(fill_along_trail, self.state._replace(**own), means, places, records)
        return self._combination(outputs, options, means, records, filling)

    def _combination(
        self,
        outputs: Array,
        options: PredictionOptions,
        means: Array,
        records: Array,
        filling: Call,
    ) -> Combination:
        """`filling` makes the live vote's records from the groups' means."""
        calls: list[Call]
        if options.is_settled:
            calls = _putting_means(outputs, self._groups[:1], records.T)
        else:
            calls = [*_putting_means(outputs, self._groups, means), filling]
            if self._sizes is not None:
                own = records[:, _LIVE_VOLATILITY]
                calls.append(partial(np.multiply, own, self._sizes, own))
        out, ages = np.empty((len(records), 1 + options.n_bounds)), np.zeros(len(records), np.int64)
        putting = partial(_put_predictions, records, options, self._errors(options), ages, out)
        if not (options.n_bounds or options.is_median):
            putting = partial(np.copyto, out[:, 0], records[:, 0 if options.is_settled else _LIVE])
        return Combination([*calls, putting], out, _as_inputs(records))

    def with_sizes(self, sizes: Array) -> Combiner:
        twin = copy.copy(self)
        twin._sizes = sizes
        return twin

    def with_bounds(
        self, found: Combination, options: PredictionOptions, held_out: HeldOut, spreads: Array
    ) -> Combination:
        out, errors = np.empty((len(spreads), 1 + options.n_bounds)), window_of(held_out)
        quantiles = out[:, out.shape[1] - len(options.quantiles) :]
        learned = [at for at, each in enumerate(options.quantiles) if each in held_out.quantiles]
        places = [1 + held_out.quantiles.index(options.quantiles[at]) for at in learned]

        span = held_out.high - held_out.low  # A large size may meet a long tail.

        def put() -> None:
            out[:, 0] = predicted = found.predictions[:, 0]
            sizes = np.ones(predicted.size) if held_out.sizes is None else spreads[:, 0]
            out[:, 1:] = bounds_from(errors, options, predicted, sizes)
            own = (sizes[:, None] * spreads[:, places]).clip(-span, span)
            quantiles[:, learned] = with_known_sign(errors, predicted, own)
            quantiles.sort(axis=1)

        return Combination([*found.calls, put], out, found.inputs)

    def _errors(self, options: PredictionOptions) -> RecentErrors:
        return self.state.settled_errors if options.is_settled else self.state.live_errors

    def update(
        self,
        outputs: Array,
        rows: BinnedBatch,
        votes: Sequence[PredictionOptions],
        delay: Delay | None,
        rivals: Array | None = None,
    ) -> Updated:
        labels, weights = rows.labels, rows.weights
        state, means = self.state, np.empty((len(self._groups), labels.size))
        _put_means(outputs, self._groups, means)
        is_learned, width = ~np.isnan(labels), self.n_inputs
        is_asked, n_earlier = (delay.is_asked, len(delay.earlier)) if delay else (is_learned, 0)
        queue = np.empty((n_earlier + int(is_asked.sum()), width))
        if delay and n_earlier:
            queue[:n_earlier] = _as_records(delay.earlier)
        records = np.empty((labels.size, width))
        places = delay.places if delay else np.arange(len(queue))
        if self._is_trailing:  # Every row has a label, and none is asked about.
            for row in (slice(at, at + 1) for at in range(labels.size)):
                own = means[:, row].copy(), labels[row], weights[row], is_asked[row]
                stack(state, *own, queue, n_earlier, places[row], records[row], np.empty(width))
                self.state = state = state._replace(trail=state.trail.with_moment(state))
        else:
            waiting = queue, n_earlier, places
            stack(state, means, labels, weights, is_asked, *waiting, records, np.empty(width))
            if self.trail.size and is_learned.any():
                self.state = state = state._replace(trail=Trail.empty())

        if self._sizes is not None:
            records[:, _LIVE_VOLATILITY] *= self._sizes
            queue[n_earlier:, _LIVE_VOLATILITY] *= self._sizes[is_asked]
        given, truths = queue[places], labels[is_learned]
        gains = np.zeros(len(given) if len(votes) > 1 else 0)
        if gains.size:
            _put_gains(
                given, np.zeros((gains.size, 1)) if rivals is None else rivals, truths, gains
            )
        n_new = np.zeros(labels.size, np.int64)
        live, settled, n_new[is_learned] = self._add_errors(given, truths, weights[is_learned])
        ages = np.cumsum(n_new) - n_new - n_new.sum()

        found = [np.empty((labels.size, 1 + each.n_bounds)) for each in votes]
        for options, out in zip(votes, found, strict=True):
            errors = settled if options.is_settled else live
            _put_predictions(records, options, errors, ages, out)
        return Updated(found, _as_inputs(queue[n_earlier:]), gains)

    def _add_errors(
        self, given: Array, targets: Array, weights: Array
    ) -> tuple[RecentErrors, RecentErrors, Array]:
        """Returns the two votes' errors with none dropped yet, and which rows have counted."""
        counts, state = (weights > 0) & ~np.isnan(given[:, 0]), self.state
        given, targets = given[counts], targets[counts]
        live = state.live_errors.extended(given[:, _LIVE], targets, given[:, _LIVE_VOLATILITY])
        settled = state.settled_errors.extended(given[:, 0], targets)
        if targets.size:
            self.state = state._replace(live_errors=live.latest(), settled_errors=settled.latest())
        return live, settled, counts

    def updating_one(
        self, outputs: Array, row: BinnedBatch, given: Array | None, rival: Array | None
    ) -> RowUpdate | None:
        if self.trail.size:
            return None
        means, width, is_new = np.empty((len(self._groups), 1)), self.n_inputs, given is None
        queue = np.empty((1, width)) if given is None else _as_records(given)
        own = row.labels, row.weights, np.full(1, is_new), queue, 0, np.zeros(1, np.int64)
        stacking = partial(stack, self.state, means, *own, np.empty((1, width)), np.empty(width))
        gains = np.zeros(0 if rival is None else 1)
        weighing = [] if rival is None else [partial(_put_gains, queue, rival, row.labels, gains)]
        calls: list[Call] = [*_putting_means(outputs, self._groups, means), stacking, *weighing]
        return RowUpdate(calls, _as_inputs(queue), gains)

    def end_of_rows(self, inputs: Array, labels: Array, weights: Array) -> None:
        self._add_errors(_as_records(inputs), labels, weights)

    def warnings(self, options: PredictionOptions, usage: Usage) -> Iterator[str]:
        sizes, totals = self.state.groups["error_size"], self.state.totals[0]
        has_own = options.is_settled and usage.held_out
        n_errors = has_own.targets.size if has_own else self._errors(options).n_in_window
        if options.level is not None and not are_enough(n_errors, options.level):
            yield (
                f"the model has learned too few rows for an interval of {options.level:g}, so the "
                "bounds are its largest errors so far, and will hold fewer targets than that"
            )
        tails = [min(each, 1 - each) for each in options.quantiles]
        if tails and not are_enough(n_errors, 1 - 2 * min(tails)):
            yield (
                "the model has learned too few rows for its outer quantiles, which are its largest "
                "errors so far, and lie too close"
            )
        has_enough = totals["n_rows"] > _ENOUGH_ROWS
        without_targets = sizes[:2].min()  # The error of the better group that is not told them.
        is_stale = (
            _is_stale(has_own) if has_own else has_enough and sizes[0] > _STALE * without_targets
        )
        if options.is_settled and is_stale and usage.follows_on and not usage.is_chosen:
            yield (
                "the settled vote, which answers unless you choose, did badly on the last rows "
                "that this model learned. If those were only sorted, shuffle them. If the target "
                'has changed over time, use --vote live (in Python, vote="live"); an export '
                "has that vote if it was made with --all-members"
            )
        is_leaning = self.trail.size or without_targets > _LEANING * totals["live_size"]
        if (
            not options.is_settled
            and has_enough
            and is_leaning
            and usage.n_ahead > (self.trail.size or _FEW_ROWS)
        ):
            ahead = plural(self.trail.size, "row") if self.trail.size else "few rows"
            yield (
                "this model's live vote leans on the latest targets, and gets no new ones here, so "
                f"it is good only for the next {ahead}. To predict N rows ahead, train with "
                "--label-delay N --vote live"
            )

    def validate(self) -> None:
        self.state.validate(len(self._groups))

    def validate_inputs(self, inputs: Array, n_classes: int) -> None:
        if len(inputs):
            is_sound = inputs.shape[1] - self.n_inputs in (0, 1) and inputs.shape[2] == 2
            require(is_sound, "the pending predictions")
            require(~(np.abs(_as_records(inputs)) > LARGEST_NUMBER), "the pending predictions")
