"""Loading kernels ahead of their use, so that no measured time includes that."""

import contextlib
import functools
import json

import numpy as np

from .._compile import cache
from ..combiners.base import LIVE, SETTLED
from ..encoders.history_screen import Screen
from ..encoders.identifier_watch import Watch
from ..encoders.outliers import OutlierFilter
from ..refit import warming as refit_warming
from ..settings import Settings
from ..streams.columns.targets import Labels, target_of
from ..streams.rows import HASHED, EncodedBatch, TimeColumn
from ..trees.binning.binner import Binner
from ..trees.core import BinnedBatch, Layout
from . import compilers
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
from .members import encode_blank_rows, warm_up
from .vote_choice import SETTLED_VOTE, VoteChoice


@functools.cache
def warm_up_coordinator(reference: str) -> None:
    """The kernels that run once for all members of the learner with this `reference`."""
    binner, values, labels = Binner(), np.zeros((1, 1)), np.zeros(1, np.int32)
    binner.add_attributes([False])
    binner.advance(values, labels, slice(0, 1))
    encode_blank_rows(reference)
    settings = Settings.for_reference(reference)
    learner = settings.description.learner(settings, binner.layout)
    combiner = learner.new_combiner()
    outputs = np.ones((settings.trees, 1, learner.n_outputs), learner.output_dtype)
    for options in (LIVE, SETTLED):
        combiner.combining(outputs, options).run()
    combiner.update(outputs, BinnedBatch.unlabelled(values, learner.label_dtype), [LIVE], None)
    if settings.description.reads_events:
        Watch.empty().with_columns([True]).observe(values, labels, slice(0, 1), 0)
    if settings.description.refits:
        refit_warming.warm_up(target_of(settings).is_numeric)
    if target_of(settings).is_numeric:
        outliers, rows = OutlierFilter.empty(1), BinnedBatch.unlabelled(values, np.float64)
        outliers.apply(np.zeros(1), rows.weights)
        outliers.taking_back(own := EncodedBatch(*rows[:3]), own, values)()


def is_compiled(settings: Settings) -> bool:
    return settings.description.learner(settings, Layout.empty()).is_compiled()


def notice_of_compiling(settings: Settings) -> str:
    what = f"compiling the {settings.learner} kernels"
    what += "" if settings.task == Settings.task else f" for {settings.task}"
    if cache.is_writable():
        return f"{what}; later runs reuse them"
    return f"{what}, as every run will until it can keep them: {unwritable_cache()}"


def unwritable_cache() -> str:
    return f"cannot write to {cache.cache_folder()}. Set XDG_CACHE_HOME to a writable folder"


def help_with_members(request: str) -> None:
    warm_up(*json.loads(request)[1])


def warm_up_model(settings: Settings, learns: bool = True) -> None:
    """Compile the kernels for members in this process."""
    request = [settings.reference, learns]
    with contextlib.ExitStack() as stack:
        if not is_compiled(settings):
            stack.enter_context(compilers.on_spare_cpus(f"{__name__}:help_with_members", request))
        warm_up_coordinator(settings.reference)
        warm_up(settings.reference, learns)


@functools.cache
def warm_up_history() -> None:
    time, columns = TimeColumn("t"), (Tracked("e", HASHED),)
    subjects, features = np.array([(ENTITY, 0, NO_COLUMN, 0)], SUBJECT), np.zeros(0, FORMULA)
    formulas = Formulas(1, 1, 0, np.ones(N_WINDOWS, np.int64), subjects, features)
    history = History(Recipe(time, columns, formulas), 0, None)
    events = Events(np.arange(8), np.arange(8.0)[:, None])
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
