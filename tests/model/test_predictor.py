"""A frozen predictor: what it asks, that it never changes, and that threads can share it."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import twin
from helpers import (
    OF_BOTH_TASKS,
    Trained,
    answers_of,
    in_process,
    json_of,
    logged_events,
    mixed_table,
    rows_of,
    run,
    table_for,
    write_table,
)

from srmtds_parallel import InputError, Model, RunError, river
from srmtds_parallel.combiners.base import LIVE, SETTLED
from srmtds_parallel.model.pipeline import Pipeline
from srmtds_parallel.model.predictor import Predictor
from srmtds_parallel.river import SRMTDSClassifier


def trained(name, **more):
    settings = OF_BOTH_TASKS[name] | more
    return Trained(write_table("d.csv", table_for(settings, 2500)), **settings)


def arrays_in(item):
    if isinstance(item, np.ndarray):
        yield item
    for part in item if isinstance(item, tuple) else ():
        yield from arrays_in(part)


@pytest.mark.parametrize(
    ("name", "trees"),
    [("srmtds", 3), ("vfdtc", 1), ("adaptive", 4), ("hybrid", 14), ("regression", 4)],
)
def test_it_agrees_with_its_numpy_twin(name, trees):
    model = trained(name, trees=trees, max_memory="900KB")  # With that little, there is no fit.
    predictor, values = model.pipeline.freeze(SETTLED), model.batches[0].values[:, -200:]
    expected = twin.predict(predictor, values.T)
    assert len(predictor.members) > (name != "vfdtc")
    np.testing.assert_allclose(predictor.predict_features(values), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["hybrid", "regression"])
def test_so_does_each_kind_of_member(name):
    model = trained(name)
    values = model.batches[0].values[:, -100:]
    for number, frozen in model.pipeline.freeze(LIVE).members.items():
        found = model.pipeline.freeze(SETTLED._replace(member=number)).predict_features(values)
        np.testing.assert_allclose(
            found, twin.member_outputs(frozen, model.layout, values.T), atol=1e-3
        )
        np.testing.assert_array_equal(found, model.answers(values)[number])  # As on the workers.


@pytest.mark.parametrize("name", OF_BOTH_TASKS)
def test_its_members_are_read_only_and_stay_as_they_were_while_the_model_learns(name):
    model = trained(name)
    [batch], predictors = model.batches, [model.pipeline.freeze(vote) for vote in (LIVE, SETTLED)]
    assert not any(
        x.flags.writeable for each in predictors[0].members.values() for x in arrays_in(each)
    )
    before = [predictor.predict(batch) for predictor in predictors]
    model.pipeline.learn(batch._replace(labels=np.sort(batch.labels)).part(0, 999))
    np.testing.assert_array_equal([predictor.predict(batch) for predictor in predictors], before)
    assert (model.pipeline.freeze(SETTLED).predict(batch) != before[1]).any()


def test_so_does_its_token_model_and_its_schema():
    table = logged_events(1600)
    first, second = (
        {name: x[rows] for name, x in table.items()} for rows in (slice(700), slice(700, None))
    )
    model, unshared = (Model(learner="hybrid").learn(first) for _ in range(2))
    frozen, before = model._frozen(), model.predict_proba(second)
    model.learn(second)
    np.testing.assert_array_equal(frozen.predict(second), before)
    np.testing.assert_array_equal(
        model.predict_proba(first), unshared.learn(second).predict_proba(first)
    )


def test_a_model_copies_nothing_unless_a_predictor_is_still_in_use():
    table = mixed_table(500)
    model = Model(learner="hybrid").learn(table)
    encoder = model._model._pipeline.encoder
    model.predict(table)
    model.predict({"size": 1.0})
    model.explain({"size": 1.0})
    assert model.learn(table)._model._pipeline.encoder is encoder


@pytest.mark.parametrize(("max_memory", "settled"), [("64MB", []), ("900KB", [0])])
def test_a_hybrids_settled_vote_asks_its_fit_or_else_its_long_booster(max_memory, settled):
    pipeline = trained("hybrid", max_memory=max_memory).pipeline
    asked = [list(pipeline.freeze(vote).members) for vote in (SETTLED, LIVE)]
    assert asked == [settled, [*range(13)]]


@pytest.mark.parametrize("name", ["srmtds", "hybrid", "regression"])
def test_threads_are_inside_it_at_the_same_time(name, monkeypatch):
    table = table_for(OF_BOTH_TASKS[name], 3000)
    model = Model(**OF_BOTH_TASKS[name]).learn(table)
    barrier = threading.Barrier(4)
    run = Predictor._run
    parts = [{key: x[at::4] for key, x in table.items()} for at in range(4)]
    expected = [answers_of(model, part) for part in parts]

    def run_together(*arguments):
        barrier.wait(30)
        return run(*arguments)

    monkeypatch.setattr(Predictor, "_run", run_together)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda part: answers_of(model, part), parts * 10))
    np.testing.assert_array_equal(found, expected * 10)


def test_an_export_keeps_only_the_members_of_its_vote():
    data = write_table("d.csv", mixed_table(3000))
    in_process(data, "--learner", "hybrid", "--workers", 0, "--save", "m")
    in_process("export", "m", "-o", "settled")
    in_process("export", "m", "-o", "live", "--all-members")
    assert os.path.getsize("settled") < os.path.getsize("live") - 100_000
    for vote in ("settled", "live"):
        expected = in_process("predict", "m", data, "--proba", "--vote", vote).stdout
        assert in_process("predict", vote, data, "--proba", "--vote", vote).stdout == expected
        assert in_process("predict", vote, data).stdout == in_process("predict", "m", data).stdout
    assert (
        "an export, which only predicts. It has 4 batch boosters"
        in in_process("inspect", "settled").stdout
    )

    report = json_of("evaluate", "settled", data, "--report", "r.html")
    whole = json_of("evaluate", "m", data)
    assert (report["metrics"], len(report["trees"])) == (whole["metrics"], 4)
    assert json_of("inspect", "settled")["importance"] == json_of("inspect", "m")["importance"]
    online = SRMTDSClassifier.load("settled", vote="settled")
    assert set(online.predict_proba_one({"size": 1.0})) == {
        "yes",
        "no",
        "maybe",
    }
    refusal = in_process("predict", "settled", data, "--vote", "live", code=2).stderr
    assert "only the members of the settled vote" in refusal
    assert "from 0 to 3" in in_process("predict", "settled", data, "--tree", 4, code=2).stderr
    with pytest.raises(InputError, match="export that with --all-members"):
        Model.load("settled", vote="live")


def test_river_gives_the_models_own_answers_from_an_export_or_refuses_it():
    table = mixed_table(3000)
    run(write_table("d.csv", table), learner="hybrid", save="m")
    in_process("export", "m", "-o", "small")
    in_process("export", "m", "-o", "whole", "--all-members")
    in_process("export", "small", "-o", "again", "--all-members", code=2)
    rows = pd.DataFrame(rows_of(table)).drop(columns="label")

    def predicted(path, **vote):
        return river.SRMTDSClassifier.load(path, **vote).predict_proba_many(rows)

    assert (Model.load("whole").predict_proba(rows) == Model.load("m").predict_proba(rows)).all()
    assert predicted("whole").equals(predicted("m"))
    assert predicted("small").equals(predicted("m"))
    assert (predicted("m").to_numpy() == Model.load("m").predict_proba(rows)).all()
    with pytest.raises(InputError, match="only the members of the settled vote"):
        predicted("small", vote="live")
    with pytest.raises(InputError, match="only the members of the settled vote"):
        river.SRMTDSClassifier.load("small", vote="live").predict_one({"size": 1.0})


def test_a_handler_that_learns_while_the_model_is_frozen_leaves_no_stale_predictor(monkeypatch):
    rows = rows_of(mixed_table(3000))
    model, freeze = Model().learn(rows[:300]), Pipeline.freeze

    def interrupted(*arguments):
        predictor = freeze(*arguments)
        monkeypatch.undo()
        model.learn(rows[300:])
        return predictor

    monkeypatch.setattr(Pipeline, "freeze", interrupted)
    model.predict(rows[:9])
    assert (model.predict_proba(rows) == Model().learn(rows).predict_proba(rows)).all()


def test_a_handler_cannot_learn_during_an_explanation(monkeypatch):
    rows = rows_of(mixed_table(3000))
    model, reference = Model().learn(rows[:300]), Pipeline.reference

    def interrupted(pipeline):
        monkeypatch.undo()
        with pytest.raises(RunError, match="cannot learn from within another of its calls"):
            model.learn(rows[300:])
        return reference(pipeline)

    monkeypatch.setattr(Pipeline, "reference", interrupted)
    assert np.array_equal(model.explain(rows[:9]), Model().learn(rows[:300]).explain(rows[:9]))
    assert Pipeline.reference is reference
    model.learn(rows[300:])
    assert np.array_equal(model.explain(rows[:9]), Model().learn(rows).explain(rows[:9]))
