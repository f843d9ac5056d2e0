"""Making a plan: from the first rows of training input, or from a schema for any later input."""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...notices import Notices
from ...registry import LEARNERS
from ...settings import Settings
from ...support import KnownNames, key, listing, quoted
from ..rows import DATETIME, EVENT_KINDS, NO_LABEL, Schema, TimeColumn
from ..values import Notation
from .arrays import Column, concatenated, from_numpy, from_texts, has_value, is_text, to_text
from .categories import read_categories
from .instants import stated_time_column
from .judging import judge
from .kinds import has_any_value, kind_of_type
from .name_hints import names_a_label_time
from .naming import find_columns, is_numbered
from .nesting import parents
from .numbers import are_placeholders, doubtful_point, guess_decimal, may_be_codes, read_numbers
from .objects import values_of
from .plan import Plan
from .raw import IGNORED, NOMINAL, NUMERIC, RawBatch
from .samples import Judgement
from .targets import TargetSample, target_of
from .times import holds_times, may_be_hours, read_times, spans_by_order

_TARGET_NAMES = {"class", "label", "target"}
# The settings that name columns, and the kind that each gives them.
KIND_SETTINGS = {"numeric": NUMERIC, "nominal": NOMINAL, "ignore": IGNORED}
KIND_SETTINGS |= {kind: kind for kind in EVENT_KINDS}


class FirstCells(NamedTuple):
    """The first rows of every column that appears in them."""

    columns: dict[str, Column]
    declared: dict[str, str]
    first: RawBatch
    delimiter: str


def first_cells(head: list[RawBatch], n_rows: int, known: Schema | None) -> FirstCells:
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
    return FirstCells(columns, declared, head[0], delimiter)


def plain_notation(settings: Settings, known: Schema | None) -> Notation:
    """The notation before any text is seen. `?` is missing, unless a model has it as a value."""
    has_question_mark = bool(known and known.has_question_mark)
    mark = "," if settings.decimal == "comma" else "."
    is_sure = settings.decimal is not None
    return Notation(settings.missing, mark, is_sure, has_question_mark)


def _notation(
    plain: Notation, columns: list[Column], sample: FirstCells, notices: Notices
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
        header = known.header
        plan.stated, plan.conventions = dict(header.stated), dict(header.conventions)
        plan.date_orders, plan.time = dict(header.date_orders), header.time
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
    sample = first_cells(head, settings.infer_rows, known)
    names, first = list(sample.columns), sample.first
    columns = [*names] if first.keyed else [name for name in first.names if name in names]
    plan = new_plan(columns, "", plain, settings, known)
    if known and first.keyed:  # The first rows need not have every key.
        names += [name for name in known.columns if name not in sample.columns]
    for flag, kind in KIND_SETTINGS.items():
        for name in find_columns(getattr(settings, flag), names, f"--{flag}", first.from_folders):
            if plan.kinds.setdefault(name, kind) != kind:
                raise InputError(f"column {quoted(name)} is both {plan.kind_of(name)} and {kind}")
    _leave_out_keys(plan, settings, names, first)
    if known is None:
        series = find_columns(settings.series, names, "--entity", first.from_folders)
        plan.kinds = dict.fromkeys(series, NOMINAL) | plan.kinds
    plan.stated |= plan.kinds
    evidence = [x for name, x in sample.columns.items() if _may_be_numeric(name, x, plan, known)]
    notation = plan.notation = _notation(plain, evidence, sample, notices)
    if settings.weight is not None:
        [plan.weight, *_] = find_columns((settings.weight,), names, "--weight", first.from_folders)
        plan.kinds[plan.weight] = IGNORED
    if known is not None:
        _adopt(known, plan, settings, first)
    elif settings.labels:
        plan.target = KnownNames(names).find(str(settings.target)) or str(settings.target)
        plan.columns = list(dict.fromkeys([*plan.columns, plan.target]))
    else:
        plan.target = _choose_target(sample, plan, settings)
    is_task_open &= NOMINAL not in (plan.kind_of(plan.target), sample.declared.get(plan.target))
    plan.kinds[plan.target] = plan.stated[plan.target] = IGNORED
    if (labels := sample.columns.get(plan.target)) is not None and kind_of_type(labels) != IGNORED:
        signed = plan.with_target_sign(labels)
        if is_task_open:
            others = {name: x for name, x in sample.columns.items() if name != plan.target}
            in_full = signed.notation_of(plan.target)
            plan.target_reader.check_task(plan.target, labels, in_full, others)
        plan = signed if plan.target_reader.is_numeric else plan

    settled = {attribute.name for attribute in known.attributes} if known else set()
    as_read = notation._replace(keeps_question_mark=True) if first.has_quotes else notation
    judging = dataclasses.replace(plan, notation=as_read)
    found = {
        name: judging.judge(name, column, sample.declared.get(name))
        for name, column in sample.columns.items()
        if name not in settled and plan.kind_of(name) != IGNORED
    }
    plan = _with_notices(plan, found, notices)
    if not first.keyed and all(plan.kind_of(name) == IGNORED for name in names):
        is_one = len(names) == 1 and first.delimiter
        hint = "; if it has several columns, name the --delimiter" if is_one else ""
        if not plan.reads_events and len(names) > 1:
            eager = next(name for name, each in LEARNERS.items() if each.reads_events)
            hint = (
                f". To use those left out, pass --text, --hashed, --datetime or --learner {eager}"
            )
        raise InputError(f"{source} has no column to learn from besides the target{hint}")
    plan.has_numeric_labels = are_numbers(sample.columns.get(plan.target), notation)
    if known is None:
        _study_times(plan, sample, notices)
    if known is None and not settings.labels:
        _check_target(sample, plan, settings.target is None and first.absent != 0, notices)
    return plan


def _leave_out_keys(plan: Plan, settings: Settings, names: list[str], first: RawBatch) -> None:
    """The id and the label's time. The latter would give the label away."""
    if settings.id is not None:
        [plan.id, *_] = find_columns((settings.id,), names, "--id", first.from_folders)
        plan.kinds[plan.id] = IGNORED
    if (wanted := settings.label_time) and (not settings.labels or KnownNames(names).find(wanted)):
        [name, *_] = find_columns((wanted,), names, "--label-time", first.from_folders)
        plan.kinds[name], plan.label_time = IGNORED, TimeColumn(name)


def plan_labels(
    head: list[RawBatch], settings: Settings, plain: Notation, notices: Notices, is_task_open: bool
) -> Plan:
    """A plan that reads the ids, the labels and their times, and nothing else."""
    sample = first_cells(head, settings.infer_rows, None)
    names, cells = list(sample.columns), sample.columns
    plan = new_plan(names, "", plain, settings, None)
    plan.is_closed = plan.reads_stamps = True
    [plan.id, *_] = find_columns((str(settings.id),), names, f"--id, in {sample.first.source}")
    others = [name for name in names if name != plan.id]
    are_times = (
        judge(x, cells[x], plain, True).kind == DATETIME or names_a_label_time(x) for x in others
    )
    times = list(itertools.compress(others, are_times))
    name = KnownNames(others).find(settings.label_time or "")
    if not settings.label_time and settings.prequential and len(times) == 1:
        [name] = times
        notices.warn(f"{quoted(name)} is taken as the time of each label (see --label-time)")
    if name:
        order, flag = settings.date_order, "--label-time"
        plan.label_time = stated_time_column(name, cells[name], plain, order, flag)
    if settings.target is not None:
        if not KnownNames(names).find(settings.target) and settings.label_default is not None:
            raise InputError(
                f"--target: {sample.first.source} has no column {quoted(settings.target)}, only "
                f"{listing(names)}. If it lists the rows of one class, add a column with that class"
            )
        [plan.target, *_] = find_columns(
            (settings.target,), names, f"--target, in {sample.first.source}"
        )
    elif candidates := [each for each in others if each not in (name, *times)]:
        candidates = [x for x in candidates if read_categories(cells[x], plain)[1]] or candidates
        plan.target = candidates[-1]
        if len(candidates) > 1:
            notices.warn(f"{quoted(plan.target)} is taken as the labels' column (see --target)")
    else:
        raise InputError(
            f"{sample.first.source} needs a column of labels beside {listing(names)}. If it lists "
            "the rows of one class, add a column with that class, and pass --label-default"
        )
    labels = cells[plan.target]
    plan.notation = _notation(plain, [labels] * plan.target_reader.is_numeric, sample, notices)
    if is_task_open and sample.declared.get(plan.target) != NOMINAL:
        notation = plan.with_target_sign(labels).notation_of(plan.target)
        plan.target_reader.check_task(plan.target, labels, notation, {})
    plan.has_numeric_labels = are_numbers(labels, plan.notation)
    _check_target(sample, plan, False, notices)
    return plan.with_target_sign(labels) if plan.target_reader.is_numeric else plan


def as_resumed(plan: Plan, schema: Schema) -> Plan:
    """The plan as a checkpoint has read the same rows. Its release may have judged otherwise."""
    conventions, found = schema.header.conventions, {}
    for name, kind in schema.kinds().items():
        is_judged = name in plan.kinds and plan.stated.get(name) in (None, kind)
        if is_judged and name != plan.target:
            found[name] = Judgement(kind, "", conventions.get(name, ""), plan.date_orders.get(name))
    return plan.with_judgements(found)


def _with_notices(plan: Plan, found: dict[str, Judgement], notices: Notices) -> Plan:
    for name, judgement in found.items():
        if judgement.notice:
            notices.warn(f"column {quoted(name)} {judgement.notice}")
    return plan.with_judgements(found)


def _study_times(plan: Plan, sample: FirstCells, notices: Notices) -> None:
    """Settle the order of dates, which any of a new model's first rows may show."""
    for name, column in sample.columns.items():
        if plan.kind_of(name) != DATETIME or holds_times(column) or pa.types.is_nested(column.type):
            continue
        stated = plan.stated_date_order or sample.first.date_orders.get(name)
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


def are_numbers(column: Column | None, notation: Notation) -> bool:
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
    for attribute in known.inputs:
        if (plan.kind_of(attribute.name) or attribute.kind) != attribute.kind:
            raise InputError(f"the model has {quoted(attribute.name)} as a {attribute.kind} column")
    plan.columns = list(dict.fromkeys([*known.columns, *plan.columns]))
    plan.target, plan.kinds = known.target, known.kinds() | plan.kinds


def _choose_target(sample: FirstCells, plan: Plan, settings: Settings) -> str:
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


def _check_target(sample: FirstCells, plan: Plan, is_default: bool, notices: Notices) -> None:
    column, target = sample.columns[plan.target], quoted(plan.target)
    if kind_of_type(column) == IGNORED:
        raise InputError(
            f"the target {target} holds values of type {column.type}. Name another with --target"
        )
    notation = plan.with_target_sign(column).notation_of(plan.target)
    found = TargetSample.of(column, notation)
    others = [name for name in plan.columns if name != plan.target]
    likelier = [name for name in others if key(name) in _TARGET_NAMES]
    holds_numbers = found.is_numeric and not found.has_words
    if holds_numbers and not likelier and not plan.target_reader.is_numeric:
        likelier = [name for name in others if plan.kind_of(name) == NOMINAL]
    hint = f", perhaps {quoted(likelier[0])}" if len(likelier) == 1 else ""
    plan.target_reader.check(plan.target, column, notation, hint, notices)
    is_nested = "." in plan.target and plan.target in sample.first.typed
    is_named_so = key(plan.target).rpartition(".")[2] in _TARGET_NAMES
    if is_default and (hint or is_nested) and not is_named_so:
        notices.warn(f"the target is the last column, {target}; --target names another{hint}")


def with_late_columns(plan: Plan, cells: RawBatch, notices: Notices) -> tuple[Plan, RawBatch]:
    """A column that was empty or absent in the first rows is judged from its first value.

    Placeholders before that value become missing, as they were in earlier batches.
    """
    found, columns = dict[str, Judgement](), dict(zip(cells.names, cells.columns, strict=True))
    for name, column in plan.unsettled(cells):
        declared = cells.declared.get(name)
        if (row := _first_value_row(column, declared, plan.notation)) is None:
            continue
        first = column[row : row + 1]
        if name in cells.mixed and declared != IGNORED:
            first = values_of(cells.mixed[name][row : row + 1]).column
        found[name] = plan.judge(name, first, declared)
        if row and is_text(column):
            rows = np.arange(len(column))
            columns[name] = column.take(from_numpy(rows, rows >= row))
    if twins := plan.new_twins(cells):
        plan = dataclasses.replace(plan, columns=[*plan.columns, *twins])
    if found:
        cells = dataclasses.replace(cells, columns=list(columns.values()))
    return _with_notices(plan, found, notices), cells


def _first_value_row(column: Column, declared: str | None, notation: Notation) -> int | None:
    kind = declared or kind_of_type(column)
    if kind == IGNORED:
        return int(has_value(column).argmax())
    if kind == NOMINAL:
        present = read_categories(column, notation)[0] != NO_LABEL
    else:
        numbers, bad = read_numbers(column, notation)
        present = ~np.isnan(numbers)
        present |= False if bad is None else bad & ~are_placeholders(column, bad, notation)
    return int(present.argmax()) if present.any() else None


def plan_from(
    schema: Schema, head: list[RawBatch], settings: Settings, plain: Notation, notices: Notices
) -> Plan:
    """A plan that reads a model's attributes and nothing else."""
    kinds = {attribute.name: attribute.kind for attribute in schema.inputs}
    sample = first_cells(head, settings.infer_rows, schema)
    roles = kinds | ({schema.target: NUMERIC} if target_of(settings).is_numeric else {})
    numeric = [column for name, column in sample.columns.items() if roles.get(name) == NUMERIC]
    notation = _notation(plain, numeric, sample, notices)
    plan = new_plan(schema.columns, schema.target, notation, settings, schema)
    plan.kinds, plan.is_closed, plan.reads_stamps = kinds, True, bool(schema.derived)
    plan.has_numeric_labels = are_numbers(from_texts(schema.classes.names), Notation(()))
    return plan
