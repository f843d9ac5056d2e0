"""The kernels that make and use a fit, beside slow, obvious twins."""

import numpy as np
import pytest
import scipy.optimize
from twin import batch_scores, softmax

from srmtds_parallel.refit import keys, mixing
from srmtds_parallel.refit.bins import bin_columns, edges_of
from srmtds_parallel.refit.blending import blend
from srmtds_parallel.refit.fitting import completed, fitting, in_turn
from srmtds_parallel.refit.frozen import FrozenFit
from srmtds_parallel.refit.keys import NONE, SOURCE, Inputs
from srmtds_parallel.refit.kinds import Budget
from srmtds_parallel.refit.roles import Roles
from srmtds_parallel.streams.rows import EncodedBatch, Tokens
from srmtds_parallel.trees.batch.booster import LOGISTIC


def bins_by(edges, values):
    return np.where(np.isnan(values), 0, (values[:, None] >= edges[1:]).sum(axis=1))


@pytest.mark.parametrize("n_values", [1, 2, 40, 255, 256, 5000])
def test_a_bin_is_the_last_whose_edge_a_value_has_reached(n_values):
    random = np.random.default_rng(n_values)
    column = random.permutation(np.tile(random.lognormal(0, 3, n_values), 3))
    edges = edges_of(column)
    values = np.concatenate([column, edges, [np.nan, -1e308, 1e308]])
    bin_columns(edges[None], values[None], found := np.empty((1, values.size), np.uint8))
    np.testing.assert_array_equal(found[0], bins_by(edges, values))
    assert np.unique(found[0, : column.size]).size >= min(n_values, 200)


def test_a_rows_statistics_come_from_earlier_training_rows_alone():
    random, n, n_training = np.random.default_rng(0), 300, 220
    numbers, order = random.integers(25, size=n).astype(np.int32), random.permutation(n)
    entries = keys.Entries(np.arange(n + 1), numbers, np.ones(n, np.float32))
    targets = np.column_stack([random.normal(size=(n, 2)), random.uniform(1, 2, n)])
    keys.encode_in_order(
        entries, order, n_training, targets, np.zeros((25, 3)), out := np.empty((2, n))
    )
    for place, row in enumerate(order):
        earlier = order[: min(place, n_training)]
        *sums, weight = targets[earlier[numbers[earlier] == numbers[row]]].sum(axis=0)
        np.testing.assert_allclose(out[:, place], np.array(sums) / (weight + keys.PRIOR_ROWS))


def rows_with_keys(n, n_classes, seed):
    """A number with gaps, two categories whose pair matters, and a text of up to 14 words."""
    random = np.random.default_rng(seed)
    x, (a, b) = random.normal(size=n), random.integers(20 + seed, size=(2, n))
    counts = random.integers(15, size=n)
    words = random.integers(1, 60, counts.sum()).astype(np.uint64)
    is_first = np.isin(np.arange(words.size), counts.cumsum() - counts)
    said = np.bincount(np.arange(n).repeat(counts), (words < 9) & ~is_first, n)
    labels = x + 2 * ((a * b * 7 + a) % 3 == 0) + a % 2 + said + 0.2 * random.normal(size=n)
    if n_classes:
        labels = (labels.argsort().argsort() * n_classes // n).astype(np.int32)
    x[::11] = np.nan
    tokens = {3: Tokens.of(counts.astype(np.uint32), words)}
    return EncodedBatch(np.array([x, a, b]), labels, np.ones(n), tokens)


def predicted_slowly(fit, rows):
    encoding, n = fit.encoding, rows.labels.size
    inputs = Inputs.of(rows.values, rows.tokens, encoding.attributes)
    columns, slopes = list(rows.values[encoding.plain["feature"]]), []
    for x, own in zip(columns, encoding.plain[: fit.slopes.shape[1] - 1], strict=False):
        slopes.append(
            np.nan_to_num((x.clip(own["low"], own["high"]) - own["centre"]) * own["factor"])
        )
    amounts = np.zeros((n, encoding.keys.size))
    number_of = {key: at for at, key in enumerate(encoding.keys.tolist())}
    for source in encoding.sources:
        known, entries = keys.vocabulary(np.array([source], SOURCE), inputs)
        own = np.zeros_like(amounts)
        for row in range(n):
            found = known[entries.numbers[entries.starts[row] : entries.starts[row + 1]]].tolist()
            for key in filter(number_of.__contains__, found):
                own[row, number_of[key]] += min(1, 3 / len(found) ** 0.5)
        amounts += own
        columns += list((own @ encoding.statistics).T) if source["column"] != NONE else []
    bins = np.array(list(map(bins_by, encoding.edges, columns))).T
    scores = np.zeros((n, 1)) + fit.prior + fit.shifts
    for at, (_, weight, _, linear) in enumerate(fit.boosters.tolist()):
        forest = fit.forest._replace(trees=fit.forest.trees[fit.trees_of(at)])
        scores += weight * batch_scores(forest, bins)
        if linear != NONE:
            scores += weight * np.column_stack([*slopes, np.ones(n)]) @ fit.slopes[linear]
            scores += weight * amounts[:, : fit.effects.shape[1]] @ fit.effects[linear]
    if not fit.n_classes:
        header = fit.header[0]
        return (header["centre"] + header["scale"] * scores).clip(header["low"], header["high"])
    return softmax(
        np.hstack([0 * scores, scores]) if fit.n_classes == 2 else scores[:, : fit.n_classes]
    )


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_fit_answers_with_its_trees_slopes_and_keys_in_a_batch_and_row_by_row(n_classes):
    roles, budget = (
        Roles([0], [], [1, 2], {1: 1, 2: 2}, False),
        Budget(0, 0.5, 3, 2**25, *[None] * 3),
    )
    fit = completed(fitting(rows_with_keys(4000, n_classes, 0), n_classes, roles, budget, in_turn))
    with_statistics = fit.encoding.sources[fit.encoding.sources["column"] != NONE]
    assert with_statistics["has_words"].any()
    assert (with_statistics["other_feature"] != NONE).any()
    rows = rows_with_keys(300, n_classes, 1)  # Some of its categories are new.
    found = (frozen := FrozenFit([fit])).predict(rows.values, rows.tokens)
    np.testing.assert_allclose(found, predicted_slowly(fit, rows), atol=3e-4)
    for row in range(20):
        one = rows.take(np.array([row]))
        np.testing.assert_array_equal(frozen.predict(one.values, one.tokens)[0], found[row])


def test_the_blend_has_the_least_loss_that_weights_without_a_minus_can_give():
    random, n = np.random.default_rng(0), 8000
    parts = random.normal(size=(3, n, 1)).astype(np.float32)
    targets = 1.0 * (
        0.8 * parts[0] + 0.3 * parts[1] - 0.5 * parts[2] + random.logistic(size=(n, 1)) > 0
    )

    def loss(weights):
        return np.logaddexp(0, (1 - 2 * targets) * np.tensordot(weights, parts, 1)).sum()

    best = scipy.optimize.minimize(loss, np.ones(3) / 3, bounds=[(0, None)] * 3).x
    found = blend(parts, np.zeros(1, np.float32), targets, np.ones(n), LOGISTIC)
    np.testing.assert_allclose(found, best, atol=0.01)
    assert found[2] == 0


def test_the_running_fits_weight_has_the_least_squared_error_on_earlier_rows():
    random, n = np.random.default_rng(0), 3000
    own, fitted = random.normal(size=(2, n, 1))
    truths = (0.3 * own + 0.7 * fitted)[:, 0] + 0.1 * random.normal(size=n)
    truths[::10] = np.nan
    mixing.weigh(
        own,
        fitted,
        truths,
        np.ones(n, np.uint16),
        1.0,
        mixing.no_evidence(),
        weights := np.empty(n),
    )
    known = np.flatnonzero(~np.isnan(truths[:-1]))
    decay, steps = (1 - 1 / 30_000) ** np.arange(known.size)[::-1], (fitted - own)[known, 0]
    least = decay @ (steps * (truths - own[:, 0])[known]) / (decay @ steps**2)
    assert weights[-1] == pytest.approx((decay.sum() * least + 30) / (decay.sum() + 100))
    mixing.mix(mixed := own.copy(), fitted, weights)
    np.testing.assert_allclose(mixed, own + weights[:, None] * (fitted - own))
