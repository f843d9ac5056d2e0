"""The main loop of a chain for regression: answer and store rows, and fit a tree when it is due."""

from typing import Any

from ..._compile import inline, kernel, step
from ...support import Array
from ..boosting import bins, iterations, pace
from ..boosting.booster import TILE, Chain, Workspace
from ..boosting.candidates import reconsider_attributes
from ..boosting.forest import make_way
from ..boosting.frozen import score_tile
from ..boosting.sampling import thin_by_importance
from ..core.layout import ONE_ROW
from ..core.random import uniform
from ..simd.float32x4 import WIDTH, load, store
from . import changes, linear, residuals
from .frozen import put_lags, put_values, scaled_prediction, unscaled
from .scaling import LARGEST_TARGET, LEAST_SCALE, TARGET, change_scale, follow_targets, scaled
from .scratch import NewRows, Scratch

_ROUNDS_PER_LINEAR_MODEL = 8
_FEW_ROWS = 64  # Up to so many, every round fits the linear model.
_RISE = 1.1  # Of the stored rows' RMSE. A new slope or a new attribute may explain it.
_GAP_AFTER_CHANGE = 0.1  # At most, as a part of the rows since.


@step
def _play_round(
    chain: Chain, plan: Any, nominal: Array, work: Workspace, scratch: Scratch, size: int
) -> None:
    state, target = chain.state[0], chain.target[0]
    iterations.age_rows(chain, plan, nominal)
    is_linear_due = state.n_rounds % _ROUNDS_PER_LINEAR_MODEL == 0 or state.n_rows < _FEW_ROWS
    if is_linear_due:
        follow_targets(chain)
    error, n_drawn = 1.0, 0
    # A loop, so that its steps are compiled once. The linear model has a draw of its own.
    for is_for_tree in range(2):
        weights, mean, error = residuals.weigh_rows(chain, plan, work)
        has_risen = not plan.forgetting and error > _RISE * state.usual_importance
        n_drawn = residuals.draw_rows(chain, plan, work, weights, mean)
        if is_for_tree or not (is_linear_due or has_risen):
            break
        if has_risen:
            reconsider_attributes(chain)
        if n_drawn:
            linear.refit(chain, plan, nominal, work, scratch.table, n_drawn, error)
    residuals.fill_sketches(work, n_drawn, error)
    iterations.grow_next_tree(chain, nominal, work, n_drawn, size)
    residuals.fit_leaves(chain, plan, work)
    if plan.n_held:
        residuals.resize_trees(chain, plan, work)
    iterations.add_next_tree(chain, plan)
    if plan.n_held:
        residuals.tune(chain, work)
    state.n_rounds += 1
    pace.schedule_round(chain, plan, min(error, 1.0))
    if target.n_changes:
        since = state.n_rows - target.last_change
        state.next_round = min(state.next_round, state.n_rows + 4 + int(since * _GAP_AFTER_CHANGE))


@inline
def _has_target(targets: Array, row: int) -> bool:
    return bool(targets[row] == targets[row])


@inline
def _note(target: Any, value: float) -> None:
    target.before_previous, target.previous = target.previous, value
    target.low, target.high = min(target.low, value), max(target.high, value)


@step
def _prepare_for(chain: Chain, value: float, weight: int) -> None:
    """Before a target that the scale does not fit is learned."""
    target = chain.target[0]
    if not target.scale or (target.scale == LEAST_SCALE and not weight + chain.state[0].n_stored):
        target.centre = target.low = target.high = target.lag_origin = value
        target.previous = target.before_previous = value
        target.scale = target.lag_unit = LEAST_SCALE
        return
    is_first_step = target.scale == LEAST_SCALE
    distance = abs(value - target.centre)
    change_scale(chain, 0.0, distance if is_first_step else distance / (LARGEST_TARGET / 10))
    target.lag_unit = max(distance, LEAST_SCALE) if is_first_step else target.lag_unit


@inline
def _fits_scale(target: Any, value: float) -> bool:
    return bool(target.scale and abs(value - target.centre) <= LARGEST_TARGET * target.scale)


@step
def _score_tile(
    chain: Chain,
    plan: Any,
    nominal: Array,
    rows: NewRows,
    start: int,
    n: int,
    work: Workspace,
    scratch: Scratch,
) -> None:
    """Fill the values, bins and scores of `n` rows."""
    target, values = chain.target[0], scratch.values
    previous, before = target.previous, target.before_previous
    for i in range(n):
        scratch.previous[i] = put_lags(target, plan.has_lags != 0, previous, before, values, i)
        if _has_target(rows.targets, start + i):
            previous, before = rows.targets[start + i], previous
    put_values(rows.values, start, n, values)
    score_tile(chain, chain.state[0].n_trees, nominal, values, 0, n, work.new)


@step
def _answer_tile(
    chain: Chain,
    plan: Any,
    rows: NewRows,
    start: int,
    n: int,
    work: Workspace,
    scratch: Scratch,
    answers: Array,
    n_answered: int,
) -> tuple[int, bool]:
    """Answer rows until one shows a change. Returns how many, and whether one did.

    The tile's `labels` are left negative for the rows that are not to be stored.
    """
    state, target = chain.state[0], chain.target[0]
    for i in range(n):
        score = scaled_prediction(work.new, i, scratch.previous[i], state.tree_scale)
        if answers.size and start + i >= n_answered:
            answers[start + i] = unscaled(target, score)
        scratch.labels[i] = -1
        if not _has_target(rows.targets, start + i):
            continue
        value = rows.targets[start + i]
        if not _fits_scale(target, value):
            return i, False
        _note(target, value)
        state.n_rows += 1
        if rows.weights[start + i]:
            scratch.labels[i], work.new.linear[i, TARGET] = 0, scaled(target, value)
            if plan.forgetting and changes.watch(chain, score, scaled(target, value)):
                return i + 1, True
    return n, False


@step
def _store_tile(
    chain: Chain, nominal: Array, weights: Array, n: int, work: Workspace, scratch: Scratch
) -> None:
    state, rows = chain.state[0], chain.store.rows
    coefficients, bases = chain.store.tree_scores, chain.store.linear_scores
    bins.count_rows(chain, nominal, scratch.values, scratch.labels, 0, n, work.new.bins)
    for i in range(n):
        if scratch.labels[i] >= 0:
            row, at = rows[state.n_stored], WIDTH * state.n_stored
            row.label, row.weight, row.lottery = 0, weights[i] / ONE_ROW, uniform(state)
            store(coefficients, at, load(work.new.trees, WIDTH * i))
            store(bases, at, load(work.new.linear, WIDTH * i))
            state.n_stored += 1


@inline
def _next_tile(chain: Chain, targets: Array, row: int) -> int:
    """How many rows from `row` on fit before a round or a full store."""
    state, n = chain.state[0], 0
    room = min(state.next_round - state.n_rows, chain.store.rows.size - state.n_stored)
    is_full = room == 0
    while n < TILE and row + n < targets.size:
        if not room and (not is_full or _has_target(targets, row + n)):
            break
        n, room = n + 1, room - _has_target(targets, row + n)
    return n


@kernel
def learn(
    chain: Chain,
    plans: Array,
    nominal: Array,
    rows: NewRows,
    work: Workspace,
    scratch: Scratch,
    answers: Array,
    row: int,
) -> int:
    """Answer from `row` on, and learn the rows that have a label. `answers` is float64 (rows,).

    Returns where it stopped. That is early after a change of concept, and if the arrays must grow
    for a row or a tree.
    """
    state, plan, n_answered = chain.state[0], plans[0], row
    while True:
        if state.n_rows == state.next_round and chain.target[0].alarm > changes.SUSPICION:
            state.next_round += 1
        if state.n_rows == state.next_round:
            size = iterations.most_leaves(state, plan)
            if not make_way(chain, plan.max_trees, size):
                return row
            _play_round(chain, plan, nominal, work, scratch, size)
        if state.n_stored >= plan.max_rows:
            thin_by_importance(chain, plan, work, residuals.weigh_rows(chain, plan, work)[1])
        n = _next_tile(chain, rows.targets, row)
        if n == 0:
            return row
        _score_tile(chain, plan, nominal, rows, row, n, work, scratch)
        n_done, has_changed = _answer_tile(
            chain, plan, rows, row, n, work, scratch, answers, n_answered
        )
        _store_tile(chain, nominal, rows.weights[row:], n_done, work, scratch)
        row += n_done
        if has_changed:
            n_changes = chain.target[0].n_changes
            changes.adapt(chain)
            if chain.target[0].n_changes > n_changes:
                return row
        elif n_done < n:
            _prepare_for(chain, rows.targets[row], rows.weights[row])
            n_answered = row + 1  # It is scored again, but that has been changed by its label.
