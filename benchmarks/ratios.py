"""A measurement beside a peer: the two take turns, and each round gives one ratio."""

import contextlib
import os
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

Measure = Callable[[], tuple[float, float | None]]  # Returns seconds, and accuracy if there is one.


class Line(NamedTuple):
    what: str
    figures: list[float]
    unit: str
    remark: str

    def cells(self) -> list[str]:
        middle, low, high = statistics.median(self.figures), min(self.figures), max(self.figures)
        return [
            self.what,
            f"{middle:,.2f}{self.unit}",
            f"{low:,.2f} to {high:,.2f}" if len(self.figures) > 1 else "",
            self.remark,
        ]


def describe(rounds: list[tuple[float, float | None]]) -> str:
    seconds, accuracy = statistics.median(seconds for seconds, _ in rounds), rounds[0][1]
    return f"{seconds:.3g} s" + ("" if accuracy is None else f" at {accuracy:.2%}")


def beside(what: str, ours: Measure, theirs: Measure, n_rounds: int) -> Line:
    """How many times as fast ours is."""
    rounds = [(ours(), theirs()) for _ in range(n_rounds)]
    remark = " against ".join(describe(list(side)) for side in zip(*rounds, strict=True))
    return Line(what, [other[0] / own[0] for own, other in rounds], "x", remark)


@contextlib.contextmanager
def pinned(n_cpus: int) -> Iterator[None]:
    """This thread, and the processes that it starts."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(before)[:n_cpus])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
