"""Every setting, declared once. Flags, config keys and Python arguments all derive from this."""

import dataclasses
import difflib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _values as values
from .errors import InputError

LEARNER, EVALUATION, COLUMNS, READING, SAVING, RUNNING = (
    "learner",
    "evaluation",
    "columns",
    "reading",
    "saving",
    "running",
)


class Declaration(NamedTuple):
    name: str
    default: Any
    group: str
    kind: values.Kind
    help: str

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def _setting(default: Any, group: str, kind: values.Kind, help: str) -> Any:
    return dataclasses.field(default=default, metadata={"": (group, kind, help)})


DEFAULT_TREES = {"srmtds": 5, "adaptive": 10, "vfdt": 1, "vfdtc": 1, "rdt": 10}


@dataclass(frozen=True)
class Settings:
    """None stands for a default that depends on the data, the machine or another setting."""

    learner: str = _setting("srmtds", LEARNER, values.choice(*DEFAULT_TREES), "kind of tree")
    trees: int = _setting(
        None, LEARNER, values.whole(1, 10_000), "number of trees (5; adaptive, rdt: 10; vfdt: 1)"
    )
    seed: int = _setting(0, LEARNER, values.whole(0), "seed of every random choice")
    leaf: str = _setting("bayes", LEARNER, values.choice("bayes", "majority"), "how leaves answer")
    height: int | None = _setting(
        None, LEARNER, values.whole(1, 40), "levels of the random framework, h0 (from the data)"
    )
    n_min: int = _setting(
        300, LEARNER, values.whole(2, 1_000_000), "rows between two attempts to cut a node"
    )
    delta: float = _setting(
        1e-7, LEARNER, values.number(0, 1, ends=""), "error probability of the Hoeffding bound"
    )
    tau: float = _setting(0.05, LEARNER, values.number(0, 10), "a bound under this breaks a tie")
    max_split_rows: int | None = _setting(
        None, LEARNER, values.whole(2, 1_000_000), "a node is cut once it lists so many (n-min)"
    )
    max_scan_period: int = _setting(
        1000, LEARNER, values.whole(1), "rows between two rescans for leaves to grow"
    )
    max_memory: int = _setting(64 * 2**20, LEARNER, values.SIZE, "cap on each tree's size")
    drift: bool = _setting(True, LEARNER, values.EITHER, "adaptive trees restart when errors jump")
    ranges: tuple[str, ...] = _setting(
        (), LEARNER, values.RANGES, "rdt's value ranges (from the first rows)"
    )
    class_weight: str | None = _setting(
        None, LEARNER, values.choice("balanced"), "let every class weigh the same"
    )

    test: tuple[str, ...] = _setting((), EVALUATION, values.PATHS, "separate test rows")
    test_fraction: float = _setting(
        0.2, EVALUATION, values.number(0, 1, ends="["), "share of rows held out for testing"
    )
    max_test_rows: int = _setting(
        1_000_000, EVALUATION, values.whole(1), "once so many are held out, all later rows train"
    )
    prequential: bool = _setting(False, EVALUATION, values.SWITCH, "test, then train, on every row")
    label_delay: int = _setting(
        0, EVALUATION, values.whole(0, 10**7), "rows by which --prequential holds labels back"
    )
    curve: str | None = _setting(
        None, EVALUATION, values.PATH, "write --prequential's learning curve: .csv or .jsonl"
    )
    curve_every: int = _setting(1000, EVALUATION, values.whole(1), "rows in a window of the curve")

    target: str | None = _setting(
        None, COLUMNS, values.COLUMN, "the class column, by name or 0-based index (the last)"
    )
    ignore: tuple[str, ...] = _setting((), COLUMNS, values.COLUMNS, "columns to leave out")
    nominal: tuple[str, ...] = _setting((), COLUMNS, values.COLUMNS, "columns of categories")
    numeric: tuple[str, ...] = _setting((), COLUMNS, values.COLUMNS, "columns of numbers")
    weight: str | None = _setting(None, COLUMNS, values.COLUMN, "a column of row weights")

    input_format: str | None = _setting(
        None,
        READING,
        values.choice("csv", "arff", "parquet", "jsonl", "libsvm"),
        "format of the input (from its extension, else csv)",
    )
    encoding: str = _setting("utf-8", READING, values.ENCODING, "encoding of text input")
    delimiter: str | None = _setting(
        None, READING, values.DELIMITER, "one character, tab or space (from the first rows)"
    )
    decimal: str | None = _setting(
        None, READING, values.choice("point", "comma"), "decimal mark (from the first rows)"
    )
    header: bool | None = _setting(
        None, READING, values.EITHER, "whether the first row has names (from the first rows)"
    )
    skip_lines: int | None = _setting(
        None, READING, values.whole(0), "lines above the table (from the first rows)"
    )
    missing: tuple[str, ...] | None = _setting(
        None, READING, values.WORDS, "what marks a missing value (?, and NA or null in numbers)"
    )
    infer_rows: int = _setting(1000, READING, values.whole(1), "rows that settle columns' kinds")
    on_bad_rows: str = _setting(
        "error", READING, values.choice("error", "skip"), "what to do with an unreadable row"
    )
    shuffle: bool = _setting(False, READING, values.SWITCH, "mix the rows, by way of the disk")
    max_rows: int | None = _setting(None, READING, values.whole(1), "read only so many rows (all)")

    save: str | None = _setting(None, SAVING, values.PATH, "write the model here")
    checkpoint_every: int | None = _setting(
        None, SAVING, values.whole(1), "also write it each time so many more rows are read"
    )
    resume: bool = _setting(
        False, SAVING, values.SWITCH, "carry this run on from --save's file, if there is one"
    )
    from_model: str | None = _setting(None, SAVING, values.PATH, "train this model further")
    report: str | None = _setting(None, SAVING, values.PATH, "write the report as an HTML page")

    workers: int | None = _setting(
        None, RUNNING, values.whole(0), "worker processes; 0 is one process (the usable CPUs)"
    )
    read_threads: int | None = _setting(
        None, RUNNING, values.whole(1, 256), "parsing threads (the usable CPUs; 1 with --workers 0)"
    )
    batch_size: int = _setting(16_000, RUNNING, values.whole(1), "most rows in a batch")
    scheduler: str | None = _setting(
        None, RUNNING, values.ADDRESS, "run the trees on the Dask cluster at this address"
    )
    max_restarts: int = _setting(
        3, RUNNING, values.whole(0), "how often each worker may die and be replaced"
    )
    worker_timeout: float = _setting(
        120.0, RUNNING, values.number(0, 1e9, ends="]"), "seconds before a silent worker hangs"
    )

    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "trees", self.trees or DEFAULT_TREES[self.learner])

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Settings":
        """Checked settings from text or Python values. None means the default."""
        parsed = {}
        for name, value in given.items():
            if name in ("no_header", "no_drift") and value in (True, False):
                name, value = name.removeprefix("no_"), not value
            if name not in DECLARATIONS:
                close = difflib.get_close_matches(name, DECLARATIONS, 1)
                hint = f"; did you mean {close[0]!r}?" if close else ""
                raise InputError(f"there is no setting {name!r}{hint}")
            if value is not None:
                declaration = DECLARATIONS[name]
                try:
                    parsed[name] = declaration.kind.parse(value)
                except (ValueError, TypeError, LookupError, OverflowError):
                    expected = declaration.kind.expected
                    raise InputError(
                        f"{declaration.flag} must be {expected}, not {value!r}"
                    ) from None
        return Settings(**parsed, given=frozenset(parsed))

    def as_dict(self, *groups: str) -> dict[str, Any]:
        """All settings, or those of some groups and names, as JSON or msgpack can hold them."""
        chosen = (
            d.name for d in DECLARATIONS.values() if not groups or {d.group, d.name} & {*groups}
        )
        pairs = ((name, getattr(self, name)) for name in chosen)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in pairs}

    def is_changed(self, name: str) -> bool:
        return name in self.given and bool(getattr(self, name) != DECLARATIONS[name].default)

    def as_given(self) -> dict[str, Any]:
        return {name: value for name, value in self.as_dict().items() if name in self.given}

    @property
    def has_bayes_leaves(self) -> bool:
        return self.leaf == "bayes" and self.learner in ("srmtds", "vfdtc")

    @property
    def list_length(self) -> int:
        if self.learner == "adaptive":
            return max(2, self.n_min // 2)
        return self.max_split_rows or self.n_min


DECLARATIONS = {
    field.name: Declaration(field.name, field.default, *field.metadata[""])
    for field in dataclasses.fields(Settings)
    if field.metadata
}


def read_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a TOML file. Keys are the flags' names, with hyphens or underscores."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            given = {k.replace("-", "_"): value for k, value in tomllib.loads(file.read()).items()}
        settings = Settings.of(given)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return settings.as_given()
