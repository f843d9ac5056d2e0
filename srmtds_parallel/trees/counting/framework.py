"""The random framework of section 3.1, step 1: each node's attribute is drawn, not chosen."""

from ..._compile import step
from ..core import DISCRETE, NONE, Layout, Tree, uniform
from .workspace import Workspace


def confidence(n_attributes: int, n_trees: int, height: int) -> float:
    """Equation 9: the least chance that some path uses the one relevant attribute."""
    return float(1 - (1 - 1 / n_attributes) ** (n_trees * 2.0 ** (height - 1)))


@step
def draw_attribute(tree: Tree, layout: Layout, at: int, other_than: int, work: Workspace) -> int:
    """Draw a numeric attribute, or a discrete one not on the path to `at`; NONE if none is left."""
    available, d = work.by_attribute, layout.nominal.size
    for a in range(d):
        available[a] = a != other_than
    ancestor = tree.nodes[at].parent
    while ancestor != NONE:
        if tree.nodes[ancestor].kind == DISCRETE:
            available[tree.nodes[ancestor].attribute] = False
        ancestor = tree.nodes[ancestor].parent
    n_available = 0.0
    for a in range(d):
        n_available += available[a]
    skip = uniform(tree.state[0]) * n_available
    for a in range(d):
        skip -= available[a]
        if skip < 0:
            return a
    return NONE
