"""The default learner beside CatBoost and LightGBM, through scikit-learn's interface.

python -m benchmarks.batch [SECTION...] [--scale 1] [--seeds 3]

Each has its default settings and one thread, and is given the same data frames. A table's rows are
permuted, and row i is in fold i mod 5. Small tables are tested on three folds, and others on one.
"""

import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd

from srmtds_parallel.sklearn import SRMTDSClassifier, SRMTDSRegressor

from .figures import Figure, run_sections, sections_of
from .ratios import pinned
from .streams import public

# `reg-` marks a table whose label is a number. No default was chosen with the unseen ones.
TUNED = [
    f"tables/{name}"
    for name in (
        *("amazon-access", "credit-g", "cylinder-bands", "heloc", "jm1", "kr-vs-kp", "optdigits"),
        *("phoneme", "splice", "reg-ailerons", "reg-concrete", "reg-house-sales", "reg-pol"),
        "reg-wine",
    )
]
UNSEEN = [
    f"check/tables/{name}"
    for name in (
        *("credit-default", "diabetes130", "hr-analytics", "online-shoppers", "page-blocks"),
        *("satimage", "segment", "spambase", "reg-airfoil", "reg-california", "reg-cpu-act"),
        *("reg-insurance", "reg-protein"),
    )
]

_N_FOLDS, _SMALL_TABLE, _LEAST_ROWS = 5, 6000, 300
_CATBOOST_TREES = 1000  # Its default. Naming it would change its learning rate.
_N_PREDICTIONS = 3  # The quickest counts.
_LOW_EFFORT = 0.25
_UNSEEN_SLACK = 0.015


class Fold(NamedTuple):
    train: Any
    labels: Any
    test: Any
    truths: Any


class Result(NamedTuple):
    loss: float  # Log loss, or RMSE.
    error: float  # In percent; NaN for a number.
    learning_seconds: float
    predicting_seconds: float

    @staticmethod
    def mean_of(results: Iterable["Result"]) -> "Result":
        return Result(*np.mean(list(results), axis=0).tolist())


class Results(NamedTuple):
    ours: Result
    low_effort: Result
    catboost: Result
    lightgbm: Result


def _is_numeric(name: str) -> bool:
    return Path(name).name.startswith("reg-")


def _folds(name: str, size: float) -> list[Fold]:
    """Text columns are categories, with one for missing values."""
    frame = pd.read_csv(public(f"{name}.csv.gz"), low_memory=False)
    order = np.random.default_rng(0).permutation(len(frame))
    frame = frame.iloc[order[: max(_LEAST_ROWS, int(size * order.size))]]
    rows, labels = frame.iloc[:, :-1], frame.iloc[:, -1]
    labels = labels.to_numpy(float) if _is_numeric(name) else pd.factorize(labels, sort=True)[0]
    texts = rows.select_dtypes(exclude="number").fillna("(missing)").astype(str).astype("category")
    rows = rows.assign(**texts).set_axis([f"x{at}" for at in range(rows.shape[1])], axis=1)
    numbers = np.arange(len(rows)) % _N_FOLDS
    tested = (numbers == fold for fold in range(3 if len(rows) < _SMALL_TABLE else 1))
    return [Fold(rows[~own], labels[~own], rows[own], labels[own]) for own in tested]


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = call()
    return time.process_time() - start, result


def _result(model: Any, fold: Fold) -> Result:
    learning, _ = _timed(lambda: model.fit(fold.train, fold.labels))
    predict = functools.partial(getattr(model, "predict_proba", model.predict), fold.test)
    times, answers = zip(*(_timed(predict) for _ in range(_N_PREDICTIONS)), strict=True)
    found = answers[0]
    if found.ndim == 1:
        return Result(np.sqrt(np.mean((found - fold.truths) ** 2)), np.nan, learning, min(times))
    is_true = model.classes_ == fold.truths[:, None]
    loss = -np.log((found * is_true).sum(axis=1).clip(1e-15)).mean()
    error = 100 * np.mean(model.classes_[found.argmax(axis=1)] != fold.truths)
    return Result(loss, error, learning, min(times))


def _ours(name: str, folds: list[Fold], seeds: Sequence[int], **settings: Any) -> Result:
    new = SRMTDSRegressor if _is_numeric(name) else SRMTDSClassifier
    _result(new(**settings), folds[0])  # Loads the kernels.
    return Result.mean_of(
        _result(new(seed=seed, **settings), fold) for fold in folds for seed in seeds
    )


def _lightgbm(name: str, folds: list[Fold]) -> Result:
    new = lightgbm.LGBMRegressor if _is_numeric(name) else lightgbm.LGBMClassifier
    return Result.mean_of(_result(new(n_jobs=1, verbose=-1), fold) for fold in folds)


def _catboost(name: str, folds: list[Fold], size: float) -> Result:
    new = functools.partial(
        catboost.CatBoostRegressor if _is_numeric(name) else catboost.CatBoostClassifier,
        iterations=None if size == 1 else max(1, int(size * _CATBOOST_TREES)),
        cat_features=list(folds[0].train.select_dtypes("category")),
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    )
    return Result.mean_of(_result(new(), fold) for fold in folds)


@functools.cache
def _measured(name: str, size: float, seeds: Sequence[int]) -> Results:
    folds = _folds(name, size)
    with pinned(1):
        return Results(
            _ours(name, folds, seeds),
            _ours(name, folds, seeds, effort=_LOW_EFFORT),
            _catboost(name, folds, size),
            _lightgbm(name, folds),
        )


def _ratio(tables: Iterable[Results], learner: str, peer: str, measure: str = "loss") -> float:
    return geometric_mean(
        getattr(getattr(table, learner), measure) / getattr(getattr(table, peer), measure)
        for table in tables
    )


def _summary(tables: dict[str, Results], slack: float = 0) -> Iterator[Figure]:
    classes = [table for name, table in tables.items() if not _is_numeric(name)]
    numbers = [table for name, table in tables.items() if _is_numeric(name)]
    for what, own, most in (("log loss", classes, 1), ("RMSE", numbers, 1.01)):
        ratio, theirs = (_ratio(own, each, "catboost") for each in ("ours", "lightgbm"))
        title = f"{what} over CatBoost's, {len(own)} tables"
        yield Figure(title, ratio, f"LightGBM {theirs:.3f}", most=most + slack)
        ratio = _ratio(own, "low_effort", "lightgbm")
        yield Figure(f"  with --effort {_LOW_EFFORT}, over LightGBM's", ratio, most=1 + slack)
    errors = Results(*map(Result.mean_of, zip(*classes, strict=True)))
    beside = f"CatBoost {errors.catboost.error:.2f}; LightGBM {errors.lightgbm.error:.2f}"
    yield Figure("error, %", errors.ours.error, beside, most=errors.lightgbm.error * (1 + slack))
    ratio, worst = max((_ratio([x], "ours", "catboost"), name) for name, x in tables.items())
    yield Figure("the worst table's loss over CatBoost's", ratio, Path(worst).name, most=1.15)
    learning = functools.partial(_ratio, tables.values(), measure="learning_seconds")
    beside = f"{learning('ours', 'lightgbm'):.2f} times LightGBM's"
    yield Figure("time to learn over CatBoost's", learning("ours", "catboost"), beside, most=0.2)
    ratio = learning("low_effort", "lightgbm")
    yield Figure(f"  with --effort {_LOW_EFFORT}, over LightGBM's", ratio, most=1)
    predicting = functools.partial(_ratio, tables.values(), "ours", measure="predicting_seconds")
    beside = f"{predicting('catboost'):.2f} times CatBoost's"
    yield Figure("time to predict over LightGBM's", predicting("lightgbm"), beside, most=0.5)


def _by_table(tables: dict[str, Results]) -> Iterator[Figure]:
    for name, (ours, _, cat, light) in tables.items():
        seconds = ", ".join(f"{each.learning_seconds:.2f}" for each in (ours, cat, light))
        beside = f"CatBoost {cat.loss:.4g}; LightGBM {light.loss:.4g}; {seconds} s"
        yield Figure(f"  {Path(name).name}", ours.loss, beside)


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._size, self._seeds = size, range(n_seeds)

    def _tables(self, names: list[str]) -> dict[str, Results]:
        return {name: _measured(name, self._size, self._seeds) for name in names}

    def tuned(self) -> Iterator[Figure]:
        yield from _summary(tables := self._tables(TUNED))
        yield from _by_table(tables)

    def unseen(self) -> Iterator[Figure]:
        yield from _summary(tables := self._tables(UNSEEN), _UNSEEN_SLACK)
        yield from _by_table(tables)

    def together(self) -> Iterator[Figure]:
        yield from _summary(self._tables(TUNED + UNSEEN))


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
