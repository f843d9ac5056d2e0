"""The migration of a body from format version 3 to 4.

Version 3 gave a numeric target one class with an empty name, and marked the models that version 0.1
of the package had begun. It also kept that version's one type for all labels, and had other
names for some fields. It read every time in UTC, and of the stated kinds kept only the numeric.
"""

from typing import Any

_NEW_NAMES = {
    "store": "sample",
    "recipe": "kind",
    "last_round": "last_iteration",
    "next_round": "next_iteration",
    "n_rounds": "n_iterations",
    "n_early_rounds": "n_early_iterations",
    "n_stored": "n_sampled",
    "usual_importance": "usual_difficulty",
    "given_weight": "raw_weight",
    "lottery": "sampling_key",
    "screen": "outliers",
    "n_wild": "n_outliers",
    "last_wild": "last_outlier",
    "last_wild_row": "last_outlier_row",
}


def _renamed(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    return {_NEW_NAMES.get(name, name): _renamed(value) for name, value in state.items()}


def migrate(body: dict[str, Any]) -> dict[str, Any]:
    body["members"] = list(map(_renamed, body["members"]))
    body["encoder"] = _renamed(body.get("encoder", {}))
    schema = body["schema"]
    schema.pop("is_first_release", None)
    quantities, kinds = schema.pop("quantities", []), schema.get("event_kinds", {})
    schema["stated"] = dict.fromkeys(quantities, "numeric")
    in_utc = {name: "UTC" for name, kind in dict(kinds).items() if kind == "datetime"}
    schema["conventions"] = dict.fromkeys(quantities, "") | in_utc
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
