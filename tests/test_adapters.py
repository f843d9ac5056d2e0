import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import mixed_table, write_table
from river import checks, datasets, evaluate, metrics
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from srmtds_parallel import river, sklearn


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
    pipeline = make_pipeline(StandardScaler(), sklearn.SRMTDSClassifier(n_jobs=2))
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


@pytest.mark.parametrize(
    "check", list(checks.yield_checks(river.SRMTDSClassifier())), ids=lambda check: check.__name__
)
def test_rivers_own_checks(check):
    check(river.SRMTDSClassifier(trees=2))


@pytest.mark.parametrize(
    "check", list(checks.yield_checks(river.SRMTDSRegressor())), ids=lambda check: check.__name__
)
def test_rivers_own_checks_of_a_regressor(check):
    check(river.SRMTDSRegressor())


@pytest.mark.parametrize("learner", ["srmtds", "adaptive"])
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
