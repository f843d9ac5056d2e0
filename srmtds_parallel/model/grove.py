"""A grove: the trees that one worker owns. This is the job that the process layer runs."""

import time
from typing import Any

import msgpack
import numpy as np

from .._layer import Task
from ..settings import Settings
from ..trees.layout import Array, Change, Layout, Rows
from ..trees.storage import BINARY, Tree
from . import codec
from .learners import learner_named, plant, workspace_for

ENTRY = f"{__name__}:Grove"
LEARN, PREDICT, PREDICT_THEN_LEARN = "learn", "predict", "predict then learn"
RELAYOUT, DESCRIBE = "relayout", "describe"

_NO_ANSWERS = np.empty((0, 0), np.float32)


def relayout_task(change: Change) -> Task:
    *arrays, n_classes = change.layout
    named = dict(zip(Layout._fields, arrays, strict=False))
    named |= {"moved": change.moved, "overlaps": change.overlaps, "ranges": change.ranges}
    return Task(RELAYOUT, named, n_classes, changes_state=True)


def pack_state(tree: Tree, layout: Layout, train_seconds: float) -> bytes:
    state: bytes = msgpack.packb([codec.encode(tree), codec.encode(layout), train_seconds])
    return state


def unpack_state(state: bytes, settings: Settings) -> tuple[Tree, Layout, float]:
    tree, layout, train_seconds = msgpack.unpackb(state)
    like = plant(settings, 0, Layout.empty())
    return codec.decode(tree, like), codec.decode(layout, Layout.empty()), train_seconds


class Grove:
    def __init__(self, spec: dict[str, Any], units: range) -> None:
        self._settings = settings = Settings.of(spec)
        self._learner = learner_named(settings.learner)
        self._units = units
        self.allowance = len(units) * settings.max_memory
        self._use(Layout.empty())
        self.trees = [plant(settings, number, self._layout) for number in units]
        self._train_seconds, self._test_seconds = [0.0] * len(units), [0.0] * len(units)

    def _use(self, layout: Layout) -> None:
        self._layout, self.work = layout, workspace_for(self._settings, layout)
        self._prepare = self._learner.preparer(layout)

    def handle(self, task: Task, answers: Array | None) -> Any:
        if task.mode == DESCRIBE:
            return [self._describe(at) for at in range(len(self.trees))]
        if task.mode == RELAYOUT:
            self._relayout(task)
            return None
        start, restarts = time.thread_time(), list[tuple[int, int]]()
        rows = self._prepare(Rows(**task.arrays))
        seconds = self._test_seconds if task.mode == PREDICT else self._train_seconds
        each = (time.thread_time() - start) / len(self.trees)
        for at, number in enumerate(self._units):
            start, out = time.thread_time(), _NO_ANSWERS if answers is None else answers[at]
            if task.mode == PREDICT:
                self._learner.predict(self.trees[at], self._layout, rows, self.work, out)
            else:
                n = task.arrays["labels"].size
                restarts += [(row, number) for row in self.learn(at, rows, n, out)]
            seconds[at] += time.thread_time() - start + each
        return restarts

    def learn(self, at: int, rows: Any, n: int, answers: Array) -> list[int]:
        """Teach one tree `n` prepared rows. Returns the rows after which it restarted."""
        learner, tree, row, restarts = self._learner, self.trees[at], 0, []
        self.work.cursor[0] = 0
        while row < n:
            row = learner.learn(tree, self._layout, rows, self.work, answers, row)
            if row < n and tree.pools["wanted"].any():
                tree = self.trees[at] = learner.make_room(tree, self._settings.max_memory)
                if tree.state["growing"][0]:
                    continue
            elif self.work.cursor["restarted"][0]:
                restarts.append(row - 1)
            # A release or a restart has renumbered the nodes.
            self.work.cursor["routed_stop"] = self.work.cursor["restarted"] = 0
        return restarts

    def _relayout(self, task: Task) -> None:
        nominal, offsets, edges, *moves = (a.copy() for a in task.arrays.values())
        change = Change(Layout(nominal, offsets, edges, task.details), *moves)
        for at, tree in enumerate(self.trees):
            start = time.thread_time()
            cap = self._settings.max_memory
            self.trees[at] = self._learner.relayout(tree, self._layout, change, cap)
            self._train_seconds[at] += time.thread_time() - start
        self._use(change.layout)

    def _describe(self, at: int) -> dict[str, Any]:
        seconds = {"train_seconds": self._train_seconds[at], "test_seconds": self._test_seconds[at]}
        return seconds | describe_tree(self.trees[at])

    def shed(self) -> None:
        self.trees = [self._learner.release(tree, tree.n_bytes // 2) for tree in self.trees]

    def snapshot(self) -> list[bytes]:
        pairs = zip(self.trees, self._train_seconds, strict=True)
        return [pack_state(tree, self._layout, seconds) for tree, seconds in pairs]

    def restore(self, states: list[bytes]) -> None:
        for at, state in enumerate(states):
            self.trees[at], layout, self._train_seconds[at] = unpack_state(state, self._settings)
        self._use(layout)


def describe_tree(tree: Tree) -> dict[str, Any]:
    state, nodes = tree.state[0], tree.nodes[: tree.n_nodes]
    leaves = nodes[nodes["kind"] != BINARY]
    return {
        "nodes": tree.n_nodes,
        "height": tree.height,
        "model_bytes": tree.n_bytes,
        "cuts": {
            cause: int(state[f"n_cuts_by_{cause}"]) for cause in ("bound", "tie", "full_list")
        },
        "restarts": int(state["n_restarts"]),
        "at_memory_cap": not state["growing"],
        "leaves": leaves.size,
        "majority_leaves": int(np.count_nonzero(leaves["has_statistics"] == 0)),
    }


def warm_up(learner: str) -> None:
    """Load every kernel that a worker needs, so that no tree's time includes that."""
    grove = Grove({"learner": learner}, range(1))
    layout = Layout(np.zeros(1, np.bool_), np.array([1, 12], np.uint32), np.zeros((1, 9)), 1)
    for moved in (np.arange(0), np.arange(1)):
        grove.handle(
            relayout_task(Change(layout, moved, np.ones((moved.size, 10, 10)), np.ones((1, 2)))),
            None,
        )
    one = np.ones((1, 1), np.uint16)
    rows = Rows(np.zeros((1, 1)), one, one, np.zeros(1, np.int32), one[0])
    for mode in (PREDICT_THEN_LEARN, PREDICT):
        grove.handle(Task(mode, rows._asdict()), np.empty((1, 1, 1), np.float32))
