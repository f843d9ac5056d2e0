"""SRMTDS behind the interface of a learner."""

import functools
from collections.abc import Callable
from typing import Any

from ..._compile import is_compiled
from ...support import Array, require, within
from ...trees.core import NEVER, BinnedBatch, Layout, SortSpace, Tree, new_sort_space
from ...trees.counting.framework import confidence
from ...trees.counting.tree import check_counting_tree, new_counting_tree
from ..counting import CountingLearner
from . import growth
from .state import STATE, Params


def default_height(layout: Layout, naive_bayes: bool) -> int:
    """The initial height h0 of section 5.1."""
    half = layout.n_attributes // 2
    if half < 10:
        return max(2, half)
    return min(half, 12) if not naive_bayes and layout.nominal.all() else 5


class SrmtdsLearner(CountingLearner):
    @functools.cached_property
    def _params(self) -> Params:
        given = self.hyperparameters
        return Params(
            height=given.height or default_height(self.layout, self.has_leaf_models),
            n_min=given.n_min,
            delta=given.delta,
            tau=given.tau,
            max_split_rows=given.max_split_rows or given.n_min,
            max_scan_period=given.max_scan_period,
        )

    @functools.cached_property
    def _space(self) -> SortSpace:
        return new_sort_space(self._params.max_split_rows)

    def new(self, number: int) -> Tree:
        seed = self.hyperparameters.seed
        return new_counting_tree(seed, number, STATE, self.layout, self.has_leaf_models)

    def kernel_for(self, tree: Tree, rows: BinnedBatch, outputs: Array) -> Callable[[int], int]:
        scratch = self.work, self._space, self._params
        return functools.partial(growth.learn, tree, self.layout, rows, *scratch, outputs)

    def validate(self, member: Tree) -> None:
        check_counting_tree(member, self.new(0), self.layout, self._params.max_split_rows)
        earliest = member.state["n_rows"][0] if member.state["growing"][0] else 0
        require(within(member.state["next_scan"], earliest, NEVER + 2**61), "a tree's next rescan")

    def is_compiled(self) -> bool:
        return is_compiled(growth.learn)

    def describe(self, member: Tree) -> dict[str, Any]:
        state = member.state[0]
        cuts = {why: int(state[f"n_cuts_by_{why}"]) for why in ("bound", "tie", "full_list")}
        return super().describe(member) | {"cuts": cuts}

    def settings_in_force(self) -> dict[str, Any]:
        return super().settings_in_force() | {"height": self._params.height}

    def confidence(self, n_attributes: int) -> float:
        return confidence(n_attributes, self.hyperparameters.trees, self._params.height)
