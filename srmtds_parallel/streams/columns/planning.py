"""Making a plan: from the first rows of training input, or from a schema for any later input."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...notices import Notices
from ...registry import LEARNERS
from ...settings import Settings
from ...support import KnownNames, key, quoted
from ..rows import DATETIME, EVENT_KINDS, TEXT, Schema
from ..values import Notation
from .arrays import Column, concatenated, from_texts, is_text, to_text
from .categories import read_categories
from .event_kinds import event_kind, event_kind_of_first_value
from .kinds import first_value, has_any_value, infer_kind, kind_of_type, left_out_by_type
from .naming import find_columns, is_numbered
from .nesting import parents
from .numbers import doubtful_point, guess_decimal, may_be_codes, read_numbers
from .objects import values_of
from .plan import Plan
from .raw import IGNORED, NOMINAL, NUMERIC, RawBatch
from .sparse_keys import SPARSE_KEYS
from .targets import TargetSample, target_of
from .times import holds_times, may_be_hours, read_times, spans_by_order

_TARGET_NAMES = {"class", "label", "target"}
# The settings that name columns, and the kind that each gives them.
KIND_SETTINGS = {"numeric": NUMERIC, "nominal": NOMINAL, "ignore": IGNORED}
KIND_SETTINGS |= {kind: kind for kind in EVENT_KINDS}


class _Sample(NamedTuple):
    """The first rows of every column that appears in them."""

    columns: dict[str, Column]
    declared: dict[str, str]
    first: RawBatch
    delimiter: str


def _sample(head: list[RawBatch], n_rows: int, known: Schema | None) -> _Sample:
    names = KnownNames(known.columns if known else ())
    head = [cells.renamed(names.learn(cells.names)) for cells in head]
    parts: dict[str, list[tuple[Column, str | None]]] = {}
    for cells in head:
        for name, column in zip(cells.names, cells.columns, strict=True):
            parts.setdefault(name, []).append((column[:n_rows], cells.declared.get(name)))
        n_rows = max(0, n_rows - cells.n_rows)
    columns, declared = {}, {}
    with_children = {parent for name in parts for parent in parents(name)}
    for name, pieces in parts.items():
        # A part gives a column without values whatever type its writer happened to choose.
        pieces = [piece for piece in pieces if has_any_value(piece[0])] or pieces[:1]
        if name in with_children and pieces[0][0].type == pa.null():
            continue
        arrays, kinds = [piece[0] for piece in pieces], [piece[1] for piece in pieces]
        if kinds[0] and (kinds[0] == IGNORED or len({*kinds} - {IGNORED}) == 1):
            declared[name] = kinds[0]
        arrays = [array for array in arrays if not pa.types.is_nested(array.type)] or arrays[:1]
        is_uniform = all(array.type == arrays[0].type for array in arrays)
        columns[name] = concatenated(arrays if is_uniform else list(map(to_text, arrays)))
    delimiter = next((cells.delimiter for cells in reversed(head) if cells.delimiter), "")
    return _Sample(columns, declared, head[0], delimiter)


def plain_notation(settings: Settings, known: Schema | None) -> Notation:
    """The notation before any text is seen. `?` is missing, unless a model has it as a value."""
    has_question_mark = bool(known and known.has_question_mark)
    mark = "," if settings.decimal == "comma" else "."
    is_sure = settings.decimal is not None
    return Notation(settings.missing, mark, is_sure, has_question_mark)


def _notation(
    plain: Notation, columns: list[Column], sample: _Sample, notices: Notices
) -> Notation:
    if plain.is_decimal_sure:
        return plain
    notation = guess_decimal(columns, sample.delimiter, plain)
    if notation.is_decimal_sure and notation.decimal == "." and sample.delimiter == ";":
        notices.warn(
            f"{sample.first.source} has numbers such as 1,065.5, so a comma is taken to group "
            "digits (see --decimal)"
        )
    elif notation.decimal == "." and sample.delimiter == ";" and (cell := doubtful_point(columns)):
        notices.warn(
            f"{sample.first.source} has numbers such as {cell}, whose point is taken as a decimal "
            "mark. If it groups thousands, pass --decimal comma"
        )
    return notation


def new_plan(
    columns: list[str], target: str, notation: Notation, settings: Settings, known: Schema | None
) -> Plan:
    """A plan without kinds, but with what the settings and a model say of events."""
    plan = Plan(columns, target, notation, target_of(settings))
    plan.reads_events = settings.description.reads_events
    plan.stated_date_order = settings.date_order
    if known is not None:
        plan.quantities, plan.date_orders = known.header.quantities, dict(known.header.date_orders)
    return plan


def plan_training(
    head: list[RawBatch],
    settings: Settings,
    source: str,
    known: Schema | None,
    plain: Notation,
    notices: Notices,
    is_task_open: bool = False,
) -> Plan:
    """Settle the role of every column that is not `known` to a model already.

    If the task is open, `OtherTaskError` may be raised, before any other column is judged.
    """
    sample = _sample(head, settings.infer_rows, known)
    names, first = list(sample.columns), sample.first
    columns = [*names] if first.keyed else [name for name in first.names if name in names]
    plan = new_plan(columns, "", plain, settings, known)
    if known and first.keyed:  # The first rows need not have every key.
        names += [name for name in known.columns if name not in sample.columns]
    for flag, kind in KIND_SETTINGS.items():
        for name in find_columns(getattr(settings, flag), names, f"--{flag}", first.from_folders):
            if plan.kinds.setdefault(name, kind) != kind:
                raise InputError(f"column {quoted(name)} is both {plan.kind_of(name)} and {kind}")
    plan.quantities |= {name for name, kind in plan.kinds.items() if kind == NUMERIC}
    evidence = [x for name, x in sample.columns.items() if _may_be_numeric(name, x, plan, known)]
    notation = plan.notation = _notation(plain, evidence, sample, notices)
    if settings.weight is not None:
        [plan.weight, *_] = find_columns((settings.weight,), names, "--weight", first.from_folders)
        plan.kinds[plan.weight] = IGNORED
    if known is None:
        plan.target = _choose_target(sample, plan, settings)
    else:
        _adopt(known, plan, settings, first)
    is_task_open &= plan.kind_of(plan.target) != NOMINAL
    plan.kinds[plan.target] = IGNORED
    if is_task_open and kind_of_type(sample.columns[plan.target]) != IGNORED:
        plan.target_reader.check_task(plan.target, sample.columns[plan.target], notation)

    if first.has_quotes:
        notation = notation._replace(keeps_question_mark=True)
    for name, column in sample.columns.items():
        if name not in plan.kinds:
            inference = infer_kind(name, column, sample.declared.get(name), notation)
            if plan.reads_events:
                inference = event_kind(name, column, inference, notation)
            if inference.kind:
                plan.kinds[name] = inference.kind
            if inference.notice:
                notices.warn(f"column {quoted(name)} {inference.notice}")
    if not first.keyed and all(plan.kind_of(name) == IGNORED for name in names):
        is_one = len(names) == 1 and first.delimiter
        hint = "; if it has several columns, name the --delimiter" if is_one else ""
        if not plan.reads_events and len(names) > 1:
            eager = next(name for name, each in LEARNERS.items() if each.reads_events)
            hint = (
                f". To use those left out, pass --text, --hashed, --datetime or --learner {eager}"
            )
        raise InputError(f"{source} has no column to learn from besides the target{hint}")
    plan.has_numeric_labels = _are_numbers(sample.columns.get(plan.target), notation)
    if known is None:
        _study_times(plan, sample, notices)
        _check_target(sample, plan, settings.target is None and first.absent != 0, notices)
    return plan


def _study_times(plan: Plan, sample: _Sample, notices: Notices) -> None:
    """Settle the order of dates, which any of a new model's first rows may show."""
    for name, column in sample.columns.items():
        if plan.kind_of(name) != DATETIME or holds_times(column) or pa.types.is_nested(column.type):
            continue
        stated = plan.date_order(name, sample.first)
        if order := read_times(column, plan.notation, stated).order:
            plan.date_orders[name] = order
            if not stated and (spans := spans_by_order(column, plan.notation, order)):
                _check_year_is_last(name, order, *spans, notices)
        numbers = read_numbers(column, plan.notation)[0]
        if not order and may_be_hours(numbers := numbers[~np.isnan(numbers)]):
            notices.warn(
                f"column {quoted(name)} has numbers such as {numbers[0]:.0f}, which are taken as "
                "seconds since 1970. If they are dates and hours, pass --date-order year-first"
            )


def _check_year_is_last(
    name: str, order: str, span: float, span_if_first: float, notices: Notices
) -> None:
    """A year of two digits is taken to come last, which is borne out if dates then lie closer."""
    what = f"column {quoted(name)} has dates whose year may come first or last"
    if span_if_first < span:
        raise InputError(f"{what}. Pass --date-order year-first or {order}")
    if span_if_first == span:
        notices.warn(f"{what}. They are read {order} (see --date-order)")


def _may_be_numeric(name: str, column: Column, plan: Plan, known: Schema | None) -> bool:
    if name in plan.kinds:
        return plan.kinds[name] == NUMERIC
    return not may_be_codes(column) or bool(known and known.kinds().get(name) == NUMERIC)


def _are_numbers(column: Column | None, notation: Notation) -> bool:
    if column is None or not is_text(column):
        return False
    numbers, bad = read_numbers(column, notation)
    return bad is None and not np.isnan(numbers).all()


def _adopt(known: Schema, plan: Plan, settings: Settings, first: RawBatch) -> None:
    if settings.target not in (None, known.target):
        named = (str(settings.target),)
        [target, *_] = find_columns(named, plan.columns, "--target", first.from_folders)
        if target != known.target:
            raise InputError(f"the model's target is {quoted(known.target)}, not {quoted(target)}")
    for attribute in known.attributes:
        if (plan.kind_of(attribute.name) or attribute.kind) != attribute.kind:
            raise InputError(f"the model has {quoted(attribute.name)} as a {attribute.kind} column")
    plan.columns = list(dict.fromkeys([*known.columns, *plan.columns]))
    plan.target, plan.kinds = known.target, known.kinds() | plan.kinds


def _choose_target(sample: _Sample, plan: Plan, settings: Settings) -> str:
    if settings.target is not None:
        # An index counts in the first file's columns.
        is_later = KnownNames(sample.columns).find(settings.target)
        names = list(sample.columns) if is_later else plan.columns
        found = find_columns((settings.target,), names, "--target", sample.first.from_folders)
        if len(found) != 1 or plan.kind_of(found[0]) == IGNORED:
            raise InputError("--target must be one column, and not one that has another use")
        return found[0]
    candidates = [name for name in plan.columns if plan.kind_of(name) != IGNORED]
    if sample.first.default_target in candidates:
        return sample.first.default_target
    for name in reversed(candidates):  # Passes over the empty column after a final delimiter.
        column = sample.columns[name]
        if pa.types.is_nested(column.type) or name in sample.first.not_targets:
            continue
        if not is_numbered(name) or read_categories(column, plan.notation)[1]:
            return name
    raise InputError("no column is left to be the target")


def _check_target(sample: _Sample, plan: Plan, is_default: bool, notices: Notices) -> None:
    column, target = sample.columns[plan.target], quoted(plan.target)
    if kind_of_type(column) == IGNORED:
        raise InputError(
            f"the target {target} holds values of type {column.type}. Name another with --target"
        )
    found = TargetSample.of(column, plan.notation)
    others = [name for name in plan.columns if name != plan.target]
    likelier = [name for name in others if key(name) in _TARGET_NAMES]
    holds_numbers = found.is_numeric and not found.has_words
    if holds_numbers and not likelier and not plan.target_reader.is_numeric:
        likelier = [name for name in others if plan.kind_of(name) == NOMINAL]
    hint = f", perhaps {quoted(likelier[0])}" if len(likelier) == 1 else ""
    plan.target_reader.check(plan.target, column, plan.notation, hint, notices)
    is_nested = "." in plan.target and plan.target in sample.first.typed
    is_named_so = key(plan.target).rpartition(".")[2] in _TARGET_NAMES
    if is_default and (hint or is_nested) and not is_named_so:
        notices.warn(f"the target is the last column, {target}; --target names another{hint}")


def with_late_columns(plan: Plan, cells: RawBatch, notices: Notices) -> Plan:
    """A column that was empty or absent in the first rows takes the kind of its first value."""
    kinds, added = {}, plan.new_twins(cells)
    for name, column in plan.unsettled(cells):
        if found := first_value(column, cells.declared.get(name), plan.notation):
            row, kind = found
            if plan.reads_events and name == SPARSE_KEYS:
                kind = TEXT
            elif plan.reads_events and row < len(column):
                first = values_of(cells.mixed[name][row : row + 1]) if name in cells.mixed else None
                value = first.column if first else column[row : row + 1]
                kind = event_kind_of_first_value(name, value, kind, plan.notation)
            kinds[name] = kind
            if kind == IGNORED:
                notices.warn(f"column {quoted(name)} {left_out_by_type(column)}")
                added.append(name)
    if not kinds and not added:
        return plan
    columns = list(dict.fromkeys([*plan.columns, *added]))
    return dataclasses.replace(plan, columns=columns, kinds=plan.kinds | kinds)


def plan_from(
    schema: Schema, head: list[RawBatch], settings: Settings, plain: Notation, notices: Notices
) -> Plan:
    """A plan that reads a model's attributes and nothing else."""
    kinds = {attribute.name: attribute.kind for attribute in schema.attributes}
    sample = _sample(head, settings.infer_rows, schema)
    roles = kinds | ({schema.target: NUMERIC} if target_of(settings).is_numeric else {})
    numeric = [column for name, column in sample.columns.items() if roles.get(name) == NUMERIC]
    notation = _notation(plain, numeric, sample, notices)
    plan = new_plan(schema.columns, schema.target, notation, settings, schema)
    plan.kinds, plan.is_closed = kinds, True
    plan.has_numeric_labels = _are_numbers(from_texts(schema.classes.names), Notation(()))
    return plan
