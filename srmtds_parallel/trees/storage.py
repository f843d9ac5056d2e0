"""A tree: a named tuple of flat arrays, handed out from four pools.

Kernels never allocate. One that lacks room says in `wanted` what it needs and returns before it has
changed anything; `memory.make_room` enlarges the arrays, and the kernel is called again.
"""

from typing import NamedTuple

import numpy as np

from .._compile import inline, step
from .chance import first_state
from .layout import Array, Layout
from .machine import prefetch

NONE = -1
NEVER = 2**62
MAX_HEIGHT = 40  # Without a limit, a clock among the attributes would deepen one path for ever.

# A node's kind. The first three have no children.
NEW = 0  # No row has reached it yet.
LEAF = 1
WAITING = 2  # It has an attribute, lists that attribute's values, and answers as a leaf.
BINARY = 3  # Values in [cut, top] go to the second child and all others to the first.
DISCRETE = 4  # One branch for each promoted value. The node itself answers for the others.

NODE = np.dtype(
    [
        ("cut", "f8"),  # Full precision, or large numbers that differ would merge.
        ("top", "f8"),
        ("countdown", "i8"),  # Rows to learn here before the learner looks at the node again.
        ("attribute", "u4"),  # Indexes on the path of every row are unsigned: no wrap-around test.
        ("first", "u4"),  # The first of two adjacent children.
        ("if_missing", "u4"),
        ("branches", "u4"),  # Where a discrete node's table starts in `Tree.branches`.
        ("n_branches", "u4"),
        ("parent", "i4"),
        ("entries", "i4"),  # The head of the value list.
        ("n_entries", "i4"),
        ("level", "u2"),  # The root is on level 1.
        ("kind", "u1"),
        ("has_statistics", "u1"),
        ("errors", "f4"),  # Of an adaptive leaf.
    ]
)
LINK = np.dtype([("next", "i4"), ("label", "u2"), ("units", "u2")])
RANGE = np.dtype([("low", "f8"), ("high", "f8"), ("n_seen", "i8")])
STATE = np.dtype(
    [
        ("random", "u8"),
        ("n_rows", "i8"),
        ("next_scan", "i8"),
        ("growing", "i8"),  # Zero once the memory cap has been met.
        ("free_entry", "i8"),
        ("n_cuts_by_bound", "i8"),
        ("n_cuts_by_tie", "i8"),
        ("n_cuts_by_full_list", "i8"),
        # The rest is an adaptive tree's: its temper, and its errors since it last started.
        *((name, "f8") for name in ("step", "patience", "window", "alarm")),
        ("recent_error", "f8"),
        ("long_error", "f8"),
        ("age", "i8"),
        ("n_restarts", "i8"),
    ]
)

NODES, BRANCHES, BLOCKS, ENTRIES = range(4)
POOL = np.dtype([("size", "i8"), ("used", "i8"), ("free", "i8"), ("wanted", "i8")])
POOL_ARRAYS = {
    NODES: ("nodes", "counts", "block_of"),
    BRANCHES: ("branches",),
    BLOCKS: ("blocks", "free_blocks"),
    ENTRIES: ("entries", "entry_values"),
}


class Tree(NamedTuple):
    state: Array  # STATE (1,)
    pools: Array  # POOL (4,): `free` of the first `used` places have been given back
    ranges: Array  # RANGE (d,) in a random decision tree; otherwise empty
    nodes: Array  # NODE (nodes,): the root first, and every child after its parent
    counts: Array  # float64 (nodes, classes): rows of each class
    block_of: Array  # int32 (nodes, classes): the block with that class's statistics, or NONE
    branches: Array  # int32: a child, or minus the sightings of a value that has none
    blocks: Array  # uint16 (blocks, cells): Naive Bayes counts, in units
    free_blocks: Array  # int32 (blocks,): a stack
    entries: Array  # LINK (entries,): the value lists of waiting nodes
    entry_values: Array  # float64 (entries, 1)
    # An adaptive leaf has one block, of float32 weights, and lists several attributes at once.

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in self)

    @property
    def n_nodes(self) -> int:
        return int(self.pools["used"][NODES])

    @property
    def height(self) -> int:
        return int(self.nodes["level"][: self.n_nodes].max())


def new_tree(seed: int, number: int, layout: Layout, has_statistics: bool) -> Tree:
    """A lone root."""
    tree = Tree(
        state=np.zeros(1, STATE),
        pools=np.zeros(len(POOL_ARRAYS), POOL),
        ranges=np.zeros(0, RANGE),
        nodes=np.zeros(1, NODE),
        counts=np.zeros((1, layout.n_classes)),
        block_of=np.full((1, layout.n_classes), NONE, np.int32),
        branches=np.zeros(0, np.int32),
        blocks=np.zeros((0, layout.n_cells), np.uint16),
        free_blocks=np.zeros(0, np.int32),
        entries=np.zeros(0, LINK),
        entry_values=np.zeros((0, 1)),
    )
    tree.state["random"] = first_state(seed, number)
    tree.state["growing"], tree.state["free_entry"] = 1, NONE
    tree.pools[NODES] = (1, 1, 0, 0)
    root = tree.nodes
    root["parent"] = root["entries"] = NONE
    root["level"], root["has_statistics"] = 1, has_statistics
    return tree


@inline
def has_room(tree: Tree, pool: int, n: int) -> bool:
    """Whether `n` more places can be taken. If not, the tree asks for them."""
    record = tree.pools[pool]
    needed = record.used - record.free + n
    if needed > record.size:
        record.wanted = needed
        return False
    return True


@inline
def is_short_of_room(tree: Tree) -> bool:
    wanted = 0
    for pool in range(tree.pools.size):
        wanted += tree.pools[pool].wanted
    return wanted > 0


@inline
def take(tree: Tree, pool: int, n: int) -> int:
    """The first of `n` adjacent places that have never been used."""
    tree.pools[pool].used += n
    return int(tree.pools[pool].used - n)


@step
def add_node(tree: Tree, parent: int) -> int:
    at = take(tree, NODES, 1)
    node = tree.nodes[at]
    node.cut = node.top = node.errors = 0.0
    node.countdown = node.attribute = node.branches = node.n_branches = node.n_entries = 0
    node.first = node.if_missing = at
    node.entries = NONE
    node.parent, node.kind = parent, NEW
    node.level = tree.nodes[parent].level + 1
    node.has_statistics = tree.nodes[parent].has_statistics
    for label in range(tree.counts.shape[1]):
        tree.counts[at, label] = 0
    for column in range(tree.block_of.shape[1]):
        tree.block_of[at, column] = NONE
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
def add_block(tree: Tree, at: int, column: int) -> int:
    """Give a node a block of zeros."""
    pool = tree.pools[BLOCKS]
    if pool.free:
        pool.free -= 1
        block = int(tree.free_blocks[pool.free])
    else:
        block = take(tree, BLOCKS, 1)
    for cell in range(tree.blocks.shape[1]):
        tree.blocks[block, cell] = 0
    tree.block_of[at, column] = block
    return block


@step
def drop_blocks(tree: Tree, at: int) -> None:
    pool = tree.pools[BLOCKS]
    for column in range(tree.block_of.shape[1]):
        if tree.block_of[at, column] != NONE:
            tree.free_blocks[pool.free] = tree.block_of[at, column]
            pool.free += 1
            tree.block_of[at, column] = NONE
    tree.nodes[at].has_statistics = False


@inline
def count_blocks(tree: Tree, at: int) -> int:
    n_blocks = 0
    for column in range(tree.block_of.shape[1]):
        n_blocks += tree.block_of[at, column] != NONE
    return n_blocks


@inline
def add_entry(tree: Tree, at: int, label: int, units: int) -> int:
    """Put an entry at the head of a node's list. The caller fills in its values."""
    state, node = tree.state[0], tree.nodes[at]
    entry = int(state.free_entry)
    if entry == NONE:
        entry = take(tree, ENTRIES, 1)
    else:
        state.free_entry = tree.entries[entry].next
        tree.pools[ENTRIES].free -= 1
        prefetch(tree.entries, state.free_entry * tree.entries.itemsize)
        prefetch(tree.entry_values, state.free_entry * tree.entry_values.strides[0])
    link = tree.entries[entry]
    link.next, link.label, link.units = node.entries, label, units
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
        tree.pools[ENTRIES].free += node.n_entries
        node.entries, node.n_entries = NONE, 0
