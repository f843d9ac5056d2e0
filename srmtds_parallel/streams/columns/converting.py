"""From cells to a batch, as a plan says."""

import dataclasses
import enum
import re

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...notices import Notices
from ...support import Array, key, quoted
from ..rows import (
    DATETIME,
    EVENT_TIME,
    HASHED,
    ID,
    LABEL_TIME,
    NO_INSTANT,
    NO_LABEL,
    TEXT,
    Fault,
    ParsedBatch,
    TimeColumn,
    Tokens,
    attribute_order,
    is_labelled,
)
from ..values import NOT_A_NUMBER, Label, Notation, as_text
from .arrays import Column, compute, from_numpy, from_texts, is_flat_list, is_text, to_text, view
from .categories import read_categories
from .instants import read_instants
from .numbers import are_placeholders, read_numbers
from .objects import has_nested
from .plan import Plan
from .raw import IGNORED, NUMERIC, RawBatch
from .signs import sign_in, sign_only
from .texts import are_rounded, read_identifiers, read_ids, read_text
from .times import read_times
from .zones import LOCAL

_TOTALS = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)


class Tolerance(enum.Enum):
    """Which cells that cannot be read count as missing. Any other makes its row bad."""

    PLACEHOLDERS = enum.auto()
    WORDS = enum.auto()  # Any that is no number or time. In Python, earlier rows may be learned.
    ANY = enum.auto()  # For rows that were accepted earlier, and cannot be corrected.


def convert(
    cells: RawBatch, plan: Plan, notices: Notices, tolerance: Tolerance = Tolerance.PLACEHOLDERS
) -> ParsedBatch:
    """The cells have the plan's names."""
    try:
        return _Conversion(cells, plan, notices, tolerance).parsed()
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise InputError(f"{cells.locate(0)}, or a row after it, cannot be read: {error}") from None


class _Conversion:
    def __init__(self, cells: RawBatch, plan: Plan, notices: Notices, tolerance: Tolerance) -> None:
        self._cells, self._plan, self._notices = cells, plan, notices
        self._tolerance = tolerance
        self._columns = dict(zip(cells.names, cells.columns, strict=True))
        self._notation = plan.notation
        if cells.has_quotes:
            self._notation = plan.notation._replace(keeps_question_mark=True)
        self._causes = {row: Fault(cause) for row, cause in cells.faults.items()}
        self._bad = np.zeros(cells.n_rows, np.bool_)
        self._bad[list(cells.faults)] = True
        self._tokens, self._date_orders = dict[str, Tokens](), dict[str, tuple[str, int]]()

    def parsed(self) -> ParsedBatch:
        cells, plan = self._cells, self._plan
        names, categories, values = self._attributes()
        labels, classes, given = self._labels()
        if cells.find_blanks:
            self._find_headers(ParsedBatch(names, categories, values, classes, labels))
        if cells.find_blanks and not plan.only_predicts:
            self._warn_of_totals(labels)
        weights, nothing = self._weights(), pa.nulls(cells.n_rows)
        stamps = self._stamps() if plan.reads_stamps else {}
        parsed = ParsedBatch(
            names,
            categories,
            values,
            classes,
            labels,
            weights,
            absent=cells.absent,
            bad=self._bad if self._causes else None,
            fault=self._first_fault(),
            kept={shown: self._columns.get(name, nothing) for name, shown in plan.keep.items()},
            cells=self._cells_to_keep() if plan.keeps_cells else {},
            is_complete=not np.isnan(values.min(initial=0)),
            raw_labels=given,
            tokens=self._tokens,
            stamps=stamps,
            date_orders=self._date_orders,
        )
        if cells.find_blanks is None or (has_label := is_labelled(labels)).all():
            return parsed
        if not (~has_label & np.isnan(values).all(axis=0)).any():
            return parsed
        is_kept = ~cells.find_blanks(not (plan.only_predicts and plan.is_closed))
        found = parsed.date_orders.items()
        orders = {
            name: (order, int(np.count_nonzero(is_kept[:row]))) for name, (order, row) in found
        }
        return dataclasses.replace(parsed.where(is_kept), date_orders=orders)

    def _attributes(self) -> tuple[list[str], list[list[str] | None], Array]:
        """Read in the table's order, but laid out in a schema's, which then need not copy them."""
        kinds = self._plan.kinds
        names = [name for name in self._cells.names if kinds.get(name, IGNORED) != IGNORED]
        ordered, values = sorted(names, key=attribute_order), np.empty((len(names), self._bad.size))
        outs, categories = dict(zip(ordered, values, strict=True)), dict[str, list[str]]()
        for name in names:
            if kinds[name] == NUMERIC:
                outs[name][:] = self._numbers(name)
            elif kinds[name] == DATETIME:
                outs[name][:] = self._times(name)
            elif kinds[name] == HASHED:
                outs[name][:] = read_identifiers(self._exact(name), self._notation)
            elif kinds[name] == TEXT:
                outs[name][:], self._tokens[name] = read_text(self._words(name), self._notation)
            else:
                codes, categories[name] = read_categories(self._exact(name), self._notation)
                outs[name][:] = codes
                outs[name][codes == NO_LABEL] = np.nan
        return ordered, list(map(categories.get, ordered)), values

    def _cells_to_keep(self) -> dict[str, Column]:
        kinds, time = self._plan.kinds, self._plan.time
        readers = {DATETIME: self._single, HASHED: self._single, TEXT: self._words}
        found = {x: readers[kinds[x]](x) for x in self._columns if kinds.get(x) in readers}
        if time and time.name in self._columns and kinds.get(time.name, IGNORED) == IGNORED:
            found[time.name] = self._columns[time.name]
        return found

    def _single(self, name: str) -> Column:
        """A column in which lists are missing values."""
        column, mixed = self._columns[name], self._cells.mixed.get(name, [])
        is_all_nested = pa.types.is_nested(column.type)
        if (is_all_nested and column.null_count < len(column)) or has_nested(mixed):
            self._notices.warn(f"column {quoted(name)} has lists, which count as missing")
        return pa.nulls(len(column)) if is_all_nested else column

    def _exact(self, name: str) -> Column:
        """A column of identifiers or categories, without those that a float has rounded."""
        column = self._single(name)
        if (rounded := are_rounded(column)) is None:
            return column
        cause = (
            f"column {quoted(name)} holds identifiers, but as floats, which have lost their last "
            "digits"
        )
        if self._tolerance is Tolerance.ANY:
            self._notices.warn(f"{cause}. They count as missing")
        else:
            as_text = "load and write the column as text, or in pandas as Int64"
            self._add_fault(rounded, cause, as_text, "use --numeric or --ignore")
        return column.take(from_numpy(np.arange(rounded.size), ~rounded))

    def _notation_of(self, name: str) -> Notation:
        return self._notation.with_convention(self._plan.conventions.get(name, ""))

    def _words(self, name: str) -> Column:
        """A list, such as one of tags, is the text of its items."""
        column = self._columns[name]
        if not is_flat_list(column):
            return self._single(name)
        return compute().binary_join(column.cast(pa.list_(pa.string())), from_texts([" "])[0])

    def _labels(self) -> tuple[Array, list[str], dict[str, Label]]:
        """Rows that are only predicted may have anything in place of a number."""
        cells, plan, name = self._cells, self._plan, self._plan.target
        reader = plan.target_reader
        if name not in self._columns or (plan.only_predicts and reader.is_numeric):
            none = np.nan if reader.is_numeric else np.int32(NO_LABEL)
            return np.full(cells.n_rows, none), [], {}
        labels = reader.read(self._single(name), self._notation_of(name), cells.mixed.get(name))
        if labels.bad is not None:
            what = f"must be {reader.expected}, but here is {labels.first_bad}"
            cause = f"the target {quoted(name)} {what}"
            is_header = key(labels.first_bad[1:-1]) == key(name)
            cause = "the row repeats the header" if is_header else cause
            self._add_fault(labels.bad, cause, "list it in --missing", first=is_header)
        values, classes = labels.values, list(labels.classes)
        if plan.has_numeric_labels and self._notation.missing is None:
            words = set(map(str.casefold, NOT_A_NUMBER))
            if absent := [code for code, each in enumerate(classes) if each.casefold() in words]:
                values[np.isin(values, absent)] = NO_LABEL
        return values, classes, dict(labels.given) if name in cells.typed else {}

    def _find_headers(self, parsed: ParsedBatch) -> None:
        """Files that were joined repeat their header. A label alone does not make a row one."""
        target = self._plan.target
        if target not in parsed.classes:
            return
        repeats = parsed.labels == parsed.classes.index(target)
        for name, known, row in zip(parsed.names, parsed.categories, parsed.values, strict=True):
            if name in self._cells.from_folders or not repeats.any():
                continue
            if known is not None:
                repeats &= row == (known.index(name) if name in known else -1)
            else:
                if self._plan.kinds[name] == NUMERIC:
                    repeats &= np.isnan(row) | (row == _number_or_nan(name))
                rows = np.flatnonzero(repeats)
                texts = to_text(self._columns[name].take(from_numpy(rows))).to_pylist()
                repeats[rows] = [key(text or "") == key(name) for text in texts]
        if repeats.any() and parsed.names:
            self._add_fault(repeats, "the row repeats the header", first=True)

    def _warn_of_totals(self, labels: Array) -> None:
        """A last row that alone has such a word in its first cell."""
        own = [name for name in self._cells.names if name not in self._cells.from_folders]
        column, labelled = self._columns[own[0]], np.flatnonzero(is_labelled(labels[-5:]))
        if not is_text(column) or not labelled.size:
            return
        row = max(0, labels.size - 5) + int(labelled[-1])
        word = column[row].as_py()
        may_be_total = row > 0 and _TOTALS.fullmatch(word or "")
        if may_be_total and to_text(column).to_pylist().count(word) == 1:
            where = self._cells.locate(row)
            self._notices.warn(f"{where} looks like totals, but is taken as a row; delete it")

    def _untolerated(self, name: str, bad: Array | None, what: str) -> Array | None:
        """Those of a column's `bad` cells that do not count as missing, if there are any."""
        if bad is None:
            return None
        column = self._columns[name]
        if (are_blank := are_placeholders(column, bad, self._notation)).any():
            word = quoted(as_text(column[int(are_blank.argmax())].as_py()).strip())
            self._notices.warn(f"column {quoted(name)} holds {what}, so {word} counts as missing")
            bad = bad & ~are_blank
        if not bad.any():
            return None
        if self._tolerance is Tolerance.PLACEHOLDERS:
            return bad
        is_numeric = self._plan.kinds[name] == NUMERIC and self._tolerance is Tolerance.WORDS
        if is_numeric and (written := _are_written_numbers(column, bad)).any():
            return written
        self._notices.warn(
            f"column {quoted(name)} holds {what}, so its other values count as missing. To learn "
            "the column as categories, name it in `nominal`"
        )
        return None

    def _numbers(self, name: str) -> Array:
        column = self._single(name)
        numbers, bad = read_numbers(column, self._notation_of(name), with_truths=True)
        if bad is None:
            return numbers
        sign = sign_only(self._plan.conventions.get(name, ""))
        what = f"numbers in {sign}" if sign else "numbers"
        if (bad := self._untolerated(name, bad, what)) is None:
            return numbers
        value = as_text(column[int(bad.argmax())].as_py()).strip()
        remedies = ["list it in --missing"]
        if self._tolerance is Tolerance.WORDS:
            remedies.insert(0, "write it as a plain number, or name the column in `nominal`")
        if not self._plan.is_closed:
            remedies.append("use --nominal, --hashed or --ignore")
        if re.fullmatch(r"[-+\u2212]?\d[\d.,\s]*[.,]\d+", value):
            remedies.append("name the --decimal mark")
        cause = f"column {quoted(name)} holds {what}, but here has {quoted(value)}"
        self._add_fault(bad, cause, *remedies)
        return numbers

    def _times(self, name: str) -> Array:
        column, plan = self._single(name), self._plan
        order = plan.date_order(name, self._cells)
        times = read_times(column, self._notation_of(name), order, plan.settles_dates)
        if plan.conventions.get(name) == LOCAL:
            self._refuse_utc(name, times.is_utc, times.minutes)
        if times.order:
            self._date_orders[name] = times.order, times.first_in_order
        only_time = "so only their time of day is used"
        until = " until a date settles it" if plan.settles_dates else ""
        advice = "Pass --date-order day-first, month-first or year-first"
        compact = "If they are dates, write them in ISO 8601, or for 25032024 pass --date-order"
        for is_so, what in (
            (times.is_ambiguous, f"ambiguous dates, {only_time}{until}. {advice}"),
            (times.lacks_years, f"dates without a year, {only_time}"),
            (
                times.has_small_numbers,
                f"small numbers, which are taken as seconds since 1970. {compact}",
            ),
        ):
            if is_so:
                self._notices.warn(f"column {quoted(name)} has {what}")
        what = f"{times.order} dates" if times.order else "times"
        if (bad := self._untolerated(name, times.bad, what)) is None:
            return times.minutes
        value = quoted(to_text(column)[int(bad.argmax())].as_py().strip())
        remedies = ["write it in ISO 8601"]
        if times.order:
            remedies = [f"{'change' if plan.stated_date_order else 'name'} the --date-order"]
        remedies += ["list it in --missing"]
        remedies += [] if plan.is_closed else ["use --nominal, --hashed or --ignore"]
        cause = f"column {quoted(name)} holds {what}, but here has {value}"
        self._add_fault(bad, cause, *remedies)
        return times.minutes

    def _refuse_utc(self, name: str, is_utc: Array, minutes: Array) -> None:
        if not is_utc.any():
            return
        cause = f"column {quoted(name)} holds local times, whose hour a time in UTC does not tell"
        minutes[is_utc] = np.nan
        if self._tolerance is Tolerance.ANY:
            self._notices.warn(f"{cause}. It counts as missing")
        else:
            self._add_fault(is_utc, cause, "give it its local offset, or none")

    def _stamps(self) -> dict[str, Array]:
        plan, n_rows = self._plan, self._bad.size
        times = {EVENT_TIME: plan.time, LABEL_TIME: plan.label_time}
        stamps = {role: self._instants(time) for role, time in times.items() if time}
        if plan.id in self._columns:
            stamps[ID] = read_ids(self._exact(plan.id), self._notation)
        elif plan.id:
            stamps[ID] = np.zeros(n_rows, np.int64)
        return stamps

    def _instants(self, time: TimeColumn) -> Array:
        name = time.name
        if name not in self._columns:
            return np.full(self._bad.size, NO_INSTANT)
        instants, bad = read_instants(self._columns[name], self._notation, time)
        if (bad := self._untolerated(name, bad, "times")) is not None:
            value = quoted(to_text(self._columns[name])[int(bad.argmax())].as_py().strip())
            cause = f"column {quoted(name)} holds times, but here has {value}"
            self._add_fault(bad, cause, "write it in ISO 8601", "list it in --missing")
        return instants

    def _weights(self) -> Array | None:
        name, weights = self._plan.weight, None if self._plan.is_closed else self._cells.weights
        if name:
            own = self._numbers(name) if name in self._columns else np.full(self._bad.size, np.nan)
            with np.errstate(all="ignore"):
                weights = own if weights is None else own * weights
        if weights is not None and (bad := (weights < 0) | np.isinf(weights)).any():
            self._add_fault(bad, f"the weight {weights[bad.argmax()]:g} is not usable")
        return weights

    def _add_fault(self, rows: Array, cause: str, *remedies: str, first: bool = False) -> None:
        """Note bad rows. Of two causes for a row, the earlier stands unless this comes `first`."""
        self._bad |= rows
        if first or rows.argmax() not in self._causes:
            self._causes[int(rows.argmax())] = Fault(cause, remedies)

    def _first_fault(self) -> Fault | None:
        if not self._causes:
            return None
        first = min(self._causes)
        cause, remedies = self._causes[first]
        return Fault(f"{self._cells.locate(first)}: {cause}", remedies)


def _are_written_numbers(column: Column, bad: Array) -> Array:
    """A mask of the `bad` cells that are numbers in a doubtful spelling, such as `1,065`."""
    texts, found = to_text(column).take(from_numpy(np.flatnonzero(bad))), bad.copy()
    distinct = texts.dictionary_encode()
    are_numbers = [sign_in(text.strip()) is not None for text in distinct.dictionary.to_pylist()]
    found[bad] = np.array(are_numbers)[view(distinct.indices, np.int32)]
    return found


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
