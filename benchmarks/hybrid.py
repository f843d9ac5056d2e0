"""The hybrid learner beside LightGBM and MOA, against the figures that it must reach.

python -m benchmarks.hybrid [SECTION...] [--scale 1] [--seeds 3]
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import srmtds_parallel

from . import moa, product, streams
from .commands import report_of
from .figures import Figure, run_sections, sections_of
from .ratios import pinned
from .speed import FOREST
from .tables import LATE_ACCURACY, NINE, Split, Tables

DELAY = 1000


def _load(data: object, **settings: Any) -> product.Loaded:
    return product.load(data, learner="hybrid", **settings)


def _lightgbm(split: Split) -> tuple[float, float]:
    """Error and CPU seconds at its defaults, on one thread, with text columns as categories."""
    train, test = map(pd.read_csv, split)
    rows = pd.concat([train, test])
    labels = rows.pop(rows.columns[-1]).astype(str)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    start, n = time.process_time(), len(train)
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(rows[:n], labels[:n])
    seconds = time.process_time() - start
    return 100 * float(np.mean(model.predict(rows[n:]) != labels[n:])), seconds


def late_accuracy(rows: product.Loaded, **settings: Any) -> tuple[float, float]:
    """Scored as MOA does, and as the report does.

    Until a label has come, MOA guesses the stream's first class. The report leaves those rows out.
    """
    metrics, _ = product.test_then_train(rows, label_delay=DELAY, **settings)
    labels = np.concatenate([batch.labels for batch in rows.batches])
    n_guessed = np.count_nonzero(labels[: DELAY + 1] == labels[0])
    accuracy = metrics["accuracy"] or 0
    n_right = n_guessed + accuracy * labels[DELAY + 1 :].size
    return 100 * n_right / labels.size, 100 * accuracy


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(n_seeds)
        self._tables = Tables(folder, size)

    def _held_out(self, split: Split, **settings: Any) -> dict[str, float]:
        """Means over the seeds."""
        rows, runs = _load(split.train), []
        for seed in self._seeds:
            metrics, seconds = product.hold_out(
                rows, split.test, learner="hybrid", seed=seed, **settings
            )
            runs.append(metrics | {"error": 100 * (1 - metrics["accuracy"]), "seconds": seconds})
        names = ("error", "seconds", "calibration_error", "average_precision")
        return {
            name: mean(np.nan if run[name] is None else run[name] for run in runs) for name in names
        }

    def tables(self) -> Iterator[Figure]:
        ours, theirs = {}, {}
        for name in NINE:
            split = self._tables.split(name)
            with pinned(1):
                ours[name], theirs[name] = self._held_out(split), _lightgbm(split)
        errors, seconds = zip(*theirs.values(), strict=True)
        error = mean(run["error"] for run in ours.values())
        yield Figure(
            "error on the nine tables, %", error, f"LightGBM {mean(errors):.2f}", most=12.6
        )
        for name, (error, own_seconds) in theirs.items():
            beside = f"LightGBM {error:.2f}; {ours[name]['seconds']:.1f} s to {own_seconds:.1f} s"
            yield Figure(f"  {name}", ours[name]["error"], beside, most=error + 1)
        for name, run in ours.items():
            yield Figure(f"calibration error, {name}", run["calibration_error"], most=0.03)
        whole = sum(run["seconds"] for run in ours.values())
        beside = f"{whole:.1f} s to {sum(seconds):.1f} s"
        yield Figure("learning time over LightGBM's", whole / sum(seconds), beside, most=2)

    def late(self) -> Iterator[Figure]:
        figures, reported = [], []
        for name, (majority, peer) in LATE_ACCURACY.items():
            rows = _load(self._tables.late_stream(name))
            runs = [late_accuracy(rows, learner="hybrid", seed=seed) for seed in self._seeds]
            accuracy, as_reported = map(mean, zip(*runs, strict=True))
            beside = f"best peer {peer}; majority {majority}"
            figures.append(Figure(f"  {name}", accuracy, beside, least=max(majority, peer) - 0.5))
            reported.append(as_reported)
        beside = f"{mean(reported):.2f} as the report counts"
        accuracy = mean(figure.value for figure in figures)
        yield Figure("accuracy on the seven late streams, %", accuracy, beside, least=76.8)
        yield from figures

    def _accuracy(self, rows: product.Loaded, learner: str, **settings: Any) -> float:
        runs = (
            product.test_then_train(rows, learner=learner, seed=seed, **settings)
            for seed in self._seeds
        )
        return 100 * mean(float(metrics["accuracy"] or 0) for metrics, _ in runs)

    def prompt(self) -> Iterator[Figure]:
        figures = []
        for name, (_, best) in streams.MOA_ACCURACY.items():
            rows = _load(streams.path_of(name), max_rows=int(600_000 * self._size))
            figures.append(
                Figure(f"  {name}", self._accuracy(rows, "hybrid"), f"MOA's best {best}")
            )
        accuracy = mean(figure.value for figure in figures)
        yield Figure("accuracy on the twelve streams, %", accuracy, least=87.3)
        yield from figures

    def recurring(self) -> Iterator[Figure]:
        for options in ("every=500", "every=1000,concepts=2", "every=5000,blur=1000"):
            rows = _load(f"gen:recurring,rows={int(100_000 * self._size)},{options}")
            hybrid, adaptive, boosted = (
                self._accuracy(rows, learner, label_delay=DELAY)
                for learner in ("hybrid", "adaptive", "boosted")
            )
            beside = f"adaptive {adaptive:.2f}; boosted {boosted:.2f}"
            least = max(adaptive, boosted) - 2
            yield Figure(f"late accuracy, recurring,{options}", hybrid, beside, least=least)

    def order(self) -> Iterator[Figure]:
        def measured(path: Path, **settings: Any) -> tuple[float, float]:
            runs = [
                srmtds_parallel.run(path, learner="hybrid", seed=seed, **settings)["metrics"]
                for seed in self._seeds
            ]
            error = 100 * (1 - mean(run["accuracy"] for run in runs))
            return error, mean(run["calibration_error"] for run in runs)

        for name in ("covtype", "bank"):
            path = self._tables.in_file_order(name)
            (error, calibration), (shuffled, _) = measured(path), measured(path, shuffle=True)
            beside = f"shuffled {shuffled:.2f}"
            yield Figure(f"error in file order, {name}, %", error, beside, most=shuffled + 1.5)
            yield Figure("  calibration error", calibration, most=0.03)

    def kdd(self) -> Iterator[Figure]:
        error = self._held_out(self._tables.split("kdd"))["error"]
        yield Figure("error on KDD Cup 99, %", error, most=8.5)

    def rare(self) -> Iterator[Figure]:
        splits, theirs = [self._tables.rare_positives(seed) for seed in self._seeds], []
        for train, test in (map(pd.read_csv, split) for split in splits):
            model = LogisticRegression().fit(train.iloc[:, :-1], train["class"])
            scores = model.decision_function(test.iloc[:, :-1])
            theirs.append(average_precision_score(test["class"], scores))
        for settings in ({}, {"class_weight": "balanced"}):
            ours = mean(self._held_out(each, **settings)["average_precision"] for each in splits)
            what = f"average precision, 0.2% positives{', balanced' if settings else ''}"
            beside = f"logistic regression {mean(theirs):.4f}"
            yield Figure(what, ours, beside, least=mean(theirs) - 0.05)

    def effort(self) -> Iterator[Figure]:
        split = self._tables.split("covtype")
        for effort in (0.25, 1, 4):
            run, most = self._held_out(split, effort=effort), 8 if effort >= 1 else np.inf
            beside = f"{run['seconds']:.1f} s"
            yield Figure(f"error on covtype, --effort {effort}, %", run["error"], beside, most=most)

    def forest(self) -> Iterator[Figure]:
        """MOA's forest is slow, so both get at most the first 200,000 rows of each stream."""
        figures: list[Figure] = []
        with pinned(1), moa.warm_jvm() as measure:
            for name in streams.MOA_ACCURACY:
                rows = _load(streams.path_of(name), max_rows=int(200_000 * self._size))
                path = moa.write_arff(rows, self._folder / f"{name}.arff")
                for _ in range(1 if figures else 2):  # The first turn warms both.
                    _, ours = product.test_then_train(rows, learner="hybrid")
                    theirs = measure(FOREST, path, "-").train_seconds
                figures.append(
                    Figure(f"  {name}", theirs / ours, f"{ours:.2f} s to {theirs:.1f} s")
                )
        ratio = geometric_mean(figure.value for figure in figures)
        yield Figure("test then train, times as fast as MOA's forest", ratio, least=10)
        yield from figures

    def growth(self) -> Iterator[Figure]:
        """Test then train, so that the stacker and the metrics see every row too."""

        def measured(n_rows: int) -> tuple[float, float, float]:
            flags = ("--learner=hybrid", "--workers=2", "--prequential")
            report, finished = report_of(f"gen:waveform21,rows={n_rows}", *flags, watch_memory=True)
            seconds = sum(member["train_seconds"] for member in report["trees"])
            seconds += report["coordinator_seconds"]
            peak = max(worker["peak_memory_bytes"] for worker in report["workers"])
            return 1e6 * seconds / n_rows, peak / 2**20, finished.peak_bytes / 2**20

        few, many = (measured(int(n * self._size)) for n in (1e6, 1e7))
        units = {"time a row": "µs", "a worker's memory": "MB", "the coordinator's memory": "MB"}
        for (what, unit), a, b in zip(units.items(), few, many, strict=True):
            beside = f"{b:.1f} {unit} to {a:.1f} {unit}"
            yield Figure(f"{what}, 10 million rows over 1 million", b / a, beside, most=1.15)


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
