"""Boosters behind the interface of a learner."""

import copy
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._compile import Call, is_compiled
from ...combiners.base import Combiner
from ...combiners.stacker import Stacker
from ...support import Array, Shapes, require, within
from ...trees.boosting import bins, loop
from ...trees.boosting.booster import TILE, Booster, TileScores, Workspace, new_workspace
from ...trees.boosting.frozen import FrozenBooster, predict
from ...trees.boosting.scores import MOST_VALIDATION
from ...trees.core import BinnedBatch, Layout, LayoutChange, Tree
from ..base import Learner, n_bytes, read_only
from ..hyperparameters import Hyperparameters
from . import inspection, memory
from .budget import Budget, budget
from .importance import Outcomes, importance, log_loss
from .parameters import KINDS, LONG, RECENT, SHALLOW, Parameters, stacker_groups
from .validation import check_booster


def _parameters(booster: Booster) -> Parameters:
    return KINDS[int(booster.state["kind"][0])]


class BoostedLearner(Learner[Booster]):
    kinds: Sequence[Parameters] = (LONG, RECENT, SHALLOW)  # Members take them in turn.
    tests_importance = True

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        super().__init__(hyperparameters, layout)
        self._booster_layout = layout
        self._budgets: dict[tuple[Parameters, int], Budget] = {}
        self._work: Workspace | None = None
        self._room = (0, 0)
        self._row_scores: dict[int, TileScores] = {}  # By the id of a live booster's state.

    def _budget(self, parameters: Parameters, memory_limit: int = -1) -> Budget:
        cap = self.hyperparameters.max_memory
        key = (parameters, cap if memory_limit < 0 else min(cap, memory_limit))
        if key not in self._budgets:
            effort = self.hyperparameters.effort
            self._budgets[key] = budget(parameters, effort, self._booster_layout, key[1])
        return self._budgets[key]

    def _budget_of(self, booster: Booster) -> Budget:
        return self._budget(_parameters(booster), int(booster.state["memory_limit"][0]))

    def _workspace(self, n_sampled: int = 0, max_subsample: int = 0) -> Workspace:
        """The workspace that all boosters on a thread share. It grows with the largest."""
        room = (max(n_sampled, self._room[0]), max(max_subsample, self._room[1]))
        if self._work is None or room != self._room:
            layout = self._booster_layout
            self._work = new_workspace(layout.n_attributes, layout.n_classes, *room)
            self._room = room
        return self._work

    def new(self, number: int) -> Booster:
        parameters = self.kinds[number % len(self.kinds)]
        width = self._budget(parameters).width
        booster = memory.new_booster(self.hyperparameters.seed, number, self._booster_layout, width)
        booster.state["kind"] = KINDS.index(parameters)
        booster.state["tree_size"] = parameters.first_tree_size
        return booster

    def encoded_shapes(self, rows: BinnedBatch, has_outputs: bool) -> Shapes:
        """No shared arrays are needed, since a booster has bins of its own."""
        return {}

    def learn(
        self, member: Booster, rows: BinnedBatch, outputs: Array
    ) -> tuple[Booster, Sequence[int]]:
        booster, limits, row = member, self._budget_of(member), 0
        while True:
            work = self._workspace(booster.sample.rows.size, limits.max_subsample)
            row = self._run(booster, self._kernel_for(booster, limits, rows, work, outputs), row)
            state, n_places = booster.state[0], booster.sample.rows.size
            if state["n_rows"] == state["next_iteration"]:
                booster = memory.with_room_for_a_tree(booster, limits)
            elif state["n_sampled"] < n_places:
                return booster, ()
            else:
                n_places = min(n_places * 3 // 2 // TILE * TILE, limits.max_rows)
                booster = memory.with_rows(booster, n_places)

    def learning(self, member: Booster, rows: BinnedBatch, outputs: Array) -> list[Call]:
        limits = self._budget_of(member)
        work = self._workspace(member.sample.rows.size, limits.max_subsample)
        if (number := id(member.state)) not in self._row_scores:
            d, lanes = member.attributes.size, member.log_prior.size
            own = TileScores.new(d, lanes)._replace(scored=np.full(d + 1, -1))
            self._row_scores[number] = own
            weakref.finalize(member.state, self._row_scores.pop, number).atexit = False
        work = work._replace(new=self._row_scores[number])
        return [functools.partial(self._kernel_for(member, limits, rows, work, outputs), 0)]

    def _kernel_for(
        self, booster: Booster, limits: Budget, rows: BinnedBatch, work: Workspace, outputs: Array
    ) -> Callable[[int], int]:
        """The kernel, given all but its first row. It returns where it stopped."""
        batch = (self._booster_layout.nominal, rows.values, rows.labels, rows.weights)
        return functools.partial(loop.learn, booster, limits.config, *batch, work, outputs)

    def _run(self, booster: Booster, learn_from: Callable[[int], int], row: int) -> int:
        return learn_from(row)

    def _thin(self, booster: Booster, limits: Budget) -> None:
        """The kernel thins a sample that is over its limit, before it looks for rows to learn."""
        rows = BinnedBatch.unlabelled(np.zeros((self.layout.n_attributes, 0)), self.label_dtype)
        outputs = np.zeros((0, 0), self.output_dtype)
        work = self._workspace(booster.sample.rows.size)
        self._run(booster, self._kernel_for(booster, limits, rows, work, outputs), 0)

    def freeze(self, member: Booster) -> Any:
        return read_only(FrozenBooster.of(member, self._booster_layout.nominal))

    def predicting(self, frozen: FrozenBooster, rows: BinnedBatch, outputs: Array) -> Call:
        lanes = frozen.log_prior.size
        scratch = TileScores.new(frozen.nominal.size, lanes), np.empty(lanes, np.float32)
        return functools.partial(predict, frozen, rows.values, *scratch, outputs)

    def relayout(self, member: Booster, change: LayoutChange) -> Booster:
        """A booster has bins of its own, so only new classes and attributes matter to it."""
        if change.only_changes_bins:
            return member
        booster = self._fitted(member, type(self)(self.hyperparameters, change.old))
        if n_added := len(change.added_cycles):
            booster.attributes["cycle"][-n_added:] = change.added_cycles
        return booster

    def release(self, member: Booster, limit: int) -> Booster:
        member.state["memory_limit"] = limit
        return self._fitted(member, self) if self.can_learn(member) else member

    def _fitted(self, booster: Booster, old: "BoostedLearner") -> Booster:
        """`old`'s booster in this layout and within its budget. It shrinks before it widens."""
        limits = self._budget_of(booster)
        if booster.state["n_sampled"][0] >= limits.max_rows:
            old._thin(booster, limits)
        booster = memory.within(booster, limits)
        if limits.width < booster.edges.shape[1] and booster.attributes.size:
            bins.merge_down_to(booster, old._booster_layout.nominal, limits.width - 1)
        return memory.in_layout(booster, self._booster_layout, limits.width)

    def without_rows(self, member: Booster) -> Booster:
        return self.only_predicting(member._replace(importance=self._importance(member)))

    def only_predicting(self, member: Booster) -> Booster:
        all_but_rows = copy.deepcopy(member._replace(sample=None))  # type: ignore[arg-type]
        member = all_but_rows._replace(sample=member.sample)
        if not member.importance.size:
            member = member._replace(importance=np.zeros(member.attributes.size))
        booster = memory.without_rows(member, self._booster_layout.nominal)
        values = booster.forest.values[:, : self._n_used_lanes].copy()
        return booster._replace(forest=booster.forest._replace(values=values))

    @property
    def _n_used_lanes(self) -> int:
        return self.layout.n_classes

    def can_learn(self, member: Booster) -> bool:
        return member.sample.rows.size > 0

    def validate(self, member: Booster) -> None:
        require(within(member.state["kind"], 0, len(KINDS) - 1), "a booster's kind")
        require(_parameters(member) in self.kinds, "a booster's kind")
        check_booster(member, self._booster_layout, self.new(0).target.size)
        require(member.state["n_sampled"] < self._budget_of(member).max_rows, "stored rows")

    def new_combiner(self) -> Combiner:
        n_members = self.hyperparameters.trees
        return Stacker(n_members, stacker_groups(range(n_members), len(self.kinds)), 0)

    def settings_in_force(self) -> dict[str, Any]:
        return super().settings_in_force() | {"height": self.hyperparameters.height}

    def is_compiled(self) -> bool:
        return is_compiled(loop.learn)

    def trees(self, member: Booster) -> list[Tree]:
        """The booster's newest tree alone, to be shown."""
        labels = member.sample.rows["label"][: member.state["n_sampled"][0]]
        if not member.state["n_trees"][0]:
            return []
        terms = labels[:, None] == np.arange(self.layout.n_classes)
        return [inspection.newest_tree(member, self.layout, terms)]

    def importance(self, member: Booster) -> Array:
        return self._importance(member)

    def _outputs_for_importance(self, frozen: Any, values: Array) -> Array:
        outputs = np.empty((values.shape[1], self.n_outputs), self.output_dtype)
        self.predicting(frozen, BinnedBatch.unlabelled(values), outputs)()
        return outputs.astype(np.float64)

    def _outcomes(self, booster: Booster) -> Outcomes:
        labels = booster.sample.rows["label"][: booster.state["n_sampled"][0]]
        of_class = 1 / (booster.classes.size * booster.classes["n_rows"] + 1)
        per_row = (1 / max(booster.state["n_rows"][0], 1) + of_class) / 2
        shares = (_parameters(booster).n_validation * per_row).clip(max=MOST_VALIDATION)
        classes = np.arange(self.layout.n_classes)
        return Outcomes(shares[labels], lambda rows: labels[rows, None] == classes, log_loss)

    def _importance(self, member: Booster) -> Array:
        """The importance of the booster's own attributes, which include any lags."""
        if not self.can_learn(member):
            return member.importance
        if not _parameters(member).is_settled:
            return np.zeros(self._booster_layout.n_attributes)
        predictor = functools.partial(self._outputs_for_importance, self.freeze(member))
        return importance(member, self._booster_layout, predictor, self._outcomes(member))

    def describe(self, member: Booster) -> dict[str, Any]:
        limits, state = self._budget_of(member), member.state[0]
        n_leaves = int(member.forest.trees["n_leaves"][: state["n_trees"]].sum())
        return {
            "kind": f"{_parameters(member).kind} booster",
            "nodes": 2 * n_leaves - int(state["n_trees"]),
            "height": inspection.height(member),
            "model_bytes": n_bytes(member),
            "cuts": {"bound": 0, "tie": 0, "full_list": 0},
            "restarts": 0,
            "at_memory_cap": bool(limits.is_capped and state["n_rows"] > limits.max_rows),
            "leaves": n_leaves,
            "majority_leaves": 0,
        }
