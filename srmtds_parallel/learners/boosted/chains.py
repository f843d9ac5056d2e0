"""Training and asking the chains of one layout, each by its own recipe."""

import numpy as np

from ..._types import Array
from ...trees.boosting import bins, loop, sampling
from ...trees.boosting.chain import TILE, Chain, Workspace, new_workspace
from ...trees.core.layout import Layout, Rows
from ..hyperparameters import Hyperparameters
from . import memory
from .memory import Budget
from .recipes import Recipe


class Chains:
    """Holds what they share: scratch arrays, and the budgets that have been worked out."""

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        self._given, self._layout = hyperparameters, layout
        self._budgets: dict[tuple[Recipe, int], Budget] = {}
        self._work: Workspace | None = None
        self._room = (-1, 0)

    def budget(self, recipe: Recipe, chain: Chain | None = None) -> Budget:
        released = -1 if chain is None else int(chain.state["memory_limit"][0])
        key = (recipe, self._given.max_memory if released < 0 else released)
        if key not in self._budgets:
            self._budgets[key] = memory.budget(recipe, self._given.effort, self._layout, key[1])
        return self._budgets[key]

    def _workspace(self, n_stored: int = 0, max_draw: int = 0) -> Workspace:
        room = (max(n_stored, self._room[0]), max(max_draw, self._room[1]))
        if self._work is None or room != self._room:
            self._work = new_workspace(self._layout.n_attributes, self._layout.n_classes, *room)
            self._room = room
        return self._work

    def new(self, number: int, recipe: Recipe) -> Chain:
        return memory.new_chain(self._given.seed, number, recipe, self._layout, self.budget(recipe))

    def learn(self, chain: Chain, recipe: Recipe, rows: Rows, answers: Array) -> Chain:
        limits, row = self.budget(recipe, chain), 0
        batch = (self._layout.nominal, np.ascontiguousarray(rows.values), rows.labels, rows.weights)
        while True:
            work = self._workspace(chain.store.rows.size, int(limits.plan["max_draw"][0]))
            row = loop.learn(chain, limits.plan, *batch, work, answers, row)
            state = chain.state[0]
            if state["n_rows"] == state["next_round"]:
                chain = self._with_room_for_a_tree(chain, limits)
            elif state["n_stored"] == chain.store.rows.size:
                chain = self._with_room_for_rows(chain, limits)
            else:
                return chain

    def _with_room_for_a_tree(self, chain: Chain, limits: Budget) -> Chain:
        forest, plan = chain.forest, limits.plan[0]
        if chain.state["n_trees"][0] == forest.trees.size:
            return memory.with_trees(
                chain, min(2 * forest.trees.size, plan["max_trees"]), forest.splits.size
            )
        if forest.splits.size == limits.n_places:  # Its trees date from a larger budget.
            chain = memory.with_trees(chain, forest.trees.size, limits.n_places - plan["max_leaves"])
        return memory.with_trees(
            chain, forest.trees.size, min(2 * forest.splits.size, limits.n_places)
        )

    def _with_room_for_rows(self, chain: Chain, limits: Budget) -> Chain:
        n_rows, max_rows = chain.store.rows.size, int(limits.plan["max_rows"][0])
        if n_rows < max_rows:
            return memory.with_rows(chain, min(n_rows * 3 // 2 // TILE * TILE, max_rows))
        self._thin(chain, limits)
        return chain

    def _thin(self, chain: Chain, limits: Budget) -> None:
        n_kept = int(sampling.KEPT_BY_THINNING * limits.plan["max_rows"][0])
        sampling.thin(chain, limits.plan, self._workspace(chain.store.rows.size), n_kept)

    def predict(self, chain: Chain, values: Array, answers: Array) -> None:
        values = np.ascontiguousarray(values)
        loop.predict(chain, self._layout.nominal, values, self._workspace(), answers)

    def fitted(self, chain: Chain, recipe: Recipe, old: "Chains") -> Chain:
        """A chain of `old`'s layout, in this one and within its budget.

        It shrinks before it widens, so that it is never much over the cap.
        """
        limits = self.budget(recipe, chain)
        plan, forest = limits.plan[0], chain.forest
        if chain.state["n_stored"][0] >= plan["max_rows"]:
            old._thin(chain, limits)
        chain = memory.with_rows(chain, min(chain.store.rows.size, plan["max_rows"]))
        if forest.trees.size > plan["max_trees"] or forest.splits.size > limits.n_places:
            sizes = min(forest.trees.size, plan["max_trees"]), min(forest.splits.size, limits.n_places)
            chain = memory.with_trees(chain, *sizes)
        if limits.width < chain.edges.shape[1] and chain.attributes.size:
            bins.merge_down_to(chain, old._layout.nominal, limits.width - 1)
        return memory.in_layout(chain, self._layout, limits.width)
