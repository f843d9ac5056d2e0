import numpy as np
from helpers import errors, run, write_table

from srmtds_parallel.streams.rows import ParsedBatch, shuffling


def order(block_size):
    n = 5000
    values = np.array([np.arange(n), np.arange(n) % 2], float)
    whole = ParsedBatch(["n", "odd"], [None, ["no", "yes"]], values, ["a"], np.zeros(n, "i4"))
    blocks = shuffling.Shuffler(0).shuffled(whole.split_at_multiples(block_size, 0))
    return [
        (n, block.categories[1][int(odd)]) for block in blocks for n, odd in block.values.T.tolist()
    ]


def test_the_order_is_a_permutation_that_blocks_and_runs_do_not_change(monkeypatch):
    expected = order(5000)
    assert sorted(expected) == [(n, ["no", "yes"][n % 2]) for n in range(5000)]
    assert abs(np.corrcoef([n for n, _ in expected], range(5000))[0, 1]) < 0.05
    monkeypatch.setattr(shuffling, "_RUN_BYTES", 9000)
    assert order(70) == expected


def test_a_stream_longer_than_the_window_is_mixed_in_stretches(monkeypatch):
    monkeypatch.setattr(shuffling, "WINDOW", 2000)
    assert sorted(n for n, _ in order(777)[2000:4000]) == list(range(2000, 4000))


def test_a_file_sorted_by_class_gets_a_warning_that_shuffle_cures():
    labels = np.repeat([0, 1, 2], 2000)
    x = labels + np.random.default_rng(0).normal(size=6000) / 4
    path = write_table("t.csv", {"x": x, "label": labels})
    assert "sorted by class" in run(path)["warnings"][0]
    mixed = run(path, shuffle=True)
    assert not mixed["warnings"]
    assert mixed["vote"]["error_rate"] < 0.06
    assert errors(run(path, shuffle=True, workers=2, batch_size=99)) == errors(mixed)
