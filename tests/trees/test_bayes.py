import numpy as np
import pytest
import reference
from helpers import Trained, mixed_table, write_table
from hypothesis import given, settings
from hypothesis import strategies as st


def assert_exact(model, values):
    expected = [reference.bayes_probabilities(model.trees[0], model.layout, r) for r in values.T]
    np.testing.assert_allclose(model.answers(values)[0], expected, atol=2e-5)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), n=st.integers(30, 5000))
def test_bayes_scores_agree_with_exact_arithmetic(tmp_path_factory, seed, n):
    path = write_table(tmp_path_factory.mktemp("d") / "d.csv", mixed_table(n, seed))
    model = Trained(path, trees=1, seed=seed, height=3, n_min=50)
    assert_exact(model, model.batches[0].values[:, -30:])


def test_hundreds_of_columns_do_not_underflow():
    random = np.random.default_rng(0)
    label = random.integers(2, size=400)
    columns = {f"x{i}": (random.normal(size=400) + 0.1 * label).round(3) for i in range(600)}
    model = Trained(write_table("wide.csv", columns | {"label": label}), trees=1)
    assert_exact(model, random.normal(size=(600, 4)))


def test_a_root_counts_each_row_once():
    model = Trained("gen:led24,rows=900,noise=0.1", trees=1, height=1)
    tree, (values, labels, *_) = model.trees[0], model.batches[0]
    expected = np.zeros((10, model.layout.n_bins), int)
    for row, label in zip(values.T, labels, strict=True):
        expected[
            label, [0, *(reference.bin_of(model.layout, *pair) for pair in enumerate(row))]
        ] += 16
    assert tree.counts[0].tolist() == np.bincount(labels).tolist()
    assert tree.statistics[tree.statistics_of[0]].tolist() == expected.tolist()


def test_every_attribute_adds_up_to_its_total_through_splits_halving_and_new_layouts():
    model = Trained(write_table("d.csv", mixed_table(60_000)), trees=3, max_scan_period=20_000)
    for tree in model.trees:
        histograms = tree.statistics[
            tree.statistics_of[: tree.n_nodes][tree.statistics_of[: tree.n_nodes] >= 0]
        ]
        sums = np.add.reduceat(
            histograms.astype(int), model.layout.offsets[:-1].astype(int), axis=1
        )
        assert (sums == histograms[:, :1]).all()


@pytest.mark.parametrize("leaf", ["bayes", "majority"])
def test_testing_leaves_a_trees_bytes_unchanged(leaf):
    model = Trained(write_table("d.csv", mixed_table(5000)), leaf=leaf)
    before = model.tree_bytes()
    model.answers(np.random.default_rng(0).integers(9, size=(3, 4000)).astype(float))
    assert model.tree_bytes() == before
