"""How a setting is declared: once, with its default, group, kind of value and help."""

import dataclasses
from typing import Any, NamedTuple

from ..errors import InputError
from .values import EITHER, Kind

LEARNER = "learner"
EVALUATION = "evaluation"
LABELS = "time and labels"
COLUMNS = "columns"
READING = "reading"
SAVING = "saving"
RUNNING = "running"


class Declaration(NamedTuple):
    name: str
    default: Any
    group: str
    kind: Kind
    help: str

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def parse(self, value: Any) -> Any:
        try:
            return self.kind.parse(value)
        except (ValueError, TypeError, LookupError, OverflowError):
            raise InputError(f"{self.flag} must be {self.kind.expected}, not {value!r}") from None

    @property
    def changing_flag(self) -> str:
        """The flag that departs from the default."""
        is_on = self.kind is EITHER and self.default
        return "--no-" + self.flag.removeprefix("--") if is_on else self.flag


def setting(group: str, default: Any, kind: Kind, help: str) -> Any:
    """A field of a dataclass. The `group` is its section of the help."""
    return dataclasses.field(default=default, metadata={"": (group, kind, help)})


def declarations_of(settings: type) -> dict[str, Declaration]:
    fields = (each for each in dataclasses.fields(settings) if each.metadata)
    return {each.name: Declaration(each.name, each.default, *each.metadata[""]) for each in fields}
