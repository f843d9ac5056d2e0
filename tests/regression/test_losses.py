"""The absolute and Poisson losses, and quantiles, outside forecasts."""

import numpy as np
import pandas as pd
import pytest
from helpers import in_process, read_exactly, run
from scipy import stats
from serving import Local

from srmtds_parallel import Model
from srmtds_parallel.errors import InputError
from srmtds_parallel.model import file, state
from srmtds_parallel.sklearn import SRMTDSRegressor

X = np.random.default_rng(0).random((6000, 3))
QUANTILES = [0.05, 0.5, 0.95]


def noise(kind, *shape):
    return getattr(np.random.default_rng(1), kind)(*shape, size=len(X))


def test_quantiles_follow_a_width_and_a_skew_that_the_mean_does_not_show():
    sizes, sides = 0.2 + 2 * X[:, 1], np.where(X[:, 2] > 0.5, 1, -1)
    y = 3 * X[:, 0] + sizes * sides * (noise("exponential", 1) - 1)
    model = Model(quantiles=QUANTILES).learn(X, y)
    shares = np.where(sides[:, None] > 0, QUANTILES, QUANTILES[::-1])
    true = 3 * X[:, :1] + (sizes * sides)[:, None] * (stats.expon.ppf(shares) - 1)
    found = model.predict_quantiles(X)
    assert (np.mean(np.abs(found - true) / sizes[:, None], axis=0) < 0.3).all()
    assert model.predict(X).tolist() == Model(task="regression").learn(X, y).predict(X).tolist()
    many = model.predict_quantiles(3 * X - 1, [0.04, 0.05, 0.06, 0.49, 0.5, 0.94, 0.95])
    assert (np.diff(many) >= 0).all()


def test_a_lower_quantile_is_exactly_0_where_zeros_are_likely_and_not_elsewhere():
    rates = np.exp(4 * X[:, 0] - 1)
    counts = np.random.default_rng(1).poisson(rates)
    [lower] = Model(quantiles=0.05, effort=0.5).learn(X, counts).predict_quantiles(X).T
    assert (lower[rates < 2] == 0).mean() > 0.97
    assert 0.03 < (counts < lower)[rates > 6].mean() < 0.07


def test_the_absolute_loss_gives_the_median_and_the_poisson_loss_the_mean_of_counts():
    medians = np.exp(X[:, 0])
    skewed = medians * noise("lognormal", 0, 1.2)
    found = SRMTDSRegressor(loss="absolute", effort=0.5).fit(X, skewed).predict(X)
    assert np.abs(found / medians - 1).mean() < 0.1
    rates = np.exp(9 * X[:, 0] - 4)
    counts = np.random.default_rng(1).poisson(rates)
    found = Model(loss="poisson", effort=0.5).learn(X, counts).predict(X)
    assert np.abs(np.log(found / rates)).mean() < 0.1


def test_the_live_vote_has_a_median_and_bounds_that_follow_the_columns():
    y = (0.1 + 3 * (X[:, 1] > 0.5)) * (noise("exponential", 1) - 1)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("rows.csv", index=False)
    own = {"prequential": True, "vote": "live", "loss": "absolute", "quantiles": QUANTILES}
    report = run("rows.csv", predictions="tested.csv", **own)
    tested = pd.read_csv("tested.csv")[3000:]
    for _, rows in tested.groupby(X[3000:, 1] > 0.5):
        assert 0.85 < rows.label.between(rows["q0.05"], rows["q0.95"]).mean() < 0.95
    assert 0.46 < (tested.label < tested.prediction).mean() < 0.54
    assert [x["quantile"] for x in report["metrics"]["quantiles"]] == QUANTILES


def test_a_held_out_test_predict_and_the_service_have_the_quantiles():
    frame = pd.DataFrame(X[:600]).add_prefix("x").assign(y=noise("poisson", 3)[:600])
    frame.to_csv("rows.csv", index=False)
    flags = "--loss=poisson", "--quantiles=0.9,0.1", "--workers=0", "--effort=0.2"
    assert "Pinball loss" in in_process("rows.csv", *flags, "--save=model").stdout
    in_process("predict", "model", "rows.csv", "-o", "out.csv")
    found = read_exactly("out.csv")
    with Local(from_model="model") as service:
        reply = service("/predict", rows=frame[:3].to_dict("records"))
    assert reply["quantiles"] == found[["q0.1", "q0.9"]][:3].to_dict("records")
    assert in_process("predict", "model", "rows.csv", "--tree=0").stdout.startswith("prediction\n")


def test_a_model_whose_spreads_are_unsound_is_refused():
    Model(quantiles=0.9, effort=0.1).learn(X[:200], X[:200, 0]).save("model")
    model = state.load("model")
    model.refit.final.spreads[1].header["n_features"] = 99
    with pytest.raises(InputError, match="a fit"):
        state.decode(file.unpack(file.pack(state.encode(model)), "it"), "it")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "poisson"}, "not negative"),
        ({"loss": "huber"}, "one of squared, absolute, poisson"),
        ({"quantiles": "5,95"}, "from 0.001 to 0.999"),
        ({"quantiles": 0.5, "task": "classification"}, "--quantiles needs a model that predicts"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Model(**settings).learn(X[:50], X[:50, 0] - 0.5)
