"""A chain's main loop: answer and store the rows up to the next round, and then fit a tree."""

from typing import Any

import numpy as np

from ..._compile import inline, kernel, step
from ...support import Array
from ..core.layout import ONE_ROW
from ..core.random import uniform
from ..simd.denormals import flushed
from ..simd.float32x4 import WIDTH, larger, load, one_at, smaller, splat, store
from . import bins, iterations, linear, pace
from .booster import TILE, Chain, Workspace
from .candidates import reconsider_attributes
from .forest import make_way
from .frozen import score_tile
from .grower import L2_PENALTY
from .sampling import draw_rows, hessian_share, thin, weigh_rows
from .scores import calibrated, tune, update_prior

LARGEST_NEWTON_STEP = 4.0
_ROUNDS_PER_LINEAR_STEP, _ROUNDS_PER_LINEAR_MODEL = 4, 16


@step
def _fit_leaves(chain: Chain, plan: Any, work: Workspace, tree: Any, row_weight: float) -> None:
    """Give each leaf a Newton step on all stored training rows, and add it to their scores."""
    rows, scores, values = chain.store.rows, chain.store.tree_scores, chain.forest.values
    n, lanes, first = chain.state[0].n_stored, values.shape[1], int(np.int64(tree.first))
    gradients, hessians, leaf_of = work.sums[0], work.sums[1], work.leaf_of
    for at in range(0, tree.n_leaves * lanes, WIDTH):
        store(gradients, at, splat(0.0))
        store(hessians, at, splat(L2_PENALTY * row_weight))
    for lane in range(0, lanes, WIDTH):
        for row in range(n):
            weight = splat(np.float32(0) if work.is_validation[row] else rows[row].weight)
            p, at = load(work.probabilities, row * lanes + lane), leaf_of[row] * lanes + lane
            store(
                gradients, at, load(gradients, at) + weight * (one_at(rows[row].label - lane) - p)
            )
            store(hessians, at, load(hessians, at) + weight * p * (splat(1.0) - p))
    rate = splat(
        iterations.learning_rate(chain.state[0].tree_size, plan) * hessian_share(chain.classes.size)
    )
    limit = LARGEST_NEWTON_STEP
    for at in range(0, tree.n_leaves * lanes, WIDTH):
        newton = flushed(load(gradients, at) / load(hessians, at), 1.0)
        store(
            values, first * lanes + at, rate * larger(smaller(newton, splat(limit)), splat(-limit))
        )
    kept = splat(1 - pace.fade_of(chain.state[0], plan))
    for lane in range(0, lanes, WIDTH):
        for row in range(n):
            at, value = row * lanes + lane, load(values, (first + leaf_of[row]) * lanes + lane)
            store(scores, at, flushed(kept * load(scores, at) + value, 1.0))


@step
def _play_round(chain: Chain, plan: Any, nominal: Array, work: Workspace, size: int) -> None:
    state = chain.state[0]
    iterations.age_rows(chain, plan, nominal)
    if pace.has_burst(chain):
        bins.split_far_ends(chain, nominal)
        reconsider_attributes(chain)
    update_prior(chain, plan, work.held_shares)
    if plan.linear_rate and state.n_rounds % _ROUNDS_PER_LINEAR_MODEL == 0:
        linear.bring_into_force(chain, nominal, work)
    weights, mean_importance, row_weight = weigh_rows(chain, work)
    n_drawn = draw_rows(chain, plan, work, weights, mean_importance)
    if plan.linear_rate and n_drawn and state.n_rounds % _ROUNDS_PER_LINEAR_STEP == 0:
        linear.take_step(chain, plan, work, n_drawn)
    iterations.grow_next_tree(chain, nominal, work, n_drawn, size)
    _fit_leaves(chain, plan, work, chain.forest.trees[state.n_trees], row_weight)
    iterations.add_next_tree(chain, plan)
    if plan.n_held:
        tune(chain, plan, work)
    state.n_rounds += 1
    pace.schedule_round(chain, plan, mean_importance)


@step
def _answer(
    chain: Chain, nominal: Array, values: Array, start: int, n: int, work: Workspace, answers: Array
) -> None:
    """Bin and score `n` rows in the workspace, and answer them unless `answers` is empty."""
    state, new, shares, prior = chain.state[0], work.new, work.lanes[0], work.lanes[1]
    for lane in range(prior.size):
        shift = chain.classes[lane].shift if lane < chain.classes.size else 0.0
        prior[lane] = chain.log_prior[lane] + shift
    score_tile(chain, state.n_trees, nominal, values, start, n, new)
    for i in range(n if answers.size else 0):
        calibrated(state, prior, new.trees, new.linear, i, shares)
        for label in range(answers.shape[1]):
            answers[np.uint64(start + i), label] = shares[label]


@inline
def _within_class(of_class: Any, weight: float) -> float:
    """A new row's weight over its class's mean.

    A few heavy rows are easily overfitted. So the classes are fitted at their own frequencies, and
    what one weighs more than another is a shift of its score.
    """
    of_class.given_weight += weight
    return float(weight * (of_class.n_rows + 1) / max(of_class.given_weight, 1e-30))


@inline
def _store_row(chain: Chain, plan: Any, work: Workspace, i: int, label: int, given: float) -> None:
    state, lanes = chain.state[0], chain.log_prior.size
    weight = given if plan.forgetting else _within_class(chain.classes[label], given)
    row = chain.store.rows[state.n_stored]
    row.label, row.weight, row.lottery = label, weight, uniform(state)
    for lane in range(0, lanes, WIDTH):
        at = state.n_stored * lanes + lane
        store(chain.store.tree_scores, at, load(work.new.trees, i * lanes + lane))
        store(chain.store.linear_scores, at, load(work.new.linear, i * lanes + lane))
    chain.classes[label].n_rows += 1
    chain.classes[label].weight += weight
    state.n_stored += 1
    state.n_rows += 1


@inline
def _next_tile(chain: Chain, plan: Any, labels: Array, row: int) -> tuple[int, int]:
    """How many rows from `row` on fit before a round or a full store, and how many have labels."""
    state, n, n_labelled = chain.state[0], 0, 0
    room = min(state.next_round - state.n_rows, chain.store.rows.size - state.n_stored)
    while n < TILE and row + n < labels.size:
        label = labels[row + n]
        if n_labelled == room and (room or label >= 0):
            break
        n, n_labelled = n + 1, n_labelled + (label >= 0)
        if label < 0 or plan.forgetting:
            continue
        chain.classes[label].n_new += 1
        if pace.is_burst(state, chain.classes[label], n_labelled) and pace.may_play_early(state):
            pace.play_early(state, n_labelled)
            break
    return n, n_labelled


@kernel
def learn(
    chain: Chain,
    plans: Array,
    nominal: Array,
    values: Array,
    labels: Array,
    weights: Array,
    work: Workspace,
    answers: Array,
    row: int,
) -> int:
    """Answer from `row` on, and learn the rows that have a label.

    Returns where it stopped. That is early if the arrays must grow for a row or a tree.
    """
    state, plan = chain.state[0], plans[0]
    while True:
        if state.n_rows == state.next_round:
            size = iterations.most_leaves(state, plan)
            if not make_way(chain, plan.max_trees, size):
                return row
            _play_round(chain, plan, nominal, work, size)
        if state.n_stored >= plan.max_rows:
            thin(chain, plan, work)
        n, n_labelled = _next_tile(chain, plan, labels, row)
        if n == 0:
            return row
        _answer(chain, nominal, values, row, n, work, answers)
        if n_labelled:
            bins.count_rows(chain, nominal, values, labels, row, n, work.new.bins)
        for i in range(n):
            if labels[row + i] >= 0:
                _store_row(chain, plan, work, i, labels[row + i], weights[row + i] / ONE_ROW)
        row += n
