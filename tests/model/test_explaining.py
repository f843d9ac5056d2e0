import functools
import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    FOR_PLUMBING,
    OF_BOTH_TASKS,
    ROOT,
    answers_of,
    in_process,
    logged_events,
    mixed_table,
    run,
    table_for,
    write_table,
)

from benchmarks.explaining import noisy_table
from srmtds_parallel import InputError, Model, river
from srmtds_parallel.model import file


def frame_for(settings, n):
    return pd.read_csv(write_table("d.csv", table_for(settings, n)))


@pytest.mark.parametrize("name", FOR_PLUMBING)
def test_effects_add_up_however_rows_come_and_an_export_gives_the_same(name):
    settings = OF_BOTH_TASKS[name]
    frame = frame_for(settings, 3000)
    model, rows = Model(**settings).learn(frame), frame[::100]
    effects, bases = model.explain(rows, return_base=True)
    assert model.attributes == ["size", "colour", "weight"]
    np.testing.assert_allclose(bases + effects.sum(axis=1), answers_of(model, rows).max(axis=1))
    assert (model.explain(rows[7:8].to_dict("records")[0]) == effects[7]).all()
    in_parts = Model(**settings)
    for start in range(0, 3000, 701):
        in_parts.learn(frame[start : start + 701]).explain(rows[:1])
    assert (in_parts.explain(rows) == effects).all()
    model.save("m.srmtds")
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    assert (Model.load("small.srmtds").explain(rows) == effects).all()
    assert Model.load("small.srmtds").importance == model.importance


def test_effects_are_near_the_exact_shapley_values():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 4))
    X[:, 1] += X[:, 0]
    model = Model(task="regression").learn(X, X[:, 0] * X[:, 1] * (X[:, 2] > 0) + X[:, 2])
    exact = np.zeros((10, 4))
    for row, column in itertools.product(range(10), range(4)):
        for known in itertools.product([False, True], repeat=4):
            n_others = sum(known) - known[column]
            weight = (2 * known[column] - 1) / (4 * math.comb(3, n_others))
            exact[row, column] += weight * model.predict(np.where(known, X[row], X[:2000])).mean()
    effects, bases = model.explain(X[:10], return_base=True)
    assert np.abs(effects - exact).mean() < 0.12 * np.abs(exact).mean()
    assert np.abs(effects[:, 3]).max() < 0.05
    assert bases[0] == pytest.approx(model.predict(X).mean(), abs=0.15)


@pytest.mark.parametrize("vote", ["live", "settled"])
def test_times_identifiers_and_text_are_one_column_each(vote):
    frame = pd.DataFrame(logged_events(4000))
    model, rows = Model(learner="hybrid", vote=vote).learn(frame), frame[-40:]
    effects, bases = model.explain(rows, positive="low", return_base=True)
    wanted = model.predict_proba(rows)[:, model.classes.index("low")]
    np.testing.assert_allclose(bases + effects.sum(axis=1), wanted, atol=1e-12)
    sizes = pd.Series(np.abs(effects).mean(axis=0), model.attributes)
    assert list(sizes.index) == ["at", "user_id", "shop", "note", "size"]
    assert sizes.idxmin() == "size"


def test_a_wide_table_is_explained_from_fewer_rows():
    X = np.random.default_rng(0).normal(size=(3000, 300))
    model = Model(task="regression").learn(X, 5 * X[:, 217])
    effects, bases = model.explain(X[np.abs(X[:, 217]) > 2][:3], return_base=True)
    assert {model.attributes[at] for at in np.abs(effects).argmax(axis=1)} == {"column_217"}
    assert abs(bases[0]) < 1


def test_rows_that_river_learned_one_by_one_are_sampled_alike():
    frame = frame_for({}, 2500).drop(columns="colour").fillna(0)
    adapter, X = river.SRMTDSClassifier(learner="srmtds"), frame.drop(columns="label")
    for row, label in zip(X.to_dict("records"), frame["label"], strict=True):
        adapter.learn_one(row, label)
    adapter.save("m.srmtds")
    assert (
        Model.load("m.srmtds").explain(X[:5]) == Model(learner="srmtds").learn(frame).explain(X[:5])
    ).all()


def test_the_sample_is_uniform_over_the_stream():
    model = Model(trees=1).learn(np.arange(200_000.0)[:, None], np.arange(200_000) % 2)
    rows = model._model.snapshot().summary.rows.in_order()
    assert (rows.values[0] == rows.numbers).all()
    assert (rows.labels == rows.numbers % 2).all()
    assert np.abs(rows.numbers / 200_000 - np.linspace(0, 1, 1024)).max() < 0.05


def test_an_export_holds_no_value_of_a_continuous_column():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    Model(learner="boosted").learn(X, X[:, 0] > 0).save("m.srmtds")
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    kept = file.pack({"reference": file.read("small.srmtds")["reference"]})
    assert not any(value.tobytes() in kept for value in X.flat)


def test_the_positive_class_is_kept_and_can_be_replaced():
    frame = frame_for({}, 2000)
    Model(positive="no").learn(frame).save("m.srmtds")
    for model in (Model.load("m.srmtds"), pickle.loads(pickle.dumps(Model.load("m.srmtds")))):
        for given, name in ((None, "no"), ("maybe", "maybe")):
            effects, bases = model.explain(frame[:9], positive=given, return_base=True)
            wanted = model.predict_proba(frame[:9])[:, model.classes.index(name)]
            np.testing.assert_allclose(bases + effects.sum(axis=1), wanted, atol=1e-12)
    with pytest.raises(InputError, match="'perhaps' is no class"):
        model.explain(frame, positive="perhaps")


def test_few_rows_no_rows_and_no_learning():
    with pytest.raises(InputError, match="has not learned any rows"):
        Model().explain({"x": 1})
    model = Model().learn({"x": [1.0]}, ["a"])
    assert model.explain({"x": [1.0, None]}).tolist() == [[0], [0]]
    assert model.explain(pd.DataFrame({"x": []})).shape == (0, 1)


def test_a_released_model_gets_a_message_until_it_has_learned_more():
    old, frame = ROOT / "tests/model/formats/v1-srmtds.srmtds", frame_for({}, 300)
    in_process("export", old, "-o", "small.srmtds")
    for path in (old, "small.srmtds"):
        for words in (["predict", "--explain", 1], ["drift"]):
            assert "Train it again" in in_process(*words, path, "d.csv", code=2).stderr
    model = Model.load(old).learn(frame[:100])
    with pytest.raises(InputError, match="at least 200 rows"):
        model.explain(frame)
    assert model.learn(frame[100:]).explain(frame[:2]).shape == (2, 3)
    by_default, named = (
        in_process("predict", old, "d.csv", "--threshold", 0.1, *flags, code=code)
        for flags, code in (([], 2), (["--positive", "yes"], 0))
    )
    assert "needs --positive" in by_default.stderr
    assert "yes" in named.stdout


def test_predict_writes_the_largest_effects_with_names_as_text():
    table = mixed_table(2000)
    write_table("d.csv", {"=2+3": table.pop("size")} | table)
    run("d.csv", save="m.srmtds")
    Path("new.csv").write_text("=2+3,colour,weight\n2,red,0\nbad,row\n-2,blue,\n")
    flags = ["m.srmtds", "new.csv", "--on-bad-rows", "skip", "--proba", "--positive", "yes"]
    in_process("predict", *flags, "--explain", 9, "-o", "p.parquet")
    written = pd.read_parquet("p.parquet")
    assert list(written)[4:] == ["base", *(f"{w}_{n}" for n in "123" for w in ("reason", "effect"))]
    assert written.loc[1].isna().all()
    effects = (written := written.dropna()).filter(like="effect")
    np.testing.assert_allclose(written["base"] + effects.sum(axis=1), written["p_yes"], atol=1e-12)
    assert (np.diff(effects.abs()) <= 0).all()
    assert list(written["reason_1"]) == ["=2+3"] * 2
    assert list(np.sign(written["effect_1"])) == [1, -1]
    assert ",'=2+3," in in_process("predict", *flags, "--explain", 1).stdout
    assert "--tree" in in_process("predict", *flags, "--explain", 1, "--tree", 0, code=2).stderr


def test_a_threshold_is_for_the_rarer_class_unless_another_is_named():
    table = mixed_table(2000)
    write_table("d.csv", table | {"label": np.where(table["label"] == "maybe", "rare", "usual")})
    for trained_with, positive in (({}, "rare"), ({"positive": "usual"}, "usual")):
        run("d.csv", save="m.srmtds", **trained_with)
        flags = ["--proba", "--threshold", 0.1, "--explain", 3, "-o", "p.csv", "--max-rows", 99]
        in_process("predict", "m.srmtds", "d.csv", *flags)
        written = pd.read_csv("p.csv")
        assert ((written["prediction"] == positive) == (written[f"p_{positive}"] >= 0.1)).all()
        own = np.where(written["prediction"] == "rare", written["p_rare"], written["p_usual"])
        sums = written["base"] + written.filter(like="effect").sum(axis=1)
        np.testing.assert_allclose(sums, written["p_usual"] if trained_with else own, atol=1e-12)
    refused = in_process("predict", "m.srmtds", "d.csv", "--threshold", 30, code=2)
    assert "from 0 to 1" in refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hybrid", "regression", "srmtds", "adaptive", "vfdtc"])
def test_noise_and_identifiers_rank_under_every_true_column(name):
    X, y = noisy_table(40_000, seed=7)
    model = Model(**OF_BOTH_TASKS[name]).learn(X, y if name == "regression" else y > 1)
    shares = pd.Series(model.importance)
    assert shares.filter(like="noise").max() < shares.filter(like="true").min()
    assert shares.filter(like="noise").sum() < 0.05


@pytest.mark.parametrize("learner", ["hybrid", "adaptive", "srmtds"])
def test_a_counter_is_important_only_if_the_classes_change_with_it(learner):
    x = np.random.default_rng(0).normal(size=20_000)
    X = {"x": x, "row": np.arange(x.size)}
    model = functools.partial(Model, learner=learner, numeric="row")
    assert model().learn(X, x > 2).importance["row"] < 0.01
    assert model().learn(X, x + X["row"] / 5000 > 2).importance["row"] > 0.1


def test_a_chain_that_has_learned_nothing_has_no_importance():
    X, _ = noisy_table(10_000, seed=0)
    model = Model(learner="boosted").learn(X, np.random.default_rng(1).random(10_000) < 0.3)
    assert set(model.importance.values()) == {0}
