"""A column's kind is judged as a file's is, by every route and in any batches."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from awkward_columns import COLUMNS, in_json
from helpers import run, slow_except, write
from serving import Local

from srmtds_parallel import InputError, Model, river
from srmtds_parallel.model import state
from srmtds_parallel.streams.columns.judging import judge
from srmtds_parallel.streams.columns.objects import values_of
from srmtds_parallel.streams.values import Notation


def kinds_in(path):
    return {attribute.name: attribute.kind for attribute in state.load(path).schema.attributes}


def table(names, n_rows, seed):
    """Some awkward columns, each of which tells a part of the label."""
    random = np.random.default_rng(seed)
    signals = random.integers(2, size=(len(names), n_rows))
    columns = {name: COLUMNS[name][0](random, x) for name, x in zip(names, signals, strict=True)}
    labels = np.where(2 * signals.sum(axis=0) > len(names), "yes", "no").tolist()
    return columns | {"y": labels}


def rows_in(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_parquet(frame):
    """Parquet has one type for a column, so a mix is written as text."""
    is_mixed = {name: len(set(map(type, frame[name]))) > 1 for name in frame}
    columns = {name: frame[name].map(str) if is_mixed[name] else frame[name] for name in frame}
    pq.write_table(pa.table(columns), "t.parquet")
    return "t.parquet"


def draw(seed):
    """Every column is among those of any five seeds in a row."""
    order = np.random.default_rng(seed // 5).permutation(list(COLUMNS)).tolist()
    return order[seed % 5 :: 5]


@pytest.mark.parametrize("seed", slow_except(range(15), lambda seed: seed == 0))
def test_every_route_gives_one_model_of_awkward_columns(seed):
    names, n_rows = draw(seed), (130, 400, 1100)[seed // 5]
    settings = {"learner": "srmtds" if seed % 4 == 3 else "hybrid", "target": "y"}
    columns = table(names, n_rows, seed)
    frame, rows = pd.DataFrame(columns), rows_in(columns)
    sent = [{name: in_json(x) for name, x in row.items()} for row in rows]
    frame.to_csv("t.csv", index=False)
    lines = write("t.jsonl", "".join(json.dumps(row) + "\n" for row in sent))
    origins = ["t.csv", lines, as_parquet(frame)]
    for path in origins:
        run(path, test_fraction=0, label_delay=0, save=f"{path}.srmtds", **settings)

    Model(**settings).learn(frame).save("frame.srmtds")
    one_by_one = Model(**settings)
    for at, row in enumerate(rows):
        one_by_one.learn(row)
        if at in (0, 21):
            one_by_one.save("dicts.srmtds")
            one_by_one = Model.load("dicts.srmtds")
    one_by_one.save("dicts.srmtds")
    with Local(**settings) as service:
        for start, stop in zip([0, *range(1, 40), 70], [*range(1, 40), 70, n_rows], strict=True):
            service("/learn", rows=sent[start:stop])
        with open("service.srmtds", "wb") as out:
            out.write(service.model_file())

    expected = Model.load("t.csv.srmtds").predict_proba(frame)
    if settings["learner"] == "hybrid":
        assert kinds_in("t.csv.srmtds") == {name: COLUMNS[name][1] for name in names}
    assert len(np.unique(expected, axis=0)) > 3
    for origin in [*origins, "frame", "dicts", "service"]:
        model = Model.load(f"{origin}.srmtds")
        assert kinds_in(f"{origin}.srmtds") == kinds_in("t.csv.srmtds"), origin
        for asked in (frame, rows, sent):
            assert (model.predict_proba(asked) == expected).all(), origin
        assert (np.vstack([model.predict_proba(x) for x in sent[:40]]) == expected[:40]).all()


@pytest.mark.parametrize("reads_events", [False, True])
@pytest.mark.parametrize("seed", slow_except(range(12), lambda seed: seed == 0))
def test_a_judgement_stands_for_as_long_as_it_says(seed, reads_events):
    """One column turns into another, and the judgement is made afresh at every row."""
    random, n_spared = np.random.default_rng(seed), 0
    for first, second in random.permutation(list(COLUMNS))[:8].reshape(-1, 2):
        columns, turn = table([first, second], 90, seed), random.integers(1, 60)
        share = random.choice([0.1, 0.5, 1])
        takes_second = (np.arange(90) >= turn) & (random.random(90) < share)
        cells = [in_json(columns[second if x else first][at]) for at, x in enumerate(takes_second)]
        standing, until = None, 0
        for n in range(1, len(cells) + 1):
            found = judge(first, values_of(cells[:n]).column, Notation(), reads_events)
            if standing and n <= until and standing.admits(cells[n - 1]):
                n_spared += 1
                assert (found.kind, *found[2:4]) == (standing.kind, *standing[2:4]), cells[:n]
            else:
                standing, until = found, n + found.margin
    assert n_spared > 20


@pytest.mark.parametrize("learner", ["srmtds", "adaptive"])
def test_rivers_fast_path_judges_as_a_batch_does(learner):
    columns = table(["first unknown", "in quotes", "rooms", "user_id"], 300, 0)
    columns["row"], labels = list(range(300)), columns.pop("y")
    one_by_one, rows = river.SRMTDSClassifier(learner=learner), rows_in(columns)
    for at, (row, label) in enumerate(zip(rows, labels, strict=True)):
        one_by_one.learn_one(row, label)
        one_by_one = pickle.loads(pickle.dumps(one_by_one)) if at == 50 else one_by_one
    at_once = Model(learner=learner).learn(rows, labels)
    assert "row" not in at_once.attributes
    assert (one_by_one.predict_proba_many(rows).to_numpy() == at_once.predict_proba(rows)).all()


def test_weights_and_rows_without_labels_are_learned_again_as_they_were():
    columns = table(["rooms", "first dashes"], 200, 1)
    labels = [None if at % 9 == 0 else label for at, label in enumerate(columns.pop("y"))]
    rows, weights, in_parts = rows_in(columns), np.arange(200) % 4, Model()
    for start in range(0, 200, 5):
        in_parts.learn(*(each[start : start + 5] for each in (rows, labels, weights)))
    at_once = Model().learn(rows, labels, weights)
    assert in_parts.rows_learned == at_once.rows_learned < 150
    assert (in_parts.predict_proba(rows) == at_once.predict_proba(rows)).all()


def test_a_refused_call_does_not_change_a_kind():
    rows = [{"n": at % 3} for at in range(60)]
    model = Model(task="regression").learn(rows, [row["n"] for row in rows])
    before = copy.deepcopy(model).predict(rows)
    with pytest.raises(InputError, match="y, row 1"):
        model.learn({"n": "more"}, "no number")
    assert (model.predict(rows) == before).all()


def test_the_first_rows_are_kept_only_until_they_have_settled_the_kinds():
    columns = table(["first n/a", "note"], 1000, 0)
    rows, model = rows_in(columns), Model(ignore="note")
    model.learn(rows[:999]).save("m.srmtds")
    assert {name for row in state.load("m.srmtds").first_rows.cells for name in row} == {
        "first n/a"
    }
    model.learn(rows[999]).save("m.srmtds")
    assert state.load("m.srmtds").first_rows is None


def test_a_run_that_goes_on_from_a_young_model_leaves_its_first_rows_behind():
    columns = table(["first n/a"], 100, 0)
    Model().learn(columns).save("young.srmtds")
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    run("t.csv", from_model="young.srmtds", test_fraction=0, save="m.srmtds")
    assert Model.load("m.srmtds").learn({"first n/a": "x", "y": "no"}).rows_learned == 201


@pytest.mark.parametrize("n_before", [0, 30, 1200])
@pytest.mark.parametrize("kind", ["nominal", "hashed", "ignore"])
def test_a_stated_kind_outlives_a_save_while_its_column_is_empty(kind, n_before):
    model, x = Model(**{kind: "zip"}), np.random.default_rng(0).random(1200).tolist()
    if n_before:
        model.learn({"x": x[:n_before], "zip": [None] * n_before}, np.arange(n_before) % 2)
    model.save("m.srmtds")
    later = Model.load("m.srmtds").learn({"x": x[:50], "zip": [10115, 90210] * 25}, [0, 1] * 25)
    later.save("m.srmtds")
    assert kinds_in("m.srmtds").get("zip", "ignore") == kind


@pytest.mark.parametrize("word", ["N/A", "-", "unknown"])
@pytest.mark.parametrize(("value", "kind"), [(2.5, "numeric"), ("red", "nominal")])
def test_placeholders_do_not_settle_a_column_that_comes_late(word, value, kind):
    x = np.random.default_rng(0).random(1300)
    columns = {"x": x, "late": [word] * 1100 + [value, word] * 100, "y": x > 0.5}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    run("t.csv", learner="hybrid", test_fraction=0, save="file.srmtds")
    rows, model = rows_in(columns), Model()
    for start in range(0, 1300, 70):
        model.learn(rows[start : start + 70])
    assert kinds_in("file.srmtds")["late"] == kind
    assert (model.predict_proba(rows) == Model.load("file.srmtds").predict_proba(rows)).all()


def test_a_column_never_goes_or_comes_back_without_a_warning(caplog):
    model = Model()
    for at in range(150):
        model.learn({"step": at % 120, "x": at % 7}, at % 2)
        assert ("step" in model.attributes) == (len(caplog.messages) != 1)
    assert ["left out" in caplog.messages[0], "after all" in caplog.messages[1]] == [True, True]
