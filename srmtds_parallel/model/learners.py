"""The learners: for each, its kernels and how its trees are kept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..settings import Settings
from ..trees import bayes, framework, memory, relayout, srmtds
from ..trees.layout import Array, Change, Layout, Rows
from ..trees.storage import Tree, new_tree
from ..trees.workspace import RULES, Workspace, new_workspace


class Learner(NamedTuple):
    learn: Callable[[Tree, Layout, Rows, Workspace, Array, int], int]
    predict: Callable[[Tree, Layout, Rows, Workspace, Array], None] = bayes.predict
    relayout: Callable[[Tree, Layout, Change, int], Tree] = relayout.relayout
    make_room: Callable[[Tree, int], Tree] = memory.make_room
    release: Callable[[Tree, int], Tree] = memory.release


def learner_of(settings: Settings) -> Learner:
    return Learner(srmtds.learn)


def plant(settings: Settings, number: int, layout: Layout) -> Tree:
    return new_tree(settings.seed, number, layout, settings.leaf == "bayes")


def height_of(settings: Settings, layout: Layout) -> int:
    return settings.height or framework.default_height(layout, settings.leaf == "bayes")


def workspace_for(settings: Settings, layout: Layout) -> Workspace:
    rules = np.zeros(1, RULES)
    for name in ("n_min", "delta", "tau", "max_scan_period"):
        rules[name] = getattr(settings, name)
    rules["height"], rules["max_split_rows"] = height_of(settings, layout), settings.list_length
    rules["bayes"] = settings.leaf == "bayes"
    return new_workspace(rules, layout, settings.list_length)
