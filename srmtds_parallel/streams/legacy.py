"""Reading for a model of version 0.1, which took some input differently.

Such a model knows its categories as that version spelled them. And its checkpoint can be resumed
only if the same rows and columns come again, so a resumed run keeps all of that version's rules.
"""

import re
from typing import NamedTuple

from .rows.schema import Schema

_NESTED = re.compile(r"\[.*\]|\(.*,.*\)|\{.*\}")


class Legacy(NamedTuple):
    spellings: bool = False  # ARFF's `\t` is `t`, and only a `%` after a blank starts a comment.
    nested_as_text: bool = False  # A nested JSON value is one category.
    # Also: no partition columns, dotted columns or dressed numbers, and the same rows are bad.
    all_rules: bool = False

    @staticmethod
    def of(schema: Schema | None, resumes_its_run: bool) -> "Legacy":
        if schema is None or not schema.is_first_release:
            return Legacy()
        return Legacy(True, bool(nested_as_text(schema)) or resumes_its_run, resumes_its_run)


def nested_as_text(schema: Schema) -> frozenset[str]:
    """The attributes whose categories are the text of lists, tuples or objects."""
    return frozenset(
        attribute.name
        for attribute in (schema.attributes if schema.is_first_release else [])
        if attribute.categories and any(map(_NESTED.fullmatch, attribute.categories.names))
    )
