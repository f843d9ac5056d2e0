"""Adaptive trees behind the interface of a learner."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._compile import Call, is_compiled
from ...combiners.base import Combiner
from ...combiners.vote import WeightedVote
from ...support import Array, Shapes, require, within
from ...trees.binning.encoding import binned_shapes
from ...trees.core import (
    DISCRETE,
    LEAF,
    NEVER,
    NEW,
    NONE,
    STATISTICS,
    WAITING,
    BinnedBatch,
    LayoutChange,
    Tree,
)
from ...trees.core.importance import findings_in_splits
from ...trees.core.routing import start_at_root
from ...trees.core.validation import check_tree
from ..base import Learner
from . import growth, memory
from .features import Features, Scaling, feature_shapes, fill_features, new_tile
from .leaf_models import check_leaf_models, information_in_leaves
from .prediction import predict
from .relayout import Relayout
from .state import Workspace, new_adaptive_tree, new_workspace

VOTE_RATE = 0.05
_STEADY_RATE = 0.1


class AdaptiveLearner(Learner[Tree]):
    _relayout: Relayout | None = None

    @property
    def _list_length(self) -> int:
        return max(2, self.hyperparameters.n_min // 2)

    @functools.cached_property
    def _work(self) -> Workspace:
        return new_workspace(self.layout, self._list_length)

    @functools.cached_property
    def _scaling(self) -> Scaling:
        return Scaling.of(self.layout)

    def new(self, number: int) -> Tree:
        given = self.hyperparameters
        return new_adaptive_tree(given.seed, number, self.layout, given.drift)

    def encoded_shapes(self, rows: BinnedBatch, has_outputs: bool) -> Shapes:
        n = rows.labels.size
        return binned_shapes(self.layout, n) | feature_shapes(self._scaling, n)

    def encoding(self, rows: BinnedBatch, out: Mapping[str, Array], span: range) -> Iterator[Call]:
        yield from super().encoding(rows, out, span)
        out["slopes"][:] = self._scaling.slopes
        features, tile = self.prepare(rows, out), new_tile(self._scaling, len(span))
        yield functools.partial(fill_features, self._scaling, features, span.start, span.stop, tile)

    def prepare(self, rows: BinnedBatch, encoded: Mapping[str, Array]) -> Features:
        binned = rows._replace(quantised=encoded["quantised"], bins=encoded["bins"])
        return Features(binned, *(encoded[name] for name in Features._fields[1:]))

    def learn(self, member: Tree, rows: Features, outputs: Array) -> tuple[Tree, Sequence[int]]:
        tree, work, row, restarts = member, self._work, 0, []
        if not len(outputs):  # The kernel needs each prediction, to tell whether the tree erred.
            outputs = np.empty((rows.norms.size, self.n_outputs), np.float32)
        work.routes.forget()
        while row < len(outputs):
            n_restarts = tree.state["n_restarts"].item()
            row = growth.learn(tree, self.layout, rows, work, outputs, row)
            if tree.state["n_restarts"].item() > n_restarts:
                restarts.append(row - 1)
                work.routes.forget()
            elif row < len(outputs):
                tree = memory.make_room(tree, self.hyperparameters.max_memory)
                if not tree.state["growing"][0]:  # A release has renumbered the nodes.
                    work.routes.forget()
        return tree, restarts

    def learning(self, member: Tree, rows: Features, outputs: Array) -> list[Call]:
        return [
            functools.partial(start_at_root, self._work.routes),
            functools.partial(growth.learn, member, self.layout, rows, self._work, outputs, 0),
        ]

    def predicting(self, frozen: Tree, rows: Features, outputs: Array) -> Call:
        return functools.partial(predict, frozen, self.layout, rows, self._work, outputs)

    def relayout(self, member: Tree, change: LayoutChange) -> Tree:
        if self._relayout is None or self._relayout.change is not change:
            self._relayout = Relayout(change)
        return self._relayout.of(member, self.hyperparameters.max_memory)

    def freeze(self, member: Tree) -> Any:
        """Without spare places and value lists, which the service would else copy every time."""
        statistics = member.statistics[: member.buffers["used"][STATISTICS]]
        lists = {name: getattr(member, name)[:0] for name in ("entries", "entry_values")}
        return super().freeze(member._replace(statistics=statistics, **lists))

    def release(self, member: Tree, limit: int) -> Tree:
        return memory.release(member, limit)

    def without_rows(self, member: Tree) -> Tree:
        return memory.release(member, member.n_bytes)

    def validate(self, member: Tree) -> None:
        check_tree(member, self.new(0), self.layout, self._list_length)
        state, nodes = member.state[0], member.nodes[: member.n_nodes]
        rates = ("learning_rate", "split_threshold", "drift_threshold")
        require([0 <= state[name] <= 100 for name in rates], "a tree's hyperparameters")
        require(2 <= state["drift_window"] <= 1e9, "a tree's hyperparameters")
        require([0 <= state[name] <= 100 for name in ("recent_error", "long_error")], "an error")
        require(0 <= state["heaviness"] <= 1e6, "a tree's weights")
        require([0 <= state[name] <= NEVER for name in ("age", "n_restarts")], "a tree's age")
        kinds, has_model, is_root = nodes["kind"], nodes["has_statistics"] != 0, nodes.size == 1
        require((kinds != DISCRETE) & ((kinds != NEW) | is_root), "a node's kind")
        require(has_model | (is_root & (kinds < WAITING)), "a leaf's model")
        is_leaf = (kinds == LEAF) | (kinds == WAITING)
        has_place = member.statistics_of[: nodes.size, 0] != NONE
        require(has_place == (is_leaf & has_model), "a leaf's model")
        waiting = nodes[kinds == WAITING]
        require(within(waiting["candidate_seed"], 0, 2**50), "a leaf's candidates")
        require(waiting["last_attribute"] < self.layout.n_attributes, "a leaf's candidates")
        # A leaf keeps this field when it starts to wait, and routing then reads it.
        require(nodes["attribute"] < max(self.layout.n_attributes, 1), "a node's attribute")
        check_leaf_models(member, self.layout)

    def new_combiner(self) -> Combiner:
        return WeightedVote(range(self.hyperparameters.trees), VOTE_RATE)

    def is_compiled(self) -> bool:
        return is_compiled(growth.learn)

    @property
    def has_leaf_models(self) -> bool:
        return True

    def trees(self, member: Tree) -> list[Tree]:
        return [member]

    def importance(self, member: Tree) -> Array:
        """A tree with a small learning rate has the steadier coefficients, and counts for more."""
        in_splits = findings_in_splits(member, self.layout).trusted()
        total: Array = in_splits + information_in_leaves(member, self.layout)
        return total / max(float(member.state["learning_rate"][0]), _STEADY_RATE)

    def describe(self, member: Tree) -> dict[str, Any]:
        return super().describe(member) | {"restarts": int(member.state["n_restarts"][0])}

    def settings_in_force(self) -> dict[str, Any]:
        return super().settings_in_force() | {"max_split_rows": self._list_length}
