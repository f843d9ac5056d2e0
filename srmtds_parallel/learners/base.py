"""The interface of a learner."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from .._compile import Call, run_all
from ..combiners.base import Combiner
from ..combiners.vote import MeanVote
from ..support import Array, Shapes
from ..trees.binning.encoding import binned_shapes, binning
from ..trees.core import BINARY, BinnedBatch, Layout, LayoutChange, Tree
from .hyperparameters import Hyperparameters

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
    label_dtype: Any = np.int32  # Codes of classes. A numeric target has float64.
    output_dtype: Any = np.float32
    tests_importance = False  # On rows that it has not learned. Then a counter cannot mislead it.

    def __init__(self, hyperparameters: Hyperparameters, layout: Layout) -> None:
        """Making a learner must be quick: the coordinator makes one for each change of layout."""
        self.hyperparameters, self.layout = hyperparameters, layout

    @abstractmethod
    def new(self, number: int) -> Member:
        """A new member. Its random draws must depend only on the seed and `number`."""

    def encoded_shapes(self, rows: BinnedBatch, has_outputs: bool) -> Shapes:
        """The arrays that `encoding` makes of some rows, once for all members."""
        return binned_shapes(self.layout, rows.labels.size) if self.uses_bins else {}

    def encoding(self, rows: BinnedBatch, out: Mapping[str, Array], span: range) -> Iterator[Call]:
        """The calls that fill those arrays for some of the rows. Threads may share the rows."""
        if out:
            yield binning(self.layout, rows.values, out, span)

    def prepare(self, rows: BinnedBatch, encoded: Mapping[str, Array]) -> Any:
        """What `learn` and `predicting` get. This must be quick."""
        return rows._replace(**encoded)

    def preparing(self, rows: BinnedBatch, has_outputs: bool = True) -> tuple[Any, list[Call]]:
        """The rows as `prepare` gives them, in new arrays, and the calls that fill those."""
        shapes = self.encoded_shapes(rows, has_outputs)
        encoded = {name: np.empty(*shape) for name, shape in shapes.items()}
        calls = list(self.encoding(rows, encoded, range(rows.labels.size)))
        return self.prepare(rows, encoded), calls

    def along_trail(self, frozen: Any, targets: Array, places: Array) -> Any:
        """The frozen member, with the targets at these places as its latest. See `Combiner`."""
        return frozen

    def prepared(self, rows: BinnedBatch, has_outputs: bool = True) -> Any:
        prepared, calls = self.preparing(rows, has_outputs)
        run_all(calls)
        return prepared

    @abstractmethod
    def learn(self, member: Member, rows: Any, outputs: Array) -> tuple[Member, Sequence[int]]:
        """Learn in order the rows that have a label, within `max_memory`.

        Unless `outputs` is empty, fill it with each row's prediction from just before the row is
        learned. It may be empty whatever the combiner, as when a new worker catches up. Also
        returns the rows after which the member restarted.
        """

    def learning(self, member: Member, rows: Any, outputs: Array) -> list[Call]:
        """The kernels' calls that do for one row what `learn` does, if the learner has such.

        The last returns 0 if it has not taken the row, which `learn` must then do. It may leave
        other work to the next of these calls, or to `learn`.
        """
        return []

    def freeze(self, member: Member) -> Any:
        """What `predicting` needs of a member, as read-only views of its arrays."""
        return read_only(member)

    @abstractmethod
    def predicting(self, frozen: Any, rows: Any, outputs: Array) -> Call:
        """The call that fills `outputs`, (rows, `n_outputs`), from whatever is then in `rows`."""

    def narrowed_to(self, frozen: Sequence[Any]) -> "Learner[Any]":
        """A learner that is enough for these frozen members, and may have less to encode."""
        return self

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
        """A member for `export`, which gives the same outputs and holds no training rows."""
        return member

    def only_predicting(self, member: Member) -> Member:
        """A copy `without_rows`, whose importance nobody will ask for."""
        return self.without_rows(copy.deepcopy(member))

    def can_learn(self, member: Member) -> bool:
        """Whether the member has what `learn` needs, which `without_rows` may take."""
        return True

    @property
    def n_outputs(self) -> int:
        """The numbers in a member's output for one row. The combiner gives them their meaning."""
        return self.layout.n_classes

    @property
    def output_bytes(self) -> int:
        """The size of one member's outputs for one row."""
        return self.n_outputs * int(np.dtype(self.output_dtype).itemsize)

    def new_combiner(self) -> Combiner:
        return MeanVote(range(self.hyperparameters.trees))

    def is_compiled(self) -> bool:
        """Whether the first call of `learn` will be quick."""
        return True

    @property
    def has_leaf_models(self) -> bool:
        """Whether a leaf that predicts by majority has lost something."""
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
        """The values of the hyperparameters whose defaults depend on something else."""
        given = self.hyperparameters
        return {"height": None, "max_split_rows": given.max_split_rows or given.n_min}

    def confidence(self, n_attributes: int) -> float | None:
        """The chance that some tree draws a given attribute, if trees draw them at random."""
        return None


def n_bytes(member: tuple[Any, ...]) -> int:
    return sum(part.nbytes if isinstance(part, np.ndarray) else n_bytes(part) for part in member)


def read_only(state: Any) -> Any:
    """Views of an array, or of all arrays in a named tuple. They are read-only."""
    if isinstance(state, np.ndarray):
        view = state.view()
        view.setflags(write=False)
        return view
    return state._make(map(read_only, state)) if hasattr(state, "_make") else state
