import statistics
import threading

import pytest
from helpers import errors, mixed_table, run, write, write_table

from srmtds_parallel.coordinator.startup import launcher, machine
from srmtds_parallel.learners.counting import CountingLearner

ADULT, LETTER, CONNECT = "uci/adult.data", "uci/letter-recognition.data", "uci/connect-4.data.gz"


def assert_one_answer(path, **settings):
    expected = errors(run(path, **settings))
    for workers, batch_size in [(1, 16_000), (2, 1000), (5, 16_000), (0, 777)]:
        report = run(path, workers=workers, batch_size=batch_size, **settings)
        assert errors(report) == expected
        assert len({worker["pid"] for worker in report["workers"]}) == max(1, workers)


def test_workers_and_batch_size_do_not_change_the_result():
    assert_one_answer(write_table("d.csv", mixed_table(20_000)))


@pytest.mark.parametrize(
    ("name", "target"),
    [
        (ADULT, None),
        (LETTER, 0),
        ("uci/covtype.data.gz", None),
        ("uci/kddcup.data_10_percent.gz", None),
    ],
)
@pytest.mark.slow
def test_workers_do_not_change_the_result_on_public_data(data, name, target):
    assert_one_answer(data / name, target=target, max_rows=150_000)


def test_column_order_does_not_change_the_result():
    table = mixed_table(5000)
    backwards = dict(reversed(table.items()))
    expected = errors(run(write_table("a.csv", table)))
    assert errors(run(write_table("b.csv", backwards), target="label")) == expected


def median_error(train, test, **settings):
    reports = (run(train, test=test, seed=seed, **settings) for seed in range(5))
    return 100 * statistics.median(report["min_error_rate"] for report in reports)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "test", "settings", "papers"),
    [
        (ADULT, "uci/adult.test", {}, 20.49),
        (LETTER, LETTER, {"target": 0}, 12.15),
        (CONNECT, CONNECT, {"height": 6}, 37.52),
    ],
)
def test_public_data_reaches_the_papers_error(data, train, test, settings, papers):
    assert median_error(data / train, data / test, **settings) <= papers


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "height", "papers"),
    [("waveform21", None, 19.15), ("waveform40", None, 18.32), ("led24", 2, 0)],
)
def test_generated_data_reaches_the_papers_error(name, height, papers):
    train, test = f"gen:{name},rows=100000,seed=1", f"gen:{name},rows=250000,seed=2"
    assert median_error(train, test, height=height) <= papers


def test_the_report_has_the_papers_results():
    report = run("gen:waveform21,rows=10000", workers=2)
    trees = report["trees"]
    assert report["min_error_rate"] == min(t["errors"] for t in trees) / report["rows"]["test"]
    assert trees[report["best_tree"]]["error_rate"] == report["min_error_rate"]
    assert report["max_train_seconds"] == max(t["train_seconds"] for t in trees) > 0
    assert [t["worker"] for t in trees] == [0, 0, 1, 1, 1]
    assert report["rows"]["train"] + report["rows"]["test"] == 10_000
    assert report["rows"]["test"] == pytest.approx(2000, abs=150)


def test_held_out_rows_teach_nothing_not_even_a_class():
    text = "x,label\n" + "".join(f"{i % 7},c{i % 2 if i < 2000 else i}\n" for i in range(2050))
    report = run(write("d.csv", text))
    assert 2 < len(report["schema"]["classes"]) < 52 == len(report["metrics"]["classes"])
    assert any("training never had" in warning for warning in report["warnings"])


def test_once_max_test_rows_are_held_all_later_rows_train():
    for batch_size in (100, 9000):
        report = run("gen:led24,rows=20000", max_test_rows=123, batch_size=batch_size)
        assert report["rows"] == {"train": 19_877, "test": 123, "unanswered": 0, "skipped": 0}


def test_a_test_fraction_of_zero_gives_null_errors():
    report = run("gen:led24,rows=500", test_fraction=0)
    assert report["min_error_rate"] is report["vote"]["errors"] is report["best_tree"] is None


def test_delta_given_in_vain_is_a_warning():
    assert "--delta has no effect" in run("gen:led24,rows=500", delta=0.1)["warnings"][0]


def test_outside_linux_the_members_share_all_cpus_on_threads(monkeypatch):
    expected, threads, learn = run("gen:led24,rows=5000"), set(), CountingLearner.learn

    def note_thread(*arguments):
        threads.add(threading.current_thread())
        return learn(*arguments)

    monkeypatch.setattr(launcher, "has_worker_processes", lambda: False)
    monkeypatch.setattr(machine, "usable_cpus", lambda: 3)
    monkeypatch.setattr(CountingLearner, "learn", note_thread)
    report = run("gen:led24,rows=5000", workers=None)
    assert (errors(report), len(report["workers"])) == (errors(expected), 3)
    assert len(threads - {threading.main_thread()}) > 1
