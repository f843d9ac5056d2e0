"""The jobs that `release.py` times. They use only the public interface."""

import functools
import gc
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from srmtds_parallel import Model, river, run

_FOLDER = tempfile.TemporaryDirectory()
RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(3, size=100_000)
X = np.asfortranarray(RANDOM.normal(size=(Y.size, 40)) + Y[:, None] * RANDOM.random(40) / 2)
DICTS = [dict(zip("abcdefgh", row, strict=True)) for row in X[:5000, :8].tolist()]


def learn(learner: str) -> Model:
    return Model(learner=learner).learn(X, Y)


trained = functools.cache(learn)


def predict(learner: str) -> None:
    trained(learner).predict_proba(X[:30_000])


def nominal(learner: str) -> None:
    run("gen:led24,rows=50000,noise=0.1", learner=learner, workers=0)


def test_then_train(learner: str) -> None:
    run("gen:waveform21,rows=20000", learner=learner, workers=0, prequential=True)


def small_batches(learner: str) -> None:
    model = Model(learner=learner)
    for start in range(0, 3000, 50):
        model.predict_proba(X[start : start + 50, :8])
        model.learn(X[start : start + 50, :8], Y[start : start + 50])


def _n_river_rows(learner: str) -> int:
    """Only these two learners have a fast path for single rows."""
    return 5000 if learner in ("srmtds", "adaptive") else 50


def row_by_row(learner: str) -> None:
    model = river.SRMTDSClassifier(learner=learner)
    for row, label in zip(DICTS[: _n_river_rows(learner)], Y[:5000].tolist(), strict=False):
        model.predict_one(row)
        model.learn_one(row, label)


@functools.cache
def _file(name: str) -> str:
    """The same 50,000 rows in each format. `quoted.csv` has a text column, as R writes one."""
    table, path = (
        pa.table({f"x{i}": X[:50_000, i].round(3) for i in range(40)}),
        f"{_FOLDER.name}/{name}",
    )
    table = table.append_column(
        "class", pa.array(Y[:50_000].astype(str) if "quoted" in name else Y[:50_000])
    )
    write = pyarrow.parquet.write_table if name.endswith(".parquet") else pyarrow.csv.write_csv
    write(table, path)
    return path


def reading(name: str, learner: str) -> float:
    """Only the CPU time of reading counts."""
    return float(run(_file(name), learner=learner, trees=1, workers=0)["read_seconds"])


JOBS: dict[str, Callable[[str], object]] = {
    "learn": learn,
    "predict": predict,
    "nominal": nominal,
    "test then train": test_then_train,
    "small batches": small_batches,
    "river": row_by_row,
    "csv": functools.partial(reading, "plain.csv"),
    "quoted csv": functools.partial(reading, "quoted.csv"),
    "parquet": functools.partial(reading, "plain.parquet"),
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    gc.freeze()
    for line in sys.stdin:
        job, name = line.strip().split(",")
        gc.collect()
        started = time.process_time()
        own = JOBS[job](name)
        print(own if isinstance(own, float) else time.process_time() - started, flush=True)
