"""A refused call, and any prediction, changes nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import LEARNERS, WITH_BOOSTERS
from safety.subjects import KINDS, Subject, rows

from srmtds_parallel import InputError, Model, sklearn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # scikit-learn's, of odd input.

X, Y = rows(2100)
WIDE = pd.DataFrame(np.ones((2100, 5001)), columns=[f"w{i}" for i in range(5001)])
OTHER = X.assign(shop=X["shop"] + " new", extra=1.5, when=pd.Timestamp("2020-01-01"))


def learn(subject, X, y, weights=None):
    method = {"model": "learn", "sklearn": "partial_fit", "river": "learn_many"}[subject.kind]
    getattr(subject.object, method)(X, y, **({} if weights is None else {"sample_weight": weights}))


NEW_SHOPS, NEW_CLASSES = X.assign(shop=X["shop"] + " new"), Y + 50
ANY, FRAMES, WEIGHED = KINDS, ["model", "river"], ["model", "sklearn"]

# Who takes the call, what the refusal says, and the call. Most bring new classes or categories.
REFUSED = {
    "too many classes": (ANY, "more than 1,000 classes", (NEW_SHOPS, np.arange(2100) // 2 + 50)),
    "too many columns": (FRAMES, "more than 5,000", (pd.concat([OTHER, WIDE], axis=1), Y + 50)),
    "too few labels": (ANY, "one label for each|2099 labels", (NEW_SHOPS, NEW_CLASSES[1:])),
    "text labels, too few": (ANY, "one label for each|2 labels", (NEW_SHOPS, ["a", "b"])),
    "new columns, too few labels": (FRAMES, "one label for each", (OTHER, NEW_CLASSES[1:])),
    "one dimension": (ANY, "1-dimensional|1D array", (np.arange(2100.0), NEW_CLASSES)),
    "negative weights": (WEIGHED, "none negative", (NEW_SHOPS, NEW_CLASSES, -np.ones(2100))),
    "too few weights": (WEIGHED, "2,100 finite|shape", (NEW_SHOPS, NEW_CLASSES, [1, 2])),
    "words for weights": (WEIGHED, "finite|convert", (NEW_SHOPS, NEW_CLASSES, ["a"] * 2100)),
    "text labels, bad weights": (["model"], "finite", (OTHER, Y.astype(str), [1, 2])),
    "no y": (WEIGHED, "1,000 classes|give y|requires y", (X[["shop", *"abcd"]], None)),
    "a cap too small": (ANY, "even a root", (NEW_SHOPS, np.arange(2100) // 3 + 50)),
}
CASES = [(kind, name) for name, (kinds, _, _) in REFUSED.items() for kind in kinds]


def assert_refused_without_a_trace(kind, is_trained, message, call):
    subject, twin = (Subject(kind, "srmtds", max_memory="8KB") for _ in range(2))
    for each in (subject, twin) if is_trained else ():
        each.learn(X[:300], Y[:300])
    with pytest.raises(ValueError, match=message):
        call(subject)
    if kind != "river":  # It may keep the refused labels' codes until its next call.
        assert subject.stored() == twin.stored()
    assert subject.learn(X, Y).stored() == twin.learn(X, Y).stored()
    assert subject.labels(X[:50]) == twin.labels(X[:50])
    subject.assert_works()


@pytest.mark.parametrize("is_trained", [False, True], ids=["new", "trained"])
@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_good_call_after_a_refused_one(kind, name, is_trained):
    _, message, arguments = REFUSED[name]
    assert_refused_without_a_trace(kind, is_trained, message, lambda s: learn(s, *arguments))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_cap_too_small_for_a_late_class_refuses_the_whole_call(learner):
    cap = 20_000 if learner in WITH_BOOSTERS else 600
    model = Model(learner=learner, max_memory=cap).learn(X[:99], Y[:99])
    before = pickle.dumps(model)
    with pytest.raises(InputError, match="cannot hold even a root"):
        model.learn(X, np.maximum(np.arange(2100) - 2000, 0))
    assert pickle.dumps(model) == before
    assert pickle.loads(pickle.dumps(model.learn(X[:99], Y[:99]))).rows_learned == 198


@pytest.mark.parametrize("first_row", [0, 98, 99])
def test_columns_for_which_no_bins_are_left_refuse_the_whole_call(first_row):
    categories = {f"c{i}": [f"v{row}" for row in range(4096)] for i in range(15)}
    model = Model(learner="srmtds", trees=1, leaf="majority", nominal=list(categories)).learn(
        categories, [0, 1] * 2048
    )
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
