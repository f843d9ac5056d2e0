"""Which of a request's ids are new, which wait for a label, and which have come before."""

from collections.abc import Callable, Container
from http import HTTPStatus
from typing import NamedTuple

from ...support import quoted
from ..refusal import BadRow
from ..requests.bodies import Row
from .events import Event
from .packing import digests, unpack_rows


class Sorted(NamedTuple):
    """Places in the request."""

    fresh: list[int]  # The first place of each id that the store does not have.
    known: list[int]  # The first of each that it has.
    twice: list[int]  # All later places of either.


def sort_ids(ids: list[str], found: Container[str]) -> Sorted:
    result, seen = Sorted([], [], []), set[str]()
    for at, each in enumerate(ids):
        if each in seen:
            result.twice.append(at)
        else:
            (result.known if each in found else result.fresh).append(at)
        seen.add(each)
    return result


def check_same_rows(
    ids: list[str], rows: list[Row], found: dict[str, Event], is_target: Callable[[str], bool]
) -> None:
    """An id names one row. Otherwise a label could be learned with the wrong one."""
    waiting = {each: event.row for each, event in found.items() if event.row}
    expected = {each: event.digest for each, event in found.items()}
    expected.update(zip(waiting, digests(unpack_rows([*waiting.values()]), is_target), strict=True))
    for at, (each, own) in enumerate(zip(ids, digests(rows, is_target), strict=True)):
        if expected.setdefault(each, own) != own:
            message = f"the id {quoted(each)} has come before, with another row"
            raise BadRow(at, message, HTTPStatus.CONFLICT)
