"""Regression beside MOA and LightGBM, against the figures that it must reach.

python -m benchmarks.regression [SECTION...] [--scale 1] [--seeds 3]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

import srmtds_parallel

from . import moa, product
from .figures import Figure, run_sections, sections_of
from .ratios import pinned
from .tables import BEST_RMSE, Split, Tables

_FORESTS = {
    "ARF": "meta.AdaptiveRandomForestRegressor -s 10",
    "SOKNL": "meta.SelfOptimisingKNearestLeaves -s 10",
}
_SGBR = "meta.StreamingGradientBoostedRegression"
_DRIFTS = {"abrupt": "", "gradual": ",width=2000", "level": ",shift=100"}


def _load(data: object) -> product.Loaded:
    return product.load(data, task="regression")


def _rmse(errors: Any) -> float:
    return float(np.sqrt(np.nanmean(np.square(errors))))


def _seconds(rows: product.Loaded) -> list[float]:
    return [product.test_then_train(rows, task="regression")[1] for _ in range(5)]


def _lightgbm(split: Split) -> float:
    """The RMSE at its defaults, with text columns as categories."""
    train, test = map(pd.read_csv, split)
    rows, n = pd.concat([train, test]), len(train)
    targets = rows.pop(rows.columns[-1])
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    model = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(rows[:n], targets[:n])
    return _rmse(model.predict(rows[n:]) - targets[n:])


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(n_seeds)
        self._tables = Tables(folder, size)
        self._paths = {name: self._tables.in_file_order(name) for name in BEST_RMSE}
        self._streams = {name: _load(path) for name, path in self._paths.items()}

    def _mean(self, key: str, rows: product.Loaded, **settings: Any) -> float:
        runs = (
            product.test_then_train(rows, task="regression", seed=seed, **settings)
            for seed in self._seeds
        )
        return float(mean(metrics[key] for metrics, _ in runs))

    def _arff(self, name: str) -> Path:
        return moa.write_arff(self._streams[name], self._folder / f"{name}.arff")

    def _tested(self, data: object, **settings: Any) -> Any:
        """The table of --predictions, from test-then-train."""
        path = self._folder / "tested.parquet"
        settings |= {"task": "regression", "prequential": True, "workers": 0, "predictions": path}
        srmtds_parallel.run(str(data), **settings)
        return pd.read_parquet(path)

    def streams(self) -> Iterator[Figure]:
        ratios: dict[str, list[float]] = {"hybrid": [], "boosted": []}
        for name, rows in self._streams.items():
            ours, plain = (self._mean("rmse", rows, learner=learner) for learner in ratios)
            previous = self._mean("previous_value_rmse", rows)
            beside = f"boosted {plain:.5g}, previous value {previous:.5g}"
            yield Figure(f"{name}: RMSE", ours, beside, most=BEST_RMSE[name])
            ratios["hybrid"].append(ours / BEST_RMSE[name])
            ratios["boosted"].append(plain / BEST_RMSE[name])
        ours, plain = map(geometric_mean, ratios.values())
        yield Figure("geometric mean over the best known", ours, f"boosted {plain:.3f}", most=0.85)

    def late(self) -> Iterator[Figure]:
        """Both sides leave out the rows before the first label."""
        n_ahead, delay = 0, int(1000 * self._size)
        with moa.warm_jvm() as measure:
            for name, rows in self._streams.items():
                ours, path = self._mean("rmse", rows, label_delay=delay), self._arff(name)
                theirs = {
                    key: measure(text, path, delay).accuracy for key, text in _FORESTS.items()
                }
                n_ahead += ours < min(theirs.values())
                beside = ", ".join(f"{key} {rmse:.5g}" for key, rmse in theirs.items())
                yield Figure(f"{name}: RMSE with late labels", ours, beside)
        yield Figure("streams ahead of both", n_ahead, least=4)

    def tables(self) -> Iterator[Figure]:
        for name in ("diamonds", *BEST_RMSE):
            split = self._tables.split(name)
            rows, theirs = _load(split.train), _lightgbm(split)
            runs = (
                product.hold_out(rows, split.test, task="regression", seed=s) for s in self._seeds
            )
            ours = mean(metrics["rmse"] for metrics, _ in runs)
            most = 1.05 * theirs if name == "diamonds" else np.inf
            yield Figure(f"{name}: hold-out RMSE", ours, f"LightGBM {theirs:.5g}", most=most)

    def intervals(self) -> Iterator[Figure]:
        for name, rows in self._streams.items():
            coverage = 100 * self._mean("coverage", rows, interval=0.9)
            yield Figure(f"{name}: coverage, %", coverage, least=87, most=93)
        period = int(10_000 * self._size)
        for kind, options in _DRIFTS.items():
            whole, after = [], []
            for seed in self._seeds:
                data = f"gen:friedman,rows={4 * period},every={period},seed={seed}{options}"
                tested = self._tested(data, interval=0.9).dropna()
                is_covered = tested["label"].between(tested["lower"], tested["upper"])
                is_after = (tested.index >= period) & (tested.index % period < period / 10)
                whole.append(100 * is_covered.mean())
                after.append(100 * is_covered[is_after].mean())
            beside = f"{mean(after):.1f} in the {period // 10:,} rows after each change"
            yield Figure(f"friedman, {kind} drift: coverage, %", mean(whole), beside, 87, 93)

    def wild(self) -> Iterator[Figure]:
        """The worst of three places for the wild target: early, in the middle and late."""
        for name, path in self._paths.items():
            frame, clean = pd.read_csv(path), self._tested(path)
            target, ratios = frame.columns[-1], []
            for row in (10, len(frame) // 2, len(frame) * 9 // 10):
                targets = frame[target] * np.where(frame.index == row, 1e6, 1)
                frame.assign(**{target: targets}).to_csv(self._folder / "wild.csv", index=False)
                both = (self._tested(self._folder / "wild.csv"), clean)
                errors = [_rmse((t["label"] - t["prediction"]).drop(row)) for t in both]
                ratios.append(errors[0] / errors[1])
            yield Figure(
                f"{name}: RMSE with a wild target, % more", 100 * max(ratios) - 100, most=5
            )

    def speed(self) -> Iterator[Figure]:
        """Test-then-train on rows in memory. Ours runs before and after MOA, whose JVM is warm."""
        ratios = []
        with pinned(1), moa.warm_jvm() as measure:
            measure(_SGBR, self._arff("abalone"), 0)
            for name, rows in self._streams.items():
                before, theirs = _seconds(rows), measure(_SGBR, self._arff(name), 0)
                ours = median(before + _seconds(rows))
                ratios.append(theirs.train_seconds / ours)
                rates = (f"{rows.n_rows / each:,.0f}" for each in (ours, theirs.train_seconds))
                beside = f"{' against '.join(rates)} rows/s; SGBR's RMSE {theirs.accuracy:.5g}"
                yield Figure(f"{name}: times as fast as SGBR", ratios[-1], beside)
        yield Figure("geometric mean", geometric_mean(ratios), least=30)


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
