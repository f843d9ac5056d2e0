"""The model and the settings to start from, and what a checkpoint keeps of them."""

import dataclasses
import hashlib
import os
from typing import Any, NamedTuple

from ...coordinator.resuming.origin import with_models_settings
from ...coordinator.startup.conflicts import check_learner
from ...errors import InputError
from ...model import file, state
from ...model.file import codec
from ...model.history.tracker import Tracker, refuse_other_entities, tracker_of
from ...model.positive import class_named
from ...model.stored_settings import ONLY_PREDICTS
from ...notices import Notices
from ...settings import LABEL_RULES, Settings
from ...streams.columns.naming import words_in
from ...streams.columns.planning import KIND_SETTINGS
from ...streams.columns.sparse_keys import refuse_if_sparse
from ...streams.rows import Schema
from ...support import key, quoted
from ..storage.database import VERSION
from ..storage.folder import Paths

_KEPT_SETTINGS = (
    "target",
    "task",
    "learner",
    *KIND_SETTINGS,
    "date_order",
    "positive",
    "interval",
    "id",
    "entity",
    "history",
)
# A new service's history stands only while these stay the same.
_OF_A_HISTORY = ("target", "task", "max_memory", "time", "entity", "label_default", *KIND_SETTINGS)


class Start(NamedTuple):
    settings: Settings
    model: state.ModelState | None
    saved: dict[str, Any]  # What a checkpoint has besides its model. Empty in a new folder.
    origin: str | None  # A hash of the file that the model came from.
    earlier: Settings | None = None  # Those that the log was written under, if they differ.
    tracker: Tracker | None = None
    drops_history: bool = False  # Whether the store's records are of another tracker.

    @property
    def schema(self) -> Schema:
        return self.model.schema if self.model else Schema()


def start_of(paths: Paths, has_log: bool, given: dict[str, Any], notices: Notices) -> Start:
    """Start from the checkpoint. Until a model has a row, the command alone defines it.

    But the events that it has been asked about stay in its history, if that would be the same.
    """
    start, body = _start(paths, has_log, given, notices)
    saved = start.model.tracker if start.model else None
    if body and not start.model and body["service"].get("rules") == _rules(start.settings):
        saved = state.decode(body, paths.checkpoint).tracker
    is_trained = bool(start.model and start.model.n_rows)
    then = start.earlier if start.saved else Settings()
    if (
        is_trained
        and then
        and (then.entity, then.history) != (start.settings.entity, start.settings.history)
    ):
        refuse_other_entities(start.settings, saved, "the model")
    tracker = tracker_of(start.settings, saved, is_trained)
    drops_history = tracker is not saved or bool(start.model and not start.saved)
    return start._replace(tracker=tracker, drops_history=drops_history)


def start_of_version(paths: Paths, version: int, given: dict[str, Any]) -> Start:
    """A kept version, with the flags that the folder remembers now. Its tracker is as it was."""
    with file.blamed_on(paths.checkpoint):
        kept = dict(file.read(paths.checkpoint)["service"]["settings"])
    body = file.read(path := paths.version(version))
    model = state.decode(body, path)
    start = _resumed(paths, body, model, _overruled(kept, given) | given, Notices())
    return start._replace(tracker=model.tracker)


def _start(
    paths: Paths, has_log: bool, given: dict[str, Any], notices: Notices
) -> tuple[Start, file.Body | None]:
    body = None
    if os.path.exists(paths.checkpoint):
        body = file.read(paths.checkpoint)
        if "service" not in body:
            raise InputError(f"{paths.checkpoint} is not a service's. Name another --state")
        model = state.decode(body, paths.checkpoint)
        if model.n_rows or has_log:
            return _resumed(paths, body, model, given, notices), body
    elif has_log:
        raise paths.damaged(f"{paths.checkpoint} is missing")
    if not (path := given.get("from_model")):
        if not given.get("target"):
            raise InputError("a new service needs --target NAME, or --from-model FILE")
        settings = Settings.of(given)
        settings = dataclasses.replace(settings, explicit=frozenset(given))
        return Start(_checked(settings, notices), None, {}, None), body
    body = file.read(path)
    model = state.decode(body, path)
    if model.is_export:
        raise InputError(f"{path} {ONLY_PREDICTS}")
    refuse_if_sparse(model.schema)
    settings = _of_model(given, body, model, path, notices)
    class_named(settings.positive if model.n_rows else None, model.schema)
    return Start(settings, model, {}, digest_of(path)), None


def _resumed(
    paths: Paths, body: file.Body, model: state.ModelState, given: dict[str, Any], notices: Notices
) -> Start:
    with file.blamed_on(paths.checkpoint):
        saved = dict(body["service"])
        version, origin, kept = int(saved["version"]), saved["origin"], dict(saved["settings"])
    if version > VERSION:
        raise InputError(f"{paths.folder} is from a later release. Upgrade srmtds-parallel")
    given = dict(given)
    if (path := given.pop("from_model", None)) and digest_of(path) not in (None, origin):
        notices.warn(
            f"{path} is not used, since {paths.folder} has a model of its own, from another "
            "start. To serve that file, name a new --state"
        )
    if kept.get("target") and key(given.get("target", kept["target"])) != key(kept["target"]):
        raise InputError(f"{paths.folder} has the target {quoted(kept['target'])}")
    if Settings.of(given).quantiles not in ((), own := model.settings.quantiles):
        has = f"--quantiles {','.join(map(str, own))}" if own else "no quantiles"
        raise InputError(f"{paths.folder} has {has}. For others, name a new --state")
    with file.blamed_on(paths.checkpoint):
        model = model._replace(choice=state.decode_choice(saved.get("choice")))
    settings = _of_model(_overruled(kept, given) | given, body, model, paths.folder, notices)
    earlier = _of_model(kept, body, model, paths.folder, Notices())
    return Start(settings, model, saved, origin, None if earlier == settings else earlier)


def checkpoint_of(model: state.ModelState, start: Start, own: dict[str, Any]) -> file.Body:
    """`own` has the `position` in the log that the model has reached."""
    settings = start.settings.explicit_values()
    kept = {name: settings[name] for name in _KEPT_SETTINGS if name in settings}
    service = {"version": VERSION, "origin": start.origin, "settings": kept} | own
    service |= {"choice": codec.encode(model.choice), "rules": _rules(start.settings)}
    return state.encode(model._replace(choice=None), copies=False) | {"service": service}


def _rules(settings: Settings) -> dict[str, Any]:
    return settings.as_dict("history", *_OF_A_HISTORY)


def _overruled(kept: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The kept settings, without the columns to which new flags give a kind."""
    named = {key(word) for flag in KIND_SETTINGS for word in words_in(given.get(flag, ()))}

    def others(item: str) -> str:
        words = [] if key(item) in named else item.split(",")
        return ",".join(word for word in words if key(word) not in named)

    flags = KIND_SETTINGS.keys() & kept.keys()
    return kept | {flag: tuple(filter(None, map(others, kept[flag]))) for flag in flags}


def _of_model(
    given: dict[str, Any], body: file.Body, model: state.ModelState, name: str, notices: Notices
) -> Settings:
    rules = {name: x for name, x in model.settings.explicit_values().items() if name in LABEL_RULES}
    settings = with_models_settings(Settings.of(rules | given), body, name)
    target = model.schema.target
    if not target and not settings.target:
        raise InputError(f"{name} has not learned any rows, so it needs --target NAME")
    if target and key(settings.target or target) != key(target):
        raise InputError(f"the model's target is {quoted(target)}, not {quoted(given['target'])}")
    if settings.weight:
        notices.warn(f"the service gives all rows one weight, whatever their {settings.weight}")
    return _checked(settings, notices)


def _checked(settings: Settings, notices: Notices) -> Settings:
    check_learner(settings, notices)
    return settings


def digest_of(path: str) -> str | None:
    try:
        with open(path, "rb") as source:
            return hashlib.file_digest(source, "sha256").hexdigest()
    except OSError:
        return None
