"""A refused call, and any prediction, changes nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import LEARNERS
from safety.subjects import KINDS, Subject, rows

from srmtds_parallel import InputError, Model, sklearn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn's, of odd input.

X, Y = rows(2100)
WIDE = pd.DataFrame(np.ones((2100, 5001)), columns=[f"w{i}" for i in range(5001)])
OTHER = X.assign(shop=X["shop"] + " new", extra=1.5, when=pd.Timestamp("2020-01-01"))


def learn(subject, X, y, **options):
    method = {"model": "learn", "sklearn": "partial_fit", "river": "learn_many"}[subject.kind]
    getattr(subject.object, method)(X, y, **options)


# Each of these brings new classes, categories or columns before the part that is refused.
REFUSED = {
    "too many classes": lambda s: learn(s, X.assign(shop="x"), np.arange(2100) + 50),
    "too many columns": lambda s: learn(s, pd.concat([OTHER, WIDE], axis=1), Y + 50),
    "too few labels": lambda s: learn(s, OTHER, Y[:-1] + 50),
    "labels of another type, too few": lambda s: learn(s, X, ["a", "b"]),
    "one dimension": lambda s: learn(s, np.arange(2100.0), Y + 50),
    "negative weights": lambda s: learn(s, X, Y + 50, sample_weight=-np.ones(2100)),
    "too few weights": lambda s: learn(s, OTHER, Y.astype(str), sample_weight=[1, 2]),
    "words for weights": lambda s: learn(s, X, Y + 50, sample_weight=["heavy"] * 2100),
    "no y": lambda s: learn(s, X[["shop", "a", "b", "c", "d"]], None),
    "a cap too small for so many classes": lambda s: learn(s, X, np.arange(2100) // 3 + 50),
    "names that collide": lambda s: learn(s, X.assign(A=1.0), Y + 50),
}
REFUSED_ONCE_TRAINED = {
    "text among numbers": lambda s: learn(s, X.assign(a=[*X["a"][1:], "big"]), Y + 50),
    "predicting on text among numbers": lambda s: s.answers(X[:3].assign(a="big")),
}


@pytest.mark.parametrize("is_trained", [False, True], ids=["new", "trained"])
@pytest.mark.parametrize("call", REFUSED | REFUSED_ONCE_TRAINED)
@pytest.mark.parametrize("kind", KINDS)
def test_a_good_call_after_a_refused_one(kind, call, is_trained):
    subject, twin = (Subject(kind, "srmtds", max_memory="8KB") for _ in range(2))
    for each in (subject, twin) if is_trained or call in REFUSED_ONCE_TRAINED else ():
        each.learn(X[:300], Y[:300])
    with pytest.raises((ValueError, TypeError)):
        (REFUSED | REFUSED_ONCE_TRAINED)[call](subject)
    assert kind == "river" or subject.stored() == twin.stored()
    for each in (subject, twin):
        each.learn(X, Y)
    assert subject.stored() == twin.stored()
    assert subject.labels(X[:50]) == twin.labels(X[:50])
    subject.assert_works()


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_cap_too_small_for_a_late_class_refuses_the_whole_call(learner):
    model = Model(learner=learner, max_memory=600).learn(X[:99], Y[:99])
    before = pickle.dumps(model)
    with pytest.raises(InputError, match="cannot hold even a root"):
        model.learn(X, np.maximum(np.arange(2100) - 2000, 0))
    assert pickle.dumps(model) == before
    assert pickle.loads(pickle.dumps(model.learn(X[:99], Y[:99]))).rows_learned == 198


@pytest.mark.parametrize("first_row", [0, 98, 99])
def test_columns_for_which_no_bins_are_left_refuse_the_whole_call(first_row):
    categories = {f"c{i}": [f"v{row}" for row in range(4096)] for i in range(15)}
    model = Model(trees=1, leaf="majority").learn(categories, [0, 1] * 2048)
    before, few = pickle.dumps(model), {name: c[:100] for name, c in categories.items()}
    late = {f"x{i}": np.where(np.arange(100) < first_row, np.nan, 1.0) for i in range(600)}
    with pytest.raises(InputError, match="too many columns beside its categories"):
        model.learn(few | late, [0, 1] * 50)
    assert pickle.dumps(model) == before
    assert model.learn(few | dict(list(late.items())[:400]), [0, 1] * 50).rows_learned == 4196


def test_a_refused_fit_keeps_the_fitted_model():
    estimator = sklearn.SRMTDSClassifier().fit(X, Y)
    before = pickle.dumps(estimator)
    for labels in (np.arange(2100) // 2, Y[1:], Y + 0.5):
        with pytest.raises(ValueError, match=r"classes|labels|continuous"):
            estimator.fit(X[["a", "b"]], labels)
        assert pickle.dumps(estimator) == before


@pytest.mark.parametrize("is_trained", [False, True], ids=["new", "trained"])
def test_predicting_does_not_fix_a_columns_kind(is_trained):
    model, twin = Model(), Model()
    for each in (model, twin) if is_trained else ():
        each.learn([[0.5, None]], ["x"])
    model.predict(np.zeros((3, 2)))
    assert pickle.dumps(model) == pickle.dumps(twin)
    assert model.learn([[0, "a"], [0, "b"]] * 20, ["x", "y"] * 20).predict([[0, "b"]]) == ["y"]


@pytest.mark.parametrize("path", ["absent/m.srmtds", "."])
def test_a_good_save_after_a_refused_one(path):
    subject = Subject("model", "srmtds").learn(X, Y)
    with pytest.raises(InputError, match="cannot write"):
        subject.object.save(path)
    subject.assert_works()
