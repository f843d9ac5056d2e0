"""Forecasts on two public panels and on generated shops, beside LightGBM with lags.

python -m benchmarks.forecast [SECTION...] [--scale 1] [--seeds 3]
"""

import functools
import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd

import srmtds_parallel
from srmtds_parallel.support import Array

from .commands import SRMTDS, report_of, timed
from .figures import Figure, run_sections, sections_of
from .streams import public


class Panel(NamedTuple):
    """Its columns are the time, the series, any others and the target. The rest is for LightGBM."""

    horizon: str
    n_ahead: int  # In steps, like the next two.
    n_level: int
    seasons: tuple[int, ...]
    most_wape: float = np.inf


_DAILY = Panel("7d", 7, 28, (7, 364))
PANELS = {
    "walmart": Panel("7d", 1, 4, (52,), 0.043),
    "births": _DAILY._replace(most_wape=0.058),
    "shops": _DAILY,
}
_QUANTILES, _N_REFITS, _LEAST_STEPS = (0.05, 0.5, 0.95), 5, 30


def _wape(targets: Array, forecasts: Array) -> float:
    return float(np.abs(targets - forecasts).sum() / np.abs(targets).sum())


def _pinball(targets: Array, found: Array, quantile: float) -> float:
    return float(
        np.maximum(quantile * (targets - found), (quantile - 1) * (targets - found)).mean()
    )


class Trial:
    """The last third of a panel's steps is tested. Its rows are in order of time."""

    def __init__(self, frame: pd.DataFrame, panel: Panel, folder: Path) -> None:
        self.frame, self.panel, self._folder = frame, panel, folder
        self._time, self._series, *_, target = frame.columns
        self.steps, self.targets = pd.factorize(frame[self._time])[0], frame[target].to_numpy(float)
        n_steps = self.steps[-1] + 1
        self.cuts = np.linspace(2 * n_steps // 3, n_steps, _N_REFITS + 1).astype(int)
        self.is_tested = self.steps >= self.cuts[0]
        self.seconds: dict[str, float] = {}
        self.backtest = functools.cache(self._backtest)

    def _run(self, rows: pd.DataFrame, **settings: Any) -> None:
        rows.to_csv(path := self._folder / "rows.csv", index=False)
        own = {"entity": self._series, "horizon": self.panel.horizon, "quantiles": _QUANTILES}
        srmtds_parallel.run(path, **own, **settings)

    def _backtest(self, seed: int) -> pd.DataFrame:
        started = time.perf_counter()
        self._run(self.frame, seed=seed, predictions=(path := self._folder / "tested.csv"))
        self.seconds["ours"] = time.perf_counter() - started
        return pd.read_csv(path)

    def wape(self, forecasts: Array) -> float:
        return _wape(self.targets[self.is_tested], forecasts[self.is_tested])

    def pinball(self, found: Array, quantile: float) -> float:
        return _pinball(self.targets[self.is_tested], found[self.is_tested], quantile)

    def coverages(self, lower: Array, upper: Array) -> list[float]:
        """Of the smallest quarter of the series, and of the largest."""
        sizes = (
            pd.Series(self.targets).groupby(self.frame[self._series].to_numpy()).transform("mean")
        )
        is_held = (lower <= self.targets) & (self.targets <= upper)
        quarters = sizes <= sizes.quantile(0.25), sizes >= sizes.quantile(0.75)
        return [float(is_held[self.is_tested & each.to_numpy()].mean()) for each in quarters]

    def saved_over_backtest(self) -> float:
        """The absolute error within the horizon after each cut, of a model that was saved there."""
        errors, model = np.zeros(2), self._folder / "saved.srmtds"
        for cut in self.cuts[:-1]:
            self._run(self.frame[self.steps < cut], save=model)
            rows = (self.steps >= cut) & (self.steps < cut + self.panel.n_ahead)
            self.frame[rows].iloc[:, :-1].to_csv(path := self._folder / "next.csv", index=False)
            timed([*SRMTDS, "predict", model, path, "-o", out := self._folder / "forecasts.csv"])
            both = pd.read_csv(out), self.backtest(0)[rows]
            errors += [np.abs(x["prediction"].to_numpy() - self.targets[rows]).sum() for x in both]
        return float(errors[0] / errors[1])

    def lagged(self, n_steps: int, values: Array | None = None) -> Array:
        own = pd.Series(self.targets if values is None else values)
        return np.asarray(own.groupby(self.frame[self._series].to_numpy()).shift(n_steps))

    def _known_mean(self, n_steps: int) -> Array:
        groups = pd.Series(self.targets).groupby(self.frame[self._series].to_numpy())
        means = groups.transform(lambda x: x.rolling(n_steps, min_periods=1).mean())
        return self.lagged(self.panel.n_ahead, means.to_numpy())

    def lightgbm(self, **objective: Any) -> Array:
        """The target and its lags are over the recent level, by which the rows are weighted."""
        _, n_ahead, n_level, seasons, _ = self.panel
        started, slow = time.perf_counter(), self._known_mean(max(seasons))
        level = np.fmax(self._known_mean(n_level), 0.3 * slow).clip(0.01)
        lags = [*range(n_ahead, n_ahead + 4), *(-(-n_ahead // x) * x for x in seasons)]
        ratios, dates = self.targets / level, pd.to_datetime(self.frame[self._time]).dt
        features = [self.lagged(lag) / level for lag in lags] + [slow / level, np.log(level)]
        features += [self.lagged(lag, ratios) for lag in lags[4:]]
        features += [dates.day_of_year, dates.day_of_week, dates.hour]
        X = self.frame.iloc[:, 1:-1].assign(**{f"f{at}": x for at, x in enumerate(features)})
        words = [self._series, *X.select_dtypes(exclude="number")]
        X, found = X.astype(dict.fromkeys(words, "category")), np.full(level.size, np.nan)
        for start, stop in itertools.pairwise(self.cuts):
            known = (self.steps <= start - n_ahead) & ~np.isnan(level)
            model = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1, **objective)
            model.fit(X[known], ratios[known], level[known] / level[known].mean())
            if (rows := (self.steps >= start) & (self.steps < stop)).any():
                found[rows] = level[rows] * model.predict(X[rows])
        self.seconds["LightGBM"] = self.seconds.get("LightGBM", 0) + time.perf_counter() - started
        return found


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(n_seeds)
        self._trial = functools.cache(self._new_trial)

    def _new_trial(self, name: str) -> Trial:
        path = public(f"series/{name}.csv.gz") if name != "shops" else self._folder / "shops.csv"
        if name == "shops":
            timed([*SRMTDS, "generate", "gen:shops,rows=50000", "-o", path])
        frame = pd.read_csv(path)
        steps = pd.factorize(frame.iloc[:, 0])[0]
        kept = frame[steps < max(_LEAST_STEPS, self._size * (steps[-1] + 1))]
        return Trial(kept, PANELS[name], self._folder)

    def accuracy(self) -> Iterator[Figure]:
        for name, panel in PANELS.items():
            trial = self._trial(name)
            ours = [trial.wape(trial.backtest(x)["prediction"].to_numpy()) for x in self._seeds]
            beside = f"at most {max(ours):.4f}; LightGBM {trial.wape(trial.lightgbm()):.4f}"
            beside += f"; the last value {trial.wape(trial.lagged(panel.n_ahead)):.4f}"
            yield Figure(f"{name}: WAPE", mean(ours), beside, most=panel.most_wape)

    def quantiles(self) -> Iterator[Figure]:
        for name in PANELS:
            trial, (low, _, high) = self._trial(name), _QUANTILES
            tested = [trial.backtest(seed) for seed in self._seeds]
            peer = {x: trial.lightgbm(objective="quantile", alpha=x) for x in (low, high)}
            for quantile, found in peer.items():
                ours = mean(trial.pinball(x[f"q{quantile}"].to_numpy(), quantile) for x in tested)
                theirs, what = trial.pinball(found, quantile), f"{name}: pinball loss at {quantile}"
                beside = f"{ours:.5g} to {theirs:.5g}"
                yield Figure(f"{what}, over LightGBM's", ours / theirs, beside, most=1.05)
            bounds = (x[[f"q{low}", f"q{high}"]].to_numpy().T for x in tested)
            shares = np.mean([trial.coverages(*each) for each in bounds], axis=0)
            quarters = zip(
                ("smallest", "largest"), shares, trial.coverages(*peer.values()), strict=True
            )
            for which, share, theirs in quarters:
                what = f"{name}: coverage in the {which} quarter"
                yield Figure(what, share, f"LightGBM {theirs:.3f}", least=0.86, most=0.94)
            times = ", ".join(f"{who} {x:.1f} s" for who, x in trial.seconds.items())
            ratio = trial.seconds["ours"] / trial.seconds["LightGBM"]
            yield Figure(f"{name}: a backtest's time over LightGBM's", ratio, times)

    def saved(self) -> Iterator[Figure]:
        for name in PANELS:
            ratio = self._trial(name).saved_over_backtest()
            yield Figure(f"{name}: the saved model's error over the backtest's", ratio, most=1.05)

    def memory(self) -> Iterator[Figure]:
        """10,000 shops for 300 and 1,000 days, from a file that is sorted by shop."""
        n_shops, peaks, path = max(10, int(10_000 * self._size)), [], self._folder / "shops.parquet"
        for n_days in (300, 1000) if self._size >= 1 else (10, 30):
            timed(
                [
                    *SRMTDS,
                    "generate",
                    f"gen:shops,shops={n_shops},rows={n_shops * n_days}",
                    "-o",
                    path,
                ]
            )
            frame = pd.read_parquet(path).sort_values("store", kind="stable")
            frame.to_parquet(path, index=False, row_group_size=2**16)
            del frame
            flags = "--learner=hybrid", "--entity=store", "--horizon=7d", "--workers=2"
            report, finished = report_of(path, *flags, watch_memory=True)
            peaks.append(finished.peak_bytes / 2**20)
        beside = f"{peaks[1]:.0f} MB to {peaks[0]:.0f} MB; {finished.seconds:.0f} s"
        beside += f" for {report['entity_history']['entities']:,} series"
        what = "the coordinator's memory, at 1,000 steps over 300"
        yield Figure(what, peaks[1] / peaks[0], beside, most=1.15)


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
