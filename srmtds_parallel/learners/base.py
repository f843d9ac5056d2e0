"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from .._compile.recording import Run, run_now
from .._types import Array, Shapes
from ..combiners.base import Combiner
from ..combiners.vote import MeanVote
from ..trees.binning.encoding import bin_rows, binned_shapes
from ..trees.binning.summary import StreamSummary
from ..trees.core.layout import Layout, LayoutChange, Rows
from ..trees.core.storage import BINARY, Tree
from .hyperparameters import Hyperparameters
from .single_row import SingleRow

Member = TypeVar("Member", bound=tuple[Any, ...])


class Learner(ABC, Generic[Member]):
    """Creates, trains and predicts with an ensemble's members, in one layout and on one thread.

    A *member* is what a worker owns and the combiner combines: a named tuple of arrays, or of such
    tuples. It holds all that was learned, and is saved field by field. A field that a file lacks
    gets its value in `new`. The learner itself holds only scratch arrays.

    The first layout has no attributes and no classes, and rows may be predicted in it.

    Methods that return a member may change the one that they were given, or replace its arrays.
    """

    # Names for what a member's trees may split on besides the layout's attributes, after those.
    own_attributes: Sequence[str] = ()
    # If not, members get no bins, and only the changes of layout that add attributes or classes.
    uses_bins = True
    tests_importance = False  # On rows that it has not learned. Then a counter cannot mislead it.

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        """This must be quick: the coordinator makes one for each change of layout."""
        self.hyperparameters, self.layout = hyperparameters, layout

    @abstractmethod
    def new(self, number: int) -> Member:
        """Its random draws must depend only on the seed and `number`."""

    def encoded_shapes(self, rows: Rows, is_answered: bool) -> Shapes:
        """The arrays that `encode` makes of some rows, once for all members."""
        return binned_shapes(self.layout, rows.labels.size) if self.uses_bins else {}

    def encode(self, rows: Rows, out: Mapping[str, Array], span: range, run: Run = run_now) -> None:
        """Fill the arrays for some of the rows. Several threads may do so at once."""
        if out:
            bin_rows(self.layout, rows.values, out, span, run)

    def prepare(self, rows: Rows, encoded: Mapping[str, Array]) -> Any:
        """What `learn` and `predict` get. This must be quick."""
        return rows._replace(**encoded)

    def prepared(self, rows: Rows, is_answered: bool = True, run: Run = run_now) -> Any:
        """Those three in one."""
        shapes = self.encoded_shapes(rows, is_answered)
        encoded = {name: np.empty(*shape) for name, shape in shapes.items()}
        self.encode(rows, encoded, range(rows.labels.size), run)
        return self.prepare(rows, encoded)

    @abstractmethod
    def learn(self, member: Member, rows: Any, answers: Array) -> tuple[Member, Sequence[int]]:
        """Learn in order the rows whose label is not negative, within `max_memory`.

        Unless `answers` is empty, fill it with each row's answer from just before the row is
        learned. It may be empty whatever the combiner, as when a new worker catches up. Also
        returns the rows after which the member restarted.
        """

    @abstractmethod
    def predict(self, member: Member, rows: Any, answers: Array) -> None:
        """Fill `answers`, float32 (rows, `answer_width`), and leave the member unchanged."""

    def record_predictions(self, asked: list[tuple[Member, Array]], rows: Rows, run: Run) -> None:
        """Give `run` the calls that fill some members' answers, from whatever is then in `rows`.

        It is faster to give it the kernels themselves.
        """

        def predict() -> None:
            prepared = self.prepared(rows)
            for member, answers in asked:
                self.predict(member, prepared, answers)

        run(predict)

    @abstractmethod
    def relayout(self, member: Member, change: LayoutChange) -> Member:
        """Carry a member over to this learner's layout, which is `change.new`."""

    @abstractmethod
    def release(self, member: Member, limit: int) -> Member:
        """Shrink a member to `limit` bytes, or as near as is possible."""

    @abstractmethod
    def validate(self, member: Member) -> None:
        """Raise ValueError unless kernels can trust every shape and index of a loaded member."""

    def without_rows(self, member: Member) -> Member:
        """For `export`: a member that gives the same answers, and holds no training rows."""
        return member

    def can_learn(self, member: Member) -> bool:
        """False if `without_rows` has taken what `learn` needs."""
        return True

    @property
    def answer_width(self) -> int:
        """The numbers in a member's answer for one row. The combiner gives them their meaning."""
        return self.layout.n_classes

    def new_combiner(self) -> Combiner:
        return MeanVote(range(self.hyperparameters.trees))

    def single_row(
        self, members: list[Member], summary: StreamSummary, combiner: Combiner
    ) -> SingleRow | None:
        """A faster way for one row at a time, if the learner has one. It updates `members`."""
        return None

    def is_compiled(self) -> bool:
        """Whether the first call of `learn` will be quick."""
        return True

    @property
    def has_leaf_models(self) -> bool:
        """Whether a leaf that answers by majority has lost something."""
        return False

    def trees(self, member: Member) -> list[Tree]:
        return []

    def importance(self, member: Member) -> Array:
        """How much each attribute tells the member, on any scale that all members share."""
        return np.zeros(self.layout.n_attributes)

    def describe(self, member: Member) -> dict[str, Any]:
        """The member's entry under `trees` in a report."""
        trees = self.trees(member)
        nodes = [tree.nodes[: tree.n_nodes] for tree in trees]
        has_statistics = [each["has_statistics"][each["kind"] != BINARY] for each in nodes]
        return {
            "nodes": sum(tree.n_nodes for tree in trees),
            "height": max((tree.height for tree in trees), default=0),
            "model_bytes": n_bytes(member),
            "cuts": {"bound": 0, "tie": 0, "full_list": 0},
            "restarts": 0,
            "at_memory_cap": not all(tree.state["growing"][0] for tree in trees),
            "leaves": sum(each.size for each in has_statistics),
            "majority_leaves": sum(int(np.count_nonzero(each == 0)) for each in has_statistics),
        }

    def settings_in_force(self) -> dict[str, Any]:
        """For reports: the values of hyperparameters whose defaults depend on something else."""
        given = self.hyperparameters
        return {"height": None, "max_split_rows": given.max_split_rows or given.n_min}

    def confidence(self, n_attributes: int) -> float | None:
        """For trees that draw attributes at random: the chance that any draws a given one."""
        return None


def n_bytes(member: tuple[Any, ...]) -> int:
    return sum(part.nbytes if isinstance(part, np.ndarray) else n_bytes(part) for part in member)
