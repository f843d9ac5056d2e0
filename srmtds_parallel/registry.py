"""The tasks, and the learners that can do each. Importing this loads neither numba nor numpy.

Other code asks a task or a learner what it needs to know, and never tests their names.
"""

import dataclasses
import functools
import importlib
from collections.abc import Collection, Sequence
from typing import Any

from .errors import InputError
from .learners.adaptive import Adaptive
from .learners.boosted import Boosted, BoostedRegression
from .learners.description import Description
from .learners.hoeffding import Vfdt, Vfdtc
from .learners.hybrid import Hybrid, HybridRegression
from .learners.hyperparameters import OF_REGRESSION
from .learners.rdt import Rdt
from .learners.srmtds import Srmtds

# What only some tasks offer, and what a user who asks another task for it is told.
_REFUSALS = {
    "class_weight": "--class-weight needs classes, and {task} has none; use --weight",
    "positive": "--positive names a class, and {task} has none",
    "proba": "a model for {task} has no probabilities; --interval 0.9 gives bounds",
    "predict_proba": "a model for {task} has no probabilities; see predict_interval",
    "interval": "--interval needs a model that predicts a number, trained with --task regression",
    "loss": "--loss is that of a regressor, and this is {task}",
    "quantiles": "--quantiles needs a model that predicts a number, and this is {task}",
    "horizon": "--horizon forecasts a number, and this is {task}",
    "predict_interval": "an interval needs a model for regression; see predict_proba",
}


@dataclasses.dataclass(eq=False)
class TaskDescription:
    """What is known of a task before its code is loaded."""

    name: str
    reference: str  # `module:name` of its `tasks.base.Task`.
    offers: Collection[str] = ()  # Keys of `_REFUSALS`.
    compared: Sequence[str] = ()  # The learners that `compare` runs; by default all.
    learners: dict[str, Description] = dataclasses.field(default_factory=dict)

    @property
    def default_learner(self) -> str:
        return next(iter(self.learners))

    @functools.cached_property
    def task(self) -> Any:
        """The `Task`. Each layer takes its own part, such as the `target` or the `objective`."""
        module, name = self.reference.split(":")
        return getattr(importlib.import_module(module), name)

    def require(self, feature: str) -> None:
        if feature not in self.offers:
            raise InputError(_REFUSALS[feature].format(task=self.name))


TASKS: dict[str, TaskDescription] = {}
LEARNERS: dict[str, Description] = {}  # Each as it does its first task.


def register(task: TaskDescription, *learners: Description) -> None:
    """Add a task, or more learners for one. A task's first learner is its default.

    Call this on import of the module that defines the learners, since workers import that too.
    """
    if TASKS.setdefault(task.name, task) is not task:
        raise ValueError(f"there is a task named {task.name!r} already")
    for learner in learners:
        if task.learners.setdefault(learner.name, learner) is not learner:
            raise ValueError(f"there is a learner named {learner.name!r} already")
        LEARNERS.setdefault(learner.name, learner)


def modules() -> list[str]:
    """Those that another process must import to know every learner and task that this one does."""
    return sorted({type(x).__module__ for task in TASKS.values() for x in task.learners.values()})


CLASSIFICATION = TaskDescription(
    "classification",
    f"{__package__}.tasks.classification.task:TASK",
    offers=("class_weight", "positive", "proba", "predict_proba"),
    compared=("srmtds", "srmtds:majority", "vfdtc", "vfdtc:majority", "rdt", "adaptive", "hybrid"),
)
_NUMBERS = f"{__package__}.tasks.regression.task:TASK"
REGRESSION = TaskDescription(
    "regression", _NUMBERS, offers=("interval", "predict_interval", *OF_REGRESSION)
)
register(CLASSIFICATION, Hybrid(), Srmtds(), Adaptive(), Boosted(), Vfdt(), Vfdtc(), Rdt())
register(REGRESSION, HybridRegression(), BoostedRegression())

DEFAULT_TASK = CLASSIFICATION
PAPERS_LEARNER = Srmtds.name  # The default of `run.py`, of `scale` and of River's classifier.
