"""The members that one worker owns. This is the job that the process layer runs."""

import functools
import importlib
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._declarations import LEARNER
from .._helpers import share
from .._layer import Task
from .._types import Array
from ..learners.base import Learner, n_bytes
from ..settings import Settings
from ..trees.binning.binner import blank_layout
from ..trees.core.layout import N_INTERVALS, Layout, LayoutChange, Rows
from .file import codec

LEARN, PREDICT, RELAYOUT, DESCRIBE = "learn", "predict", "relayout", "describe"

_COMPILER_BYTES = 128 * 2**20
_SENT = ("values", "labels", "weights", "targets")  # The fields of `Rows` that others follow from.
_NO_ANSWERS = np.empty((0, 0), np.float32)


def job_spec(settings: Settings) -> dict[str, Any]:
    return {"learner": settings.description.reference, "settings": settings.as_dict(LEARNER)}


def settings_for(reference: str) -> Settings:
    """A learner's defaults. Importing its module registers a learner that is not one of ours."""
    name, module, task = reference.split("@")
    importlib.import_module(module)
    return Settings.of({"learner": name, "task": task})


def relayout_task(change: LayoutChange, added_names: list[str]) -> Task:
    nominal, offsets, edges, n_classes = change.new
    arrays = {"nominal": nominal, "offsets": offsets, "edges": edges}
    arrays |= {"moved": change.moved, "overlaps": change.overlaps}
    return Task(RELAYOUT, arrays, [n_classes, added_names], changes_state=True)


def _divided(arrays: Mapping[str, Array]) -> tuple[Rows, dict[str, Array]]:
    encoded = dict(arrays)
    return Rows(*map(encoded.pop, _SENT)), encoded


def rows_task(
    learner: Learner[Any], rows: Rows, mode: str, is_answered: bool, needed: list[int] | None = None
) -> Task:
    """Only the `needed` members answer, if those are given."""
    n, sent = rows.labels.size, dict(zip(_SENT, rows, strict=False))

    def fill(places: Mapping[str, Array]) -> None:
        placed, encoded = _divided(places)

        def fill_part(span: range) -> None:
            part = slice(span.start, span.stop)
            for name, array in sent.items():
                if places[name] is not array:
                    places[name][..., part] = array[..., part]
            learner.encode(placed, encoded, span)

        share(fill_part, n, rows.values.size, step=64)  # Parts share no cache line.

    shape = (n, learner.answer_width) if is_answered else None
    return Task(
        mode, sent, needed, shape, mode == LEARN, learner.encoded_shapes(rows, is_answered), fill
    )


def encode_snapshot(
    member: Any, layout: Any, train_seconds: float, copies: bool = True
) -> dict[str, Any]:
    """One member as it travels to or from a worker. `layout` is encoded already."""
    return {
        "member": codec.encode(member, copies),
        "layout": layout,
        "train_seconds": train_seconds,
    }


class MemberJob:
    def __init__(self, spec: dict[str, Any], numbers: range) -> None:
        settings_for(spec["learner"])
        self._settings, self._numbers = Settings.of(spec["settings"]), numbers
        self._began_with_compiler = "numba" in sys.modules
        self._use(Layout.empty())
        self.members = [self.learner.new(number) for number in numbers]
        self._train_seconds, self._test_seconds = [0.0] * len(numbers), [0.0] * len(numbers)

    @property
    def allowance(self) -> int:
        """A kernel that is seldom needed may bring the compiler late. That must shrink no tree."""
        has_gained_compiler = "numba" in sys.modules and not self._began_with_compiler
        return (
            len(self._numbers) * self._settings.max_memory + has_gained_compiler * _COMPILER_BYTES
        )

    def _use(self, layout: Layout) -> None:
        self.learner = self._settings.description.learner()(self._settings, layout)

    def handle(self, task: Task, answers: Array | None) -> Any:
        if task.mode == DESCRIBE:
            return [self._describe(at) for at in range(len(self.members))]
        if task.mode == RELAYOUT:
            return self._relayout(task)
        return self._take_rows(task.arrays, answers, task.mode == LEARN, task.details)

    def _take_rows(
        self,
        arrays: Mapping[str, Array],
        answers: Array | None,
        learns: bool,
        asked: list[int] | None,
    ) -> list[tuple[int, int]]:
        """Returns each restart as its row and its member. Members that are not `asked` answer 0."""
        start, restarts = time.thread_time(), list[tuple[int, int]]()
        rows, encoded = _divided(arrays)
        if encoded:
            prepared = self.learner.prepare(rows, encoded)
        else:  # On a cluster, or to catch up.
            prepared = self.learner.prepared(rows, answers is not None)
        seconds = self._train_seconds if learns else self._test_seconds
        seconds_each = (time.thread_time() - start) / len(self.members)
        for at, number in enumerate(self._numbers):
            start, out = time.thread_time(), _NO_ANSWERS if answers is None else answers[at]
            if learns:
                self.members[at], restart_rows = self.learner.learn(self.members[at], prepared, out)
                restarts += [(row, number) for row in restart_rows]
            elif asked is None or number in asked:
                self.learner.predict(self.members[at], prepared, out)
            else:
                out[:] = 0
            seconds[at] += time.thread_time() - start + seconds_each
        return restarts

    def _relayout(self, task: Task) -> None:
        arrays = {name: array.copy() for name, array in task.arrays.items()}  # Out of the ring.
        n_classes, added_names = task.details
        new = Layout(arrays["nominal"], arrays["offsets"], arrays["edges"], n_classes)
        moves = (arrays["moved"], arrays["overlaps"])
        change = LayoutChange(self.learner.layout, new, *moves, added_names)
        self._use(new)
        for at, member in enumerate(self.members):
            start = time.thread_time()
            self.members[at] = self.learner.relayout(member, change)
            self._train_seconds[at] += time.thread_time() - start

    def _describe(self, at: int) -> dict[str, Any]:
        seconds = {"train_seconds": self._train_seconds[at], "test_seconds": self._test_seconds[at]}
        return seconds | self.learner.describe(self.members[at])

    def shed(self) -> None:
        self.members[:] = [self.learner.release(each, n_bytes(each) // 2) for each in self.members]

    def snapshot(self, copies: bool) -> list[dict[str, Any]]:
        layout = codec.encode(self.learner.layout)
        pairs = zip(self.members, self._train_seconds, strict=True)
        return [encode_snapshot(member, layout, seconds, copies) for member, seconds in pairs]

    def restore(self, states: list[dict[str, Any]]) -> None:
        self._use(codec.decode(states[0]["layout"], Layout.empty()))
        for at, state in enumerate(states):
            self.members[at] = codec.decode(state["member"], self.members[at])
            self._train_seconds[at] = state["train_seconds"]


def encode_blank_rows(learner: str) -> None:
    """Load the kernels that encode rows, which may differ for large batches without answers."""
    settings, d, n = settings_for(learner), 8, 256
    own = settings.description.learner()(settings, blank_layout([False] * d, n_classes=1))
    rows = Rows(np.zeros((d, n)), np.zeros(n, np.int32), np.ones(n, np.uint16), np.zeros(n))
    for is_answered in (True, False):
        own.prepared(rows, is_answered)


@functools.cache
def warm_up(learner: str, learns: bool = True) -> None:
    """Load the kernels that a worker needs, so that no member's time includes that.

    `learner` is the `reference` of its description. Its first two members may be of two kinds.
    """
    settings = settings_for(learner)
    job = MemberJob(job_spec(settings), range(2))
    layout = blank_layout([False], n_classes=1)
    no_moves = (np.arange(0), np.empty((0, N_INTERVALS, N_INTERVALS)))
    job.handle(relayout_task(LayoutChange(Layout.empty(), layout, *no_moves), ["x"]), None)
    rows = Rows(np.zeros((1, 1)), np.zeros(1, np.int32), np.ones(1, np.uint16), np.zeros(1))
    if learns:
        moves = (np.arange(1), np.ones((1, N_INTERVALS, N_INTERVALS)))
        wider = layout._replace(n_classes=1 if settings.is_regression else 5)
        for change in (
            LayoutChange(layout, layout, *moves),
            LayoutChange(layout, wider, *no_moves),
        ):
            job.handle(relayout_task(change, []), None)
    answers = np.empty((2, 1, job.learner.answer_width), np.float32)
    for mode in (LEARN, PREDICT) if learns else (PREDICT,):
        job.handle(rows_task(job.learner, rows, mode, True), answers)
