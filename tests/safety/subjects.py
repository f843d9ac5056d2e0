"""The three public objects behind one set of calls."""

import functools
import os
import pickle
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from srmtds_parallel import Model, river, sklearn

KINDS = ["model", "sklearn", "river"]
every_subject = pytest.mark.parametrize(
    ("kind", "learner"),
    # Every regressor calls its model in the same way.
    [
        ("model", "srmtds"),
        ("river", "srmtds"),
        ("sklearn", "regression"),
        pytest.param("sklearn", "srmtds", marks=pytest.mark.slow),
        *(pytest.param(kind, "adaptive", marks=pytest.mark.slow) for kind in KINDS),
    ],
)


@functools.cache
def rows(n, seed=0, n_shops=300):
    """New categories keep coming, and so do new classes for a while."""
    random, age = np.random.default_rng(seed), np.arange(n) / n
    X = pd.DataFrame(random.normal(size=(n, 4)), columns=list("abcd"))
    X["shop"] = [f"s{i}" for i in (random.random(n) * (3 + n_shops * age)).astype(int)]
    y = (X["a"] > 0) + 2 * (X["b"] > 1) * (age * 4).astype(int)
    return X, y.to_numpy()


class Subject:
    def __init__(self, kind, learner, threads=2, **settings):
        """The `learner` may be "regression", which takes the labels as numbers."""
        self.kind, self.is_regression = kind, learner == "regression"
        settings = ({} if self.is_regression else {"learner": learner, "trees": 4}) | settings
        name = "SRMTDSRegressor" if self.is_regression else "SRMTDSClassifier"
        if kind == "model":
            task = "regression" if self.is_regression else None
            self.object = Model(threads=threads, task=task, **settings)
        elif kind == "sklearn":
            self.object = getattr(sklearn, name)(n_jobs=threads, **settings)
        else:
            self.object = getattr(river, name)(**settings)

    def learn(self, X, y):
        """River takes a few rows one by one."""
        if self.kind == "model":
            self.object.learn(X, y)
        elif self.kind == "sklearn":
            self.object.partial_fit(X, y)
        elif len(y) > 2000:
            self.object.learn_many(X, y)
        else:
            for row, label in zip(X.to_dict("records"), y, strict=True):
                self.object.learn_one(row, label)
        return self

    def answers(self, X):
        """Each row's probabilities, in the order of the classes or by class."""
        if self.is_regression:
            return self.labels(X)
        if self.kind == "river":
            return [self.object.predict_proba_one(row) for row in X.to_dict("records")]
        return self.object.predict_proba(X).tolist()

    def labels(self, X):
        if self.kind == "river":
            return [self.object.predict_one(row) for row in X.to_dict("records")]
        return self.object.predict(X).tolist()

    def stored(self):
        if self.kind != "model":
            return pickle.dumps(self.object)
        self.object.save(path := Path(f"{os.getpid()}-{threading.get_ident()}.srmtds"))
        return path.read_bytes()

    def model_file(self):
        return self.object._model.pickled()[0]

    def reloaded(self):
        copy, stored = (
            Subject(self.kind, "regression" if self.is_regression else "srmtds"),
            self.stored(),
        )
        if self.kind == "model":
            (path := Path(f"{os.getpid()}-{threading.get_ident()}.copy")).write_bytes(stored)
            copy.object = Model.load(path)
        else:
            copy.object = pickle.loads(stored)
        return copy

    @property
    def n_rows(self):
        return self.object.rows_learned if self.kind == "model" else self.object._model.n_rows

    def assert_works(self):
        """It predicts, learns, saves and loads."""
        X, y = rows(10, seed=99)
        copy = self.reloaded()
        assert copy.answers(X) == self.answers(X)
        assert copy.learn(X, y).answers(X) == self.learn(X, y).answers(X)
