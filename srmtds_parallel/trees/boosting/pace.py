"""When a booster runs its next iteration, and how fast its trees decay."""

import math
from typing import Any

from ..._compile import inline, step
from .booster import Booster

_USUAL_DIFFICULTY_RATE, _NEGLIGIBLE_DIFFICULTY, _MOST_SPEED_UP = 0.05, 0.002, 16.0
_CHANCE_RISE = 1.5  # In standard errors of a count of hard rows. So much is not acted on.
_REGROWN_TREE_SIZE = 8.0
_MOST_WARM_UP, _MOST_DECAY = 4.0, 0.5
_LEAST_BURST, _BURST_SHARE = 5.0, 0.08
_SPARE_EARLY_ITERATIONS, _EARLY_PER_USUAL_ITERATION = 100, 2


@inline
def _warm_up(state: Any, config: Any) -> float:
    """How much faster trees are replaced. With few rows for each attribute they fit chance."""
    return float(min(1 + config.warm_up_rows / state.n_rows, _MOST_WARM_UP))


@inline
def tree_decay(state: Any, config: Any) -> float:
    return float(min(config.tree_decay * _warm_up(state, config), _MOST_DECAY))


@inline
def _regrow(state: Any, factor: float) -> None:
    """The stream has changed, so trees that were cut down while it was easy grow back."""
    state.tree_size = max(state.tree_size, min(state.tree_size * factor, _REGROWN_TREE_SIZE))


@inline
def is_burst(state: Any, of_class: Any, n_ahead: int) -> bool:
    """Whether a class cannot wait for the next iteration, `n_ahead` rows after the sampled ones.

    It has then had a large part of all its rows since the last iteration, and a far larger part
    than the stream has. A new class would otherwise go unlearned for thousands of rows.
    """
    n_rows = state.n_rows + n_ahead
    share = max(_BURST_SHARE, 4 * (n_rows - state.last_iteration) / n_rows)
    return bool(of_class.n_new >= _LEAST_BURST + share * of_class.n_before)


@step
def has_burst(booster: Booster) -> bool:
    is_found = False
    for label in range(booster.classes.size):
        is_found |= is_burst(booster.state[0], booster.classes[label], 0)
    return is_found


@inline
def _catch_up(state: Any, difficulty: float) -> float:
    """How many times sooner the next iteration is due, because the rows are harder than usual."""
    rise = (difficulty + _NEGLIGIBLE_DIFFICULTY) / state.usual_difficulty
    state.usual_difficulty *= rise**_USUAL_DIFFICULTY_RATE
    rise /= 1 + _CHANCE_RISE / math.sqrt(state.n_rows * state.usual_difficulty)
    speed_up = min(max(rise * rise * rise, 1.0), _MOST_SPEED_UP)
    _regrow(state, speed_up * speed_up)
    return float(speed_up)


@inline
def may_iterate_early(state: Any) -> bool:
    """Whether the budget allows it. A table sorted by many classes would take ten times as long."""
    n_usual = state.n_iterations - state.n_early_iterations
    allowed = _SPARE_EARLY_ITERATIONS + _EARLY_PER_USUAL_ITERATION * n_usual
    return bool(state.n_early_iterations < allowed)


@inline
def iterate_early(state: Any, n_ahead: int) -> None:
    """Bring the next iteration forward, to follow the next `n_ahead` labelled rows."""
    state.next_iteration = state.n_rows + n_ahead
    state.n_early_iterations += 1
    _regrow(state, _MOST_SPEED_UP)


@step
def schedule_next(booster: Booster, config: Any, difficulty: float) -> None:
    """The usual gap is a hundredth of the stream, and more than that at first."""
    state = booster.state[0]
    speed_up = _warm_up(state, config) * (1.0 if config.row_decay else _catch_up(state, difficulty))
    usual = max(0.5 * math.sqrt(state.n_rows), 0.01 * state.n_rows)
    gap = max(1, int(min(config.gap_scale * usual, config.max_gap) / speed_up))
    state.last_iteration, state.next_iteration = state.n_rows, state.n_rows + gap
    for label in range(booster.classes.size):
        of_class = booster.classes[label]
        of_class.n_new, of_class.n_before = 0, of_class.n_rows
