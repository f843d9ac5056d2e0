"""Scoring a forecast beside its baselines, and keeping the end of a few series to draw.

WAPE is the total absolute error over the total absolute value. MASE (Hyndman and Koehler, 2006) is
the mean of each error over that of the seasonal naive forecast in its series' known past.
"""

from typing import Any, NamedTuple

import numpy as np

from ...model.history.series.columns import LAST_VALUE, NAIVE_ERROR, SEASONAL_VALUE
from ...model.history.series.scaling import columns_of
from ...streams.rows import DATETIME, EncodedBatch, Schema
from ...support import Array, require
from .quantiles import added

FORECASTERS = ("", "last_value_", "seasonal_")  # They begin the names of metrics.
_N_BLOCKS = 48
_ROWS, _SIZES, _SCALED_ROWS, _ERRORS, _SCALED_ERRORS, _N_SUMS = 0, 1, 2, 3, 6, 9
_N_DRAWN, _MOST_POINTS = 4, 120


def _figures(sums: Array) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for at, prefix in enumerate(FORECASTERS):
        for name, first, whole in (
            ("wape", _ERRORS, _SIZES),
            ("mase", _SCALED_ERRORS, _SCALED_ROWS),
        ):
            found[prefix + name] = float(sums[first + at] / sums[whole]) if sums[whole] else None
    return found


class ForecastSums(NamedTuple):
    """Nobody knows which rows will be last, so the sums are by block. Blocks double in size."""

    block_rows: int
    blocks: Array  # float64 (_N_BLOCKS, _N_SUMS)

    @staticmethod
    def new() -> "ForecastSums":
        return ForecastSums(1, np.zeros((_N_BLOCKS, _N_SUMS)))

    def validate(self) -> None:
        is_sound = self.blocks.shape == (_N_BLOCKS, _N_SUMS) and (self.blocks >= 0).all()
        require(is_sound and self.blocks[:, _ROWS].max() <= self.block_rows > 0, "the errors")

    def with_rows(self, rows: EncodedBatch, predictions: Array) -> "ForecastSums":
        columns, targets = columns_of(rows), rows.labels[:, None]
        errors = np.abs(
            np.column_stack([predictions, columns[:, [LAST_VALUE, SEASONAL_VALUE]]]) - targets
        )
        has_scale = (scales := columns[:, NAIVE_ERROR, None]) > 0
        scaled = errors / np.where(has_scale, scales, np.inf)
        terms = np.hstack([np.ones_like(targets), np.abs(targets), has_scale, errors, scaled])
        terms, (size, blocks) = terms[~np.isnan(errors).any(axis=1)], (self[0], self[1].copy())
        while len(terms):
            at, n_filled = divmod(int(blocks[:, _ROWS].sum()), size)
            if at == _N_BLOCKS:
                size, blocks = 2 * size, np.vstack([blocks[::2] + blocks[1::2], 0 * blocks[::2]])
            else:
                blocks[at], terms = (
                    added(blocks[at], terms[: size - n_filled]),
                    terms[size - n_filled :],
                )
        return ForecastSums(size, blocks)

    def metrics(self) -> dict[str, Any]:
        if not (n_used := np.count_nonzero(self.blocks[:, _ROWS])):
            return {}
        last = self.blocks[2 * n_used // 3 :].sum(axis=0)
        last_third = {"rows": int(last[_ROWS])} | _figures(last)
        return _figures(self.blocks.sum(axis=0)) | {"last_third": last_third}


class DrawnSeries(NamedTuple):
    """The latest tested rows of the first few series."""

    keys: Array  # float64 (series, entities): as the schema encodes them
    points: Array  # float64 (rows, 4): the series' place, the time, the target and the forecast
    bounds: Array  # float64 (rows, 2)

    @staticmethod
    def none() -> "DrawnSeries":
        return DrawnSeries(np.zeros((0, 0)), np.zeros((0, 4)), np.zeros((0, 2)))

    def validate(self) -> None:
        is_sound = self.points.shape == (len(self.bounds), 4) and self.bounds.shape[1] == 2
        require(is_sound and len(self.keys) <= _N_DRAWN, "the drawn series")

    def with_rows(
        self, rows: EncodedBatch, time: int, entities: list[int], forecasts: Array
    ) -> "DrawnSeries":
        """`time` and `entities` are attributes. `forecasts` has each prediction and its bounds."""
        cells = np.nan_to_num(rows.values[entities].T, nan=-1)
        keys, is_free = list(self.keys), ~np.isnan(forecasts[:, 0])
        points, bounds = [], []
        for at in range(_N_DRAWN):
            if at == len(keys):
                if not is_free.any():
                    break
                keys.append(cells[is_free.argmax()])
            own = np.flatnonzero(is_free & (cells == keys[at]).all(axis=1))
            is_free[own], is_old = False, self.points[:, 0] == at
            new = np.full(own.size, at), rows.values[time, own], rows.labels[own], forecasts[own, 0]
            points.append(np.vstack([self.points[is_old], np.column_stack(new)])[-_MOST_POINTS:])
            bounds.append(np.vstack([self.bounds[is_old], forecasts[own, 1:]])[-_MOST_POINTS:])
        return DrawnSeries(np.array(keys), np.vstack(points), np.vstack(bounds)) if keys else self

    def for_plots(self, schema: Schema, time: int, entities: list[int]) -> list[dict[str, Any]]:
        """Times are in minutes since 1970, unless they are bare numbers."""
        found = []
        for at, codes in enumerate(self.keys.tolist()):
            names = []
            for attribute, code in zip(
                (schema.attributes[x] for x in entities), codes, strict=True
            ):
                known = attribute.categories.names if attribute.categories else []
                names.append(
                    f"{attribute.name} {known[int(code)] if 0 <= code < len(known) else '?'}"
                )
            is_own = self.points[:, 0] == at
            columns = np.hstack([self.points[is_own, 1:], self.bounds[is_own]]).T.tolist()
            own = dict(
                zip(("time", "target", "prediction", "lower", "upper"), columns, strict=True)
            )
            has_dates = schema.attributes[time].event_kind == DATETIME
            found.append({"name": ", ".join(names) or schema.target, "has_dates": has_dates} | own)
        return found
