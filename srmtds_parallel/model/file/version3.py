"""The migration of a body from format version 3 to 4.

Version 3 gave a numeric target one class with an empty name, and marked the models that version 0.1
of the package had begun. It also kept that version's one type for all labels.
"""

from typing import Any


def migrate(body: dict[str, Any]) -> dict[str, Any]:
    schema = body["schema"]
    schema.pop("is_first_release", None)
    if schema["classes"] == [""]:
        schema["classes"] = []
    if kind := schema.pop("label_type", None):
        parse = {"int": int, "float": float}.get(kind, str)
        try:
            list(map(parse, schema["classes"]))
        except ValueError:
            kind = "str"
        schema["labels"] = {name: [kind, name] for name in schema["classes"]}
    return body
