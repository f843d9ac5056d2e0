import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import mixed_table, run, table_for, write_table
from river import checks, datasets, evaluate, metrics
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from srmtds_parallel import InputError, Model, river, sklearn


def cannot_apply(_):
    reason = "a stream learner meets a repeated row twice, and so learns more than from its weight"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(
    [
        sklearn.SRMTDSClassifier(),
        sklearn.SRMTDSClassifier(learner="adaptive"),
        sklearn.SRMTDSRegressor(),
    ],
    expected_failed_checks=cannot_apply,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), sklearn.SRMTDSClassifier(learner="srmtds", n_jobs=2))
    search = GridSearchCV(pipeline, {"srmtdsclassifier__leaf": ["majority", "bayes"]}, cv=3)
    search.fit(*load_iris(return_X_y=True))
    assert search.best_params_ == {"srmtdsclassifier__leaf": "bayes"}
    assert search.best_score_ > 0.88


def test_a_frame_with_text_and_gaps_learns_in_parts_and_pickles():
    X = pd.read_csv(write_table("d.csv", mixed_table(4000)))
    y, model = X.pop("label"), sklearn.SRMTDSClassifier()
    model.partial_fit(X[:1000], y[:1000])
    assert model.classes_.tolist() == ["no", "yes"]
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[1000:], y[1000:])
    assert model.predict_proba(X).shape == (4000, 3)
    assert model.score(X, y) > 0.75
    assert model.feature_importances_.argmax() == 0
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "check", list(checks.yield_checks(river.SRMTDSClassifier())), ids=lambda check: check.__name__
)
def test_rivers_own_checks(check):
    check(river.SRMTDSClassifier(trees=2))


@pytest.mark.slow
@pytest.mark.parametrize(
    "check", list(checks.yield_checks(river.SRMTDSRegressor())), ids=lambda check: check.__name__
)
def test_rivers_own_checks_of_a_regressor(check):
    check(river.SRMTDSRegressor())


@pytest.mark.parametrize("learner", ["srmtds", "adaptive", "hybrid"])
def test_progressive_validation_in_river(learner):
    model = river.SRMTDSClassifier(learner=learner)
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85
    )


@pytest.mark.parametrize("max_memory", ["64MB", "9KB"])
@pytest.mark.parametrize("learner", ["srmtds", "adaptive", "vfdtc"])
def test_learn_many_is_learn_one_many_times(learner, max_memory):
    X = pd.read_csv(write_table("d.csv", mixed_table(700 if learner == "vfdtc" else 6000)))
    y, one = X.pop("label"), river.SRMTDSClassifier(learner=learner, max_memory=max_memory)
    many = one.clone()
    rows = X.to_dict("records")
    for row, label in zip(rows, y, strict=True):
        one.predict_one(row)
        one.learn_one(row, label)
    many.learn_many(X, y)
    expected = pd.DataFrame(map(one.predict_proba_one, rows))
    assert np.array_equal(many.predict_proba_many(X), expected)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("library", [sklearn, river], ids=["sklearn", "river"])
def test_a_model_file_passes_between_an_adapter_and_the_rest(library, task):
    def predicted(estimator):
        return (estimator.predict if library is sklearn else estimator.predict_many)(X).tolist()

    def learn(estimator):
        (estimator.partial_fit if library is sklearn else estimator.learn_many)(X, y)

    X = pd.read_csv(write_table("d.csv", table_for({"task": task}, 900)))
    kinds = [library.SRMTDSClassifier, library.SRMTDSRegressor]
    y, (kind, other) = X.pop("label"), kinds if task == "classification" else kinds[::-1]
    learn(first := kind(seed=3, vote="live"))
    first.save("m.srmtds")
    second = kind.load("m.srmtds")
    assert second.seed == 3
    assert predicted(first) == predicted(second) == Model.load("m.srmtds").predict(X).tolist()
    learn(first), learn(second)
    assert predicted(first) == predicted(pickle.loads(pickle.dumps(second)))
    run("d.csv", task=task, vote="live", save="m.srmtds", ignore="weight")
    X = X[["colour", "size"]]
    assert predicted(kind.load("m.srmtds")) == Model.load("m.srmtds").predict(X).tolist()
    with pytest.raises(InputError, match=f"is a model for {task}"):
        other.load("m.srmtds")


def test_labels_that_a_model_file_cannot_hold_are_refused():
    model = river.SRMTDSClassifier()
    model.learn_one({"x": 1}, ("a", "tuple"))
    with pytest.raises(InputError, match="Pickle this model"):
        model.save("m.srmtds")
