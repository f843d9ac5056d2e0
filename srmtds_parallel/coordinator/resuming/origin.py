"""Where a run starts from: nothing, a finished model, or its own checkpoint."""

import dataclasses
from typing import Any, NamedTuple

from ...errors import InputError
from ...model import file
from ...model.stored_settings import ONLY_PREDICTS, settings_in
from ...notices import Notices
from ...settings import DECLARATIONS, Settings
from ...support.declarations import COLUMNS, LEARNER
from ..startup.outputs import same_file

# With any of these, a command has said when its labels come, or that it is no backtest.
_OF_TIMING = {"label_time", "label_delay", "split", "test", "test_fraction"}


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


def _inherited(settings: Settings, body: file.Body, path: str) -> dict[str, Any]:
    """The model's own rules for labels, where no flag says otherwise."""
    own = settings_in(body, path)
    with file.blamed_on(path):  # A run's file may have a ttl that only a service needs.
        then = dict((body.get("run") or {}).get("settings", {}))
    rules: dict[str, Any] = {"label_ttl": then.get("label_ttl", own.label_ttl)}
    are_alike = bool(then.get("labels")) == bool(
        settings.labels
    )  # Labels are apart, or in the rows.
    if are_alike or settings.labels or {"label_time", "label_delay"} & settings.explicit:
        rules["label_default"] = own.label_default
    if not _OF_TIMING & settings.explicit:
        rules["label_delay"] = then.get("label_delay")
        rules["label_time"] = then.get("label_time") if are_alike else None
    rules["id"] = then.get("id") if settings.labels else None
    rules["label_order"] = own.label_order if own.is_changed("label_order") else None
    rules = {name: x for name, x in rules.items() if isinstance(x, str)}
    is_timed = _OF_TIMING & {*rules, *settings.explicit}
    was_backtest = are_alike and then.get("prequential") if then else bool(settings.labels)
    if was_backtest and "label_default" in rules and not is_timed:
        rules["prequential"] = True  # Or rows would get the default before their time is up.
    if rules and then.get("time"):
        rules["time"] = then["time"]
    return {name: x for name, x in rules.items() if name not in settings.explicit}


def find_origin(settings: Settings, notices: Notices) -> Origin:
    if settings.save is None and (settings.resume or settings.checkpoint_every):
        raise InputError("--resume and --checkpoint-every need --save FILE")
    origin = Origin(settings)
    if path := settings.from_model:
        body = file.read(path)
        if rules := _inherited(settings, body, path):
            flags = (
                DECLARATIONS[k].flag + ("" if x is True else f" {x}") for k, x in rules.items()
            )
            notices.inform(f"labels are taken as they were for {path}: {' '.join(flags)}")
            settings = Settings.of(rules | settings.explicit_values(), settings.usual_learner)
        own = with_models_settings(settings, body, path)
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
