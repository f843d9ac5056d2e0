"""A booster's main loop: predict and sample the rows up to the next iteration, then fit a tree."""

from typing import Any

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ..core import ONE_ROW, uniform
from ..simd.denormals import flushed
from ..simd.float32x4 import WIDTH, larger, load, one_at, smaller, splat, store
from . import bins, iterations, linear, pace
from .booster import TILE, Booster, Workspace
from .candidates import reconsider_attributes
from .forest import make_way
from .frozen import score_tile
from .grower import L2_PENALTY
from .sampling import draw_subsample, hessian_share, thin, weigh_rows
from .scores import calibrated, tune, update_prior

LARGEST_NEWTON_STEP = 4.0
_ITERATIONS_PER_LINEAR_STEP, _ITERATIONS_PER_LINEAR_MODEL = 4, 16


@step
def _fit_leaves(
    booster: Booster, config: Any, work: Workspace, tree: Any, row_weight: float
) -> None:
    """Give each leaf a Newton step on all sampled training rows, and add it to their scores."""
    rows, scores, values = booster.sample.rows, booster.sample.tree_scores, booster.forest.values
    n, lanes, first = booster.state[0].n_sampled, values.shape[1], int(np.int64(tree.first))
    gradients, hessians, leaf_of = work.sums[0], work.sums[1], work.leaf_of
    for at in range(0, tree.n_leaves * lanes, WIDTH):
        store(gradients, at, splat(0.0))
        store(hessians, at, splat(L2_PENALTY * row_weight))
    for lane in range(0, lanes, WIDTH):
        for row in range(n):
            weight = splat(np.float32(0) if work.is_validation[row] else rows[row].weight)
            p, at = load(work.probabilities, row * lanes + lane), leaf_of[row] * lanes + lane
            gradient = one_at(rows[row].label - lane) - p
            store(gradients, at, load(gradients, at) + weight * gradient)
            store(hessians, at, load(hessians, at) + weight * p * (splat(1.0) - p))
    learning_rate = iterations.learning_rate(booster.state[0].tree_size, config)
    rate = splat(learning_rate * hessian_share(booster.classes.size))
    limit = LARGEST_NEWTON_STEP
    for at in range(0, tree.n_leaves * lanes, WIDTH):
        newton = flushed(load(gradients, at) / load(hessians, at), 1.0)
        clipped = larger(smaller(newton, splat(limit)), splat(-limit))
        store(values, first * lanes + at, rate * clipped)
    kept = splat(1 - pace.tree_decay(booster.state[0], config))
    for lane in range(0, lanes, WIDTH):
        for row in range(n):
            at, value = row * lanes + lane, load(values, (first + leaf_of[row]) * lanes + lane)
            store(scores, at, flushed(kept * load(scores, at) + value, 1.0))


@step
def _iterate(booster: Booster, config: Any, nominal: Array, work: Workspace, size: int) -> None:
    state = booster.state[0]
    iterations.age_rows(booster, config, nominal)
    if pace.has_burst(booster):
        bins.split_far_ends(booster, nominal)
        reconsider_attributes(booster)
    update_prior(booster, config, work.validation_shares)
    if config.linear_rate and state.n_iterations % _ITERATIONS_PER_LINEAR_MODEL == 0:
        linear.bring_into_force(booster, nominal, work)
    weights, difficulty, row_weight = weigh_rows(booster, work)
    n_drawn = draw_subsample(booster, config, work, weights, difficulty)
    if config.linear_rate and n_drawn and state.n_iterations % _ITERATIONS_PER_LINEAR_STEP == 0:
        linear.take_step(booster, config, work, n_drawn)
    iterations.grow_next_tree(booster, config, nominal, work, n_drawn, size)
    _fit_leaves(booster, config, work, booster.forest.trees[state.n_trees], row_weight)
    iterations.add_next_tree(booster, config)
    if config.n_validation:
        tune(booster, config, work)
    state.n_iterations += 1
    pace.schedule_next(booster, config, difficulty)


@inline
def _is_scored(state: Any, values: Array, scored: Array) -> bool:
    """Whether a lone row is the last that was scored, as when its label follows its prediction."""
    if scored.size == 0:
        return False
    is_same, scored[-1] = scored[-1] == state.n_rows, state.n_rows
    for a in range(scored.size - 1):
        bits = np.float64(values[a, 0]).view(np.int64)
        is_same, scored[a] = is_same & (scored[a] == bits), bits
    return bool(is_same)


@step
def _predict_tile(
    booster: Booster,
    nominal: Array,
    values: Array,
    start: int,
    n: int,
    work: Workspace,
    outputs: Array,
) -> None:
    """Bin and score `n` rows in the workspace, and predict them unless `outputs` is empty."""
    state, new, shares, prior = booster.state[0], work.new, work.lanes[0], work.lanes[1]
    for lane in range(prior.size):
        shift = booster.classes[lane].shift if lane < booster.classes.size else 0.0
        prior[lane] = booster.log_prior[lane] + shift
    if not _is_scored(state, values, new.scored):
        score_tile(booster, state.n_trees, nominal, values, start, n, new)
    for i in range(n if outputs.size else 0):
        calibrated(state, prior, new.trees, new.linear, i, shares)
        for label in range(outputs.shape[1]):
            outputs[np.uint64(start + i), label] = shares[label]


@inline
def _within_class(of_class: Any, weight: float) -> float:
    """A new row's weight over its class's mean.

    A few heavy rows are easily overfitted. So the classes are fitted at their own frequencies, and
    what one weighs more than another is a shift of its score.
    """
    of_class.raw_weight += weight
    return float(weight * (of_class.n_rows + 1) / max(of_class.raw_weight, 1e-30))


@inline
def _sample_row(
    booster: Booster, config: Any, work: Workspace, i: int, label: int, raw: float
) -> None:
    state, lanes = booster.state[0], booster.log_prior.size
    weight = raw if config.row_decay else _within_class(booster.classes[label], raw)
    row = booster.sample.rows[state.n_sampled]
    row.label, row.weight, row.sampling_key = label, weight, uniform(state)
    for lane in range(0, lanes, WIDTH):
        at = state.n_sampled * lanes + lane
        store(booster.sample.tree_scores, at, load(work.new.trees, i * lanes + lane))
        store(booster.sample.linear_scores, at, load(work.new.linear, i * lanes + lane))
    booster.classes[label].n_rows += 1
    booster.classes[label].weight += weight
    state.n_sampled += 1
    state.n_rows += 1


@inline
def _next_tile(booster: Booster, config: Any, labels: Array, row: int) -> tuple[int, int]:
    """The numbers of rows, and of labels, from `row` up to an iteration or a full sample."""
    state, n, n_labelled = booster.state[0], 0, 0
    room = min(state.next_iteration - state.n_rows, booster.sample.rows.size - state.n_sampled)
    while n < TILE and row + n < labels.size:
        label = labels[row + n]
        if n_labelled == room and (room or label >= 0):
            break
        n, n_labelled = n + 1, n_labelled + (label >= 0)
        if label < 0 or config.row_decay:
            continue
        booster.classes[label].n_new += 1
        is_burst = pace.is_burst(state, booster.classes[label], n_labelled)
        if is_burst and pace.may_iterate_early(state):
            pace.iterate_early(state, n_labelled)
            break
    return n, n_labelled


@kernel
def learn(
    booster: Booster,
    configs: Array,
    nominal: Array,
    values: Array,
    labels: Array,
    weights: Array,
    work: Workspace,
    outputs: Array,
    row: int,
) -> int:
    """Predict from `row` on, and learn the rows that have a label.

    Returns where it stopped. That is early if the arrays must grow for a row or a tree.
    """
    state, config = booster.state[0], configs[0]
    while True:
        if state.n_rows == state.next_iteration:
            size = iterations.most_leaves(state, config)
            if not make_way(booster, config.max_trees, size):
                return row
            _iterate(booster, config, nominal, work, size)
        if state.n_sampled >= config.max_rows:
            thin(booster, config, work)
        n, n_labelled = _next_tile(booster, config, labels, row)
        if n == 0:
            return row
        _predict_tile(booster, nominal, values, row, n, work, outputs)
        if n_labelled:
            bins.count_rows(booster, config, nominal, values, labels, row, n, work.new.bins)
        for i in range(n):
            if labels[row + i] >= 0:
                _sample_row(booster, config, work, i, labels[row + i], weights[row + i] / ONE_ROW)
        row += n
