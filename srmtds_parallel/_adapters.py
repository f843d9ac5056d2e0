"""What the two adapters share: constructor arguments that derive from the settings, and pickles."""

import inspect
from collections.abc import Callable
from typing import Any

from ._declarations import LEARNER
from .model.api import Model
from .model.local import LocalModel
from .settings import DECLARATIONS

SETTINGS = {d.name: d.default for d in DECLARATIONS.values() if d.group == LEARNER}
del SETTINGS["task"]  # It goes with the adapter's class.
# River cannot inspect an empty tuple.
SETTINGS |= dict.fromkeys(["ranges", "nominal", "datetime", "text", "hashed", "date_order"])


def constructor(**more: Any) -> Callable[..., None]:
    """An `__init__` that stores each setting under its name, with a signature that lists them."""
    defaults = SETTINGS | more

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
    return {name: getattr(adapter, name) for name in SETTINGS}


def plain_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """An adapter's attributes with the model in plain types, so no pickle names a private class."""
    if "_model" not in attributes:
        return dict(attributes)
    return attributes | {"_model": attributes["_model"].pickled()}


def set_state(adapter: Any, state: dict[str, Any]) -> None:
    """An older pickle may hold a whole `Model`, and may lack some settings."""
    vars(adapter).update(SETTINGS | state)
    if (model := state.get("_model")) is not None:
        pickled = model.__getstate__() if isinstance(model, Model) else model
        adapter._model = LocalModel.unpickled(pickled)
