"""Reading for a model of version 0.1, which took some input differently.

Such a model knows its categories as that version spelled them. And its checkpoint can be resumed
only if the same rows and columns come again, so a resumed run keeps all of that version's rules.
"""

from typing import NamedTuple

from .rows.schema import Schema


class Legacy(NamedTuple):
    spellings: bool = False  # ARFF's `\t` is `t`, and only a `%` after a blank starts a comment.
    nested_as_text: bool = False  # A nested JSON value is one category.
    # Also: no partition columns, dotted columns or dressed numbers, and the same rows are bad.
    all_rules: bool = False

    @staticmethod
    def of(schema: Schema | None, resumes_its_run: bool) -> "Legacy":
        if schema is None or not schema.is_first_release:
            return Legacy()
        names = (n for a in schema.attributes if a.categories for n in a.categories.names)
        is_nested = any(name.startswith(('{"', '["', "[{")) for name in names)
        return Legacy(True, is_nested or resumes_its_run, resumes_its_run)
