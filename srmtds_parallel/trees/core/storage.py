"""A tree: a named tuple of flat arrays, whose places are handed out from four buffers.

Kernels never allocate. One that lacks room says in `wanted` what it needs and returns before it has
changed anything; `memory.enlarge` makes the room, and the kernel is called again.

A learner adds fields of its own to the tree's state and to its nodes, and decides what a node's
statistics are. The code here is compiled once for each such pair of record types.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..simd.hints import prefetch
from ..simd.records import clear
from .kinds import BINARY, NEW
from .random import first_state

NONE = -1
NEVER = 2**62
MAX_HEIGHT = 40  # Without a limit, a clock among the attributes would deepen one path for ever.

_NODE_FIELDS = [
    ("cut", "f8"),  # Full precision, or large numbers that differ would merge.
    ("top", "f8"),
    ("first", "u4"),  # The first of two adjacent children. Unsigned indexes need no sign test.
    ("if_missing", "u4"),
    ("branches", "u4"),  # Where a discrete node's table starts in `Tree.branches`.
    ("n_branches", "u4"),
    ("parent", "i4"),
    ("entries", "i4"),  # The head of the value list.
    ("n_entries", "i4"),
    ("attribute", "u2"),  # There are fewer attributes than bins.
    ("level", "u2"),  # The root is on level 1.
    ("kind", "u1"),
    ("has_statistics", "u1"),
]
_STATE_FIELDS = [
    ("random", "u8"),
    ("n_rows", "i8"),
    ("growing", "i8"),  # Zero once the memory cap has been met.
    ("free_entry", "i8"),
]
ENTRY = np.dtype([("next", "i4"), ("label", "u2"), ("weight", "u2")])

NODES, BRANCHES, STATISTICS, ENTRIES = range(4)
BUFFER = np.dtype([("size", "i8"), ("used", "i8"), ("free", "i8"), ("wanted", "i8")])
BUFFER_ARRAYS = {
    NODES: ("nodes", "counts", "statistics_of"),
    BRANCHES: ("branches",),
    STATISTICS: ("statistics", "free_statistics"),
    ENTRIES: ("entries", "entry_values"),
}


def _record(fields: list[tuple[str, str]], least_bytes: int) -> np.dtype[Any]:
    """Padded, because a record's size decides how far a tree grows under --max-memory.

    A learner can so gain a field without a change to its predictions.
    """
    names, formats = zip(*fields, strict=True)
    size = max(least_bytes, np.dtype(fields, align=True).itemsize)
    return np.dtype({"names": names, "formats": formats, "itemsize": size}, align=True)


def node_dtype(*own_fields: tuple[str, str]) -> np.dtype[Any]:
    return _record([*_NODE_FIELDS, *own_fields], 64)


def state_dtype(*own_fields: tuple[str, str]) -> np.dtype[Any]:
    return _record([*_STATE_FIELDS, *own_fields], 128)


_N_BYTES = operator.attrgetter("nbytes")


class Tree(NamedTuple):
    state: Array  # a `state_dtype` (1,)
    buffers: Array  # BUFFER (4,): `free` of the first `used` places have been given back
    nodes: Array  # a `node_dtype` (nodes,): the root first, and every child after its parent
    counts: Array  # float64 (nodes, classes): rows of each class
    statistics_of: Array  # int32 (nodes, k): a node's places in `statistics`, or NONE
    branches: Array  # int32: a child if positive, else minus the rows seen with that value
    statistics: Array  # (places, width): histograms, or a leaf model's coefficients
    free_statistics: Array  # int32 (places,): a stack
    entries: Array  # ENTRY (entries,): the value lists of waiting nodes
    entry_values: Array  # float64 (entries, attributes listed at once)

    @property
    def n_bytes(self) -> int:
        return sum(map(_N_BYTES, self))

    @property
    def n_nodes(self) -> int:
        return int(self.buffers["used"][NODES])

    @property
    def height(self) -> int:
        return int(self.nodes["level"][: self.n_nodes].max())


def new_tree(
    seed: int,
    number: int,
    state: np.dtype[Any],
    node: np.dtype[Any],
    n_classes: int,
    *,
    statistics: Array,
    statistics_per_node: int,
    n_listed_attributes: int,
) -> Tree:
    """A lone root. `statistics` is an empty array of the learner's type and width."""
    tree = Tree(
        state=np.zeros(1, state),
        buffers=np.zeros(len(BUFFER_ARRAYS), BUFFER),
        nodes=np.zeros(1, node),
        counts=np.zeros((1, n_classes)),
        statistics_of=np.full((1, statistics_per_node), NONE, np.int32),
        branches=np.zeros(0, np.int32),
        statistics=statistics,
        free_statistics=np.zeros(0, np.int32),
        entries=np.zeros(0, ENTRY),
        entry_values=np.zeros((0, n_listed_attributes)),
    )
    tree.state["random"] = first_state(seed, number)
    tree.state["growing"], tree.state["free_entry"] = 1, NONE
    tree.buffers[NODES] = (1, 1, 0, 0)
    root = tree.nodes
    root["parent"] = root["entries"] = NONE
    root["level"] = 1
    return tree


@inline
def has_room(tree: Tree, buffer: int, n: int) -> bool:
    """Whether `n` more places can be taken. If not, the tree asks for them."""
    record = tree.buffers[buffer]
    needed = record.used - record.free + n
    if needed > record.size:
        record.wanted = needed
        return False
    return True


@inline
def is_short_of_room(tree: Tree) -> bool:
    wanted = 0
    for buffer in range(tree.buffers.size):
        wanted += tree.buffers[buffer].wanted
    return wanted > 0


@inline
def take(tree: Tree, buffer: int, n: int) -> int:
    """The first of `n` adjacent places that have never been used."""
    tree.buffers[buffer].used += n
    return int(tree.buffers[buffer].used - n)


@step
def add_node(tree: Tree, parent: int) -> int:
    at = take(tree, NODES, 1)
    node = tree.nodes[at]
    clear(node)
    node.first = node.if_missing = at
    node.entries = NONE
    node.parent, node.kind = parent, NEW
    node.level = tree.nodes[parent].level + 1
    node.has_statistics = tree.nodes[parent].has_statistics
    for label in range(tree.counts.shape[1]):
        tree.counts[at, label] = 0
    for column in range(tree.statistics_of.shape[1]):
        tree.statistics_of[at, column] = NONE
    return at


@step
def split_in_two(tree: Tree, at: int, attribute: int, cut: float, top: float) -> int:
    """Give a node two children and return the first, which also takes missing values."""
    first = add_node(tree, at)
    add_node(tree, at)
    node = tree.nodes[at]
    node.kind, node.attribute, node.cut, node.top = BINARY, attribute, cut, top
    node.first = node.if_missing = first
    return first


@step
def add_statistics(tree: Tree, at: int, column: int) -> int:
    """Give a node a place in `statistics`, filled with zeros."""
    buffer = tree.buffers[STATISTICS]
    if buffer.free:
        buffer.free -= 1
        place = int(tree.free_statistics[buffer.free])
    else:
        place = take(tree, STATISTICS, 1)
    for i in range(tree.statistics.shape[1]):
        tree.statistics[place, i] = 0
    tree.statistics_of[at, column] = place
    return place


@step
def drop_statistics(tree: Tree, at: int) -> None:
    buffer = tree.buffers[STATISTICS]
    for column in range(tree.statistics_of.shape[1]):
        if tree.statistics_of[at, column] != NONE:
            tree.free_statistics[buffer.free] = tree.statistics_of[at, column]
            buffer.free += 1
            tree.statistics_of[at, column] = NONE
    tree.nodes[at].has_statistics = False


@inline
def count_statistics(tree: Tree, at: int) -> int:
    n_statistics = 0
    for column in range(tree.statistics_of.shape[1]):
        n_statistics += tree.statistics_of[at, column] != NONE
    return n_statistics


@inline
def add_entry(tree: Tree, at: int, label: int, weight: int) -> int:
    """Put an entry at the head of a node's list. The caller fills in its values."""
    state, node = tree.state[0], tree.nodes[at]
    entry = int(state.free_entry)
    if entry == NONE:
        entry = take(tree, ENTRIES, 1)
    else:
        state.free_entry = tree.entries[entry].next
        tree.buffers[ENTRIES].free -= 1
        prefetch(tree.entries, state.free_entry * tree.entries.itemsize)
        prefetch(tree.entry_values, state.free_entry * tree.entry_values.strides[0])
    link = tree.entries[entry]
    link.next, link.label, link.weight = node.entries, label, weight
    node.entries = entry
    node.n_entries += 1
    return entry


@step
def drop_entries(tree: Tree, at: int) -> None:
    state, node = tree.state[0], tree.nodes[at]
    if node.entries != NONE:
        last = node.entries
        while tree.entries[last].next != NONE:
            last = tree.entries[last].next
        tree.entries[last].next = state.free_entry
        state.free_entry = node.entries
        tree.buffers[ENTRIES].free += node.n_entries
        node.entries, node.n_entries = NONE, 0
