"""Times, identifiers and text beside Vowpal Wabbit, against the figures that must be reached.

python -m benchmarks.events [SECTION...] [--scale 1] [--seeds 3]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import srmtds_parallel
from srmtds_parallel.streams.output.generating import generate
from srmtds_parallel.support import Array

from . import vowpal
from .commands import SRMTDS, report_of, timed, write_bytecode
from .figures import Figure, run_sections, sections_of
from .ratios import pinned
from .streams import public
from .tables import Tables

POSITIVES = {"sms": "spam", "movies": "yes", "flights": "yes"}
DELAY = 1000


def _lookup_accuracy(keys: Array, labels: Array, n_trained: int | None) -> float:
    """Of a table of each key's last label, else the first class: tested and then trained, or
    trained on the first rows and tested on the rest."""
    table, hits = dict[int, int](), []
    for row, (key, label) in enumerate(zip(keys.tolist(), labels.tolist(), strict=True)):
        if row >= (n_trained or 0):
            hits.append(table.get(key, 0) == label)
        if n_trained is None or row < n_trained:
            table[key] = label
    return 100 * float(np.mean(hits))


def _regression_auc(train: Any, test: Any) -> float:
    """The best of several penalties, chosen on the test rows."""
    rows = pd.concat([train, test])
    deciles = pd.qcut(rows["amount"], 10, labels=False).astype(str)
    texts = "h" + rows["time"].str[11:13] + " a" + deciles + " " + rows["description"]
    tokens = CountVectorizer(binary=True).fit_transform(texts + " " + rows["merchant"])
    models = (
        LogisticRegression(C=penalty, max_iter=300).fit(tokens[: len(train)], train["fraud"])
        for penalty in (0.3, 1, 3)
    )
    scores = (model.decision_function(tokens[len(train) :]) for model in models)
    return float(max(roc_auc_score(test["fraud"], each) for each in scores))


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(n_seeds)

    def _written(self, frame: Any, name: str) -> Path:
        frame.to_csv(path := self._folder / f"{name}.csv", index=False)
        return path

    def _events(self, name: str) -> tuple[Path, Any, Array]:
        """The file, its columns but the label, and which rows are positive."""
        frame = pd.read_csv(public(f"events/{name}.csv.gz"))
        frame = frame[: max(3 * DELAY, int(len(frame) * self._size))]
        is_positive = (frame.iloc[:, -1] == POSITIVES[name]).to_numpy()
        return self._written(frame, name), frame.iloc[:, :-1], is_positive

    def _metrics(self, data: Path, seed: int, **settings: Any) -> dict[str, Any]:
        return dict(srmtds_parallel.run(data, learner="hybrid", seed=seed, **settings)["metrics"])

    def _split(self, frame: Any) -> tuple[Path, Path, int]:
        n = len(frame) * 4 // 5
        return self._written(frame[:n], "train"), self._written(frame[n:], "test"), n

    def streams(self) -> Iterator[Figure]:
        """AUC on the second half of each stream, test then train."""
        predictions = self._folder / "predictions.csv"
        for name, positive in POSITIVES.items():
            path, frame, truth = self._events(name)
            half = slice(truth.size // 2, None)
            for delay in (0, DELAY):
                runs = []
                for seed in self._seeds:
                    how = {"prequential": True, "label_delay": delay, "predictions": predictions}
                    self._metrics(path, seed, **how)
                    scores = pd.read_csv(predictions)[f"p_{positive}"]
                    runs.append(roc_auc_score(truth[half], scores[half]))
                scores = vowpal.scores(frame, truth, delay, self._folder)
                theirs = float(roc_auc_score(truth[half], scores[half]))
                what = f"AUC on {name}, labels {'late' if delay else 'prompt'}"
                yield Figure(what, mean(runs), f"Vowpal Wabbit {theirs:.4f}", least=theirs)

    def transactions(self) -> Iterator[Figure]:
        """The last fifth is held out. Each seed has its own stream."""
        ours, theirs, path = [], [], self._folder / "transactions.csv"
        for seed in self._seeds:
            n_rows = max(20_000, int(400_000 * self._size))
            generate(f"gen:transactions,rows={n_rows},seed={seed}", str(path))
            train, test, n = self._split(frame := pd.read_csv(path))
            ours.append(self._metrics(train, seed, test=test)["auc"])
            theirs.append(_regression_auc(frame[:n], frame[n:]))
        beside = f"logistic regression {mean(theirs):.4f}"
        yield Figure("AUC on transactions", mean(ours), beside, least=mean(theirs) - 0.02)

    def _beside_lookup(
        self, what: str, keys: Array, n_classes: int, column: Any
    ) -> Iterator[Figure]:
        random = np.random.default_rng(1)
        labels = random.integers(n_classes, size=keys.max() + 1)[keys]
        frame = pd.DataFrame({"a": column, "b": random.random(keys.size).round(4), "y": labels})
        whole, (train, test, n) = self._written(frame, "whole"), self._split(frame)
        ways: list[tuple[str, Path, int | None, dict[str, Any]]] = [
            ("test then train", whole, None, {"prequential": True}),
            ("hold-out", train, n, {"test": test}),
        ]
        # Where the keys turn over, no frozen table knows the last rows' keys.
        for way, path, n_trained, how in ways[: 2 if keys[n:].min() < keys[:n].mean() else 1]:
            ours = 100 * mean(self._metrics(path, seed, **how)["accuracy"] for seed in self._seeds)
            theirs = _lookup_accuracy(keys, labels, n_trained)
            beside = f"lookup table {theirs:.2f}"
            yield Figure(f"accuracy, {what}, {way}, %", ours, beside, least=theirs - 3)

    def categories(self) -> Iterator[Figure]:
        """The category decides the class. Neither the column's name nor a flag gives a hint."""
        random, n = np.random.default_rng(0), max(2000, int(200_000 * self._size))
        fixed = random.integers(10_000, size=n)
        turning = np.arange(n) // 20 + random.integers(200, size=n)  # A new one every 20 rows.
        for what, keys in (("10,000 categories", fixed), ("200 turning over", turning)):
            yield from self._beside_lookup(what, keys, 2, [f"c{key}" for key in keys])
        yield from self._beside_lookup("10,000 as integers", fixed, 2, fixed)
        yield from self._beside_lookup("10,000, 20 classes", fixed, 20, [f"c{k}" for k in fixed])

    def noise(self) -> Iterator[Figure]:
        plain, losses = Tables(self._folder, self._size).split("adult"), []
        for seed in self._seeds:
            random, noisy = np.random.default_rng(seed), []
            for name, frame in zip(("train", "test"), map(pd.read_csv, plain), strict=True):
                words = random.integers(3000, size=(len(frame), 8))
                frame.insert(0, "note", [" ".join(f"w{word}" for word in row) for row in words])
                frame.insert(0, "ref", [f"{x:x}" for x in random.integers(2**60, size=len(frame))])
                noisy.append(self._written(frame, name))
            runs = (self._metrics(train, seed, test=test) for train, test in (plain, noisy))
            before, after = (100 * run["accuracy"] for run in runs)
            losses.append(before - after)
        beside = f"by seed {', '.join(f'{loss:.2f}' for loss in losses)}"
        what = "points lost on Adult to a random identifier and random text"
        yield Figure(what, mean(losses), beside, most=0.3)

    def speed(self) -> Iterator[Figure]:
        """Whole commands on two CPUs, in turns. Both test each row and then train on it."""
        path, frame, truth = self._events("flights")
        vowpal.write_examples(frame, truth, 0, examples := self._folder / "flights.vw")
        usual = [*SRMTDS, path, "--learner=hybrid", "--prequential", "--json"]
        commands = (
            usual,
            hybrid := [*usual, "--no-history"],
            [*hybrid, "--effort=0.1"],
            vowpal.command(examples),
            vowpal.command(examples, self._folder / "scores.txt"),
        )
        write_bytecode()
        with pinned(2):
            turns = [
                [timed(each).seconds for each in commands] for _ in range(2 * len(self._seeds) + 1)
            ]
        medians = map(median, zip(*turns[1:], strict=True))
        with_history, ours, least_effort, theirs, with_scores = medians
        what = "time for flights, without a history, over Vowpal Wabbit's"
        yield Figure(what, ours / theirs, f"{ours:.2f} s to {theirs:.2f} s", most=3)
        yield Figure("  when it writes the scores that AUC needs", ours / with_scores)
        yield Figure("  with --effort 0.1", least_effort / theirs)
        yield Figure("  with a history, when it writes the scores", with_history / with_scores)

    def memory(self) -> Iterator[Figure]:
        """Every row has a new identifier."""

        def measured(n_rows: int) -> tuple[float, float]:
            flags = ("--learner=hybrid", "--workers=2", "--prequential")
            report, finished = report_of(
                f"gen:transactions,rows={n_rows}", *flags, watch_memory=True
            )
            peak = max(worker["peak_memory_bytes"] for worker in report["workers"])
            return finished.peak_bytes / 2**20, peak / 2**20

        few, many = (measured(int(n * self._size)) for n in (1e6, 1e7))
        for whose, a, b in zip(("the coordinator's", "a worker's"), few, many, strict=True):
            what = f"{whose} memory, 10 million identifiers over 1 million"
            yield Figure(what, b / a, f"{b:.0f} MB to {a:.0f} MB", most=1.15)


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
