"""Alarms beside River's ADWIN, and what watching costs a run."""

import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import srmtds_parallel
from srmtds_parallel.encoders.sketches import Sketches
from srmtds_parallel.evaluation import baselines
from srmtds_parallel.evaluation.alarms import Alarms
from srmtds_parallel.tasks.classification.thresholds import Counts

from .figures import Figure, run_sections, sections_of

_LEARNERS = ("hybrid", "adaptive", "srmtds")
_WITHIN = 2000  # Rows after a change.
_TIMED = [
    *((Alarms, "take_rows"), (Alarms, "take_errors")),
    *((Sketches, "with_rows"), (Counts, "tables"), (baselines, "warning")),
]


def _by_adwin(values: Any, only_rises: bool = False) -> list[int]:
    """The rows of its detections, at its defaults."""
    from river.drift import ADWIN

    detector, rows = ADWIN(), []
    for row, value in enumerate(values.tolist(), 1):
        before = detector.estimation if only_rises else 0
        detector.update(value)
        if detector.drift_detected and not (only_rises and detector.estimation <= before):
            rows.append(row)
    return rows


def _delay(rows: list[int], change: int) -> float:
    return min((row - change for row in rows if row > change), default=np.inf)


def _found(what: str, ours: list[float], theirs: list[float]) -> Figure:
    n_found, n_by_adwin = (sum(delay <= _WITHIN for delay in each) for each in (ours, theirs))
    remark = f"after {median(ours):.0f} rows; ADWIN {n_by_adwin}, after {median(theirs):.0f}"
    return Figure(f"{what}: runs of {len(ours)}", n_found, remark, least=0.9 * len(ours))


class Bench:
    """Each stream is run ten times, with other seeds."""

    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(max(1, int(10 * size)))
        self._n_rounds = 2 * n_seeds + 1

    def _rows(self, n: int) -> int:
        return max(3000, int(n * self._size))

    def _logistic(self, n_rows: int, n_columns: int, positives: float, seed: int) -> Any:
        """Normal columns, of which ten decide the class."""
        random = np.random.default_rng(seed)
        columns = random.normal(size=(n_rows, n_columns))
        scores = columns[:, :10] @ random.normal(size=10) + random.logistic(size=n_rows)
        labels = (scores > np.quantile(scores, 1 - positives)).astype(int)
        return pd.DataFrame(columns).add_prefix("x").assign(label=labels)

    def _written(self, frame: Any) -> Path:
        frame.to_parquet(path := self._folder / "stream.parquet")
        return path

    def _alarms_and_errors(self, data: Path | str, learner: str) -> tuple[list[Any], Any]:
        tested = self._folder / "tested.parquet"
        settings: Any = {"learner": learner, "prequential": True, "predictions": tested}
        alarms = srmtds_parallel.run(data, workers=0, **settings)["alarms"]
        rows = pd.read_parquet(tested)
        return alarms, (rows["label"] != rows["prediction"]).to_numpy(np.float64, na_value=1)

    def steady(self) -> Iterator[Figure]:
        """ADWIN gets the same errors, and only its detections of a rise count."""
        for positives in (0.005, 0.1, 0.5):
            n_false = {learner: [0, 0] for learner in _LEARNERS}
            for seed in self._seeds:
                path = self._written(self._logistic(self._rows(300_000), 20, positives, seed))
                for learner, counts in n_false.items():
                    alarms, errors = self._alarms_and_errors(path, learner)
                    counts[0] += len(alarms)
                    counts[1] += len(_by_adwin(errors, only_rises=True))
            for learner, (ours, theirs) in n_false.items():
                what = (
                    f"false alarms in {len(self._seeds)} runs, {positives:.1%} positive, {learner}"
                )
                yield Figure(what, ours, f"ADWIN {theirs}", most=1)

    def numbers(self) -> Iterator[Figure]:
        """Steady regression: Friedman's function, and claims, of which 97% are 0."""
        n_rows, n_false = self._rows(300_000), {"Friedman": 0, "claims": 0}
        for seed in self._seeds:
            frame = self._logistic(n_rows, 10, 0.03, seed)
            frame["label"] *= np.random.default_rng(seed).lognormal(5, 1, n_rows)
            streams = f"gen:friedman,rows={n_rows},seed={seed}", str(self._written(frame))
            for name, data in zip(n_false, streams, strict=True):
                report = srmtds_parallel.run(data, task="regression", prequential=True, workers=0)
                n_false[name] += len(report["alarms"])
        for name, n in n_false.items():
            yield Figure(
                f"false alarms in {len(self._seeds)} runs, regression on {name}", n, most=1
            )

    def concept(self) -> Iterator[Figure]:
        """Run i changes from Agrawal's function i + 1 to the next."""
        change = self._rows(50_000)
        for learner in _LEARNERS:
            ours, theirs = [], []
            for seed in self._seeds:
                data = f"gen:agrawal,rows={change + 5000},every={change}"
                data += f",function={seed + 1},seed={seed}"
                alarms, errors = self._alarms_and_errors(data, learner)
                ours.append(_delay([a["row"] for a in alarms if a["kind"] == "error"], change))
                theirs.append(_delay(_by_adwin(errors, only_rises=True), change))
            yield _found(f"a new concept is found, {learner}", ours, theirs)

    def column(self) -> Iterator[Figure]:
        """One of forty shifts by a deviation. Each column has an ADWIN of its own."""
        ours, theirs, n_false, n_by_adwin = [], [], 0, 0
        for seed in self._seeds:
            change, name = self._rows(50_000) + 137 * seed, f"x{4 * seed}"
            frame = self._logistic(change + 5000, 40, 0.5, seed)
            frame.loc[change:, name] += 1
            alarms, _ = self._alarms_and_errors(self._written(frame), "srmtds")
            moved = [(column, alarm["row"]) for alarm in alarms for column in alarm["columns"]]
            by_adwin = [(c, row) for c in frame.columns[:-1] for row in _by_adwin(frame[c])]
            ours.append(_delay([row for column, row in moved if column == name], change))
            theirs.append(_delay([row for column, row in by_adwin if column == name], change))
            n_false += sum(column != name or row <= change for column, row in moved)
            n_by_adwin += sum(column != name or row <= change for column, row in by_adwin)
        yield _found("a shifted column is found", ours, theirs)
        yield Figure("  false alarms of columns", n_false, f"ADWIN {n_by_adwin}", most=1)

    def cost(self) -> Iterator[Figure]:
        """The share of a test-then-train run, in one warm process, from Parquet or a generator."""
        path = self._written(self._logistic(self._rows(500_000), 40, 0.5, 0))
        events = f"gen:transactions,rows={self._rows(300_000)}"
        cases = [("40 columns", str(path), learner) for learner in _LEARNERS]
        for name, data, learner in [*cases, ("transactions", events, "hybrid")]:
            shares = [self._share_of_watching(data, learner) for _ in range(1 + self._n_rounds)]
            yield Figure(f"% of the time, {learner} on {name}", 100 * median(shares[1:]), most=10)

    def _share_of_watching(self, data: Path | str, learner: str) -> float:
        spent = []

        def timed(function: Any) -> Any:
            def call(*arguments: Any) -> Any:
                start = time.perf_counter()
                result = function(*arguments)
                spent.append(time.perf_counter() - start)
                return result

            return call

        with contextlib.ExitStack() as patches:
            for owner, name in _TIMED:
                patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
            report = srmtds_parallel.run(data, learner=learner, prequential=True, workers=0)
        return float(sum(spent) / report["wall_seconds"])


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
