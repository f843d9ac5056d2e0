"""The learners: for each, its kernels and how its trees are kept."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..settings import Settings
from ..trees import bayes, framework, memory, relayout, srmtds
from ..trees.layout import Array, Change, Layout, Rows
from ..trees.storage import MAX_HEIGHT, RANGE, Tree, new_tree
from ..trees.workspace import RULES, Workspace, new_workspace

# How fast an adaptive leaf learns to trust recent shares and nearness, and how fast the vote does.
ADAPTIVE_RATES = {"recent_step": 0.05, "nearness_step": 0.2, "nearness_start": 2.0}
VOTE_RATE = 0.05

Prepare = Callable[[Rows], Any]  # Turns rows into what a learner's kernels take.


class Learner(NamedTuple):
    learn: Callable[[Tree, Layout, Any, Workspace, Array, int], int]
    predict: Callable[[Tree, Layout, Any, Workspace, Array], None] = bayes.predict
    relayout: Callable[[Tree, Layout, Change, int], Tree] = relayout.relayout
    make_room: Callable[[Tree, int], Tree] = memory.make_room
    release: Callable[[Tree, int], Tree] = memory.release
    preparer: Callable[[Layout], Prepare] = lambda _: lambda rows: rows
    vote_rate: float = 0.0  # If the vote learns, trees answer every row that they learn.


def _feature_maker(layout: Layout) -> Prepare:
    from ..trees.features import Scaling, describe, empty_features

    scaling = Scaling.of(layout)

    def prepare(rows: Rows) -> Any:
        features = empty_features(scaling, rows)
        describe(scaling, features)
        return features

    return prepare


@functools.cache
def learner_named(name: str) -> Learner:
    if name == "adaptive":
        from ..trees import adaptive
        from ..trees import adaptive_memory as arrays

        care = (arrays.relayout, arrays.make_room, arrays.release)
        return Learner(adaptive.learn, adaptive.predict, *care, _feature_maker, VOTE_RATE)
    if name == "rdt":
        from ..trees import rdt

        return Learner(rdt.learn, relayout=rdt.relayout)
    if name.startswith("vfdt"):
        from ..trees import hoeffding

        return Learner(hoeffding.learn)
    return Learner(srmtds.learn)


def plant(settings: Settings, number: int, layout: Layout) -> Tree:
    if settings.learner == "adaptive":
        from ..trees import adaptive_memory

        return adaptive_memory.plant(settings.seed, number, layout, settings.drift)
    tree = new_tree(settings.seed, number, layout, settings.has_bayes_leaves)
    return tree._replace(ranges=np.zeros(layout.nominal.size * (settings.learner == "rdt"), RANGE))


def height_of(settings: Settings, layout: Layout) -> int | None:
    """The height of the random framework, for a learner that has one."""
    if settings.learner == "rdt":  # Section 2.2: half the number of attributes.
        return settings.height or min(max(2, layout.nominal.size // 2), MAX_HEIGHT)
    if settings.learner != "srmtds":
        return None
    return settings.height or framework.default_height(layout, settings.leaf == "bayes")


def workspace_for(settings: Settings, layout: Layout) -> Workspace:
    rules = np.zeros(1, RULES)
    for name in ("n_min", "delta", "tau", "max_scan_period"):
        rules[name] = getattr(settings, name)
    for name, rate in ADAPTIVE_RATES.items():
        rules[name] = rate
    rules["height"], rules["max_split_rows"] = (
        height_of(settings, layout) or 0,
        settings.list_length,
    )
    rules["bayes"], rules["splits_numbers"] = settings.has_bayes_leaves, settings.learner != "vfdt"
    return new_workspace(rules, layout, settings.list_length)
