"""Every setting of a run. Flags, config keys and Python arguments all derive from this."""

import dataclasses
import difflib
import functools
import importlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from . import registry
from .errors import InputError, explain
from .learners.description import Description
from .learners.hyperparameters import LEAST_MEMORY_FOR_FITS, OF_REGRESSION, Hyperparameters
from .support import EXTENSIONS, declarations, is_topic, refuse_url, values
from .support.declarations import (
    COLUMNS,
    EVALUATION,
    LABELS,
    LEARNER,
    READING,
    RUNNING,
    SAVING,
    setting,
)

NO_TIME, USUAL_TTL = "none", "7d"
# A saved model has these, for `serve` and `Model`.
LABEL_RULES = ("time", "label_ttl", "label_default", "label_order")

_learner = functools.partial(setting, LEARNER)
_testing = functools.partial(setting, EVALUATION)
_labels = functools.partial(setting, LABELS)
_columns = functools.partial(setting, COLUMNS)
_reading = functools.partial(setting, READING)
_saving = functools.partial(setting, SAVING)
_running = functools.partial(setting, RUNNING)


@dataclass(frozen=True)
class Settings(Hyperparameters):
    """All settings. None is a default that depends on the data, the machine or another setting."""

    learner: str = _learner(
        registry.DEFAULT_TASK.default_learner,
        values.key_of(registry.LEARNERS),
        f"the learner; run.py and scale have {registry.PAPERS_LEARNER} for classes unless you say",
    )
    task: str = _learner(
        registry.DEFAULT_TASK.name,
        values.key_of(registry.TASKS),
        "predict a class or a number; hybrid and boosted take a continuous target as a number",
    )

    test: tuple[str, ...] = _testing((), values.PATHS, "separate test rows")
    test_fraction: float = _testing(
        0.2, values.number(0, 1, ends="["), "share of rows held out for testing"
    )
    max_test_rows: int = _testing(1_000_000, values.whole(1), "most rows that are held out")
    split: str | None = _testing(
        None,
        values.choice("time", "random"),
        "hold out the latest rows, or random ones (time, if the rows have an event time)",
    )
    prequential: bool = _testing(False, values.SWITCH, "test, then train, on every row")
    curve: str | None = _testing(
        None, values.PATH, "write --prequential's learning curve: .csv or .jsonl"
    )
    curve_every: int = _testing(1000, values.whole(1), "rows in a window of the curve")

    positive: str | None = _testing(
        None, values.CLASS, "the class that AUC, --threshold and --explain are about"
    )
    predictions: str | None = _testing(
        None,
        values.PATH,
        "write each tested row's label, prediction and probabilities; or, to "
        "kafka://HOST:PORT/TOPIC, each answer as it is given",
    )
    interval: float | None = _testing(
        None,
        values.number(0, 0.999, ends="]"),
        "for regression: add bounds that hold this share of the targets, such as 0.9",
    )

    time: str | None = _labels(
        None, values.COLUMN, f"the event's time, or {NO_TIME} (a column of times that is in order)"
    )
    id: str | None = _labels(None, values.COLUMN, "the row's key, which is never a feature")
    labels: tuple[str, ...] = _labels((), values.PATHS, "labels apart from the rows, by --id")
    label_time: str | None = _labels(
        None, values.COLUMN, "when each label became known: a column of --labels or of the rows"
    )
    label_delay: int | str = _labels(
        0, values.DELAY, "test, then train, with labels so many rows or so long late (none)"
    )
    label_ttl: str | None = _labels(
        None,
        values.DURATION,
        f"how long a row waits for its label ({USUAL_TTL} in serve and with --label-default)",
    )
    label_default: str | None = _labels(
        None, values.CLASS, "the label of a row that has got none when its time is up"
    )
    label_order: str = _labels(
        "event",
        values.choice("event", "arrival"),
        "learn rows in the order of the events, or each as soon as its label comes",
    )

    target: str | None = _columns(
        None, values.COLUMN, "the column to predict, by name or 0-based index (the last)"
    )
    ignore: tuple[str, ...] = _columns((), values.COLUMNS, "columns to leave out")
    nominal: tuple[str, ...] = _columns((), values.COLUMNS, "columns of categories")
    numeric: tuple[str, ...] = _columns((), values.COLUMNS, "columns of numbers")
    datetime: tuple[str, ...] = _columns((), values.COLUMNS, "columns of dates and times")
    text: tuple[str, ...] = _columns((), values.COLUMNS, "columns of free text")
    hashed: tuple[str, ...] = _columns(
        (), values.COLUMNS, "columns of identifiers, or of categories without limit"
    )
    weight: str | None = _columns(None, values.COLUMN, "a column of row weights")
    entity: tuple[str, ...] = _columns(
        (),
        values.COLUMNS,
        "columns whose history is kept (a log's repeating identifiers), or that name a series",
    )
    history: bool = _columns(True, values.EITHER, "make features of each entity's earlier events")

    input_format: str | None = _reading(
        None, values.key_of(EXTENSIONS), "format of the input (from its extension, else csv)"
    )
    sheet: str | None = _reading(
        None, values.SHEET, "a workbook's sheet, by name or 0-based index (the first)"
    )
    encoding: str = _reading("utf-8", values.ENCODING, "encoding of text input")
    delimiter: str | None = _reading(
        None, values.DELIMITER, "one character, tab or space (from the first rows)"
    )
    escape_char: str | None = _reading(
        None, values.ESCAPE, "what escapes a quote in CSV, such as Spark's backslash"
    )
    decimal: str | None = _reading(
        None, values.choice("point", "comma"), "decimal mark (from the first rows)"
    )
    date_order: str | None = _reading(
        None,
        values.choice("day-first", "month-first", "year-first"),
        "how to read dates such as 01/02/03 (from the first date that shows it)",
    )
    header: bool | None = _reading(
        None, values.EITHER, "whether the first row has names (from the first rows)"
    )
    skip_lines: int | None = _reading(
        None, values.whole(0), "lines above the table (from the first rows)"
    )
    missing: tuple[str, ...] | None = _reading(
        None,
        values.WORDS,
        "all words for a missing value, in place of the usual (?; NA and the like in numbers)",
    )
    infer_rows: int = _reading(1000, values.whole(1), "rows that settle columns' kinds")
    on_bad_rows: str = _reading(
        "error", values.choice("error", "skip"), "what to do with an unreadable row"
    )
    shuffle: bool = _reading(False, values.SWITCH, "mix the rows, by way of the disk")
    max_rows: int | None = _reading(None, values.whole(1), "read only so many rows (all)")
    kafka_config: str | None = _reading(
        None, values.PATH, "librdkafka's properties for kafka://, such as TLS and SASL"
    )
    until_end: bool = _reading(
        False, values.SWITCH, "stop at the end that a topic had at the start"
    )

    save: str | None = _saving(None, values.PATH, "write the model here")
    checkpoint_every: int | None = _saving(
        None, values.whole(1), "also write it each time so many more rows are read"
    )
    resume: bool = _saving(
        False, values.SWITCH, "carry this run on from --save's file, if there is one"
    )
    from_model: str | None = _saving(None, values.PATH, "train this model further")
    report: str | None = _saving(None, values.PATH, "write the report as an HTML page")

    workers: int | None = _running(
        None,
        values.whole(0),
        "worker processes, or threads to predict; 0 is none (the usable CPUs)",
    )
    read_threads: int | None = _running(
        None,
        values.whole(1, 256),
        "threads to parse, and to bin and score (the usable CPUs; 1 with --workers 0)",
    )
    batch_size: int = _running(40_000, values.whole(1), "most rows in a batch")
    scheduler: str | None = _running(
        None,
        values.ADDRESS,
        "the Dask cluster that runs the trees, or that scores the parts for predict",
    )
    max_restarts: int = _running(
        3, values.whole(0), "how often each worker may die and be replaced"
    )
    worker_timeout: float = _running(
        120.0, values.number(0, 1e9, ends="]"), "seconds before a silent worker hangs"
    )

    explicit: frozenset[str] = dataclasses.field(default=frozenset(), compare=False, repr=False)
    usual_learner: str = dataclasses.field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        description = self.description
        object.__setattr__(self, "trees", self.trees or description.default_members)
        object.__setattr__(self, "label_default", self.label_default or None)
        object.__setattr__(self, "quantiles", tuple(self.quantiles))
        if self.horizon and not self.vote:  # Online members learn a year's season too slowly.
            object.__setattr__(self, "vote", "settled")
        for name in ("class_weight", *OF_REGRESSION):
            if getattr(self, name) != getattr(Hyperparameters, name):
                self.task_description.require(name)

    @staticmethod
    def of(stated: Mapping[str, Any], usual_learner: str = "") -> "Settings":
        """Checked settings from text or Python values. None means the default.

        A `usual_learner` is the default for the tasks that it can do.
        """
        parsed = {}
        for name, value in stated.items():
            if name in ("no_header", "no_drift", "no_history") and value in (True, False):
                name, value = name.removeprefix("no_"), not value
            if name not in DECLARATIONS:
                close = difflib.get_close_matches(name, DECLARATIONS, 1)
                hint = f"; did you mean {close[0]!r}?" if close else ""
                raise InputError(f"there is no setting {name!r}{hint}")
            if value is not None:
                parsed[name] = DECLARATIONS[name].parse(value)
        names = frozenset(parsed)
        for name in filter(parsed.get, OF_REGRESSION):
            able = (each.name for each in registry.TASKS.values() if name in each.offers)
            parsed.setdefault("task", next(able))
        task = registry.TASKS[parsed.get("task", registry.DEFAULT_TASK.name)]
        parsed.setdefault(
            "learner", usual_learner if usual_learner in task.learners else task.default_learner
        )
        own = Settings(**parsed, explicit=names, usual_learner=usual_learner)
        is_live = own.has_endless_labels or is_topic(own.predictions or "")
        if own.label_delay or {"label_time", "horizon"} & names or is_live:
            return dataclasses.replace(own, prequential=True)
        return own

    @property
    def has_endless_labels(self) -> bool:
        """Whether more may come to their topic: in this run, or in one that resumes it."""
        goes_on = not self.until_end or bool(self.save and not (self.test or self.split))
        return goes_on and any(map(is_topic, self.labels))

    @staticmethod
    def for_reference(reference: str) -> "Settings":
        """The defaults of a learner and a task. Importing registers those that are not ours."""
        learner, task, module = reference.split("@")
        importlib.import_module(module)
        return Settings.of({"learner": learner, "task": task})

    @property
    def reference(self) -> str:
        """The names by which another process finds the learner and the task. No file has them."""
        return f"{self.learner}@{self.task}@{type(self.description).__module__}"

    @property
    def can_refit(self) -> bool:
        return self.description.refits and self.max_memory >= LEAST_MEMORY_FOR_FITS

    @property
    def leaves_task_open(self) -> bool:
        """Whether a run may take the task from its target."""
        n_tasks = sum(self.learner in task.learners for task in registry.TASKS.values())
        has_choice = "learner" not in self.explicit or n_tasks > 1
        return (
            has_choice and not {"task", "class_weight", "positive", *OF_REGRESSION} & self.explicit
        )

    def for_task(self, task: str) -> "Settings":
        return Settings.of(self.explicit_values() | {"task": task}, self.usual_learner)

    def as_dict(self, *groups: str) -> dict[str, Any]:
        """All settings, or those of some groups and names, as JSON or msgpack can hold them."""
        every = DECLARATIONS.values()
        chosen = (d.name for d in every if not groups or {d.group, d.name} & {*groups})
        pairs = ((name, getattr(self, name)) for name in chosen)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in pairs}

    def is_changed(self, name: str) -> bool:
        return name in self.explicit and bool(getattr(self, name) != DECLARATIONS[name].default)

    def explicit_values(self) -> dict[str, Any]:
        return {name: value for name, value in self.as_dict().items() if name in self.explicit}

    def with_id_ignored(self) -> "Settings":
        """Where ids come beside the rows, `id` only keeps their column from the features."""
        return dataclasses.replace(self, ignore=(*self.ignore, self.id)) if self.id else self

    def with_vote(self, vote: str | None) -> "Settings":
        """A model's settings, with a caller's `vote` in place of its own, if there is one."""
        return dataclasses.replace(self, vote=Settings.of({"vote": vote}).vote or self.vote)

    @property
    def ttl(self) -> values.Duration | None:
        """How long a row waits by the clock of the events; None for no limit."""
        if self.label_ttl or self.label_default is None:
            return values.Duration.of(self.label_ttl) if self.label_ttl else None
        delay = self.label_delay if isinstance(self.label_delay, str) else USUAL_TTL
        return max(self.usual_ttl, values.Duration.of(delay))

    @property
    def usual_ttl(self) -> values.Duration:
        """A forecast's label cannot come before its horizon has passed."""
        ahead = values.Duration.of(self.horizon).seconds if self.horizon else 0
        return values.Duration(values.Duration.of(USUAL_TTL).seconds + 2 * ahead)

    @property
    def band_level(self) -> float | None:
        """The share of the targets that the interval is to hold, or else the outer quantiles."""
        outer = round(self.quantiles[-1] - self.quantiles[0], 9) if self.quantiles[1:] else None
        return self.interval or outer

    @property
    def series(self) -> tuple[str, ...]:
        """The columns that name a forecast's series. They are categories, even if numbered."""
        return self.entity if self.horizon else ()

    @property
    def joins_labels(self) -> bool:
        """Whether a row without a label is an event, whose label may yet come or be made."""
        return bool(self.labels or self.label_time or self.label_default is not None)

    @property
    def hands_over(self) -> bool:
        """Whether a run leaves the rows that still wait beside its model. See `handover`."""
        is_backtest = self.prequential and self.joins_labels and not (self.horizon or self.shuffle)
        return bool(self.save and self.id and is_backtest)

    @property
    def has_late_labels(self) -> bool:
        return bool(self.label_delay or self.horizon) or self.joins_labels

    @property
    def needs_time(self) -> bool:
        is_stated = self.time not in (None, NO_TIME) or self.split == "time"
        return (
            is_stated or bool(self.label_time or self.horizon) or isinstance(self.label_delay, str)
        )

    @property
    def task_description(self) -> registry.TaskDescription:
        return registry.TASKS[self.task]

    @property
    def description(self) -> Description:
        """The description of the learner, for the task."""
        learners = self.task_description.learners
        if self.learner in learners:
            return learners[self.learner]
        able = " or ".join(learners)
        raise InputError(f"the learner {self.learner} cannot do {self.task}; use --learner {able}")


# In help and reports, the learner and the task come before the hyperparameters.
_DECLARED = declarations.declarations_of(Settings)
DECLARATIONS = {name: _DECLARED[name] for name in ("learner", "task", *_DECLARED)}
_DEFAULT_TREES = ", ".join(f"{d.name}: {d.default_members}" for d in registry.LEARNERS.values())
DECLARATIONS["trees"] = DECLARATIONS["trees"]._replace(help=f"number of trees ({_DEFAULT_TREES})")


def read_config(path: str | os.PathLike[str], others: Collection[str] = ()) -> dict[str, Any]:
    """The settings in a TOML file. Keys are the flags' names, with hyphens or underscores.

    A command may have `others` of its own, and checks those itself.
    """
    import tomllib

    refuse_url(os.fspath(path), "--config")
    try:
        with open(path, encoding="utf-8-sig") as file:
            stated = {k.replace("-", "_"): value for k, value in tomllib.loads(file.read()).items()}
        own = {name: stated.pop(name) for name in others if name in stated}
        settings = Settings.of(stated)
    except OSError as error:
        raise InputError(f"cannot read {path}: {explain(error)}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return settings.explicit_values() | own
