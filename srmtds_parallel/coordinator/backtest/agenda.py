"""The agenda of a backtest: the labels that are yet to arrive, in memory."""

import bisect

import numpy as np

from ...support import Array, joined_records, record

# A label that arrives before the first row whose time, or number, is past `after`. That is
# never before the time that is `stated` for it.
FUTURE = record(after="i8", stated="i8", number="i8", label="f8")
AT_THE_TTL = np.iinfo(np.int64).max  # What is stated for a label whose time is empty.


class Agenda:
    """Sorted runs, each over twice as long as the next, so that adding never sorts them all."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def add(self, labels: Array) -> None:
        while self._runs and self._runs[-1].size <= 2 * labels.size:
            labels = joined_records(self._runs.pop(), labels)
        if (labels["after"][1:] < labels["after"][:-1]).any():
            labels = labels.take(labels["after"].argsort(kind="stable"))
        if labels.size:
            self._runs.append(labels)

    def pop_before(self, mark: int) -> Array:
        """Take out those with an earlier `after`, in no order."""
        ends = [bisect.bisect_left(run["after"], mark) for run in self._runs]
        pairs = list(zip(self._runs, ends, strict=True))
        self._runs = [run[end:] for run, end in pairs if end < run.size]
        return joined_records(np.zeros(0, FUTURE), *(run[:end] for run, end in pairs))

    def in_order(self) -> Array:
        labels = np.concatenate([np.zeros(0, FUTURE), *self._runs])
        return labels.take(np.lexsort((labels["number"], labels["after"])))

    def pop_all(self) -> Array:
        labels, self._runs = self.in_order(), []
        return labels
