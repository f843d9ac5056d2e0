"""Explanations beside the shap package's, and importance on columns of noise."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from srmtds_parallel import Model

from .figures import Figure, run_sections, sections_of
from .ratios import pinned
from .tables import Tables

_POSITIVE = {"adult": ">50K", "bank": "yes"}


def _rank_correlation(ours: Any, theirs: Any) -> float:
    """Spearman's, over each row's columns; and then the mean over the rows."""
    ranks = (pd.DataFrame(each).rank(axis=1) for each in (ours, theirs))
    return float(next(ranks).corrwith(next(ranks), axis=1).mean())


def _by_shap(model: Model, positive: str, train: Any, rows: Any, seed: int) -> tuple[Any, float]:
    """The permutation explainer at its defaults, and its seconds. It takes categories as codes."""
    import pyarrow as pa
    import shap

    both, names = pd.concat([train, rows]), {}
    for column in both.select_dtypes(exclude="number"):
        both[column], names[column] = pd.factorize(both[column], use_na_sentinel=False)
    dictionaries = {
        column: pa.array(list(each), from_pandas=True) for column, each in names.items()
    }

    def probability(coded: Any) -> Any:
        table = dict(zip(both.columns, coded.T, strict=True))
        for column, known in dictionaries.items():
            table[column] = pa.DictionaryArray.from_arrays(table[column].astype(np.int32), known)
        return model.predict_proba(pa.table(table))[:, model.classes.index(positive)]

    coded = both.to_numpy(np.float64)
    background = coded[np.random.default_rng(seed).choice(len(train), 100, replace=False)]
    explainer = shap.PermutationExplainer(probability, background, seed=seed)
    explainer(coded[:1], silent=True)  # It compiles.
    start = time.process_time()
    return explainer(coded[len(train) :], silent=True).values, time.process_time() - start


def noisy_table(n_rows: int, seed: int) -> tuple[Any, Any]:
    """Six true columns, 15 of noise, and a target that is a number."""
    random = np.random.default_rng(seed)
    x, plan = random.normal(size=(5, n_rows)), random.choice(list("abcd"), n_rows)
    target = 1.5 * x[0] + x[1] + 0.5 * x[2] + np.abs(x[3]) + 0.5 * x[4] + 0.8 * (plan == "b")
    columns = {f"true {at}": column for at, column in enumerate([*x, plan])}
    columns |= {f"noise {at}": random.normal(size=n_rows) for at in range(10)}
    columns |= {
        "noise: a unique key": np.char.add("u", random.permutation(n_rows).astype(str)),
        "noise: a random number": random.integers(10**7, size=n_rows),
        "noise: 300 categories": np.char.add("c", random.integers(300, size=n_rows).astype(str)),
        "noise: 8 categories": random.choice(list("abcdefgh"), n_rows),
        "noise: the row number": np.arange(n_rows),
    }
    return pd.DataFrame(columns), target + random.logistic(size=n_rows)


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._tables, self._size, self._seeds = Tables(folder, size), size, range(n_seeds)

    def shap(self) -> Iterator[Figure]:
        """Both run on one core. A second run of shap, on other background rows, shows its noise."""
        for name, positive in _POSITIVE.items():
            train, test = map(pd.read_csv, self._tables.split(name))
            X, rows = train.iloc[:, :-1], test.iloc[: max(2, int(200 * self._size)), :-1]
            model = Model(learner="hybrid", positive=positive).learn(train)
            model.explain(rows[:1])
            with pinned(1):
                start = time.process_time()
                ours, seconds = model.explain(rows), time.process_time() - start
                theirs, shaps_seconds = _by_shap(model, positive, X, rows, seed=0)
            again, _ = _by_shap(model, positive, X, rows, seed=1)
            for what, form in (("effects", np.array), ("sizes of effects", np.abs)):
                found, own = (_rank_correlation(form(each), form(theirs)) for each in (ours, again))
                remark = f"shap with itself {own:.3f}"
                yield Figure(f"{name}: rank correlation of {what}", found, remark, least=0.85)
            overall = _rank_correlation(
                *(np.abs(each).mean(axis=0)[None] for each in (ours, theirs))
            )
            yield Figure(f"{name}: rank correlation of mean sizes", overall, least=0.85)
            each = " to ".join(f"{1e3 * s / len(rows):.3g} ms" for s in (seconds, shaps_seconds))
            yield Figure(f"{name}: speed over shap's", shaps_seconds / seconds, each, least=20)

    def importance(self) -> Iterator[Figure]:
        """The worst of the seeds."""
        cases = [
            (name, "classification") for name in ("hybrid", "srmtds", "adaptive", "vfdtc", "rdt")
        ]
        for learner, task in [*cases, ("hybrid", "regression")]:
            shares, n_misplaced = [], []
            for seed in self._seeds:
                X, y = noisy_table(max(500, int(50_000 * self._size)), seed)
                model = Model(learner=learner, task=task).learn(
                    X, y if task == "regression" else y > 1
                )
                found = pd.Series(model.importance)
                noise, true = found.filter(like="noise"), found.filter(like="true")
                shares.append(100 * noise.sum())
                n_misplaced.append(int((true <= noise.max()).sum()))
            yield Figure(f"{learner}, {task}: % for noise", max(shares), most=5)
            yield Figure("  true columns not above all noise", max(n_misplaced), most=0)


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
