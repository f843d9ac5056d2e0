"""The migration of a body from format version 3 to 4.

Version 3 gave a numeric target one class with an empty name, and marked the models that version 0.1
of the package had begun.
"""

from typing import Any


def migrate(body: dict[str, Any]) -> dict[str, Any]:
    schema = body["schema"]
    schema.pop("is_first_release", None)
    if schema["classes"] == [""]:
        schema["classes"] = []
    return body
