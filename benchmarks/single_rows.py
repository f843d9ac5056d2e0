"""How quickly a model answers, and learns, a row at a time."""

import itertools
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lightgbm
import pandas as pd
import pyarrow.csv

from srmtds_parallel import Model

from .commands import SRMTDS, timed
from .ratios import Line, Measure, beside, pinned
from .streams import path_of, public

# Of numbers; with categories; with a target that is a number; and with identifiers.
TABLES = ["check/tables/credit-default", "clean/adult-train", "check/tables/reg-california"]
TABLES += ["tables/amazon-access"]
_LEAST_ROWS, _N_CALLS = 300, 10_000


def beside_river(n_rows: int, n_rounds: int) -> Iterator[Line]:
    """Each row of Electricity is predicted, and then learned."""
    from river import forest

    from srmtds_parallel.river import SRMTDSClassifier

    rows = pyarrow.csv.read_csv(path_of("elec")).to_pylist()[:n_rows]
    labels = [row.pop("class") for row in rows]

    def progressively(new: Callable[..., Any], **settings: Any) -> Measure:
        def measure() -> tuple[float, float]:
            model, start, n_right = new(**settings), time.process_time(), 0
            for row, label in zip(rows, labels, strict=True):
                n_right += model.predict_one(row) == label
                model.learn_one(row, label)
            return time.process_time() - start, n_right / len(rows)

        return measure

    theirs = progressively(forest.ARFClassifier, n_models=10, seed=0)
    for learner in ("hybrid", "adaptive"):
        (ours := progressively(SRMTDSClassifier, learner=learner))()
        yield beside(f"{learner} row by row on elec: River's forest", ours, theirs, n_rounds)


def _each_call(predict: Callable[[Any], object], rows: list[Any], n_calls: int) -> Measure:
    taken = itertools.cycle(rows)
    predict(next(taken))
    return lambda: (timeit.timeit(lambda: predict(next(taken)), number=n_calls) / n_calls, None)


def beside_lightgbm(name: str, size: float, n_rounds: int) -> Line:
    """We get each row as a dict. LightGBM's booster gets an array, which is its quickest way."""
    frame = pd.read_csv(public(f"{name}.csv.gz")).sample(frac=1, random_state=0)
    frame = frame[: max(_LEAST_ROWS, int(size * len(frame)))]
    labels, n, is_numeric = frame.pop(frame.columns[-1]), len(frame) * 4 // 5, "/reg-" in name
    model = Model(task="regression" if is_numeric else "classification")
    model.learn(frame[:n], labels[:n])
    texts = frame.select_dtypes(exclude="number")
    values = frame.assign(**{x: pd.factorize(texts[x])[0] for x in texts}).to_numpy(float)
    peer = (lightgbm.LGBMRegressor if is_numeric else lightgbm.LGBMClassifier)(verbose=-1)
    nominal = [frame.columns.get_loc(x) for x in texts]
    booster = peer.fit(values[:n], labels[:n], categorical_feature=nominal).booster_
    n_calls, own = max(1, int(size * _N_CALLS)), frame[n:].to_dict("records")
    ours = _each_call(model.predict if is_numeric else model.predict_proba, own, n_calls)
    theirs = _each_call(
        lambda row: booster.predict(row, num_threads=1), list(values[n:, None]), n_calls
    )
    return beside(f"one row of {Path(name).name}: LightGBM", ours, theirs, n_rounds)


def whole_command(folder: Path, size: float, n_rounds: int) -> Line:
    """`predict` of one row of Adult from an export, over the time of two imports."""
    data, model, row = public("clean/adult-train.csv.gz"), folder / "m.srmtds", folder / "row.csv"
    most = max(_LEAST_ROWS, int(size * 10**6))
    timed([*SRMTDS, data, "--learner=hybrid", "--max-rows", most, "--save", model])
    timed([*SRMTDS, "export", model, "-o", export := folder / "export.srmtds"])
    pd.read_csv(data, nrows=1).to_csv(row, index=False)
    timed(predicting := [*SRMTDS, "predict", export, row])
    with pinned(2):
        return beside(
            "importing numpy and pyarrow: the command that predicts one row",
            lambda: (timed([sys.executable, "-c", "import numpy, pyarrow"]).seconds, None),
            lambda: (timed(predicting).seconds, None),
            4 * n_rounds,
        )
