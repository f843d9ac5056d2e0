"""What the two adapters share: constructor arguments that derive from the settings."""

import inspect
from collections.abc import Callable
from typing import Any

from .settings import DECLARATIONS, LEARNER

SETTINGS = {d.name: d.default for d in DECLARATIONS.values() if d.group == LEARNER}
SETTINGS["nominal"] = SETTINGS["ranges"] = None  # River cannot inspect an empty tuple.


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
