"""What the learners share whose member is one counting tree."""

import functools
from abc import abstractmethod
from collections.abc import Sequence

from .._compile import Call
from ..support import Array, Shapes
from ..trees.binning.encoding import binned_shapes, suits_bits
from ..trees.core import BinnedBatch, LayoutChange, Tree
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
    def learn_from(self, rows: BinnedBatch, outputs: Array, tree: Tree, row: int) -> int:
        """Call the kernel. Returns the batch's length, or the row at which room ran out."""

    def learn(self, member: Tree, rows: BinnedBatch, outputs: Array) -> tuple[Tree, Sequence[int]]:
        kernel = functools.partial(self.learn_from, rows, outputs)
        cap = self.hyperparameters.max_memory
        return learn_batch(member, kernel, rows.labels.size, self.work, cap), ()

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
