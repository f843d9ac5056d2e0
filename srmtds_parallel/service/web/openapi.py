"""The routes' bodies and replies, for `/openapi.json`. `bodies` does the checking."""

from typing import Any

from ..settings import MAX_EXPLAINED_ROWS, MAX_NAME_LENGTH, MAX_ROWS
from .timeline import SPANS

Schema = dict[str, Any]


def _of(*types: str, about: str = "") -> Schema:
    described = {"description": about} if about else {}
    return {"type": types[0] if len(types) == 1 else list(types)} | described


def _list(items: Schema, about: str, *also: str) -> Schema:
    return _of("array", *also, about=about) | {"items": items}


def _object(*required: str, **properties: Schema) -> Schema:
    return {"type": "object", "required": list(required), "properties": properties}


def _as_json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _route(reply: Schema, body: Schema | None = None) -> Schema:
    error = _as_json(_object("error", error=_of("string")))
    refused = error | {"description": "Refused, and nothing has changed. Retry a 429"}
    done = _as_json(reply) | {"description": "Done"}
    route: Schema = {"responses": {"200": done, "4XX": refused}}
    if body:
        route["requestBody"] = _as_json(body | {"additionalProperties": False}) | {"required": True}
    return route


_SHORT, _FEW = {"minLength": 1, "maxLength": MAX_NAME_LENGTH}, {"maxItems": MAX_ROWS}
_ID, _NUMBER = _of("string", "integer") | _SHORT, _of("number", "null")
_ROWS = _list(_of("object"), "Each is keyed by column name") | _FEW
_IDS = _list(_ID, "One for each row") | _FEW
_LABELS = _list(_of("string", "number", "boolean") | _SHORT, "One for each row") | _FEW
_BY_NAME = _of("object") | {"additionalProperties": _NUMBER}
_REASONS = _list(_of("string"), "For each effect, its column, and what any history says of that")
_EXPLANATION = _object(base=_NUMBER, effects=_BY_NAME, reasons=_REASONS) | _of("object", "null")
_WARNINGS = _list(_of("string"), "Such as columns that the model does not know")
_REPEATED = _list(_ID, "Those that had come before, and changed nothing")
_LEARNED = _of("integer", about="Rows whose labels are now kept. Each is learned when it is mature")

_VERSION = _of("integer", about="Of the model that answers")

HEALTH: Schema = _route(_object("ready", ready=_of("boolean"))) | {"security": []}
_PREDICT = _route(
    _object(
        "predictions",
        predictions=_list(_of("string", "number", "boolean", "null"), "Null before any learning"),
        probabilities=_list(_BY_NAME, "By class; null in regression", "null"),
        intervals=_list(_list(_NUMBER, "Lower and upper"), "With --interval"),
        quantiles=_list(_BY_NAME, "With --quantiles: by name, such as q0.05"),
        explanations=_list(_EXPLANATION, "With explain", "null"),
        model_version=_VERSION,
        repeated=_REPEATED,
        warnings=_WARNINGS,
    ),
    _object(
        "rows",
        rows=_ROWS,
        ids=_IDS,
        explain=_of(
            "integer",
            "boolean",
            about=f"How many columns' effects to give, or all. For up to {MAX_EXPLAINED_ROWS} rows",
        ),
    ),
)
_LABELLING = _route(
    _object(
        *("learned", "unknown", "repeated", "late"),
        learned=_LEARNED,
        unknown=_list(_ID, "Those without a row. Their labels wait for it, for --label-ttl"),
        late=_list(_ID, "Those whose rows' time was up, so that their labels go unused"),
        repeated=_REPEATED,
        warnings=_WARNINGS,
    ),
    _object("ids", "labels", ids=_IDS, labels=_LABELS),
)
_LEARN = _route(
    _object("learned", learned=_LEARNED, repeated=_REPEATED, warnings=_WARNINGS),
    _object("rows", rows=_ROWS, labels=_LABELS, ids=_IDS),
)
_ROLLBACK = _route(
    _object(
        *("model_version", "rows_learned", "labels_undone", "waiting_again", "rows_lost"),
        model_version=_VERSION,
        rows_learned=_of("integer"),
        labels_undone=_of("integer", about="Of rows with ids, which had not expired"),
        waiting_again=_of("integer", about="Rows that now take another label"),
        rows_lost=_of("integer", about="Learned rows that had no id, or no time left"),
    ),
    _object("version", version=_of("integer", about="One of /versions")),
)
_KEPT = _object(
    *("version", "time", "rows_learned", "metrics"),
    **dict.fromkeys(["version", "rows_learned", "rows_scored"], _of("integer")),
    **dict.fromkeys(["metrics", "recent"], _of("object", about="As /status had them")),
    time=_of("number", about="Seconds since 1970"),
)
VERSIONS = _route(
    _object(
        "versions",
        versions=_list(_KEPT, "Oldest first"),
        model_version=_VERSION,
        has_all_labels=_of("boolean", about="Whether the last version has all labels so far"),
    )
)
POSTS = {
    path: {"post": {"operationId": path[1:], "summary": summary} | route}
    for path, summary, route in (
        ("/predict", "Answer rows. Those with ids wait for their labels", _PREDICT),
        ("/labels", "Learn the rows that were predicted with these ids", _LABELLING),
        ("/learn", "Learn rows with their labels. With ids, a retry is not learned twice", _LEARN),
        ("/rollback", "Go back to a version, and undo the labels that came after it", _ROLLBACK),
    )
}
STATUS = _route(
    _object(
        *("rows_learned", "pending", "expired", "metrics", "alarms"),
        **dict.fromkeys(["rows_learned", "queued", "pending", "held", "expired"], _of("integer")),
        **dict.fromkeys(["rates", "latency", "recent", "labels"], _BY_NAME),
        model_version=_VERSION,
        behind=_of("boolean"),
        metrics=_of("object", about="As in the report of a run"),
        alarms=_list(_of("object"), "The latest last"),
        problems=_list(
            _of("string"), "Failures to write, and causes for not learning, that still hold"
        ),
        concerns=_list(_of("string"), "Signs that the answers or the labels have gone wrong"),
        verdict=_of("string", "null", about="good, moderate or poor, over all labels so far"),
        warnings=_WARNINGS,
    )
) | {"parameters": [{"name": "history", "in": "query", "schema": {"enum": list(SPANS)}}]}
BEARER = {
    "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    "security": [{"token": []}],
}
