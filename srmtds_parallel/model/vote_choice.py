"""Which of a model's two votes answers, where no setting says.

The settled vote is what a hold-out test measures. The live one suits only a stream whose rows are
predicted and then get their labels. So a model answers with the live vote if it has learned in that
way from its first row on, or once such rows have shown the live vote to be better.

The saved model of a backtest with late labels is used in both ways. It gives the settled vote, as
`predict` does, until a label comes. Then it gives the live one, which the backtest measured.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._compile import Call, kernel
from ..support import Array, record, require, within

UNTRAINED, SETTLED_VOTE, LIVE_VOTE, LIVE_AFTER_A_LABEL = range(4)

_MEMORY_ROWS, _LEAST_ROWS, _STANDARD_ERRORS = 1000.0, 30, 3.0

_STATE = record(vote="i8", n_rows="i8", gain="f8", squares="f8")  # The sums decay.


class VoteChoice(NamedTuple):
    state: Array  # _STATE (1,)

    @staticmethod
    def of(vote: int) -> "VoteChoice":
        return VoteChoice(np.array([(vote, 0, 0, 0)], _STATE))

    @property
    def is_settled(self) -> bool:
        return bool(self.state["vote"][0] in (SETTLED_VOTE, LIVE_AFTER_A_LABEL))

    @property
    def awaits_a_label(self) -> bool:
        return bool(self.state["vote"][0] == LIVE_AFTER_A_LABEL)

    def for_a_file(self) -> "VoteChoice | None":
        """A file stands frozen at first. That of a live model is live again once labels come."""
        return VoteChoice.of(LIVE_AFTER_A_LABEL) if self.awaits_a_label or self.is_live else None

    @property
    def is_live(self) -> bool:
        return bool(self.state["vote"][0] == LIVE_VOTE)

    def note_label(self) -> None:
        """A label has come apart from its row, though that may be learned much later."""
        if self.awaits_a_label:
            self.state["vote"] = LIVE_VOTE

    def note_rows(self, were_asked: bool) -> None:
        if were_asked:
            self.note_label()
        if self.state["vote"][0] == UNTRAINED:
            self.state["vote"] = LIVE_VOTE if were_asked else SETTLED_VOTE

    def weigh(self, gains: Array) -> int:
        """Take in the live vote's gains, until it is chosen. Returns how many that took."""
        return _weigh(self.state, gains)

    def weighing(self, gains: Array) -> Call:
        return partial(_weigh, self.state, gains)

    def validate(self) -> None:
        is_sound = self.state.size == 1 and within(
            self.state["vote"], UNTRAINED, LIVE_AFTER_A_LABEL
        )
        require(is_sound and within(self.state["squares"], 0, 1e18), "the choice of the vote")


@kernel
def _weigh(states: Array, gains: Array) -> int:
    state, kept = states[0], 1 - 1 / _MEMORY_ROWS
    for row in range(gains.size):
        state.n_rows += 1
        state.gain = kept * state.gain + gains[row]
        state.squares = kept * kept * state.squares + gains[row] ** 2
        if state.n_rows >= _LEAST_ROWS and state.gain > _STANDARD_ERRORS * np.sqrt(state.squares):
            state.vote = LIVE_VOTE
            return row + 1
    return int(gains.size)
