"""VFDTc and VFDT behind the interface of a learner."""

import functools
from collections.abc import Callable
from typing import Any

from ..._compile import is_compiled
from ...support import Array
from ...trees.core import BinnedBatch, Tree
from ...trees.counting.tree import check_counting_tree, new_counting_tree
from ..counting import CountingLearner
from . import growth


class VfdtcLearner(CountingLearner):
    splits_numbers = True

    def new(self, number: int) -> Tree:
        seed = self.hyperparameters.seed
        return new_counting_tree(seed, number, growth.STATE, self.layout, self.has_leaf_models)

    def kernel_for(self, tree: Tree, rows: BinnedBatch, outputs: Array) -> Callable[[int], int]:
        given, splits_numbers = self.hyperparameters, self.splits_numbers
        params = growth.Params(given.n_min, given.delta, given.tau, splits_numbers)
        return functools.partial(growth.learn, tree, self.layout, rows, self.work, params, outputs)

    def validate(self, member: Tree) -> None:
        check_counting_tree(member, self.new(0), self.layout)

    def is_compiled(self) -> bool:
        return is_compiled(growth.learn)

    def describe(self, member: Tree) -> dict[str, Any]:
        description, state = super().describe(member), member.state[0]
        description["cuts"] |= {why: int(state[f"n_cuts_by_{why}"]) for why in ("bound", "tie")}
        return description


class VfdtLearner(VfdtcLearner):
    splits_numbers = False

    @property
    def has_leaf_models(self) -> bool:
        return False
