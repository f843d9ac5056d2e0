"""The bodies of requests: parsed, and checked for their form. `reading` judges the values."""

import base64
import contextlib
import difflib
from typing import Any, NamedTuple

import pydantic_core

from ...errors import InputError
from ...streams.rows.limits import MAX_DEPTH, check_width
from ...support import listing, plural, quoted
from ..refusal import BadRow, Refusal, too_large
from ..settings import MAX_EXPLAINED_ROWS, MAX_NAME_LENGTH, MAX_ROWS

Row = dict[str, Any]
Id = str | int

_ALL_COLUMNS = 2**31


class Answered(NamedTuple):
    """What a replica passes on with the rows that it has answered."""

    lineage: str
    version: int
    contexts: list[bytes]


class Body(NamedTuple):
    """The lists that are there are equally long."""

    rows: list[Row] | None
    ids: list[Id] | None
    labels: list[Any] | None
    n_reasons: int
    data: bytes  # As it came.
    answered: Answered | None = None

    @property
    def n_rows(self) -> int:
        return len(self.rows or self.ids or ())


def parse(data: bytes, required: tuple[str, ...], optional: tuple[str, ...]) -> Body:
    found = _object(data, required)
    known = (*required, *optional)
    for name in found.keys() - known:
        known = tuple(each for each in known if each != "answered")
        close = difflib.get_close_matches(name[:MAX_NAME_LENGTH], known, 1)
        hint = f"Did you mean {quoted(close[0])}?" if close else f"It takes {listing(list(known))}"
        if name == "interval":
            hint = "Start the service with --interval"
        elif not close and "rows" in required and "rows" not in found:
            hint = 'Send {"rows": [{...}]}, even for one row'
        raise Refusal(f"this route takes no {quoted(name)}. {hint}")
    for name in required:
        if found.get(name) is None:
            raise Refusal(f"the body lacks {quoted(name)}")
    rows, ids, labels = _lists(found, required[0])
    _check_types(rows, "rows", {dict}, "an object keyed by column name")
    if rows:
        _check_widths(rows)
    _check_types(ids, "ids", {str, int}, "text or a whole number")
    _check_lengths(ids, "id")
    if labels is not None:
        check_labels(labels)
    n_reasons = _n_reasons(found.get("explain"), len(rows or ()))
    return Body(
        rows, ids, labels, n_reasons, data, _answered(found.get("answered"), len(ids or ()))
    )


def rows_in(data: bytes) -> list[Row]:
    """The rows of a body that has passed `parse`."""
    rows: list[Row] = _object(data, ())["rows"]
    return rows


def version_in(data: bytes) -> int:
    found = _object(data, ("version",))
    if found.keys() != {"version"} or type(found["version"]) is not int:
        raise Refusal('send {"version": N}, with a whole number from /versions')
    return found["version"]


def passed_on(ids: list[Id], packed_rows: list[bytes], answered: Answered) -> bytes:
    """The body of a replica's request to its leader."""
    contexts = (base64.b64encode(each).decode() for each in answered.contexts)
    others = map(pydantic_core.to_json, (ids, [answered.lineage, answered.version, *contexts]))
    return b'{"rows":[%s],"ids":%s,"answered":%s}' % (b",".join(packed_rows), *others)


def _answered(given: Any, n_ids: int) -> Answered | None:
    if given is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        lineage, version, *contexts = given
        if type(version) is int and len(contexts) == n_ids > 0:
            return Answered(str(lineage), version, list(map(base64.b64decode, contexts)))
    raise Refusal("'answered' is only for what a replica passes on")


def check_labels(labels: list[Any]) -> None:
    _check_types(labels, "labels", {str, int, float, bool}, "text, a number, true or false")
    _check_lengths(labels, "label")


def _object(data: bytes, required: tuple[str, ...]) -> dict[str, Any]:
    try:
        found = pydantic_core.from_json(data.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Refusal(f"the body is nested over {MAX_DEPTH} deep, which is the limit") from None
        raise Refusal(f"the body is not JSON in UTF-8: {error}") from None
    if type(found) is not dict:
        raise Refusal(f"the body must be an object with {listing(list(required))}")
    return found


def _lists(found: dict[str, Any], first: str) -> list[list[Any] | None]:
    lists = {name: found.get(name) for name in ("rows", "ids", "labels")}
    for name, items in lists.items():
        if items is None:
            continue
        if type(items) is not list:
            raise Refusal(f"{quoted(name)} must be a list, even for one row")
        if len(items) > MAX_ROWS:
            raise too_large(f"there are {len(items):,} {name}, and the limit is {MAX_ROWS:,}")
        if len(items) != len(found[first]):
            counts = plural(len(found[first]), first[:-1]), plural(len(items), name[:-1])
            raise Refusal("the body has {} but {}".format(*counts))
    return list(lists.values())


def _check_types(items: list[Any] | None, name: str, types: set[type], expected: str) -> None:
    if items and not types.issuperset(map(type, items)):
        row = next(at for at, item in enumerate(items) if type(item) not in types)
        shown = quoted(pydantic_core.to_json(items[row]).decode())
        raise BadRow(row, f"each of {quoted(name)} must be {expected}, not {shown}")


def _check_widths(rows: list[Row]) -> None:
    widths = list(map(len, rows))
    try:
        check_width("it", max(widths))
    except InputError as error:
        raise BadRow(widths.index(max(widths)), str(error)) from None


def _check_lengths(items: list[Any] | None, noun: str) -> None:
    for row, item in enumerate(items or ()):
        if not 0 < len(str(item)) <= MAX_NAME_LENGTH:
            raise BadRow(row, f"its {noun} must have 1 to {MAX_NAME_LENGTH} characters")


def _n_reasons(explain: Any, n_rows: int) -> int:
    if explain is None:
        return 0
    if not isinstance(explain, int) or explain < 0:
        raise Refusal("'explain' must be a number of columns, or true for all")
    if explain and n_rows > MAX_EXPLAINED_ROWS:
        raise too_large(f"with 'explain', the limit is {MAX_EXPLAINED_ROWS} rows")
    return _ALL_COLUMNS if explain is True else min(explain, _ALL_COLUMNS)
