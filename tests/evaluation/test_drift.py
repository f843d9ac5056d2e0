import numpy as np
import pandas as pd
import pytest
from helpers import FOR_PLUMBING, OF_BOTH_TASKS, in_process, json_of, logged_events, run

from srmtds_parallel import Model


def table(n, seed, start=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n, 4)), columns=list("abcd"))
    frame["flag"], frame["constant"] = random.integers(2, size=n), 0.1
    frame["colour"] = random.choice(["red", "green", "blue"], n)
    frame["shop"] = [f"s{shop}" for shop in random.integers(500, size=n)]
    return frame.assign(
        row=(start + np.arange(n)) / 7, y=1 * (frame["a"] + random.logistic(size=n) > 0)
    )


def drift_of(frame, model="m.srmtds", *flags):
    frame.drop(columns=["y", "label"], errors="ignore").to_parquet("new.parquet")
    return json_of("drift", model, "new.parquet", *flags)


def drifted(report):
    return [column["name"] for column in report["columns"] if column["drifted"]]


def train(frame, **settings):
    frame.to_csv("d.csv", index=False)
    run("d.csv", save="m.srmtds", **settings)


@pytest.mark.parametrize("name", FOR_PLUMBING)
def test_a_shifted_column_comes_first_and_an_export_says_the_same(name):
    train(table(8000, 0), **OF_BOTH_TASKS[name])
    new = table(5000, 1, start=8000)
    steady = drift_of(new)
    assert not steady["drifted"]
    assert [c["name"] for c in steady["columns"] if c["measure"] == "counter"] == ["row"]
    report = drift_of(new := new.assign(a=new["a"] + 1, c=new["c"] + 0.5))
    assert drifted(report) == ["a", "c"]
    assert report["columns"][0]["score"] == pytest.approx(1, abs=0.25)
    if "vfdt" not in name:  # Those split on `shop`, and then make little of `a`.
        assert report["predictions"]["drifted"]
    in_process("export", "m.srmtds", "-o", "small.srmtds")
    assert drift_of(new, "small.srmtds", "--batch-size", 300) == report


def test_neither_many_rows_nor_few_make_drift_of_chance_or_of_a_small_shift():
    train(table(8000, 0))
    many = table(300_000, 1)
    many[["a", "b", "flag"]] += 0.05
    assert not drift_of(many.astype({"constant": "float32"}))["drifted"]
    for n in (1, 5, 30):
        report = drift_of(table(n, n))
        assert not report["drifted"]
        assert "only a large move" in report["warnings"][-1]


def test_each_kind_of_change_is_found_and_named():
    train(table(8000, 0))
    new = table(3000, 1)
    every = np.arange(3000) % 8 == 0
    changes = {
        "b": (new["b"].mask(every), "(missing)"),
        "c": (new["c"].mask(every, 1e6), "over "),
        "d": (3 * new["d"], ""),
        "flag": (1, "1"),
        "constant": (0.2, "over "),
        "colour": (new["colour"].mask(every, "pink"), "(new)"),
        "shop": ("x" + new["shop"], "(new)"),
    }
    report = drift_of(new.assign(**{name: values for name, (values, _) in changes.items()}))
    assert set(drifted(report)) == changes.keys()
    for column in report["columns"][: len(changes)]:
        gained = max(column["bins"], key=lambda each: each["now"] - each["training"])
        assert gained["label"].startswith(changes[column["name"]][1])


def test_identifiers_and_words_drift_when_others_are_common_but_times_and_keys_move_on():
    frame = pd.DataFrame(logged_events(9000)).sample(frac=1, random_state=0)
    frame.insert(0, "key", [f"k{row:09}" for row in range(9000)])
    train(frame[:6000], learner="hybrid", hashed="key,user_id")
    new = frame[6000:].assign(at=frame["at"].str.replace("2024", "2028"))
    assert not drift_of(new)["drifted"]
    moved = new.assign(user_id=new["user_id"] + 10**6, note=new["note"].str.replace("w", "v"))
    assert set(drifted(drift_of(moved))) == {"user_id", "note"}


def test_a_file_sorted_by_a_column_does_not_hide_it_and_rare_categories_can_drift():
    frame, new = table(8000, 0).drop(columns="row"), table(3000, 1)
    train(frame.assign(b=frame["b"].rank() / 7).sort_values("b"))
    new = new.assign(b=new["b"].rank() / 7 + 900, shop="s7")
    assert set(drifted(drift_of(new))) == {"b", "shop"}
    train(frame.sort_values("a"), learner="boosted")
    assert Model.load("m.srmtds").importance["a"] > 0.9
    assert drifted(drift_of(frame.assign(a=frame["a"] + 1).sort_values("a"))) == ["a"]


def test_a_bin_is_named_by_one_value_only_while_it_has_no_other():
    train(table(2000, 0))
    for values, wanted in (([0, 1], ["0", "1"]), ([0, 0.9], ["0", "0.5 to 1.5"])):
        report = drift_of(table(400, 1).assign(flag=values * 200))
        [bins] = (column["bins"] for column in report["columns"] if column["name"] == "flag")
        assert [each["label"] for each in bins] == wanted


def test_a_column_that_began_late_is_compared_with_its_own_rows():
    frame = table(8000, 0)
    train(frame.assign(b=frame["b"].mask(frame.index < 4000)))
    assert not drift_of(table(3000, 1))["drifted"]


def test_no_rows_is_an_error_and_the_page_may_not_replace_an_input():
    train(table(500, 0))
    table(5, 0)[:0].to_csv("none.csv", index=False)
    assert "no rows" in in_process("drift", "m.srmtds", "none.csv", code=2).stderr
    assert "destroy" in in_process("drift", "m.srmtds", "d.csv", "--report", "d.csv", code=2).stderr


def test_a_model_that_is_surer_of_its_training_rows_raises_no_alarm_on_others():
    def rows(n, seed):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(n, 12))).add_prefix("x")
        frame["shop"] = [f"s{shop}" for shop in random.integers(60, size=n)]
        return frame.assign(y=1 * (frame["x0"] * frame["x1"] + frame["x2"] * frame["x3"] > 0))

    Model().learn((frame := rows(700, 0)).drop(columns="y"), frame["y"]).save("m.srmtds")
    assert not drift_of(new := rows(3000, 1))["drifted"]
    assert drift_of(new.assign(x0=new["x1"]))["predictions"]["drifted"]
