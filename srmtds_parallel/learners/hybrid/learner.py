"""Each member is a boosted chain or an adaptive tree, and is handed to that learner."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._compile import Call
from ...combiners.base import Combiner
from ...combiners.stacker import Stacker
from ...support import Array, Shapes
from ...trees.boosting.booster import Chain
from ...trees.core.layout import Layout, LayoutChange, Rows
from ...trees.core.storage import Tree
from ..adaptive.learner import VOTE_RATE, AdaptiveLearner
from ..base import Learner
from ..boosted.learner import BoostedLearner
from ..boosted.parameters import stacker_groups
from ..hyperparameters import Hyperparameters

Member = Chain | Tree

# Whether member i modulo 13 is a chain. Two or three workers get shares of about the same cost.
IS_CHAIN = [place in (0, 6, 10) for place in range(13)]


def _number_among_its_kind(number: int) -> int:
    n_rounds, place = divmod(number, len(IS_CHAIN))
    return n_rounds * IS_CHAIN.count(IS_CHAIN[place]) + IS_CHAIN[:place].count(IS_CHAIN[place])


class HybridLearner(Learner[Member]):
    tests_importance = True

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        super().__init__(hyperparameters, layout)
        self._boosted = BoostedLearner(hyperparameters, layout)
        self._adaptive = AdaptiveLearner(hyperparameters, layout)

    def _owner(self, member: Member) -> Learner[Any]:
        return self._adaptive if isinstance(member, Tree) else self._boosted

    def new(self, number: int) -> Member:
        owner = self._boosted if IS_CHAIN[number % len(IS_CHAIN)] else self._adaptive
        return owner.new(_number_among_its_kind(number))

    def encoded_shapes(self, rows: Rows, is_answered: bool) -> Shapes:
        return self._adaptive.encoded_shapes(rows, is_answered)

    def encoding(self, rows: Rows, out: Mapping[str, Array], span: range) -> Iterator[Call]:
        return self._adaptive.encoding(rows, out, span)

    def prepare(self, rows: Rows, encoded: Mapping[str, Array]) -> Any:
        """Each learner's own."""
        return {self._boosted: rows, self._adaptive: self._adaptive.prepare(rows, encoded)}

    def learn(self, member: Member, rows: Any, answers: Array) -> tuple[Member, Sequence[int]]:
        owner = self._owner(member)
        return owner.learn(member, rows[owner], answers)

    def freeze(self, member: Member) -> Any:
        return self._owner(member).freeze(member)

    def predicting(self, frozen: Any, rows: Any, outputs: Array) -> Call:
        owner = self._owner(frozen)
        return owner.predicting(frozen, rows[owner], outputs)

    def narrowed_to(self, frozen: Sequence[Any]) -> Learner[Any]:
        owners = set(map(self._owner, frozen))
        return owners.pop() if len(owners) == 1 else self

    def relayout(self, member: Member, change: LayoutChange) -> Member:
        moved: Member = self._owner(member).relayout(member, change)
        return moved

    def release(self, member: Member, limit: int) -> Member:
        released: Member = self._owner(member).release(member, limit)
        return released

    def without_rows(self, member: Member) -> Member:
        exported: Member = self._owner(member).without_rows(member)
        return exported

    def validate(self, member: Member) -> None:
        self._owner(member).validate(member)

    def can_learn(self, member: Member) -> bool:
        return self._owner(member).can_learn(member)

    def new_combiner(self) -> Combiner:
        n_members = self.hyperparameters.trees
        chains = [number for number in range(n_members) if IS_CHAIN[number % len(IS_CHAIN)]]
        return Stacker(n_members, stacker_groups(chains, len(self._boosted.recipes)), VOTE_RATE)

    def is_compiled(self) -> bool:
        return self._boosted.is_compiled() and self._adaptive.is_compiled()

    @property
    def has_leaf_models(self) -> bool:
        return True

    def trees(self, member: Member) -> list[Tree]:
        return self._owner(member).trees(member)

    def importance(self, member: Member) -> Array:
        """That of the settled vote."""
        if isinstance(member, Chain):
            return self._boosted.importance(member)
        return np.zeros(self.layout.n_attributes)

    def describe(self, member: Member) -> dict[str, Any]:
        return {"kind": "adaptive tree"} | self._owner(member).describe(member)

    def settings_in_force(self) -> dict[str, Any]:
        return self._adaptive.settings_in_force()
