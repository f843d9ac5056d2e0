"""What the adapters share: constructor arguments that derive from the settings, pickles and files.

A classifier's model sees each label's code, so that any kind of label will do. A model file has the
labels themselves.
"""

import dataclasses
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from ..learners.hyperparameters import OF_REGRESSION
from ..registry import CLASSIFICATION, REGRESSION
from ..settings import DECLARATIONS
from ..streams.rows import Codes, Schema
from ..streams.values import Notation, label_of, name_of
from ..support.declarations import LEARNER
from . import state
from .api import Model
from .local import LocalModel

Path = str | os.PathLike[str]

_OF_BOTH = {d.name: d.default for d in DECLARATIONS.values() if d.group == LEARNER}
del _OF_BOTH["task"]  # It goes with the adapter's class.
_OF_NUMBERS = {name: _OF_BOTH.pop(name) or None for name in OF_REGRESSION}
# River cannot inspect an empty tuple.
_COLUMNS = dict.fromkeys(["numeric", "nominal", "datetime", "text", "hashed", "date_order"])
_COLUMNS |= dict.fromkeys(["entity", "history"])
_SHARED = ("trees", "seed", "height", "max_memory", "effort", "learning_rate", "l2", "vote")
SETTINGS = {
    CLASSIFICATION.name: _OF_BOTH | {"ranges": None} | _COLUMNS,
    REGRESSION.name: {"learner": REGRESSION.default_learner}
    | {name: _OF_BOTH[name] for name in _SHARED}
    | _OF_NUMBERS
    | _COLUMNS
    | {"time": None},
}


def constructor(task: str, **more: Any) -> Callable[..., None]:
    """An `__init__` that stores each setting under its name, with a signature that lists them."""
    defaults = SETTINGS[task] | more

    def __init__(self: Any, **given: Any) -> None:
        if unknown := given.keys() - defaults.keys():
            raise TypeError(f"{type(self).__name__} has no argument {min(unknown)!r}")
        vars(self).update(defaults | given)

    kind = inspect.Parameter
    parameters = [kind(name, kind.KEYWORD_ONLY, default=value) for name, value in defaults.items()]
    signature = inspect.Signature([kind("self", kind.POSITIONAL_OR_KEYWORD), *parameters])
    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def settings_of(adapter: Any) -> dict[str, Any]:
    task = adapter._task
    return {name: getattr(adapter, name) for name in SETTINGS[task]} | {"task": task}


def plain_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """An adapter's attributes with the model in plain types, so no pickle names a private class."""
    if "_model" not in attributes:
        return dict(attributes)
    return attributes | {"_model": attributes["_model"].pickled()}


def set_state(adapter: Any, state: dict[str, Any], was_live: bool = False) -> None:
    """An older pickle may hold a whole `Model`, and may lack some settings."""
    vars(adapter).update(SETTINGS[adapter._task] | state)
    if (model := state.get("_model")) is not None:
        pickled = model.__getstate__() if isinstance(model, Model) else model
        adapter._model = LocalModel.unpickled(pickled, was_live)


def _with_labels(schema: Schema, labels: Sequence[Any]) -> Schema:
    notation = Notation((), keeps_question_mark=True)
    given = {name_of(label, notation): label_of(label) for label in labels}
    kept = {name: label for name, label in given.items() if name and label is not None}
    if len(kept) < len(labels):
        raise InputError(
            "a model file holds labels that are text or numbers, and that differ as text. "
            "Pickle this model instead"
        )
    return dataclasses.replace(schema, classes=Codes(list(kept)), raw_labels=kept)


def save(model: LocalModel, path: Path, labels: Sequence[Any] = ()) -> None:
    """`labels` has a classifier's label for each code."""
    model.save(path, lambda schema: _with_labels(schema, [labels[c] for c in model.classes]))


class Loaded(NamedTuple):
    arguments: dict[str, Any]  # For the adapter's constructor.
    model: LocalModel
    labels: dict[Any, int]  # The code of each of a classifier's.


def load(path: Path, task: str, vote: str | None) -> Loaded:
    """A `vote` replaces the model's own setting."""
    start = state.load(name := os.fsdecode(path))
    if start.settings.task != task:
        raise InputError(f"{name} is a model for {start.settings.task}, not for {task}")
    start = start._replace(settings=start.settings.with_vote(vote))
    labels = {x: code for code, x in enumerate(start.schema.labels)}
    if labels:
        if len(labels) < len(start.schema.labels):
            raise InputError(f"{name} has labels that Python takes to be equal; use Model.load")
        start = start.with_schema(_with_labels(start.schema, range(len(labels))))
    stored = start.settings.as_dict(LEARNER)
    stored |= {name: stored[name] or None for name in ("ranges", "quantiles")}
    stored |= {"entity": list(start.settings.series)} if start.settings.series else {}
    arguments = {name: stored[name] for name in SETTINGS[task] if name in stored}
    return Loaded(arguments, LocalModel(start.settings, 1, start), labels)
