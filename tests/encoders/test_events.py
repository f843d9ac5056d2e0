"""Logged events from the file or the frame to the answer."""

import json
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    LEARNERS,
    command_json,
    errors,
    in_process,
    json_of,
    logged_events,
    run,
    start,
    write_table,
)
from river.feature_extraction import TFIDF, BagOfWords

from srmtds_parallel import InputError, Model, river, sklearn
from srmtds_parallel.model import file
from srmtds_parallel.streams.output.generating import generate
from srmtds_parallel.streams.rows import shuffling

NAMED = {"datetime": "at", "hashed": "user_id", "text": "note"}
COLUMNS = {"at", "user_id", "shop", "note", "size"}


@pytest.fixture
def frame():
    frame = pd.DataFrame(logged_events(3000))
    frame.to_csv("d.csv", index=False)
    return frame


@pytest.mark.parametrize("delay", [0, 1, 500, None])
@pytest.mark.parametrize("n_values", [20, 1500, 10**12], ids=["few", "repeating", "unique"])
def test_identifiers_beside_noise_labels_score_as_chance(n_values, delay):
    random, n = np.random.default_rng(0), 12_000
    keys = random.integers(n_values, size=n)
    columns = {
        "at": np.datetime64("2024-01-01T00:00") + np.arange(n),
        "key": keys,
        "note": [f"about k{key} and k{key // 2}" for key in keys],
        "y": random.choice(["a", "b"], n),
    }
    how = {"test_fraction": 0.5} if delay is None else {"prequential": True, "label_delay": delay}
    named = {"hashed": "key", "text": "note"}
    metrics = run(write_table("d.csv", columns), learner="hybrid", **named, **how)["metrics"]
    assert metrics["auc"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("delay", "is_known"), [(9, True), (10, False)])
def test_a_label_reaches_its_identifier_exactly_when_it_is_due(delay, is_known):
    """Each key comes twice, ten rows apart, with the same label."""
    rows = np.arange(8000)
    keys = rows // 20 * 10 + rows % 10
    labels = np.random.default_rng(0).integers(2, size=4000)[keys]
    path = write_table("d.csv", {"key": [f"k{key}" for key in keys], "y": labels})
    how = {"prequential": True, "label_delay": delay, "hashed": "key"}
    accuracy = run(path, learner="hybrid", **how)["metrics"]["accuracy"]
    assert accuracy == pytest.approx(0.75 if is_known else 0.5, abs=0.025)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_flags_work_with_every_learner(learner, frame):
    how = {"learner": learner, "n_min": 50, "tau": 0.5, "save": "m.srmtds"}
    blind = run("d.csv", ignore=["shop", *NAMED.values()], **how)["metrics"]
    report = run("d.csv", ignore="shop", **NAMED, **how)
    assert report["metrics"]["auc"] > blind["auc"] + 0.05
    kinds = {a["name"]: a["kind"] for a in report["schema"]["attributes"]}
    assert {kinds[name]: name for name in NAMED.values()} == NAMED
    assert Model.load("m.srmtds").importance.keys() == COLUMNS - {"shop"}


@pytest.mark.parametrize(
    "how", [{}, {"prequential": True}, {"prequential": True, "label_delay": 70}], ids=str
)
def test_one_answer_whatever_the_format_order_batches_and_workers(how, frame):
    frame.astype({"at": "datetime64[s]"}).iloc[:, ::-1].to_parquet("d.parquet")
    frame.to_json("d.jsonl", orient="records", lines=True)
    Path("parts").mkdir()
    for first in range(0, 3000, 700):
        frame[first : first + 700].to_csv(f"parts/{first:04}.csv", index=False)
    how = how | {"learner": "hybrid", "target": "label", "infer_rows": 300}
    expected = run("d.csv", **how)
    assert {"name": "shop", "kind": "nominal", "also_hashed": True} in expected["schema"][
        "attributes"
    ]
    for path, more in (
        ("d.parquet", {"workers": 2}),
        ("d.jsonl", {"batch_size": 37}),
        ("parts", {}),
    ):
        report = run(path, **how, **more)
        assert (errors(report), report["metrics"]) == (errors(expected), expected["metrics"]), path


def test_shuffled_text_stays_with_its_row(monkeypatch):
    monkeypatch.setattr(shuffling, "_RUN_BYTES", 20_000)
    texts, labels = messages(6000)
    Path("parts").mkdir()
    for first in range(0, 6000, 2000):  # Each is a block, and so a run of the sort.
        rows = {"message": texts[first : first + 2000], "label": labels[first : first + 2000]}
        write_table(f"parts/{first}.csv", dict(reversed(rows.items())) if first == 2000 else rows)
    assert run("parts", learner="boosted", shuffle=True)["metrics"]["accuracy"] > 0.99


@pytest.mark.parametrize("stop", [40, 640, 1560])
def test_a_resumed_run_with_late_labels_equals_an_unbroken_one(stop, frame):
    how = {"learner": "hybrid", "prequential": True, "label_delay": 100, "infer_rows": 30}
    expected = run("d.csv", save="whole.srmtds", **how)
    lines = Path("d.csv").read_text().splitlines(keepends=True)
    Path("cut.csv").write_text("".join([*lines[: stop + 1], "a bad row\n"]))
    with pytest.raises(InputError, match="are saved"):
        run("cut.csv", save="m.srmtds", **how)
    report = run("d.csv", save="m.srmtds", resume=True, **how)
    assert report["metrics"] == expected["metrics"]
    assert file.read("m.srmtds")["encoder"] == file.read("whole.srmtds")["encoder"]


def test_a_model_learns_as_the_command_does_in_any_batches(frame):
    run("d.csv", learner="hybrid", test_fraction=0, save="m.srmtds")
    expected, model = Model.load("m.srmtds").predict_proba(frame), Model(learner="hybrid")
    for row in frame[:20].to_dict("records"):
        model.learn(row)
    for first in range(20, 3000, 333):
        model = pickle.loads(pickle.dumps(model.learn(frame[first : first + 333])))
        model.predict(frame[-50:])
    np.testing.assert_array_equal(model.predict_proba(frame), expected)
    np.testing.assert_array_equal(model.predict_proba(frame.iloc[7]), expected[7:8])


def test_inspect_and_an_export_speak_of_the_users_columns(frame):
    printed = in_process("d.csv", "--learner=boosted", "--save=m.srmtds", "--infer-rows=300").stdout
    assert "Read as times: at.\nRead as text: note.\nHashed as identifiers: user_id.\n" in printed
    assert "Many-valued, and so hashed too: shop." in printed
    in_process("export", "m.srmtds", "-o", "small.srmtds", "--all-members")
    for path in ("m.srmtds", "small.srmtds"):
        model = json_of("inspect", path, "--tree", 1)
        assert model["importance"].keys() == COLUMNS
        assert list(model["importance"])[-1] == "size"
        assert {node["attribute"] for node in model["tree"]["nodes"]} <= {*COLUMNS, None}
        assert any("score for " in (node["test"] or "") for node in model["tree"]["nodes"])
    full, small = (
        Model.load(path, vote="settled").predict_proba(frame)
        for path in ("m.srmtds", "small.srmtds")
    )
    np.testing.assert_array_equal(full, small)


@pytest.mark.parametrize("spell", ["c{}".format, lambda key: 1000 + key], ids=["text", "integers"])
def test_categories_that_keep_turning_over_are_learned_for_ever(spell):
    random, n = np.random.default_rng(0), 100_000
    keys = np.arange(n) // 20 + random.integers(50, size=n)
    columns = {"a": list(map(spell, keys)), "y": random.integers(2, size=keys.max() + 1)[keys]}
    report = run(write_table("d.csv", columns), learner="boosted", prequential=True)
    assert np.mean([point["accuracy"] for point in report["curve"][-20:]]) > 0.96


def test_numbers_that_are_named_as_such_are_never_hashed():
    keys = np.random.default_rng(0).integers(1000, 3000, size=8000)
    path = write_table("d.csv", {"a": keys, "y": keys * 7919 % 13 < 6})
    [found], [named] = (
        run(path, learner="boosted", **how)["schema"]["attributes"]
        for how in ({}, {"numeric": "a"})
    )
    assert (found.get("also_hashed"), named.get("also_hashed")) == (True, None)


def messages(n, seed=0):
    """The class is told by one word of fifty, among thousands."""
    random = np.random.default_rng(seed)
    labels = random.integers(2, size=n)
    words = np.column_stack(
        [random.integers(100, 10**5, size=(n, 8)), 2 * random.integers(25, size=n) + labels]
    )
    return [" ".join(f"w{word}" for word in row) for row in words], labels.tolist()


def test_a_file_of_messages_is_learned_or_else_refused_with_the_flag():
    texts, labels = messages(1500)
    path = write_table("d.csv", {"message": texts, "label": labels})
    assert run(path, learner="hybrid")["metrics"]["accuracy"] > 0.97
    assert run(path, text="message")["metrics"]["accuracy"] > 0.97
    with pytest.raises(InputError, match=r"no column to learn from.*--text"):
        run(path)


def test_text_is_found_even_if_its_first_value_is_one_word():
    texts, labels = messages(1500)
    model = Model(learner="boosted").learn({"message": ["ok", *texts]}, [0, *labels])
    texts, labels = messages(300, seed=1)
    assert np.mean(model.predict({"message": texts}) == labels) > 0.97


def test_scikit_learn_takes_the_same_columns(frame):
    X, y = frame.drop(columns="label"), frame["label"]
    for how in ({"learner": "boosted"}, {"learner": "adaptive", **NAMED}):
        model = sklearn.SRMTDSClassifier(**how).fit(X[:2500], y[:2500])
        assert model.score(X[2500:], y[2500:]) > 0.45
        assert model.feature_importances_.shape == (5,)


@pytest.mark.slow
@pytest.mark.parametrize("extractor", [BagOfWords, TFIDF])
def test_rivers_sparse_dicts_of_tokens_are_learned(extractor):
    pipeline, hits = extractor() | river.SRMTDSClassifier(learner="boosted"), []
    for text, label in zip(*messages(700), strict=True):  # Over 5,000 different words.
        hits.append(pipeline.predict_one(text) == label)
        pipeline.learn_one(text, label)
    assert np.mean(hits[-200:]) > 0.9


@pytest.mark.slow
def test_sparse_rows_give_one_answer_as_dicts_and_as_a_frame():
    texts, labels = messages(800)
    frame = BagOfWords().transform_many(pd.Series(texts))
    rows = [dict.fromkeys(text.split(), 1) for text in texts]
    many, singly = (river.SRMTDSClassifier(learner="boosted") for _ in range(2))
    many.learn_many(frame, pd.Series(labels))
    frame = frame.sparse.to_dense().replace(0, np.nan).astype(pd.SparseDtype(float))
    for row, label in zip(rows[:60], labels, strict=False):
        singly.learn_one(row, label)
    singly.learn_many(rows[60:], labels[60:])
    np.testing.assert_array_equal(many.predict_proba_many(frame), singly.predict_proba_many(rows))


def test_a_target_among_sparse_keys_is_no_token():
    texts, _ = messages(1500)
    labels = np.random.default_rng(1).integers(2, size=1500).tolist()
    rows = [dict.fromkeys(t.split(), 1) | {"y": y} for t, y in zip(texts, labels, strict=True)]
    model = Model(learner="boosted", target="y").learn(rows[:1000])
    assert np.mean(model.predict(rows[1000:]) == labels[1000:]) < 0.57
    without = [{key: 1 for key in row if key != "y"} for row in rows]
    np.testing.assert_array_equal(model.predict_proba(rows), model.predict_proba(without))


def test_compare_gives_each_learner_the_columns_that_it_would_get_alone(frame):
    compared = json_of("compare", "d.csv", "--learners", "srmtds,boosted")["learners"]
    for row in compared:  # All are tested on the same rows: the latest.
        alone = run("d.csv", learner=row["learner"], split="time")
        assert row["error_rate"] == alone["vote"]["error_rate"]
    piped = command_json(
        "compare", "-", "--learners=srmtds,boosted", input=Path("d.csv").read_text()
    )
    assert "a pipe is read only once" in piped["warnings"][-1]


def test_too_many_derived_features_are_refused_with_nothing_changed():
    model = Model(learner="adaptive", trees=1, hashed=[f"c{at}" for at in range(200)])
    rows = {f"c{at}": np.arange(80) % 40 for at in range(200)}
    before = model.learn(rows, np.arange(80) % 2).predict_proba(rows)
    with pytest.raises(InputError, match="too many columns"):
        model.learn(rows, np.arange(80) % 40)
    np.testing.assert_array_equal(model.predict_proba(rows), before)


def test_a_model_of_sparse_rows_is_the_same_in_any_batches_and_refuses_tables():
    texts, labels = messages(60)
    rows = [dict.fromkeys(text.split(), 1) for text in texts]
    rows[1] |= {"user": {f"k{n}": n for n in range(30)}, "tags": ["a"], "empty": ""}
    whole, singly = Model(learner="boosted").learn(rows, labels), Model(learner="boosted")
    for row, label in zip(rows, labels, strict=True):
        singly.learn(row, label)
    np.testing.assert_array_equal(whole.predict_proba(rows), singly.predict_proba(rows))
    with pytest.raises(InputError, match="only dict rows"):
        whole.predict(pd.DataFrame(rows))
    whole.save("m.srmtds")
    assert "only dict rows" in in_process("predict", "m.srmtds", "gen:sea,rows=5", code=2).stderr


def test_an_ignored_column_cannot_also_be_hashed():
    with pytest.raises(InputError, match="both ignored and hashed"):
        Model(ignore="leak", hashed="leak").learn({"leak": [1, 2], "x": [1, 2]}, [0, 1])


def test_an_amount_whose_first_value_is_whole_stays_a_number():
    amounts = np.append(20.0, np.random.default_rng(0).random(2000) * 40)
    model = Model(learner="boosted").learn({"account": amounts}, amounts > 20)
    assert model.predict({"account": [3.3, 33.3]}).tolist() == [False, True]


@pytest.mark.slow
def test_a_slow_pipe_of_arff_is_read_as_its_file_is():
    generate("gen:transactions,rows=1500,fraud=0.3", "d.arff")
    lines = Path("d.arff").read_text().splitlines(keepends=True)
    flags = ["--learner=boosted", "--input-format=arff", "--json", "--workers=0"]
    with start("-", *flags, stdin=subprocess.PIPE) as process:
        process.stdin.write("".join(lines[:14]))
        process.stdin.flush()
        assert "waiting for the first" in process.stderr.readline()
        piped = json.loads(process.communicate("".join(lines[14:]))[0])
    assert piped["metrics"] == run("d.arff", learner="boosted")["metrics"]


@pytest.mark.slow
def test_a_word_can_tell_one_of_hundreds_of_classes():
    random = np.random.default_rng(0)
    labels = random.integers(300, size=4000)
    texts = [f"k{label} a{random.integers(50)} b{random.integers(50)} c" for label in labels]
    whole = Model(learner="boosted", trees=1).learn({"x": texts[:3000]}, labels[:3000])
    assert np.mean(whole.predict({"x": texts[3000:]}) == labels[3000:]) > 0.9
    parts = Model(learner="boosted", trees=1).learn({"x": texts[:777]}, labels[:777])
    parts = pickle.loads(pickle.dumps(parts)).learn({"x": texts[777:3000]}, labels[777:3000])
    asked = {"x": texts[-20:]}
    np.testing.assert_array_equal(whole.predict_proba(asked), parts.predict_proba(asked))


@pytest.mark.parametrize("learner", ["adaptive", "hybrid"])
def test_the_vote_among_many_classes_is_the_same_in_any_batches(learner):
    labels = np.random.default_rng(0).integers(50, size=600)
    rows = pd.DataFrame({"x": [f"about w{label}" for label in labels]})
    whole, parts = (Model(learner=learner, trees=3, text="x") for _ in range(2))
    whole.learn(rows, labels)
    for at in range(0, 600, 37):
        parts.learn(rows[at : at + 37], labels[at : at + 37])
    np.testing.assert_array_equal(whole.predict_proba(rows), parts.predict_proba(rows))


def test_asking_for_a_settled_vote_that_the_learner_lacks_changes_nothing():
    how = {"learner": "adaptive", "prequential": True}
    usual, asked = (run("gen:rbf,rows=3000", vote=vote, **how) for vote in (None, "settled"))
    assert asked["metrics"] == usual["metrics"]


@pytest.mark.parametrize(
    ("cells", "fill"), [([1.0, 0.0], 1.0), (["red", "blue"], np.nan), ([True, False], False)]
)
def test_a_sparse_frame_of_other_things_than_tokens_is_the_dense_one(cells, fill):
    dense, labels = pd.DataFrame({"a": cells * 100}), pd.Series([0, 1] * 100)
    sparse = pd.DataFrame({"a": pd.arrays.SparseArray(cells * 100, fill_value=fill)})
    one, other = (river.SRMTDSClassifier(learner="boosted", trees=1) for _ in range(2))
    one.learn_many(dense, labels)
    other.learn_many(sparse, labels)
    np.testing.assert_array_equal(one.predict_proba_many(dense), other.predict_proba_many(sparse))


def test_a_series_of_messages_gets_advice():
    texts, labels = messages(30)
    with pytest.raises(InputError, match="to_frame"):
        Model(learner="boosted").learn(pd.Series(texts), labels)
