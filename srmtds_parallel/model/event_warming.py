"""Loading the kernels of the history and of the label join ahead of their use."""

import functools

import numpy as np

from ..encoders.history_screen import Screen
from ..settings import Settings
from ..streams.columns.targets import Labels
from ..streams.rows import HASHED, TimeColumn
from .history.events import Events
from .history.history import History
from .history.questions import Questions
from .history.recipe import (
    ENTITY,
    FORMULA,
    N_WINDOWS,
    NO_COLUMN,
    SUBJECT,
    Formulas,
    Recipe,
    Tracked,
)
from .history.series.history import SeriesHistory
from .history.series.recipe import SeriesRecipe
from .labels.clock import EventClock
from .labels.join import LabelJoin
from .vote_choice import SETTLED_VOTE, VoteChoice


@functools.cache
def warm_up_history(n_events: int = 8) -> None:
    """Many events bring the kernels with which helper threads share them."""
    time, columns = TimeColumn("t"), (Tracked("e", HASHED),)
    subjects, features = np.array([(ENTITY, 0, NO_COLUMN, 0)], SUBJECT), np.zeros(0, FORMULA)
    formulas = Formulas(1, 1, 0, np.ones(N_WINDOWS, np.int64), subjects, features)
    history = History(Recipe(time, columns, formulas), 0, None)
    events = Events(np.arange(n_events), np.arange(float(n_events))[:, None] % 8)
    found = history.observe(events)
    Questions(history.exported()).features(events)
    Screen.new().observe(found, events.times, 0, 0)


@functools.cache
def warm_up_series() -> None:
    recipe = SeriesRecipe(TimeColumn("t"), (Tracked("e", HASHED),), 1)
    events = Events(np.arange(8) * 10**6, np.zeros((8, 1)))
    history = SeriesHistory(recipe, 0, "1s")
    found = history.learn(events, Labels(np.zeros(8)))
    history.are_repeats(events, np.zeros(8))
    Screen.new().observe(found, events.times, 0, 0)


def warm_up_labels(settings: Settings) -> None:
    """The kernels of the label join."""
    join = LabelJoin(settings, may_use_disk=False)
    join.take_at_once(join.event_steps(1, EventClock.new().advance(np.zeros(1, np.int64))), 1)
    join.warm_up()
    VoteChoice.of(SETTLED_VOTE).weigh(np.zeros(1))
