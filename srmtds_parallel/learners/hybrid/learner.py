"""Each member is a booster or an adaptive tree, and is handed to that learner."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._compile import Call
from ...combiners.base import Combiner
from ...combiners.stacker import Stacker
from ...support import Array, Shapes
from ...trees.boosting.booster import Booster
from ...trees.core import BinnedBatch, Layout, LayoutChange, Tree
from ..adaptive.learner import VOTE_RATE, AdaptiveLearner
from ..base import Learner
from ..boosted.learner import BoostedLearner
from ..boosted.parameters import stacker_groups
from ..hyperparameters import Hyperparameters

Member = Booster | Tree

# Whether member i modulo 13 is a booster. Two or three workers get shares of about the same cost.
IS_BOOSTER = [place in (0, 6, 10) for place in range(13)]


def _number_among_its_kind(number: int) -> int:
    n_cycles, place = divmod(number, len(IS_BOOSTER))
    kind = IS_BOOSTER[place]
    return n_cycles * IS_BOOSTER.count(kind) + IS_BOOSTER[:place].count(kind)


class HybridLearner(Learner[Member]):
    tests_importance = True

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        super().__init__(hyperparameters, layout)
        self._boosted = BoostedLearner(hyperparameters, layout)
        self._adaptive = AdaptiveLearner(hyperparameters, layout)

    def _owner(self, member: Member) -> Learner[Any]:
        return self._adaptive if isinstance(member, Tree) else self._boosted

    def new(self, number: int) -> Member:
        owner = self._boosted if IS_BOOSTER[number % len(IS_BOOSTER)] else self._adaptive
        return owner.new(_number_among_its_kind(number))

    def encoded_shapes(self, rows: BinnedBatch, has_outputs: bool) -> Shapes:
        return self._adaptive.encoded_shapes(rows, has_outputs)

    def encoding(self, rows: BinnedBatch, out: Mapping[str, Array], span: range) -> Iterator[Call]:
        return self._adaptive.encoding(rows, out, span)

    def prepare(self, rows: BinnedBatch, encoded: Mapping[str, Array]) -> Any:
        """The rows as each of the two learners takes them."""
        return {self._boosted: rows, self._adaptive: self._adaptive.prepare(rows, encoded)}

    def learn(self, member: Member, rows: Any, outputs: Array) -> tuple[Member, Sequence[int]]:
        owner = self._owner(member)
        return owner.learn(member, rows[owner], outputs)

    def learning(self, member: Member, rows: Any, outputs: Array) -> list[Call]:
        owner = self._owner(member)
        return owner.learning(member, rows[owner], outputs)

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

    def only_predicting(self, member: Member) -> Member:
        smaller: Member = self._owner(member).only_predicting(member)
        return smaller

    def validate(self, member: Member) -> None:
        self._owner(member).validate(member)

    def can_learn(self, member: Member) -> bool:
        return self._owner(member).can_learn(member)

    def new_combiner(self) -> Combiner:
        n_members = self.hyperparameters.trees
        boosters = [number for number in range(n_members) if IS_BOOSTER[number % len(IS_BOOSTER)]]
        return Stacker(n_members, stacker_groups(boosters, len(self._boosted.kinds)), VOTE_RATE)

    def is_compiled(self) -> bool:
        return self._boosted.is_compiled() and self._adaptive.is_compiled()

    @property
    def has_leaf_models(self) -> bool:
        return True

    def trees(self, member: Member) -> list[Tree]:
        return self._owner(member).trees(member)

    def importance(self, member: Member) -> Array:
        """The importance for the settled vote, which only boosters have a part in."""
        if isinstance(member, Booster):
            return self._boosted.importance(member)
        return np.zeros(self.layout.n_attributes)

    def describe(self, member: Member) -> dict[str, Any]:
        return {"kind": "adaptive tree"} | self._owner(member).describe(member)

    def settings_in_force(self) -> dict[str, Any]:
        return self._adaptive.settings_in_force() | {"height": self.hyperparameters.height}
