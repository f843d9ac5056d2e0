"""Making a plan: from the first rows of training input, or from a schema for any later input."""

import dataclasses

import numpy as np
import pyarrow as pa

from ..._names import key, listing, quoted
from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ..rows.block import NO_LABEL
from ..rows.schema import Schema
from .cells import (
    IGNORED,
    NOMINAL,
    NUMERIC,
    Cells,
    Column,
    Notation,
    from_texts,
    is_text,
    read_categories,
    read_numbers,
)
from .kinds import guess_decimal, infer_kind, kind_of_first_value, kind_of_type
from .naming import is_numbered
from .plan import Plan, find_columns

_TARGET_NAMES = {"class", "label", "target"}


def _sample(head: list[Cells], n_rows: int) -> dict[str, Column]:
    """The first `n_rows` of every column that appears in them, by name."""
    names: dict[str, str] = {}
    parts: dict[str, list[Column]] = {}
    for cells in head:
        for name, column in zip(cells.names, cells.columns, strict=True):
            parts.setdefault(names.setdefault(key(name), name), []).append(column[:n_rows])
        n_rows = max(0, n_rows - cells.n_rows)
    sample = {}
    for name, columns in parts.items():
        columns = [column for column in columns if column.type != pa.null()] or columns
        if len({column.type for column in columns}) > 1:
            columns = [column.cast(pa.string()) for column in columns]
        sample[name] = pa.concat_arrays(columns) if len(columns) > 1 else columns[0]
    return sample


def _notation(settings: Settings, columns: list[Column], head: list[Cells]) -> Notation:
    delimiter = next((cells.delimiter for cells in reversed(head) if cells.delimiter), "")
    mark = {"point": ".", "comma": ",", None: None if delimiter else "."}[settings.decimal]
    return Notation(settings.missing, mark or guess_decimal(columns, delimiter))


def plan_training(
    head: list[Cells], settings: Settings, source: str, known: Schema | None, notices: Notices
) -> Plan:
    """Settle the role of every column that is not `known` to a model already."""
    sample = _sample(head, settings.infer_rows)
    names = list(sample) if head[0].keyed else head[0].names  # Later files may have more.
    notation = _notation(settings, list(sample.values()), head)
    plan = Plan(names, "", notation)
    for flag, kind in (("numeric", NUMERIC), ("nominal", NOMINAL), ("ignore", IGNORED)):
        for name in find_columns(getattr(settings, flag), names, f"--{flag}"):
            if plan.kinds.setdefault(key(name), kind) != kind:
                raise InputError(f"column {quoted(name)} is both {plan.kind_of(name)} and {kind}")
    if settings.weight is not None:
        [plan.weight, *_] = find_columns((settings.weight,), names, "--weight")
        plan.kinds[key(plan.weight)] = IGNORED
    if known is None:
        plan.target = _choose_target(sample, plan, settings, head[0])
    else:
        _adopt(known, plan, settings)
    plan.kinds[key(plan.target)] = IGNORED

    inferences = {
        name: infer_kind(name, column, head[0].declared.get(name), notation)
        for name, column in sample.items()
        if plan.kind_of(name) is None
    }
    for name, inference in inferences.items():
        if inference.kind:
            plan.kinds[key(name)] = inference.kind
        if inference.notice:
            notices.warn(f"column {quoted(name)} {inference.notice}")
    if not head[0].keyed and all(plan.kind_of(name) == IGNORED for name in names):
        hint = "; if it has several columns, name the --delimiter" if len(names) == 1 else ""
        raise InputError(f"{source} has no column to learn from besides the target{hint}")
    plan.has_numeric_labels = _are_numbers(sample.get(plan.target), notation)
    if known is None:
        is_default = settings.target is None and head[0].absent != 0
        _check_target(sample, plan, is_default, notices)
    return plan


def _are_numbers(column: Column | None, notation: Notation) -> bool:
    if column is None or not is_text(column):
        return False
    numbers, bad = read_numbers(column, notation)
    return bad is None and not np.isnan(numbers).all()


def _adopt(known: Schema, plan: Plan, settings: Settings) -> None:
    if settings.target is not None:
        [target, *_] = find_columns((settings.target,), plan.columns, "--target")
        if key(target) != key(known.target):
            raise InputError(f"the model's target is {quoted(known.target)}, not {quoted(target)}")
    for attribute in known.attributes:
        if (plan.kind_of(attribute.name) or attribute.kind) != attribute.kind:
            raise InputError(f"the model has {quoted(attribute.name)} as a {attribute.kind} column")
    old = set(map(key, known.columns))
    plan.columns = known.columns + [name for name in plan.columns if key(name) not in old]
    plan.target, plan.kinds = known.target, known.kinds() | plan.kinds


def _choose_target(sample: dict[str, Column], plan: Plan, settings: Settings, first: Cells) -> str:
    if settings.target is not None:
        found = find_columns((settings.target,), plan.columns, "--target")
        if len(found) != 1 or plan.kind_of(found[0]) == IGNORED:
            raise InputError("--target must be one column, and not one that has another use")
        return found[0]
    candidates = [name for name in plan.columns if plan.kind_of(name) != IGNORED]
    if first.default_target in candidates:
        return first.default_target
    for name in reversed(candidates):  # Passes over the empty column after a final delimiter.
        if not is_numbered(name) or read_categories(sample[name], plan.notation)[1]:
            return name
    raise InputError("no column is left to be the target")


def _check_target(
    sample: dict[str, Column], plan: Plan, is_default: bool, notices: Notices
) -> None:
    column, target = sample[plan.target], quoted(plan.target)
    if kind_of_type(column) == IGNORED:
        raise InputError(
            f"the target {target} holds values of type {column.type}. Name another with --target"
        )
    codes, _ = read_categories(column, plan.notation)
    codes = codes[codes != NO_LABEL]
    n_distinct = np.count_nonzero(np.bincount(codes))
    numbers, bad = read_numbers(column, plan.notation)
    numbers = numbers[np.isfinite(numbers)]
    is_numeric = 2 * numbers.size > codes.size
    fault = ""
    if is_numeric and (numbers % 1 != 0).any() and n_distinct > min(20, max(4, codes.size / 2)):
        fault = "is continuous, and this is a classifier"
    elif codes.size >= 20 and 10 * n_distinct >= 9 * codes.size:
        fault = "has a different value in nearly every row"

    others = [name for name in plan.columns if name != plan.target]
    likelier = [name for name in others if key(name) in _TARGET_NAMES]
    if not likelier and is_numeric and bad is None:
        likelier = [name for name in others if plan.kind_of(name) == NOMINAL]
    hint = f", perhaps {quoted(likelier[0])}" if len(likelier) == 1 else ""
    if fault:
        raise InputError(f"the target {target} {fault}. Name the class column with --target{hint}")
    if is_default and hint and key(plan.target) not in _TARGET_NAMES:
        notices.warn(f"the target is the last column, {target}; --target names another{hint}")
    elif is_numeric and n_distinct > 50:
        notices.warn(f"the target {target} has many different numbers, and each is a class")


def with_late_columns(plan: Plan, cells: Cells, notices: Notices) -> Plan:
    """A column that was empty or absent in the first rows takes the kind of its first value."""
    kinds, added = {}, []
    for name, column in plan.unsettled(cells):
        kind = kind_of_first_value(column, plan.notation)
        if kind := kind and cells.declared.get(name, kind):
            kinds[key(name)] = kind
            if kind == IGNORED:
                notices.warn(f"column {quoted(name)} is a date or a nested value, and is left out")
                if key(name) not in map(key, plan.columns):
                    added.append(name)
    if not kinds:
        return plan
    return dataclasses.replace(plan, columns=plan.columns + added, kinds=plan.kinds | kinds)


def plan_from(schema: Schema, head: list[Cells], settings: Settings) -> Plan:
    """A plan that reads a model's attributes and nothing else."""
    kinds = {key(attribute.name): attribute.kind for attribute in schema.attributes}
    sample = _sample(head, settings.infer_rows)
    numeric = [column for name, column in sample.items() if kinds.get(key(name)) == NUMERIC]
    notation = _notation(settings, numeric, head)
    plan = Plan(schema.columns, schema.target, notation, kinds, is_closed=True)
    plan.has_numeric_labels = _are_numbers(from_texts(schema.classes.names), Notation(()))
    return plan


def check_columns(plan: Plan, cells: Cells, source: str, needs_target: bool) -> None:
    """Refuse a table that lacks columns, which would otherwise read as missing values."""
    present = set(map(key, cells.names))
    needed = [name for name in plan.columns if plan.kind_of(name) in (NUMERIC, NOMINAL)]
    needed += [plan.weight] if plan.weight else []
    lacking = [name for name in needed if key(name) not in present]
    if cells.keyed:
        if cells.absent == 0 or not cells.n_rows or len(lacking) < len(needed) or not needed:
            return
        if not plan.is_closed or cells.n_rows < 20:
            return
    if needs_target and key(plan.target) not in present:
        lacking.insert(0, plan.target)
    if lacking:
        raise InputError(
            f"{source} lacks the {'columns' if len(lacking) > 1 else 'column'} {listing(lacking)}. "
            f"It has {listing(cells.names)}"
        )
