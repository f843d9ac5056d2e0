"""Finding the class that --positive names."""

from ..errors import InputError
from ..streams.rows import Schema
from ..support import listing, quoted


def class_named(name: str | None, schema: Schema) -> int | None:
    if name is None:
        return None
    if (code := schema.classes.find_loosely(name)) is None:
        raise InputError(no_such_class(name, schema.target, schema.classes.names))
    return code


def no_such_class(name: str, target: str, classes: list[str]) -> str:
    known = listing(classes)
    return f"--positive {quoted(name)} is no class of {quoted(target)}, which has {known}"
