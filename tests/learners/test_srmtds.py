import numpy as np
import pytest
from helpers import ROOT, Trained, mixed_table, run, write_table

from srmtds_parallel.learners.srmtds.learner import default_height
from srmtds_parallel.settings import read_config
from srmtds_parallel.trees.core import DISCRETE
from srmtds_parallel.trees.core.layout import Layout
from srmtds_parallel.trees.counting.framework import confidence


@pytest.mark.parametrize(
    ("d", "nominal", "bayes", "height"),
    [
        (1, False, True, 2),
        (8, True, True, 4),
        (19, False, True, 9),
        (20, False, True, 5),
        (42, True, True, 5),
        (22, True, False, 11),
        (42, True, False, 12),
        (42, False, False, 5),
    ],
)
def test_the_default_height_follows_section_5_1(d, nominal, bayes, height):
    assert default_height(Layout.empty()._replace(nominal=np.full(d, nominal)), bayes) == height


def test_confidence_is_equation_9():
    assert confidence(40, 5, 5) == pytest.approx(1 - (39 / 40) ** 80)


def test_the_framework_has_height_h0_and_only_rescans_go_deeper():
    data = "gen:waveform21,rows=60000"
    assert {t.height for t in Trained(data, height=4, max_scan_period=10**9).trees} == {4}
    assert min(t.height for t in Trained(data, height=4).trees) > 5


def test_a_discrete_attribute_is_used_once_on_a_path():
    tree = Trained("gen:led24,rows=40000,noise=0.1", trees=1, height=9).trees[0]
    assert tree.height >= 9
    for node in tree.nodes[: tree.n_nodes]:
        path = []
        while node["parent"] >= 0:
            node = tree.nodes[node["parent"]]
            path.append(node["attribute"])
        assert len(path) == len(set(path))


def test_a_new_value_takes_the_spare_branch_until_it_is_promoted():
    def root_branches(n_green):
        colours = ["red", "blue"] * 200 + ["green"] * n_green
        path = write_table("d.csv", {"colour": colours, "label": [c[0] for c in colours]})
        model = Trained(path, trees=1)
        assert model.trees[0].nodes[0]["kind"] == DISCRETE
        assert model.answers(np.array([[2.0]])).argmax() == 2
        return np.count_nonzero(model.trees[0].branches > 0)

    assert (root_branches(2), root_branches(3)) == (2, 3)


def test_a_constant_attribute_is_drawn_again():
    x = np.random.default_rng(0).random(4000)
    path = write_table("d.csv", {f"c{i}": x * 0 for i in range(4)} | {"x": x, "label": x > 0.5})
    assert max(t["error_rate"] for t in run(path, leaf="majority", height=2)["trees"]) < 0.02


def test_under_the_literal_rule_delta_and_tau_each_change_the_tree():
    literal, data = read_config(ROOT / "configs/literal.toml"), "gen:waveform21,rows=60000"
    changes = [{}, {"delta": 0.01}, {"tau": 0.1}]
    trees = [run(data, **literal | change)["trees"][0] for change in changes]
    assert trees[0]["nodes"] < min(trees[1]["nodes"], trees[2]["nodes"])
    assert trees[0]["cuts"]["tie"] > 0 == trees[0]["cuts"]["full_list"]


@pytest.mark.parametrize("max_memory", ["64MB", "12KB"])
@pytest.mark.parametrize("batch_size", [1, 7, 333])
def test_batch_size_does_not_change_a_byte(batch_size, max_memory):
    path, settings = (
        write_table("d.csv", mixed_table(3000)),
        {"max_memory": max_memory, "n_min": 60},
    )
    expected = Trained(path, trees=2, **settings).tree_bytes()
    assert Trained(path, trees=2, batch_size=batch_size, **settings).tree_bytes() == expected
