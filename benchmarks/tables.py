"""The tables and late streams on which the hybrid learner is measured, written as CSV files."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from srmtds_parallel.streams.output.generating import generate

from .streams import public

NINE = [
    *("adult", "bank", "magic", "letter", "connect4"),
    *("elec", "waveform40", "flights", "covtype"),
]

# Accuracy with labels 1,000 rows late: the majority class, and the best of MOA's ten-tree forest,
# its streaming random patches, and LightGBM refitted as the stream grows.
LATE_ACCURACY = {
    "elec": (57.5, 75.11),
    "weather": (68.6, 78.70),
    "insects-gradual": (16.7, 66.12),
    "bank": (88.7, 89.16),
    "flights": (75.7, 73.22),
    "covtype": (70.3, 84.11),
    "airlines": (53.6, 62.08),
}

# The least RMSE in test-then-train that is known for each regression stream: MOA's streaming
# gradient boosting, or a published mean of 100 trees (Gunasekara and others).
BEST_RMSE = {
    "abalone": 2.163,
    "bike": 46.24,
    "elevators": 0.003564,
    "fried": 1.637,
    "house8l": 33_601,
}

_WITHOUT_HEADER = {
    "magic": "uci/magic04.data",
    "covtype": "uci/covtype.data.gz",
    "kdd-train": "uci/kddcup.data_10_percent.gz",
    "kdd-test": "uci/corrected.gz",
}


class Split(NamedTuple):
    train: Path
    test: Path


class Tables:
    """`size` is the part of each table's rows that is used. The label is the last column."""

    def __init__(self, folder: Path, size: float) -> None:
        self._folder, self._size = folder, size

    def _frame(self, name: str) -> Any:
        if name == "waveform40":
            generate("gen:waveform40,rows=125000", str(path := self._folder / "waveform40.parquet"))
            frame = pd.read_parquet(path)
        elif name == "bank":
            frame = pd.read_csv(public("uci/bank-additional-full.csv.gz"), sep=";")
        elif name in _WITHOUT_HEADER:
            frame = pd.read_csv(public(_WITHOUT_HEADER[name]), header=None).add_prefix("x")
        else:
            folder = "regression" if name in (*BEST_RMSE, "diamonds") else "clean"
            frame = pd.read_csv(public(f"{folder}/{name}.csv.gz"))
        return frame.iloc[:: round(1 / self._size)]

    def _written(self, frame: Any, name: str) -> Path:
        path = self._folder / f"{name}.csv"
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path)
        return path

    def _split(self, name: str, train: Any, test: Any) -> Split:
        return Split(self._written(train, f"{name}-train"), self._written(test, f"{name}-test"))

    def split(self, name: str) -> Split:
        """Adult and KDD have test files. Other rows are permuted, and the first 80% train."""
        if name in ("adult", "kdd"):
            return self._split(name, self._frame(f"{name}-train"), self._frame(f"{name}-test"))
        frame = self._frame(name)
        frame, n = frame.iloc[np.random.default_rng(0).permutation(len(frame))], len(frame) * 4 // 5
        return self._split(name, frame[:n], frame[n:])

    def in_file_order(self, name: str) -> Path:
        return self._written(self._frame(name), name)

    def late_stream(self, name: str) -> Path:
        """Bank loses `duration`, which is known only after the call whose outcome is asked."""
        frame = self._frame(name)[: int(150_000 * self._size)]
        return self._written(frame.drop(columns="duration", errors="ignore"), f"{name}-late")

    def rare_positives(self, seed: int) -> Split:
        """400,000 rows from a logistic model of ten normal columns, with 0.2% positives."""
        random, n = np.random.default_rng(seed), max(20_000, int(400_000 * self._size))
        columns, slopes = random.normal(size=(n, 10)), random.normal(size=10)
        scores = columns @ (4 * slopes / np.linalg.norm(slopes)) + random.logistic(size=n)
        frame = pd.DataFrame(columns.round(4)).add_prefix("x")
        frame["class"] = (scores > np.quantile(scores, 0.998)).astype(int)
        return self._split(f"rare{seed}", frame[: n * 3 // 4], frame[n * 3 // 4 :])
