"""Threads share a history's records out among them. That must change no feature."""

import numpy as np
import pytest
from history_logs import bursts, plain, tracked

from srmtds_parallel.streams.columns.targets import Labels
from srmtds_parallel.support import helper_threads


@pytest.mark.parametrize("max_memory", ["64MB", "1MB"], ids=["with room", "forgetting"])
@pytest.mark.parametrize("n_threads", [2, 5])
def test_the_features_and_the_records_are_those_of_one_thread(n_threads, max_memory):
    log = plain(bursts(20_000, n_cards=4000))
    log.loc[::17, "terminal"] = None
    labels = Labels(np.array(log["fraud"] == "yes", np.int32), ["no", "yes"])

    def taken(n_threads):
        tracker, events = tracked(log, entity=["card", "terminal"], max_memory=max_memory)
        history, places = tracker.history, np.arange(len(log)) + 300
        arrived = history.arrived(events, labels, places).take(places <= len(log))
        with helper_threads(n_threads):
            return history.observe(events, arrived), history.state()

    (expected, records), (found, own) = taken(1), taken(n_threads)
    np.testing.assert_array_equal(found, expected)
    assert own == records
