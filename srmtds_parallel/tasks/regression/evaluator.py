"""Scoring a regressor: RMSE, MAE and R², the baselines, and the coverage of its intervals.

A sum of squares is kept as its root, a *norm*, so that no scale of the target overflows it. Rows
that came before the first label have no prediction, and are left out.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._compile import kernel
from ...evaluation.baselines import IN_ORDER, Shortfall
from ...evaluation.evaluator import Evaluator
from ...evaluation.measures import Rmse
from ...evaluation.metrics import NO_METRICS, Sums, telling
from ...evaluation.tested_rows import Tested
from ...learners.hyperparameters import ABSOLUTE_LOSS
from ...model.ensemble import Predicted
from ...model.file import codec
from ...notices import Notices
from ...settings import Settings
from ...streams.columns.naming import words_in
from ...streams.rows import EncodedBatch, Schema
from ...streams.rows.hashing import row_hashes
from ...support import Array, KnownNames, joined_records, record, require
from . import quantiles, verdict
from .forecasts import DrawnSeries, ForecastSums
from .tables import NumberColumns, band_columns, write_tested_numbers

_SAMPLE_SIZE = 2000

_TOTALS = np.dtype(
    [
        *((name, "i8") for name in ("n_rows", "n_answered", "n_bounded", "n_covered")),
        *((name, "f8") for name in ("mean", "previous")),  # Of the targets.
        *((name, "f8") for name in ("error_norm", "mean_norm", "previous_norm")),
        *((name, "f8") for name in ("mean_error", "mean_width")),
    ]
)
_SAMPLED = record(hash="u8", row="i8", target="f8", prediction="f8")


class ErrorSums(NamedTuple):
    totals: Array  # _TOTALS (1,)
    member_norms: Array  # float64 (members,)
    sample: Array  # _SAMPLED: the rows whose numbers have the least hashes, in that order
    quantiles: Array  # See `quantiles.no_sums`.
    forecasts: ForecastSums
    series: DrawnSeries


class NumberEvaluator(Evaluator):
    measure = Rmse()

    def __init__(self, schema: Schema, settings: Settings, notices: Notices) -> None:
        super().__init__(schema, settings, notices)
        empty = np.zeros(1, _TOTALS), np.zeros(settings.trees), np.zeros(0, _SAMPLED)
        more = quantiles.no_sums(settings.quantiles), ForecastSums.new(), DrawnSeries.none()
        self._sums, self._with_band = ErrorSums(*empty, *more), [0, *band_columns(settings)]
        self._n_columns = len(NumberColumns(settings).names)

    @property
    def n_rows(self) -> int:
        return int(self._sums.totals["n_rows"][0])

    @property
    def n_unanswered(self) -> int:
        return self.n_rows - int(self._sums.totals["n_answered"][0])

    def add(self, predicted: Predicted) -> Array:
        """An outcome is the vote's error; NaN for a row without a prediction."""
        asked = ~np.isnan(predicted.labels)
        votes, targets = predicted.predictions.compress(asked, axis=0), predicted.labels[asked]
        self._sample_from(targets, votes[:, 0])
        members = predicted.outputs[:, :, 0].compress(asked, axis=1)
        # A row that was answered before a restart may have had other bounds.
        if votes.shape[1] != self._n_columns:
            votes = np.pad(votes[:, :1], [(0, 0), (0, self._n_columns - 1)], constant_values=np.nan)
        banded = votes.take(self._with_band, axis=1)
        _add_rows(self._sums.totals, self._sums.member_norms, members, banded, targets)
        if levels := self.settings.quantiles:
            own = self._sums.quantiles, levels, votes[:, -len(levels) :], targets
            self._sums = self._sums._replace(quantiles=quantiles.with_rows(*own))
        if self.settings.horizon and predicted.rows:
            self._add_forecasts(predicted.rows.take(np.flatnonzero(asked)), banded)
        errors: Array = targets - votes[:, 0]
        return errors

    def _time_and_entities(self) -> tuple[int, list[int]] | None:
        """The attributes that place a forecast's row, if the schema has them all."""
        places = {attribute.name: at for at, attribute in enumerate(self.schema.attributes)}
        time, known = self.schema.header.time, KnownNames(places)
        if not (self.settings.horizon and time and time.name in places):
            return None
        names = dict.fromkeys(filter(None, map(known.find, words_in(self.settings.entity))))
        return places[time.name], [places[name] for name in names]

    def _add_forecasts(self, rows: EncodedBatch, banded: Array) -> None:
        sums, places = self._sums, self._time_and_entities()
        sums = sums._replace(forecasts=sums.forecasts.with_rows(rows, banded[:, 0]))
        if places and max([places[0], *places[1]]) < len(rows.values):
            own = banded if banded.shape[1] == 3 else banded.repeat(3, axis=1)
            sums = sums._replace(series=sums.series.with_rows(rows, *places, own))
        self._sums = sums

    def _sample_from(self, targets: Array, predictions: Array) -> None:
        old, hashes = self._sums.sample, row_hashes(0, self.n_rows, targets.size)
        limit = old["hash"][-1] if old.size == _SAMPLE_SIZE else np.iinfo(np.uint64).max
        rows = np.flatnonzero((hashes < limit) & ~np.isnan(predictions))
        if rows.size:
            new = np.zeros(rows.size, _SAMPLED)
            new["hash"], new["row"] = hashes[rows], self.n_rows + rows + 1
            new["target"], new["prediction"] = targets[rows], predictions[rows]
            both = joined_records(old, new)
            kept = both["hash"].argsort()[:_SAMPLE_SIZE]
            self._sums = self._sums._replace(sample=both.take(kept))

    def for_plots(self) -> dict[str, Any]:
        sample = np.sort(self._sums.sample, order="row")
        found = {name: sample[name].tolist() for name in ("row", "target", "prediction")}
        places = self._time_and_entities()
        series = {"series": self._sums.series.for_plots(self.schema, *places)} if places else {}
        return {"sample": found} | series

    def errors_of(self, predicted: Predicted, outcomes: Array) -> Array:
        sizes: Array = np.abs(outcomes)
        return sizes

    def _root_mean(self, norm: float) -> float | None:
        n = int(self._sums.totals["n_answered"][0])
        return float(norm) / math.sqrt(n) if n else None

    def errors(self, member: int | None = None) -> dict[str, Any]:
        """The `error_rate` is the RMSE."""
        totals, norms, *_ = self._sums
        norm = totals["error_norm"][0] if member is None else norms[member]
        return {"errors": None, "error_rate": self._root_mean(norm)}

    def metrics(self) -> dict[str, Any]:
        """The metrics as scikit-learn defines them, but R² is null if all targets are equal."""
        totals, metrics = self._sums.totals[0], dict(NO_METRICS)
        metrics["rmse"] = self._root_mean(totals["error_norm"])
        metrics["mean_rmse"] = self._root_mean(totals["mean_norm"])
        if totals["n_answered"]:
            metrics["mae"] = float(totals["mean_error"])
        if (sample := self._sums.sample).size:
            # On the same rows, a few large targets cancel out of the difference.
            targets = sample["target"]
            gaps = np.abs(targets - np.median(targets)) - np.abs(targets - sample["prediction"])
            metrics["median_mae"] = max(metrics["mae"] + float((gaps / gaps.size).sum()), 0.0)
            metrics["mean_residual"] = float(((targets - sample["prediction"]) / gaps.size).sum())
        if metrics["mean_rmse"]:
            metrics["r2"] = 1 - min(metrics["rmse"] / metrics["mean_rmse"], 1e150) ** 2
        if n := int(totals["n_bounded"]):
            metrics["coverage"] = int(totals["n_covered"]) / n
            metrics["interval_width"] = float(totals["mean_width"])
        metrics |= quantiles.metrics_of(self._sums.quantiles, self.settings.quantiles)
        return metrics | self._sums.forecasts.metrics()

    def recent(self, labels: Array, errors: Array) -> dict[str, float]:
        measure, n = self.measure, labels.size
        sizes = {"rmse": errors, "mean_rmse": labels - (labels / n).sum()}
        return {name: measure.figure(measure.extended(0.0, x), n) for name, x in sizes.items()}

    def shortfall(self, metrics: dict[str, Any], repeats: float | None) -> Shortfall | None:
        rmse, of_mean, of_previous = (metrics[f"{x}rmse"] for x in ("", "mean_", "previous_value_"))
        if not rmse or not of_mean:
            return None
        if self.settings.horizon:
            return _short_of_naive(telling(metrics, self.settings.as_dict()), self.settings)
        margin = 1 - 0.5 / math.sqrt(self.n_rows)
        if self.settings.loss == ABSOLUTE_LOSS:  # A median may well have a larger RMSE.
            if metrics["mae"] < margin * (of_median := metrics["median_mae"] or math.inf):
                return None
            return Shortfall("always predicting the median", metrics["mae"] >= of_median, [])
        if rmse >= margin * of_mean:
            unlike = "The tested rows are unlike those learned"
            unlike += "" if self.schema.header.time else ": if they are in order, use --shuffle"
            causes = [unlike] if rmse > 1.2 * of_mean else []
            return Shortfall("always predicting the mean", rmse >= of_mean, causes)
        if of_previous is None or self.settings.has_late_labels or rmse < margin * of_previous:
            return None
        cause = (
            f"The rows are in order, and the target moves little from one to the next. {IN_ORDER}"
        )
        return Shortfall("repeating the previous value", rmse >= of_previous, [cause])

    def grade(self, metrics: dict[str, Any], shortfall: Shortfall | None) -> str | None:
        return verdict.grade(
            telling(metrics, self.settings.as_dict()), shortfall, self.settings.loss
        )

    def sums(self) -> Sums:
        """Only the counts. Errors are summed batch by batch, so that a huge one hides no other."""
        totals = self._sums.totals[0]
        n, *bounds = (int(totals[name]) for name in ("n_answered", "n_bounded", "n_covered"))
        return Sums(n, n, 0, 0, *bounds)

    def sums_since(self, earlier: Sums, predicted: Predicted, labels: Array, errors: Array) -> Sums:
        """Squared errors, and the recent mean's; or a forecast's errors, and the last value's."""
        sums = super().sums_since(earlier, predicted, labels, errors)
        if not errors.size:
            return sums
        if self.settings.horizon and predicted.rows:
            own = ForecastSums.new().with_rows(predicted.rows, predicted.predictions[:, 0])
            return Sums(sums.rows, *own.totals(), sums.bounded, sums.covered)
        distances = np.abs(labels[-errors.size :] - (labels / labels.size).sum())
        model, baseline = (float((x.clip(max=1e140) ** 2).sum()) for x in (errors, distances))
        return sums._replace(model=model, baseline=baseline)

    def stream_metrics(self) -> dict[str, Any]:
        if self.settings.horizon:  # The previous row may be another series'.
            return {}
        return {"previous_value_rmse": self._root_mean(self._sums.totals["previous_norm"][0])}

    def state(self) -> dict[str, Any]:
        return {"error_sums": codec.encode(self._sums)}

    def restore(self, state: dict[str, Any]) -> None:
        sums = codec.decode(state["error_sums"], self._sums)
        shapes = [[array.shape for array in each[:2]] for each in (sums, self._sums)]
        require(shapes[0] == shapes[1] and sums.sample.size <= _SAMPLE_SIZE, "the errors")
        numbers = [*sums.totals[0].item(), *sums.member_norms]
        require(np.isfinite(numbers).all() and min(numbers[:4]) >= 0, "the errors")
        sums.forecasts.validate()
        sums.series.validate()
        is_sound = sums.quantiles.shape == self._sums.quantiles.shape
        require(is_sound and (sums.quantiles >= 0).all(), "the errors")
        self._sums = sums

    def write_tested(self, path: str, tested: Tested) -> None:
        write_tested_numbers(path, self.settings, tested)


def _short_of_naive(last: dict[str, Any], settings: Settings) -> Shortfall | None:
    if last["wape"] is None:
        return None
    baselines = {"last_value_wape": "each series' last value", "seasonal_wape": "the season before"}
    if last["wape"] <= last[best := min(baselines, key=last.__getitem__)]:
        return None
    cause = "The series may be too short, or may move like a random walk"
    if settings.loss != ABSOLUTE_LOSS:
        cause += ". If most values are 0, WAPE favours the median, which --loss absolute gives"
    return Shortfall(f"repeating {baselines[best]}", True, [cause])


@kernel
def _add_rows(sums: Array, norms: Array, members: Array, votes: Array, targets: Array) -> None:
    totals = sums[0]
    for row in range(targets.size):
        target, previous = targets[row], totals.previous
        totals.n_rows, totals.previous = totals.n_rows + 1, target
        error = abs(target - votes[row, 0])
        if error != error:
            continue
        totals.n_answered += 1
        n, distance = totals.n_answered, target - totals.mean
        totals.mean += distance / n
        totals.mean_norm = math.hypot(totals.mean_norm, distance * math.sqrt((n - 1) / n))
        totals.error_norm = math.hypot(totals.error_norm, error)
        totals.previous_norm = math.hypot(totals.previous_norm, target - previous)
        totals.mean_error += (error - totals.mean_error) / n
        for member in range(norms.size):
            norms[member] = math.hypot(norms[member], target - members[member, row])
        if votes.shape[1] > 1 and votes[row, 1] == votes[row, 1]:
            totals.n_bounded += 1
            totals.n_covered += votes[row, 1] <= target <= votes[row, 2]
            width = votes[row, 2] - votes[row, 1]
            totals.mean_width += (width - totals.mean_width) / totals.n_bounded
