"""A regression booster's main loop: predict and sample rows, and fit a tree when one is due."""

from typing import Any

from ..._compile import inline, kernel, step
from ...support import Array
from ..boosting import bins, iterations, pace
from ..boosting.booster import TILE, Booster, Workspace
from ..boosting.candidates import reconsider_attributes
from ..boosting.forest import make_way
from ..boosting.frozen import score_tile
from ..boosting.sampling import thin_weighed
from ..core import ONE_ROW, uniform
from ..simd.float32x4 import WIDTH, load, store
from . import changes, linear, residuals
from .frozen import put_lags, put_values, scaled_prediction, unscaled
from .scaling import LARGEST_TARGET, LEAST_SCALE, TARGET, change_scale, follow_targets, scaled
from .scratch import NewRows, Scratch

_ITERATIONS_PER_LINEAR_MODEL = 8
_FEW_ROWS = 64  # Up to so many, every iteration fits the linear model.
_RISE = 1.1  # Of the sampled rows' RMSE. A new slope or a new attribute may explain it.
_GAP_AFTER_CHANGE = 0.1  # At most, as a part of the rows since.


@step
def _iterate(
    booster: Booster, config: Any, nominal: Array, work: Workspace, scratch: Scratch, size: int
) -> None:
    state, target = booster.state[0], booster.target[0]
    iterations.age_rows(booster, config, nominal)
    is_turn = state.n_iterations % _ITERATIONS_PER_LINEAR_MODEL == 0
    is_linear_due = is_turn or state.n_rows < _FEW_ROWS
    if is_linear_due:
        follow_targets(booster)
    error, n_drawn = 1.0, 0
    # A loop, so that its steps are compiled once. The linear model has a subsample of its own.
    for is_for_tree in range(2):
        weights, mean, error = residuals.weigh_rows(booster, config, work)
        has_risen = not config.row_decay and error > _RISE * state.usual_difficulty
        n_drawn = residuals.draw_subsample(booster, config, work, weights, mean)
        if is_for_tree or not (is_linear_due or has_risen):
            break
        if has_risen:
            reconsider_attributes(booster)
        if n_drawn:
            linear.refit(booster, config, nominal, work, scratch.table, n_drawn, error)
    residuals.fill_sketches(work, n_drawn, error)
    iterations.grow_next_tree(booster, config, nominal, work, n_drawn, size)
    residuals.fit_leaves(booster, config, work)
    if config.n_validation:
        residuals.resize_trees(booster, config, work)
    iterations.add_next_tree(booster, config)
    if config.n_validation:
        residuals.tune(booster, work)
    state.n_iterations += 1
    pace.schedule_next(booster, config, min(error, 1.0))
    if target.n_changes:
        since = state.n_rows - target.last_change
        latest = state.n_rows + 4 + int(since * _GAP_AFTER_CHANGE)
        state.next_iteration = min(state.next_iteration, latest)


@inline
def _has_target(targets: Array, row: int) -> bool:
    return bool(targets[row] == targets[row])


@inline
def _note(target: Any, value: float) -> None:
    target.before_previous, target.previous = target.previous, value
    target.low, target.high = min(target.low, value), max(target.high, value)


@step
def _prepare_for(booster: Booster, value: float, weight: int) -> None:
    """Rescale the booster before it learns a target that its scale does not fit."""
    target = booster.target[0]
    is_unweighed = not weight + booster.state[0].n_sampled
    if not target.scale or (target.scale == LEAST_SCALE and is_unweighed):
        target.centre = target.low = target.high = target.lag_origin = value
        target.previous = target.before_previous = value
        target.scale = target.lag_unit = LEAST_SCALE
        return
    is_first_step = target.scale == LEAST_SCALE
    distance = abs(value - target.centre)
    change_scale(booster, 0.0, distance if is_first_step else distance / (LARGEST_TARGET / 10))
    target.lag_unit = max(distance, LEAST_SCALE) if is_first_step else target.lag_unit


@inline
def _fits_scale(target: Any, value: float) -> bool:
    return bool(target.scale and abs(value - target.centre) <= LARGEST_TARGET * target.scale)


@step
def _score_tile(
    booster: Booster,
    config: Any,
    nominal: Array,
    rows: NewRows,
    start: int,
    n: int,
    work: Workspace,
    scratch: Scratch,
) -> None:
    """Fill the values, bins and scores of `n` rows."""
    target, values = booster.target[0], scratch.values
    previous, before = target.previous, target.before_previous
    for i in range(n):
        scratch.previous[i] = put_lags(target, config.has_lags != 0, previous, before, values, i)
        if _has_target(rows.targets, start + i):
            previous, before = rows.targets[start + i], previous
    put_values(rows.values, start, n, values)
    score_tile(booster, booster.state[0].n_trees, nominal, values, 0, n, work.new)


@step
def _predict_tile(
    booster: Booster,
    config: Any,
    rows: NewRows,
    start: int,
    n: int,
    work: Workspace,
    scratch: Scratch,
    outputs: Array,
    n_predicted: int,
) -> tuple[int, bool]:
    """Predict rows until one shows a change. Returns how many, and whether one did.

    The tile's `labels` are left negative for the rows that are not to be stored.
    """
    state, target = booster.state[0], booster.target[0]
    for i in range(n):
        score = scaled_prediction(work.new, i, scratch.previous[i], state.tree_scale)
        if outputs.size and start + i >= n_predicted:
            outputs[start + i] = unscaled(target, score)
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
            if config.row_decay and changes.watch(booster, score, scaled(target, value)):
                return i + 1, True
    return n, False


@step
def _sample_tile(
    booster: Booster,
    config: Any,
    nominal: Array,
    weights: Array,
    n: int,
    work: Workspace,
    scratch: Scratch,
) -> None:
    state, rows = booster.state[0], booster.sample.rows
    coefficients, bases = booster.sample.tree_scores, booster.sample.linear_scores
    bins.count_rows(booster, config, nominal, scratch.values, scratch.labels, 0, n, work.new.bins)
    for i in range(n):
        if scratch.labels[i] >= 0:
            row, at = rows[state.n_sampled], WIDTH * state.n_sampled
            row.label, row.weight, row.sampling_key = 0, weights[i] / ONE_ROW, uniform(state)
            store(coefficients, at, load(work.new.trees, WIDTH * i))
            store(bases, at, load(work.new.linear, WIDTH * i))
            state.n_sampled += 1


@inline
def _next_tile(booster: Booster, targets: Array, row: int) -> int:
    """How many rows from `row` on fit before an iteration or a full sample."""
    state, n = booster.state[0], 0
    room = min(state.next_iteration - state.n_rows, booster.sample.rows.size - state.n_sampled)
    is_full = room == 0
    while n < TILE and row + n < targets.size:
        if not room and (not is_full or _has_target(targets, row + n)):
            break
        n, room = n + 1, room - _has_target(targets, row + n)
    return n


@kernel
def learn(
    booster: Booster,
    configs: Array,
    nominal: Array,
    rows: NewRows,
    work: Workspace,
    scratch: Scratch,
    outputs: Array,
    row: int,
) -> int:
    """Predict from `row` on, and learn the rows that have a label. `outputs` is float64 (rows,).

    Returns where it stopped. That is early after a change of concept, and if the arrays must grow
    for a row or a tree.
    """
    state, config, n_predicted = booster.state[0], configs[0], row
    while True:
        if state.n_rows == state.next_iteration and booster.target[0].alarm > changes.SUSPICION:
            state.next_iteration += 1
        if state.n_rows == state.next_iteration:
            size = iterations.most_leaves(state, config)
            if not make_way(booster, config.max_trees, size):
                return row
            _iterate(booster, config, nominal, work, scratch, size)
        if state.n_sampled >= config.max_rows:
            thin_weighed(booster, config, work, residuals.weigh_rows(booster, config, work)[1])
        n = _next_tile(booster, rows.targets, row)
        if n == 0:
            return row
        _score_tile(booster, config, nominal, rows, row, n, work, scratch)
        n_done, has_changed = _predict_tile(
            booster, config, rows, row, n, work, scratch, outputs, n_predicted
        )
        _sample_tile(booster, config, nominal, rows.weights[row:], n_done, work, scratch)
        row += n_done
        if has_changed:
            n_changes = booster.target[0].n_changes
            changes.adapt(booster)
            if booster.target[0].n_changes > n_changes:
                return row
        elif n_done < n:
            _prepare_for(booster, rows.targets[row], rows.weights[row])
            n_predicted = row + 1  # It is scored again, but that has been changed by its label.
