import numpy as np
import reference
from helpers import Trained, mixed_table, write_table
from hypothesis import given, settings
from hypothesis import strategies as st

from srmtds_parallel._compile import kernel
from srmtds_parallel.trees.core.routing import descend, new_routes, route
from srmtds_parallel.trees.core.sweep import sweep


@kernel
def compiled_route(tree, layout, rows, routes) -> None:
    route(tree, layout, rows, 0, len(rows.labels), routes)


@kernel
def swept(tree, layout, rows, routes) -> bool:
    reached = routes.reached[: len(rows.labels)]
    sweep(tree, layout, rows, 0, routes.sweep_space, reached)
    n_settled = 0
    for row in range(reached.size):
        at = descend(tree, rows.values, row, reached[row])
        reached[row], n_settled = at, n_settled + (at == reached[row])
    return n_settled > reached.size // 2


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), height=st.integers(2, 7))
def test_routing_and_bins_agree_with_the_reference(tmp_path_factory, seed, height):
    path = write_table(tmp_path_factory.mktemp("d") / "d.csv", mixed_table(6000, seed))
    model = Trained(path, trees=1, seed=seed, height=height, n_min=40)
    tree, layout, values = model.trees[0], model.layout, model.batches[0].values[:, -900:].copy()
    # Values on and beside each cut are quantised like it, so they need the exact comparison.
    for row, node in enumerate(tree.nodes[: min(tree.n_nodes, 200)]):
        if not layout.nominal[node["attribute"]]:
            near = [node["cut"], np.nextafter(node["cut"], -np.inf), np.inf, -1e300]
            values[node["attribute"], 4 * row : 4 * row + 4] = near
    values[layout.nominal, -20:] = 99
    rows = model.rows(values, np.zeros(900, "i4"))
    routes = new_routes()
    compiled_route(tree, layout, rows, routes)
    assert tree.n_nodes > 10
    assert routes.reached[:900].tolist() == [reference.route(tree, r) for r in values.T]
    expected, routes.reached[:] = routes.reached[:900].tolist(), 0
    assert swept(tree, layout, rows, routes)
    assert routes.reached[:900].tolist() == expected
    bins = [[reference.bin_of(layout, a, x) for a, x in enumerate(row)] for row in values.T]
    assert rows.bins.tolist() == bins
