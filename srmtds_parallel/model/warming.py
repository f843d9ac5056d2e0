"""Loading a learner's kernels ahead of their use, so that no measured time includes that.

A model that `defers` its members may never use them: see `refitting`. So their kernels, which are
two thirds of all, are not compiled until it catches up.
"""

import contextlib
import functools
import json

import numpy as np

from .._compile import Call, cache, run_all
from ..combiners.base import LIVE, SETTLED
from ..encoders.identifier_watch import Watch
from ..encoders.outliers import OutlierFilter
from ..refit import warming as refit_warming
from ..settings import Settings
from ..streams.columns.targets import target_of
from ..streams.rows import EncodedBatch
from ..trees.binning.binner import Binner, blank_layout
from ..trees.core import BinnedBatch, Layout
from . import compilers, members


def warm_up_fits(reference: str) -> None:
    settings = Settings.for_reference(reference)
    if settings.description.refits:
        refit_warming.warm_up(target_of(settings).is_numeric)


@functools.cache
def warm_up_features(reference: str) -> None:
    """The kernels that every row meets, for the learner with this `reference`."""
    binner, values, labels = Binner(), np.zeros((1, 1)), np.zeros(1, np.int32)
    binner.add_attributes([False])
    binner.advance(values, labels, slice(0, 1))
    settings = Settings.for_reference(reference)
    if settings.description.reads_events:
        Watch.empty().with_columns([True]).observe(values, labels, slice(0, 1), 0)
    if target_of(settings).is_numeric:
        outliers, rows = OutlierFilter.empty(1), BinnedBatch.unlabelled(values, np.float64)
        outliers.apply(np.zeros(1), rows.weights)
        outliers.taking_back(own := EncodedBatch(*rows[:3]), own, values)()


@functools.cache
def warm_up_vote(reference: str) -> None:
    """The kernels that run once for all members."""
    members.encode_blank_rows(reference)
    settings = Settings.for_reference(reference)
    learner = settings.description.learner(settings, blank_layout([False], n_classes=1))
    combiner = learner.new_combiner()
    outputs = np.ones((settings.trees, 1, learner.n_outputs), learner.output_dtype)
    for options in (LIVE, SETTLED):
        combiner.combining(outputs, options).run()
    rows = BinnedBatch.unlabelled(np.zeros((1, 1)), learner.label_dtype)
    combiner.update(outputs, rows, [LIVE], None)


def has_members_compiled(settings: Settings) -> bool:
    return settings.description.learner(settings, Layout.empty()).is_compiled()


def is_compiled(settings: Settings, defers: bool = False) -> bool:
    has_fits = not settings.description.refits or refit_warming.is_compiled()
    return has_fits and (defers or has_members_compiled(settings))


def warm_up_worker(reference: str) -> None:
    members.warm_up(reference)
    warm_up_fits(reference)


def are_members_loaded_at_once(settings: Settings) -> bool:
    """By deferring workers. Without a cache, each would else compile them for itself."""
    return has_members_compiled(settings) or not cache.is_writable()


def warm_up_deferring_worker(reference: str) -> None:
    warm_up_fits(reference)
    if are_members_loaded_at_once(Settings.for_reference(reference)):
        members.warm_up(reference)


def notice_of_compiling(settings: Settings) -> str:
    has_some = settings.description.refits and refit_warming.is_compiled()
    what = f"compiling {'more' if has_some else 'the'} {settings.learner} kernels"
    what += "" if settings.task == Settings.task else f" for {settings.task}"
    if cache.is_writable():
        return f"{what}; later runs reuse them"
    return f"{what}, as every run will until it can keep them: {unwritable_cache()}"


def unwritable_cache() -> str:
    return f"cannot write to {cache.cache_folder()}. Set XDG_CACHE_HOME to a writable folder"


def parts_of(reference: str, learns: bool, defers: bool) -> list[Call]:
    """The calls that load a model's kernels. Any that only members use come last."""
    parts = [functools.partial(each, reference) for each in (warm_up_features, warm_up_fits)]
    if not defers:
        parts += [functools.partial(warm_up_vote, reference)]
        parts += [functools.partial(members.warm_up, reference, learns)]
    return list(parts)


def help_with_model(request: str) -> None:
    """The work of a process on a spare CPU."""
    number, what = json.loads(request)
    run_all(compilers.in_own_order(parts_of(*what), number))


def warm_up_model(settings: Settings, learns: bool = True, defers: bool = False) -> None:
    """Load or compile, in this process, the kernels of a model."""
    what = settings.reference, learns, defers
    with contextlib.ExitStack() as stack:
        if not is_compiled(settings, defers):
            stack.enter_context(compilers.on_spare_cpus(f"{__name__}:help_with_model", what))
        run_all(parts_of(*what))
