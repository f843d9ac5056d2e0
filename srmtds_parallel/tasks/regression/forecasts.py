"""Scoring a forecast beside its baselines, and keeping the end of a few series to draw.

WAPE is the total absolute error over the total absolute value. MASE (Hyndman and Koehler, 2006) is
the mean of each error over that of the seasonal naive forecast in its series' known past.
"""

from typing import Any, NamedTuple

import numpy as np

from ...model.history.series.columns import LAST_VALUE, NAIVE_ERROR, SEASONAL_VALUE
from ...model.history.series.scaling import columns_of
from ...streams.rows import DATETIME, EncodedBatch, Schema
from ...support import Array, require, within
from .quantiles import added

FORECASTERS = ("", "last_value_", "seasonal_")  # They begin the names of metrics.
_N_BLOCKS = 48
_ROWS, _SIZES, _SCALED_ROWS, _ERRORS, _SCALED_ERRORS, _N_SUMS = 0, 1, 2, 3, 6, 9
_N_KEPT, _N_DRAWN, _MOST_POINTS = 64, 4, 120
_FIELDS = ("time", "target", "prediction", "lower", "upper")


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

    def totals(self) -> tuple[float, float, float]:
        """The sum of the values' sizes, of the model's errors, and of the last value's."""
        sums = self.blocks.sum(axis=0).tolist()
        return sums[_SIZES], sums[_ERRORS], sums[_ERRORS + 1]

    def metrics(self) -> dict[str, Any]:
        if not (n_used := np.count_nonzero(self.blocks[:, _ROWS])):
            return {}
        last = self.blocks[2 * n_used // 3 :].sum(axis=0)
        last_third = {"rows": int(last[_ROWS])} | _figures(last)
        return _figures(self.blocks.sum(axis=0)) | {"last_third": last_third}


class DrawnSeries(NamedTuple):
    """The latest tested rows of the first series, of which a page draws a few."""

    keys: Array  # float64 (series, entities): as the schema encodes them
    points: Array  # float64 (rows, 6): the series' place, and then the _FIELDS

    @staticmethod
    def none() -> "DrawnSeries":
        return DrawnSeries(np.zeros((0, 0)), np.zeros((0, 1 + len(_FIELDS))))

    def validate(self) -> None:
        what = "the drawn series"
        require(self.points.shape[1] == 1 + len(_FIELDS) and len(self.keys) <= _N_KEPT, what)
        require(within(self.points[:, 0], 0, len(self.keys) - 1), what)

    def with_rows(
        self, rows: EncodedBatch, time: int, entities: list[int], forecasts: Array
    ) -> "DrawnSeries":
        """`time` and `entities` are attributes. `forecasts` has each prediction and its bounds."""
        answered = np.flatnonzero(~np.isnan(forecasts[:, 0]))
        cells = np.nan_to_num(rows.values[entities].T[answered], nan=-1)
        cells = np.vstack([self.keys, cells]) if len(self.keys) else cells
        _, firsts, inverse = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        places = firsts.argsort().argsort()[inverse.ravel()][len(self.keys) :]
        own, places = answered[places < _N_KEPT], places[places < _N_KEPT]
        new = np.column_stack([places, rows.values[time, own], rows.labels[own], forecasts[own]])
        points = np.vstack([self.points, new])
        points = points[points[:, 0].argsort(kind="stable")]
        n_later = points[:, 0].searchsorted(points[:, 0], "right") - np.arange(len(points))
        return DrawnSeries(cells[np.sort(firsts)[:_N_KEPT]], points[n_later <= _MOST_POINTS])

    def _drawn(self) -> list[int]:
        """The places of some series, at even ranks of their size."""
        places = self.points[:, 0].astype(np.int64)
        sizes = np.bincount(places, np.abs(self.points[:, 2])) / np.bincount(places).clip(1)
        ranks = np.linspace(0, 0.9 * (sizes.size - 1), min(sizes.size, _N_DRAWN))
        return list(
            dict.fromkeys((-sizes).argsort(kind="stable")[np.ceil(ranks).astype(int)].tolist())
        )

    def for_plots(self, schema: Schema, time: int, entities: list[int]) -> list[dict[str, Any]]:
        """Times are in minutes since 1970, unless they are bare numbers."""
        found = []
        for at in self._drawn():
            names, codes = [], self.keys[at].tolist()
            for attribute, code in zip(
                (schema.attributes[x] for x in entities), codes, strict=True
            ):
                known = attribute.categories.names if attribute.categories else []
                names.append(
                    f"{attribute.name} {known[int(code)] if 0 <= code < len(known) else '?'}"
                )
            is_own = self.points[:, 0] == at
            columns = self.points[is_own, 1:].T.tolist()
            own = dict(zip(_FIELDS, columns, strict=True))
            has_dates = schema.attributes[time].event_kind == DATETIME
            found.append({"name": ", ".join(names) or schema.target, "has_dates": has_dates} | own)
        return found
