"""Random decision trees behind the interface of a learner."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._compile import Call, is_compiled
from ...support import Array, key, require
from ...support.values import parse_range
from ...trees.core import BinnedBatch, LayoutChange
from ...trees.core.storage import MAX_HEIGHT, NEVER, STATISTICS, Tree, state_dtype
from ...trees.counting import bayes, memory
from ...trees.counting.framework import confidence
from ...trees.counting.relayout import relayout
from ...trees.counting.tree import check_counting_tree, information, learn_batch, new_counting_tree
from ...trees.counting.workspace import Workspace, new_workspace
from ..base import Learner
from . import growth

_STATE = state_dtype()


class RandomTree(NamedTuple):
    tree: Tree
    ranges: Array  # growth.RANGE (d,)


class RdtLearner(Learner[RandomTree]):
    @functools.cached_property
    def _work(self) -> Workspace:
        return new_workspace(self.layout, naive_bayes=False)

    @property
    def _height(self) -> int:
        """Section 2.2: half the number of attributes."""
        return self.hyperparameters.height or min(max(2, self.layout.n_attributes // 2), MAX_HEIGHT)

    def new(self, number: int) -> RandomTree:
        tree = new_counting_tree(self.hyperparameters.seed, number, _STATE, self.layout, False)
        return RandomTree(tree, np.zeros(self.layout.n_attributes, growth.RANGE))

    def learn(
        self, member: RandomTree, rows: BinnedBatch, outputs: Array
    ) -> tuple[RandomTree, Sequence[int]]:
        params = growth.Params(self._height, self.hyperparameters.n_min)
        ranges, work = member.ranges, self._work

        def learn_from(tree: Tree, row: int) -> int:
            return growth.learn(tree, ranges, self.layout, rows, work, params, outputs, row)

        cap = self.hyperparameters.max_memory - ranges.nbytes
        tree = learn_batch(member.tree, learn_from, rows.labels.size, work, cap)
        return RandomTree(tree, ranges), ()

    def predicting(self, frozen: RandomTree, rows: BinnedBatch, outputs: Array) -> Call:
        return functools.partial(bayes.predict, frozen.tree, self.layout, rows, self._work, outputs)

    def relayout(self, member: RandomTree, change: LayoutChange) -> RandomTree:
        ranges = np.append(member.ranges, self._given_ranges(change.added_names))
        tree, cap = member.tree, self.hyperparameters.max_memory
        if tree.n_bytes + ranges.nbytes > cap:
            tree = memory.release(tree, cap - ranges.nbytes)
        return RandomTree(relayout(tree, change, cap, reserved=ranges.nbytes), ranges)

    def _given_ranges(self, names: Sequence[str]) -> Array:
        """A range that the user gave counts as complete, so that no value widens it."""
        exact = dict(map(parse_range, self.hyperparameters.ranges))
        given = {key(name): ends for name, ends in exact.items()}
        found = (exact.get(name) or given.get(key(name), given.get("*")) for name in names)
        records = [(*ends, NEVER) if ends else (np.nan, np.nan, 0) for ends in found]
        return np.array(records, growth.RANGE)

    def release(self, member: RandomTree, limit: int) -> RandomTree:
        return member._replace(tree=memory.release(member.tree, limit - member.ranges.nbytes))

    def without_rows(self, member: RandomTree) -> RandomTree:
        return member._replace(tree=memory.without_lists(member.tree))

    def validate(self, member: RandomTree) -> None:
        tree, ranges = member
        check_counting_tree(tree, self.new(0).tree, self.layout)
        require(tree.nodes["has_statistics"][: tree.n_nodes] == 0, "leaf statistics")
        require(tree.buffers["used"][STATISTICS] == 0, "leaf statistics")
        require(ranges.size == self.layout.n_attributes, "value ranges")
        require([~(np.abs(ranges[end]) > 1e300) for end in ("low", "high")], "value ranges")

    def is_compiled(self) -> bool:
        return is_compiled(growth.learn)

    def trees(self, member: RandomTree) -> list[Tree]:
        return [member.tree]

    def importance(self, member: RandomTree) -> Array:
        return information(member.tree, self.layout)

    def settings_in_force(self) -> dict[str, Any]:
        return super().settings_in_force() | {"height": self._height}

    def confidence(self, n_attributes: int) -> float:
        return confidence(n_attributes, self.hyperparameters.trees, self._height)
