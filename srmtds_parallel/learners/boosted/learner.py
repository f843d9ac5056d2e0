"""Boosted chains behind the interface of a learner."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._compile import Call, is_compiled
from ...combiners.base import Combiner
from ...combiners.stacker import Stacker
from ...support import Array, Shapes, require, within
from ...trees.boosting import bins, loop
from ...trees.boosting.booster import TILE, Chain, TileScores, Workspace, new_workspace
from ...trees.boosting.frozen import FrozenChain, predict
from ...trees.boosting.scores import MOST_HELD
from ...trees.core.layout import Layout, LayoutChange, Rows
from ...trees.core.storage import Tree
from ..base import Learner, n_bytes, read_only
from ..hyperparameters import Hyperparameters
from . import inspection, memory
from .budget import Budget, budget
from .importance import Outcomes, importance, log_loss
from .parameters import LONG, RECENT, RECIPES, SHALLOW, Recipe, stacker_groups
from .validation import check_chain


def _recipe(chain: Chain) -> Recipe:
    return RECIPES[int(chain.state["recipe"][0])]


class BoostedLearner(Learner[Chain]):
    recipes: Sequence[Recipe] = (LONG, RECENT, SHALLOW)  # Members take them in turn.
    tests_importance = True

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        super().__init__(hyperparameters, layout)
        self._chain_layout = layout
        self._budgets: dict[tuple[Recipe, int], Budget] = {}
        self._work: Workspace | None = None
        self._room = (0, 0)

    def _budget(self, recipe: Recipe, memory_limit: int = -1) -> Budget:
        cap = self.hyperparameters.max_memory
        key = (recipe, cap if memory_limit < 0 else min(cap, memory_limit))
        if key not in self._budgets:
            self._budgets[key] = budget(
                recipe, self.hyperparameters.effort, self._chain_layout, key[1]
            )
        return self._budgets[key]

    def _budget_of(self, chain: Chain) -> Budget:
        return self._budget(_recipe(chain), int(chain.state["memory_limit"][0]))

    def _workspace(self, n_stored: int = 0, max_draw: int = 0) -> Workspace:
        """All chains on a thread share one, which grows with the largest."""
        room = (max(n_stored, self._room[0]), max(max_draw, self._room[1]))
        if self._work is None or room != self._room:
            self._work = new_workspace(
                self._chain_layout.n_attributes, self._chain_layout.n_classes, *room
            )
            self._room = room
        return self._work

    def new(self, number: int) -> Chain:
        recipe = self.recipes[number % len(self.recipes)]
        width = self._budget(recipe).width
        chain = memory.new_chain(self.hyperparameters.seed, number, self._chain_layout, width)
        chain.state["recipe"] = RECIPES.index(recipe)
        chain.state["tree_size"] = recipe.first_tree_size
        return chain

    def encoded_shapes(self, rows: Rows, is_answered: bool) -> Shapes:
        """A chain has bins of its own."""
        return {}

    def learn(self, member: Chain, rows: Rows, answers: Array) -> tuple[Chain, Sequence[int]]:
        chain, limits, row = member, self._budget_of(member), 0
        while True:
            work = self._workspace(chain.store.rows.size, limits.max_draw)
            row = self._run(chain, limits, rows, work, answers, row)
            state, n_places = chain.state[0], chain.store.rows.size
            if state["n_rows"] == state["next_round"]:
                chain = memory.with_room_for_a_tree(chain, limits)
            elif state["n_stored"] < n_places:
                return chain, ()
            else:
                n_places = min(n_places * 3 // 2 // TILE * TILE, limits.max_rows)
                chain = memory.with_rows(chain, n_places)

    def _run(
        self, chain: Chain, limits: Budget, rows: Rows, work: Workspace, answers: Array, row: int
    ) -> int:
        """Call the kernel from `row` on, and return where it stopped."""
        batch = (self._chain_layout.nominal, rows.values, rows.labels, rows.weights)
        return loop.learn(chain, limits.plan, *batch, work, answers, row)

    def _thin(self, chain: Chain, limits: Budget) -> None:
        """The kernel thins a store that is over its limit, before it looks for rows to learn."""
        rows = Rows.unlabelled(np.zeros((self.layout.n_attributes, 0)), self.label_dtype)
        outputs = np.zeros((0, 0), self.output_dtype)
        self._run(chain, limits, rows, self._workspace(chain.store.rows.size), outputs, 0)

    def freeze(self, member: Chain) -> Any:
        return read_only(FrozenChain.of(member, self._chain_layout.nominal))

    def predicting(self, frozen: FrozenChain, rows: Rows, outputs: Array) -> Call:
        lanes = frozen.log_prior.size
        scratch = TileScores.new(frozen.nominal.size, lanes), np.empty(lanes, np.float32)
        return functools.partial(predict, frozen, rows.values, *scratch, outputs)

    def relayout(self, member: Chain, change: LayoutChange) -> Chain:
        """A chain has bins of its own, so only new classes and attributes matter to it."""
        if change.only_changes_bins:
            return member
        return self._fitted(member, type(self)(self.hyperparameters, change.old))

    def release(self, member: Chain, limit: int) -> Chain:
        member.state["memory_limit"] = limit
        return self._fitted(member, self) if self.can_learn(member) else member

    def _fitted(self, chain: Chain, old: "BoostedLearner") -> Chain:
        """A chain of `old`'s, in this layout and within its budget. It shrinks before it widens."""
        limits = self._budget_of(chain)
        if chain.state["n_stored"][0] >= limits.max_rows:
            old._thin(chain, limits)
        chain = memory.within(chain, limits)
        if limits.width < chain.edges.shape[1] and chain.attributes.size:
            bins.merge_down_to(chain, old._chain_layout.nominal, limits.width - 1)
        return memory.in_layout(chain, self._chain_layout, limits.width)

    def without_rows(self, member: Chain) -> Chain:
        chain = member._replace(importance=self._importance(member))
        chain = memory.without_rows(chain, self._chain_layout.nominal)
        values = chain.forest.values[:, : self._n_used_lanes].copy()
        return chain._replace(forest=chain.forest._replace(values=values))

    @property
    def _n_used_lanes(self) -> int:
        return self.layout.n_classes

    def can_learn(self, member: Chain) -> bool:
        return member.store.rows.size > 0

    def validate(self, member: Chain) -> None:
        require(within(member.state["recipe"], 0, len(RECIPES) - 1), "a chain's kind")
        require(_recipe(member) in self.recipes, "a chain's kind")
        check_chain(member, self._chain_layout, self.new(0).target.size)
        require(member.state["n_stored"] < self._budget_of(member).max_rows, "stored rows")

    def new_combiner(self) -> Combiner:
        n_members = self.hyperparameters.trees
        return Stacker(n_members, stacker_groups(range(n_members), len(self.recipes)), 0)

    def is_compiled(self) -> bool:
        return is_compiled(loop.learn)

    def trees(self, member: Chain) -> list[Tree]:
        """Only the newest, to be shown."""
        labels = member.store.rows["label"][: member.state["n_stored"][0]]
        if not member.state["n_trees"][0]:
            return []
        terms = labels[:, None] == np.arange(self.layout.n_classes)
        return [inspection.newest_tree(member, self.layout, terms)]

    def importance(self, member: Chain) -> Array:
        return self._importance(member)

    def _answers_for_importance(self, frozen: Any, values: Array) -> Array:
        outputs = np.empty((values.shape[1], self.answer_width), self.output_dtype)
        self.predicting(frozen, Rows.unlabelled(values), outputs)()
        return outputs.astype(np.float64)

    def _outcomes(self, chain: Chain) -> Outcomes:
        labels = chain.store.rows["label"][: chain.state["n_stored"][0]]
        of_class = 1 / (chain.classes.size * chain.classes["n_rows"] + 1)
        shares = _recipe(chain).n_held * (1 / max(chain.state["n_rows"][0], 1) + of_class) / 2
        classes = np.arange(self.layout.n_classes)
        return Outcomes(
            shares.clip(max=MOST_HELD)[labels], lambda rows: labels[rows, None] == classes, log_loss
        )

    def _importance(self, member: Chain) -> Array:
        """Of the chain's own attributes."""
        if not self.can_learn(member):
            return member.importance
        if not _recipe(member).is_settled:
            return np.zeros(self._chain_layout.n_attributes)
        answer = functools.partial(self._answers_for_importance, self.freeze(member))
        return importance(member, self._chain_layout, answer, self._outcomes(member))

    def describe(self, member: Chain) -> dict[str, Any]:
        limits, state = self._budget_of(member), member.state[0]
        n_leaves = int(member.forest.trees["n_leaves"][: state["n_trees"]].sum())
        return {
            "kind": f"{_recipe(member).kind} chain",
            "nodes": 2 * n_leaves - int(state["n_trees"]),
            "height": inspection.height(member),
            "model_bytes": n_bytes(member),
            "cuts": {"bound": 0, "tie": 0, "full_list": 0},
            "restarts": 0,
            "at_memory_cap": bool(limits.is_capped and state["n_rows"] > limits.max_rows),
            "leaves": n_leaves,
            "majority_leaves": 0,
        }
