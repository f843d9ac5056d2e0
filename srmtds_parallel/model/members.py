"""The members that one worker owns. This is the job that the process layer runs."""

import functools
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._compile import run_all
from ..learners.base import Learner, n_bytes
from ..settings import Settings
from ..support import Array, share
from ..support.declarations import LEARNER
from ..support.layer import WorkItem
from ..trees.binning.binner import blank_layout
from ..trees.core import N_INTERVALS, BinnedBatch, Layout, LayoutChange
from .file import codec
from .fitting import FIT, JobsOfAWorker

LEARN, PREDICT, RELAYOUT, DESCRIBE, EXPORT = "learn", "predict", "relayout", "describe", "export"

_COMPILER_BYTES = 128 * 2**20
_SENT = ("values", "labels", "weights")  # The fields of `BinnedBatch` that others follow from.


def job_spec(settings: Settings) -> dict[str, Any]:
    return {"learner": settings.reference, "settings": settings.as_dict(LEARNER)}


def relayout_item(change: LayoutChange) -> WorkItem:
    nominal, offsets, edges, n_classes = change.new
    arrays = {"nominal": nominal, "offsets": offsets, "edges": edges}
    arrays |= {"moved": change.moved, "overlaps": change.overlaps}
    return WorkItem(
        RELAYOUT, arrays, [n_classes, change.added_names, change.added_cycles], changes_state=True
    )


def _divided(arrays: Mapping[str, Array]) -> tuple[BinnedBatch, dict[str, Array]]:
    encoded = dict(arrays)
    return BinnedBatch(*map(encoded.pop, _SENT)), encoded


def rows_item(learner: Learner[Any], rows: BinnedBatch, mode: str, has_outputs: bool) -> WorkItem:
    n, sent = rows.labels.size, dict(zip(_SENT, rows, strict=False))

    def fill(places: Mapping[str, Array]) -> None:
        placed, encoded = _divided(places)

        def fill_part(span: range) -> None:
            part = slice(span.start, span.stop)
            for name, array in sent.items():
                if places[name] is not array:
                    places[name][..., part] = array[..., part]
            run_all(learner.encoding(placed, encoded, span))

        share(fill_part, n, rows.values.size, step=64)  # Parts share no cache line.

    shape = (n, learner.n_outputs) if has_outputs else None
    derived, dtype = learner.encoded_shapes(rows, has_outputs), np.dtype(learner.output_dtype).str
    return WorkItem(mode, sent, None, shape, mode == LEARN, derived, fill, dtype)


def encode_snapshot(
    member: Any, layout: Any, train_seconds: float, copies: bool = True
) -> dict[str, Any]:
    """One member as it travels to or from a worker. `layout` is encoded already."""
    encoded = member and codec.encode(member, copies)
    return {"member": encoded, "layout": layout, "train_seconds": train_seconds}


def decode_member(encoded: Any, learner: Learner[Any], number: int) -> Any:
    """A member from its encoded state; None for one that an export has left out."""
    return None if encoded is None else codec.decode(encoded, learner.new(number))


class MemberJob:
    def __init__(self, spec: dict[str, Any], numbers: range) -> None:
        Settings.for_reference(spec["learner"])
        self._settings, self._numbers = Settings.of(spec["settings"]), numbers
        self._began_with_compiler = "numba" in sys.modules
        self._use(Layout.empty())
        self._fitting = JobsOfAWorker(numbers.start)
        self._train_seconds, self._test_seconds = [0.0] * len(numbers), [0.0] * len(numbers)

    @functools.cached_property
    def members(self) -> list[Any]:
        """They are made at their first use, which deferred ones may never have."""
        learner = self._settings.description.learner(self._settings, Layout.empty())
        return [learner.new(number) for number in self._numbers]

    @property
    def allowance(self) -> int:
        """A kernel that is seldom needed may bring the compiler late. That must shrink no tree."""
        has_gained_compiler = "numba" in sys.modules and not self._began_with_compiler
        of_members = len(self._numbers) * self._settings.max_memory
        return of_members + has_gained_compiler * _COMPILER_BYTES

    def _use(self, layout: Layout) -> None:
        self.learner = self._settings.description.learner(self._settings, layout)

    def handle(self, item: WorkItem, outputs: Array | None) -> Any:
        if item.mode == DESCRIBE:
            return [self._describe(at) for at in range(len(self.members))]
        if item.mode == FIT:
            return self._fitting.work(item)
        if item.mode == EXPORT:
            return self._exported()
        if item.mode == RELAYOUT:
            return self._relayout(item)
        return self._take_rows(item.arrays, outputs, item.mode == LEARN)

    def _take_rows(
        self, arrays: Mapping[str, Array], outputs: Array | None, learns: bool
    ) -> list[tuple[int, int]]:
        """Predict or learn the rows. Returns each restart as its row and its member."""
        start, restarts = time.thread_time(), list[tuple[int, int]]()
        rows, encoded = _divided(arrays)
        if encoded:
            prepared = self.learner.prepare(rows, encoded)
        else:  # On a cluster, or to catch up.
            prepared = self.learner.prepared(rows, outputs is not None)
        seconds = self._train_seconds if learns else self._test_seconds
        seconds_each = (time.thread_time() - start) / len(self.members)
        none = np.empty((0, 0), self.learner.output_dtype)
        for at, number in enumerate(self._numbers):
            start, out = time.thread_time(), none if outputs is None else outputs[at]
            if learns:
                self.members[at], restart_rows = self.learner.learn(self.members[at], prepared, out)
                restarts += [(row, number) for row in restart_rows]
            elif self.members[at] is not None:
                self.learner.predicting(self.learner.freeze(self.members[at]), prepared, out)()
            else:
                out[:] = 0
            seconds[at] += time.thread_time() - start + seconds_each
        return restarts

    def _relayout(self, item: WorkItem) -> None:
        arrays = {name: array.copy() for name, array in item.arrays.items()}  # Out of the ring.
        n_classes, *added = item.details
        new = Layout(arrays["nominal"], arrays["offsets"], arrays["edges"], n_classes)
        moves = (arrays["moved"], arrays["overlaps"])
        change = LayoutChange(self.learner.layout, new, *moves, *added)
        self._use(new)
        for at, member in enumerate(self.members):
            start = time.thread_time()
            self.members[at] = self.learner.relayout(member, change)
            self._train_seconds[at] += time.thread_time() - start

    def _exported(self) -> list[Any]:
        is_live = self._settings.vote == "live"
        wanted = (not is_live and self.learner.new_combiner().settled_members) or self._numbers
        return [
            codec.encode(self.learner.only_predicting(member)) if number in wanted else None
            for number, member in zip(self._numbers, self.members, strict=True)
        ]

    def _describe(self, at: int) -> dict[str, Any] | None:
        if self.members[at] is None:
            return None
        seconds = {"train_seconds": self._train_seconds[at], "test_seconds": self._test_seconds[at]}
        return seconds | self.learner.describe(self.members[at])

    def shrink(self) -> None:
        self.members[:] = [x and self.learner.release(x, n_bytes(x) // 2) for x in self.members]

    def snapshot(self, copies: bool) -> list[dict[str, Any]]:
        layout = codec.encode(self.learner.layout)
        pairs = zip(self.members, self._train_seconds, strict=True)
        return [encode_snapshot(member, layout, seconds, copies) for member, seconds in pairs]

    def restore(self, states: list[dict[str, Any]]) -> None:
        self._use(codec.decode(states[0]["layout"], Layout.empty()))
        for at, state in enumerate(states):
            self.members[at] = decode_member(state["member"], self.learner, self._numbers[at])
            self._train_seconds[at] = state["train_seconds"]


def encode_blank_rows(learner: str) -> None:
    """Load the kernels that encode rows, which may differ for large batches without outputs."""
    settings, d, n = Settings.for_reference(learner), 8, 256
    own = settings.description.learner(settings, blank_layout([False] * d, n_classes=1))
    rows = BinnedBatch(np.zeros((d, n)), np.zeros(n, own.label_dtype), np.ones(n, np.uint16))
    for has_outputs in (True, False):
        own.prepared(rows, has_outputs)


@functools.cache
def warm_up(learner: str, learns: bool = True) -> None:
    """Load the members' kernels, so that no member's time includes that.

    `learner` is the `reference` of its settings. Its first two members may be of two kinds.
    """
    settings = Settings.for_reference(learner)
    job = MemberJob(job_spec(settings), range(2))
    layout = blank_layout([False], n_classes=1)
    no_moves = (np.arange(0), np.empty((0, N_INTERVALS, N_INTERVALS)))
    job.handle(relayout_item(LayoutChange(Layout.empty(), layout, *no_moves, ["x"])), None)
    labels = np.zeros(1, job.learner.label_dtype)
    rows = BinnedBatch(np.zeros((1, 1)), labels, np.ones(1, np.uint16))
    if learns:
        moves = (np.arange(1), np.ones((1, N_INTERVALS, N_INTERVALS)))
        wider = layout._replace(n_classes=5)
        same = LayoutChange(layout, layout, *moves)
        for change in (same, LayoutChange(layout, wider, *no_moves)):
            job.handle(relayout_item(change), None)
    outputs = np.empty((2, 1, job.learner.n_outputs), job.learner.output_dtype)
    if learns:
        job.handle(rows_item(job.learner, rows, LEARN, True), outputs)
    unlabelled = BinnedBatch.unlabelled(rows.values, job.learner.label_dtype)
    job.handle(rows_item(job.learner, unlabelled, PREDICT, True), outputs)
