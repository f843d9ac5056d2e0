"""Where a run starts from: nothing, a finished model, or its own checkpoint."""

import dataclasses
from typing import Any, NamedTuple

from ...errors import InputError
from ...model import file
from ...model.stored_settings import ONLY_PREDICTS, settings_in
from ...settings import DECLARATIONS, Settings
from ...support.declarations import COLUMNS, LEARNER
from ..startup.outputs import same_file

# With any of these, a command has said how its rows get their labels and are tested.
_OF_TESTS = {"labels", "label_time", "label_delay", "prequential", "split", "test", "test_fraction"}


class Origin(NamedTuple):
    settings: Settings
    path: str = ""
    body: file.Body | None = None
    run: dict[str, Any] | None = None  # How far the run had got, if this resumes one.

    @property
    def is_task_open(self) -> bool:
        return self.body is None and self.settings.leaves_task_open


def identity(settings: Settings) -> dict[str, Any]:
    """The settings that a resumed run must share with the first."""
    of_reading = ("test_fraction", "max_test_rows", "missing", "date_order", "shuffle")
    names = (
        *of_reading,
        "prequential",
        "label_delay",
        "curve_every",
        "split",
        "time",
        "id",
        "label_time",
        "label_ttl",
        "label_default",
        "label_order",
    )
    own = settings.as_dict(LEARNER, COLUMNS, *names) | {
        "test": bool(settings.test),
        "labels": bool(settings.labels),
    }
    return own | ({"interval": settings.interval} if settings.prequential else {})


def with_models_settings(settings: Settings, body: file.Body, path: str) -> Settings:
    """A model keeps its learner's settings, and by default those that are named here."""
    own = settings_in(body, path).with_vote(settings.vote)
    own = dataclasses.replace(own, quantiles=settings.quantiles or own.quantiles)
    for name in own.as_dict(LEARNER):
        if name in settings.explicit and getattr(settings, name) != getattr(own, name):
            flag, value = DECLARATIONS[name].flag, getattr(own, name)
            raise InputError(f"{path} has {flag} {value}, and that cannot be changed")
    missing = own.missing if settings.missing is None else settings.missing
    weight, positive = settings.weight or own.weight, settings.positive or own.positive
    kept = own.as_dict(LEARNER)
    kept["entity"] = settings.entity or own.series
    return dataclasses.replace(settings, missing=missing, weight=weight, positive=positive, **kept)


def _with_label_rules(settings: Settings, body: file.Body, path: str) -> Settings:
    """New rows get their labels as the model's own did, unless a flag says otherwise."""
    stated, kept = settings.explicit, settings_in(body, path).explicit_values()
    rules: dict[str, Any] = {
        name: kept[name] for name in ("label_ttl", "label_default", "label_order") if name in kept
    }
    with file.blamed_on(path):
        then = dict((body.get("run") or {}).get("settings", {}))
    if not stated & _OF_TESTS and not then.get("labels"):
        timing = {name: then.get(name) for name in ("label_time", "label_delay")}
        rules |= (timing := {name: x for name, x in timing.items() if isinstance(x, str)})
        rules = rules if timing else {}
    elif not stated & {"labels", "label_time"}:
        return settings
    return (
        Settings.of(rules | settings.explicit_values(), settings.usual_learner)
        if rules
        else settings
    )


def find_origin(settings: Settings) -> Origin:
    if settings.save is None and (settings.resume or settings.checkpoint_every):
        raise InputError("--resume and --checkpoint-every need --save FILE")
    origin = Origin(settings)
    if path := settings.from_model:
        body = file.read(path)
        own = with_models_settings(_with_label_rules(settings, body, path), body, path)
        origin = Origin(
            dataclasses.replace(own, prequential=own.prequential or bool(own.horizon)), path, body
        )
    if (path := settings.save) and settings.resume and file.start_of(path):
        body = file.read(path)
        if body.get("is_export"):
            raise InputError(f"{path} {ONLY_PREDICTS}")
        is_the_start = same_file(path, settings.from_model or "")
        if is_the_start and not (isinstance(body.get("run"), dict) and "goes_on" in body["run"]):
            return origin  # No checkpoint has replaced it yet.
        if not body.get("run"):
            raise InputError(f"{path} was not saved by a run. Train it further with --from-model")
        with file.blamed_on(path):
            then = dict(body["run"]["settings"])
        if origin.body is None:  # The checkpoint's task and learner stand, unless others are named.
            own = settings_in(body, path)
            task = {"task": own.task} if origin.is_task_open and own.task != settings.task else {}
            origin = Origin(Settings.of(settings.explicit_values() | task, own.learner))
        for name, now in identity(origin.settings).items():
            if then.get(name, now) != now:
                raise InputError(
                    f"cannot resume {path}: {DECLARATIONS[name].flag} was {then[name]} and is now "
                    f"{now}. Repeat the first command, or leave out --resume to start afresh"
                )
        with_models_settings(origin.settings, body, path)
        return Origin(origin.settings, path, body, body["run"])
    return origin
