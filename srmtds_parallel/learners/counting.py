"""What the learners share whose member is one counting tree."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from .._compile import Call
from ..support import Array, Shapes
from ..trees.binning.encoding import binned_shapes, suits_bits
from ..trees.core import BinnedBatch, LayoutChange, Tree
from ..trees.core.routing import start_at_root
from ..trees.counting import bayes, memory
from ..trees.counting.relayout import relayout
from ..trees.counting.tree import information, learn_batch
from ..trees.counting.workspace import Workspace, new_workspace
from .base import Learner

_MANY_ROWS = 256


class CountingLearner(Learner[Tree]):
    @property
    def has_leaf_models(self) -> bool:
        return self.hyperparameters.leaf == "bayes"

    @functools.cached_property
    def work(self) -> Workspace:
        return new_workspace(self.layout, self.has_leaf_models)

    def encoded_shapes(self, rows: BinnedBatch, has_outputs: bool) -> Shapes:
        n, weights = rows.labels.size, rows.weights
        is_counted_in_bulk = not has_outputs and self.has_leaf_models and n >= _MANY_ROWS
        is_counted_in_bulk = is_counted_in_bulk and suits_bits(self.layout)
        as_bits = is_counted_in_bulk and 0 < weights.min() == weights.max()
        return binned_shapes(self.layout, n, bool(as_bits))

    @abstractmethod
    def kernel_for(self, tree: Tree, rows: BinnedBatch, outputs: Array) -> Callable[[int], int]:
        """The kernel, given all but its first row. It returns where the rows or the room end."""

    def learn(self, member: Tree, rows: BinnedBatch, outputs: Array) -> tuple[Tree, Sequence[int]]:
        def learn_from(tree: Tree, row: int) -> int:
            return self.kernel_for(tree, rows, outputs)(row)

        cap = self.hyperparameters.max_memory
        return learn_batch(member, learn_from, rows.labels.size, self.work, cap), ()

    def learning(self, member: Tree, rows: BinnedBatch, outputs: Array) -> list[Call]:
        return [
            functools.partial(start_at_root, self.work.routes),
            functools.partial(np.copyto, self.work.cursor.view(np.int64), 0),
            functools.partial(self.kernel_for(member, rows, outputs), 0),
        ]

    def predicting(self, frozen: Tree, rows: BinnedBatch, outputs: Array) -> Call:
        return functools.partial(bayes.predict, frozen, self.layout, rows, self.work, outputs)

    def relayout(self, member: Tree, change: LayoutChange) -> Tree:
        return relayout(member, change, self.hyperparameters.max_memory)

    def release(self, member: Tree, limit: int) -> Tree:
        return memory.release(member, limit)

    def without_rows(self, member: Tree) -> Tree:
        return memory.without_lists(member)

    def trees(self, member: Tree) -> list[Tree]:
        return [member]

    def importance(self, member: Tree) -> Array:
        return information(member, self.layout)
