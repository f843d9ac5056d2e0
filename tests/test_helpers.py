import threading

import numpy as np
import pandas as pd
import pytest
from helpers import run

from srmtds_parallel.support import helper_threads, share

MANY = 10**9


def test_parts_cover_the_items_in_order_on_other_threads():
    with helper_threads(3):
        found = share(lambda part: (part, threading.current_thread().name), 1000, MANY, step=64)
        assert share(list, 3, n_cells=10) == [[0, 1, 2]]
    assert [item for part, _ in found for item in part] == list(range(1000))
    assert [(part.start % 64, name[:13]) for part, name in found] == [(0, "srmtds-helper")] * 3
    assert share(len, 1000, MANY) == [1000]
    assert "srmtds-helper" not in {thread.name for thread in threading.enumerate()}


def test_an_error_reaches_the_caller_once_every_part_has_ended():
    ended = []

    def work(part):
        if not part.start:
            raise MemoryError
        ended.append(part)

    with helper_threads(4), pytest.raises(MemoryError):
        share(work, 8, MANY)
    assert len(ended) == 3


@pytest.mark.parametrize(
    "settings",
    [{}, {"learner": "adaptive", "prequential": True}, {"learner": "hybrid", "effort": 0.1}],
    ids=["srmtds", "adaptive", "hybrid"],
)
def test_helpers_change_no_figure(settings):
    random, n = np.random.default_rng(0), 60_000
    frame = pd.DataFrame(random.normal(size=(n, 8)) + (np.arange(n) > 45_000)[:, None]).add_prefix(
        "x"
    )
    frame["colour"] = random.choice(["red", "blue", None], n)
    frame["y"] = (frame["x0"] + frame["x1"]).clip(-1, 3).round().astype(int).astype(str)
    frame.to_parquet("d.parquet", row_group_size=45_000)
    alone, helped = (run("d.parquet", read_threads=k, **settings) for k in (1, 3))
    for key in ("metrics", "alarms", "curve", "missing"):
        assert helped[key] == alone[key]
    assert [tree["errors"] for tree in helped["trees"]] == [t["errors"] for t in alone["trees"]]
    assert helped["helper_seconds"] > alone["helper_seconds"] == 0


def test_a_parquet_column_that_is_stored_as_two_is_decoded_whole():
    n = 50_000
    spans = pd.arrays.IntervalArray.from_breaks(np.arange(n + 1))
    frame = pd.DataFrame({"x": np.arange(n) % 7, "span": spans, "y": np.arange(n) % 7 > 2})
    frame.to_parquet("d.parquet")
    alone, helped = (run("d.parquet", ignore="span", read_threads=k) for k in (1, 2))
    assert helped["metrics"] == alone["metrics"]
