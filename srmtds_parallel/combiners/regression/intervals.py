"""Intervals and quantiles, from the recent errors that were made before their rows were
learned: split conformal prediction (Papadopoulos and others, 2002) over a moving window.

Each error is first divided by two things that were known when the prediction was given: the size of
the errors just before it, and the usual size of errors at that prediction. So intervals widen
within a few rows of a change, and are wide for large predictions if the errors grow with the
target.
"""

import math
from typing import NamedTuple

import numpy as np

from ...support import Array, joined_records, record, require, within
from ..base import HeldOut, PredictionOptions

_WINDOW = 3000  # Errors. Until there are twice as many it is the later half, as the model improves.
_LEAST_WINDOW = 40
_PERIOD = 64  # The quantiles are worked out again after so many errors, and sooner at first.
_ERRORS_PER_GROUP, _MOST_GROUPS = 150, 10
_LARGEST_RATIO, _FEW_ERRORS = 100.0, 32
_COMMON_SHARE = 0.2  # Of the targets, that have one value.
_STRETCH = (
    3.0  # Times the range of the predictions that it came with, past which it is not expected.
)
_MOST_BIAS = 0.5  # The mean of the errors' signs. Past this, the bounds are symmetric.
LEAST_NUMBER, LARGEST_NUMBER = 1e-305, 1e303

_ERROR = record(answer="f8", ratio="f8", signs="u1", is_idle="?", target="f8", has_target="?")
_POSITIVE, _NEGATIVE = 1, 2  # The bits of `signs`: whether the target was, or any before it.


def _last_refresh(counts: Array) -> Array:
    periods = np.where(counts < _PERIOD, 1, np.where(counts < 8 * _PERIOD, _PERIOD // 8, _PERIOD))
    refreshes: Array = counts // periods * periods
    return refreshes


def _window_size(n_errors: int) -> int:
    return min(n_errors, _WINDOW, max(n_errors // 2, _LEAST_WINDOW))


class RecentErrors(NamedTuple):
    n_errors: int  # In the whole stream.
    errors: Array  # _ERROR: the latest. A ratio is the error over the volatility.

    @staticmethod
    def empty() -> "RecentErrors":
        return RecentErrors(0, np.zeros(0, _ERROR))

    def validate(self) -> None:
        require(self.errors.size == min(self.n_errors, _WINDOW + _PERIOD), "the recent errors")
        for name in ("answer", "ratio", "target"):
            require(within(self.errors[name], -LARGEST_NUMBER, LARGEST_NUMBER), "recent errors")

    def extended(
        self, outputs: Array, targets: Array, volatilities: Array | None = None
    ) -> "RecentErrors":
        if not targets.size:
            return self
        new, errors = np.zeros(targets.size, _ERROR), targets - outputs
        new["answer"], new["ratio"], new["target"], new["has_target"] = (
            outputs,
            errors,
            targets,
            True,
        )
        if volatilities is not None:
            new["is_idle"] = (volatilities == 0) & (errors == 0)  # The target has been constant.
            sizes = np.maximum(np.abs(errors), LEAST_NUMBER)
            least = sizes / _LARGEST_RATIO
            if (unscaled := np.flatnonzero(~(volatilities > 0))).size:
                least[unscaled] = self._sizes_lately(errors, unscaled)
            new["ratio"] /= np.maximum(volatilities, least)
        signs = np.where(targets > 0, _POSITIVE, 0) | np.where(targets < 0, _NEGATIVE, 0)
        new["signs"] = np.bitwise_or.accumulate(signs) | int(self.errors["signs"][-1:].sum())
        return RecentErrors(self.n_errors + targets.size, joined_records(self.errors, new))

    def _sizes_lately(self, errors: Array, rows: Array) -> Array:
        """For some of the new `errors`: the mean size of the last few that were not 0, up to each.

        It stands in for the volatility of a row that was answered before any error was known. With
        late labels there are many such rows, and they must show how the errors are spread.
        """
        old = self.errors[1 - _FEW_ERRORS :]
        earlier = np.where(old["has_target"], old["target"] - old["answer"], 0)
        sizes = np.abs(np.r_[np.zeros(_FEW_ERRORS - 1 - old.size), earlier, errors])
        lately = np.lib.stride_tricks.sliding_window_view(sizes, _FEW_ERRORS)[rows]
        means = lately.cumsum(axis=1)[:, -1] / np.count_nonzero(lately, axis=1).clip(1)
        return np.asarray(means.clip(LEAST_NUMBER))

    def latest(self) -> "RecentErrors":
        """The latest errors, as many as a later window can hold."""
        return self._replace(errors=joined_records(self.errors[-_WINDOW - _PERIOD :]))

    @property
    def n_in_window(self) -> int:
        return _window_size(int(_last_refresh(np.array(self.n_errors))))

    def bounds(
        self, options: PredictionOptions, outputs: Array, volatilities: Array, ages: Array
    ) -> Array:
        """See `bounds_from`. A row's `age` is minus the number of errors since its prediction.

        The bounds are NaN before the first error. The ages must not fall.
        """
        bounds = np.full((outputs.size, options.n_bounds), np.nan)
        counts, starts = np.unique(_last_refresh(self.n_errors + ages), return_index=True)
        for count, start, stop in zip(counts, starts, [*starts[1:], outputs.size], strict=True):
            if count:
                end, rows = count - self.n_errors + self.errors.size, slice(start, stop)
                window = self.errors[end - _window_size(count) : end]
                bounds[rows] = bounds_from(window, options, outputs[rows], volatilities[rows])
        return bounds


def are_enough(n_errors: int, level: float) -> bool:
    """Whether the bounds can be placed among so many errors."""
    return (n_errors + 1) * (1 - level) >= 2 - 1e-9


def window_of(held_out: HeldOut) -> Array:
    outputs, targets, low, high, sizes, _ = held_out
    window = np.zeros(targets.size, _ERROR)
    window["answer"], window["ratio"] = (
        outputs,
        (targets - outputs) / (1 if sizes is None else sizes),
    )
    window["target"], window["has_target"] = targets, True
    window["signs"] = (_POSITIVE if high > 0 else 0) | (_NEGATIVE if low < 0 else 0)
    return window


def with_known_sign(window: Array, outputs: Array, errors: Array) -> Array:
    """The outputs plus these errors, (rows, n). None has a sign that no target has had."""
    signs, centre = window["signs"][-1], outputs[:, None]
    low = -LARGEST_NUMBER if signs & _NEGATIVE else np.minimum(centre, 0)
    high = LARGEST_NUMBER if signs & _POSITIVE else np.maximum(centre, 0)
    return np.asarray(np.clip(centre + errors, low, high))


def bounds_from(
    whole: Array, options: PredictionOptions, outputs: Array, volatilities: Array
) -> Array:
    """From a window of errors: any interval's two bounds and then the quantiles, (rows, n)."""
    level, is_idle = options.level, whole["is_idle"]
    window = whole[~is_idle] if is_idle.any() and not is_idle.all() else whole
    centres, sizes = _profile(window)
    ratios = window["ratio"] / _size_at(window["answer"], centres, sizes)
    ends = np.zeros(0) if level is None else _ends(ratios, level)
    if options.quantiles:
        ends = np.append(ends, np.quantile(ratios, options.quantiles, method="weibull"))
    with np.errstate(over="ignore"):
        widths = (volatilities * _size_at(outputs, centres, sizes))[:, None] * ends
    bounds = with_known_sign(whole, outputs, widths)
    if level and (commonest := _commonest(window[window["has_target"]], level, outputs)):
        value, rows = commonest
        bounds[rows, 0], bounds[rows, 1] = (
            bounds[rows, 0].clip(max=value),
            bounds[rows, 1].clip(value),
        )
    return bounds


def _commonest(window: Array, level: float, outputs: Array) -> tuple[float, Array] | None:
    """The commonest target, and the predictions at which it is too likely to be left out.

    Quantiles of errors would miss a value such as the 0 of a target that is mostly 0.
    """
    values, counts = np.unique(window["target"], return_counts=True)
    if counts.max(initial=0) < _COMMON_SHARE * max(window.size, _LEAST_WINDOW):
        return None
    value, order = values[counts.argmax()], np.argsort(window["answer"], kind="stable")
    groups = np.array_split(order, max(min(window.size // _ERRORS_PER_GROUP, _MOST_GROUPS), 1))
    shares = np.array([np.mean(window["target"][group] == value) for group in groups])
    starts = window["answer"][[group[0] for group in groups[1:]]]
    is_likely = shares[starts.searchsorted(outputs, "right")] > max(1 - level, _COMMON_SHARE)
    answers = window["answer"][window["target"] == value]
    spread = _STRETCH * np.ptp(answers)
    return float(value), is_likely & (outputs >= answers.min() - spread) & (
        outputs <= answers.max() + spread
    )


def _ends(ratios: Array, level: float) -> Array:
    """The lower is not above 0, nor the upper below."""

    def largest_but(share: float, values: Array) -> float:
        rank = values.size - max(math.floor((values.size + 1) * share + 0.5), 1)
        return max(float(np.partition(values, max(rank, 0))[max(rank, 0)]), 0.0)

    # A bias shows a change that is under way, and other rows may err to the other side.
    if abs(np.sign(ratios).mean()) > _MOST_BIAS:
        size = largest_but(1 - level, np.abs(ratios))
        return np.array([-size, size])
    return np.array([-largest_but((1 - level) / 2, -ratios), largest_but((1 - level) / 2, ratios)])


def _profile(window: Array) -> tuple[Array, Array]:
    """Group the errors by prediction: each group's middle prediction and relative error."""
    n_groups = min(window.size // _ERRORS_PER_GROUP, _MOST_GROUPS)
    sizes = np.abs(window["ratio"])
    if n_groups < 2 or not (largest := sizes.max()):
        return np.zeros(1), np.ones(1)
    order = np.argsort(window["answer"], kind="stable")[window.size % n_groups :]
    groups = order.reshape(n_groups, -1)
    means = (sizes[groups] / largest).mean(axis=1) + 1e-30
    return window["answer"][groups[:, groups.shape[1] // 2]], means / means.mean() + 0.05


def _size_at(outputs: Array, centres: Array, sizes: Array) -> Array:
    # Slopes between tiny centres would overflow.
    unit = max(centres[-1] - centres[0], LEAST_NUMBER)
    places = (np.clip(outputs, centres[0], centres[-1]) - centres[0]) / unit
    return np.asarray(np.interp(places, (centres - centres[0]) / unit, sizes))
