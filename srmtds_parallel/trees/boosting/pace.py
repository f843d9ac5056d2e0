"""When a chain plays its next round, and how fast its trees fade."""

import math
from typing import Any

from ..._compile import inline, step
from .booster import Chain

_USUAL_IMPORTANCE_RATE, _NEGLIGIBLE_IMPORTANCE, _MOST_SPEED_UP = 0.05, 0.002, 16.0
_CHANCE_RISE = 1.5  # In standard errors of a count of hard rows. So much is not acted on.
_REGROWN_TREE_SIZE = 8.0
_MOST_YOUTH, _MOST_FADE = 4.0, 0.5
_LEAST_BURST, _BURST_SHARE = 5.0, 0.08
_SPARE_EARLY_ROUNDS, _EARLY_PER_USUAL_ROUND = 100, 2


@inline
def _youth(state: Any, plan: Any) -> float:
    """How much faster trees are replaced. With few rows for each attribute they fit chance."""
    return float(min(1 + plan.young_rows / state.n_rows, _MOST_YOUTH))


@inline
def fade_of(state: Any, plan: Any) -> float:
    return float(min(plan.fade * _youth(state, plan), _MOST_FADE))


@inline
def _regrow(state: Any, factor: float) -> None:
    """The stream has changed, so trees that were cut down while it was easy grow back."""
    state.tree_size = max(state.tree_size, min(state.tree_size * factor, _REGROWN_TREE_SIZE))


@inline
def is_burst(state: Any, of_class: Any, n_ahead: int) -> bool:
    """Whether a class cannot wait for the next round, `n_ahead` rows after the stored ones.

    It has then had a large part of all its rows since the last round, and a far larger part than
    the stream has. A new class would otherwise go unlearned for thousands of rows.
    """
    n_rows = state.n_rows + n_ahead
    share = max(_BURST_SHARE, 4 * (n_rows - state.last_round) / n_rows)
    return bool(of_class.n_new >= _LEAST_BURST + share * of_class.n_before)


@step
def has_burst(chain: Chain) -> bool:
    is_found = False
    for label in range(chain.classes.size):
        is_found |= is_burst(chain.state[0], chain.classes[label], 0)
    return is_found


@inline
def _catch_up(state: Any, mean_importance: float) -> float:
    """How many times sooner the next round is due, because the rows are harder than usual."""
    rise = (mean_importance + _NEGLIGIBLE_IMPORTANCE) / state.usual_importance
    state.usual_importance *= rise**_USUAL_IMPORTANCE_RATE
    rise /= 1 + _CHANCE_RISE / math.sqrt(state.n_rows * state.usual_importance)
    speed_up = min(max(rise * rise * rise, 1.0), _MOST_SPEED_UP)
    _regrow(state, speed_up * speed_up)
    return float(speed_up)


@inline
def may_play_early(state: Any) -> bool:
    """Without a budget, a table sorted into many classes would take ten times as long."""
    n_usual = state.n_rounds - state.n_early_rounds
    return bool(state.n_early_rounds < _SPARE_EARLY_ROUNDS + _EARLY_PER_USUAL_ROUND * n_usual)


@inline
def play_early(state: Any, n_ahead: int) -> None:
    """Bring the next round forward, to follow the next `n_ahead` labelled rows."""
    state.next_round = state.n_rows + n_ahead
    state.n_early_rounds += 1
    _regrow(state, _MOST_SPEED_UP)


@step
def schedule_round(chain: Chain, plan: Any, mean_importance: float) -> None:
    """The usual gap is a hundredth of the stream, and more than that at first."""
    state = chain.state[0]
    speed_up = _youth(state, plan) * (1.0 if plan.forgetting else _catch_up(state, mean_importance))
    usual = max(0.5 * math.sqrt(state.n_rows), 0.01 * state.n_rows)
    gap = max(1, int(min(plan.gap_scale * usual, plan.max_gap) / speed_up))
    state.last_round, state.next_round = state.n_rows, state.n_rows + gap
    for label in range(chain.classes.size):
        of_class = chain.classes[label]
        of_class.n_new, of_class.n_before = 0, of_class.n_rows
