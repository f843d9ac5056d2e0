import numpy as np
import pytest
from helpers import Trained, command_json, mixed_table, run, write_table

from srmtds_parallel.errors import InputError
from srmtds_parallel.trees.core import storage
from srmtds_parallel.trees.core.memory import with_room
from srmtds_parallel.trees.counting import memory


@pytest.mark.parametrize("cap", [400, 3000, 20_000, 256 * 1024])
def test_no_tree_is_ever_over_the_cap(cap):
    def check(model):
        assert max(tree.n_bytes for tree in model.trees) <= cap

    for data in ("gen:waveform40,rows=60000", write_table("d.csv", mixed_table(9000))):
        model = Trained(data, check, trees=2, max_memory=cap, batch_size=97, n_min=50)
        assert np.allclose(model.answers(model.batches[0].values).sum(axis=2), 1)


def test_release_takes_statistics_then_lists_then_the_deepest_nodes():
    model = Trained("gen:waveform21,rows=20000", trees=1, height=8)
    tree, stages = memory.release(model.trees[0], 2**30), []
    whole = tree.buffers["used"].copy()
    while tree.n_nodes > 1:
        height, tree = tree.height, memory.release(tree, tree.n_bytes - 3000)
        used = tree.buffers["used"]
        stages.append(
            [used[p] < whole[p] for p in (storage.STATISTICS, storage.ENTRIES, storage.NODES)]
        )
        assert used[storage.STATISTICS] == 0 or not stages[-1][1]
        assert used[storage.ENTRIES] == 0 or not stages[-1][2]
        assert tree.height <= height
        model.trees[0] = tree
        assert np.allclose(model.answers(model.batches[0].values[:, :500]).sum(axis=2), 1)
    assert [True, False, False] in stages
    assert [True, True, False] in stages


def test_a_cap_too_small_for_statistics_answers_by_majority_and_warns():
    report = run("gen:waveform40,rows=5000", max_memory=600)
    assert "5 of their 5 leaves answer by majority" in report["warnings"][0]
    assert report["min_error_rate"] < 0.7


def test_a_cap_too_small_for_a_root_names_the_minimum():
    with pytest.raises(InputError, match=r"minimum for this data is \d+ bytes") as caught:
        run("gen:led24,rows=500", max_memory=100)
    least = int(str(caught.value).split()[-2])
    assert run("gen:led24,rows=500", max_memory=least)["trees"][0]["model_bytes"] == least


def test_a_million_rows_take_under_a_tenth_of_the_papers_memory():
    report = run("gen:waveform40,rows=1000000", test="gen:waveform40,rows=9000,seed=1")
    assert max(tree["model_bytes"] for tree in report["trees"]) < 5.5e6


@pytest.mark.slow
def test_peak_memory_under_a_cap_does_not_grow_with_the_stream():
    def peak(n_rows):
        flags = ["--max-memory", "256KB", "--workers", 1, "--max-test-rows", 5000]
        report = command_json(f"gen:waveform40,rows={n_rows}", *flags)
        assert report["vote"]["error_rate"] < 0.25
        return report["workers"][0]["peak_memory_bytes"]

    assert peak(2_000_000) < peak(400_000) + 2 * 2**20


def test_a_large_array_grows_where_it_lies():
    first = with_room(np.zeros((0, 1000)), (600, 1000))
    first[:] = 1
    second = with_room(first, (900, 1000))
    assert np.shares_memory(first, second)
    assert second.sum(axis=1).tolist() == [1000] * 600 + [0] * 300
    assert not with_room(second, (9000, 1000)).any()
