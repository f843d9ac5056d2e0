"""When a row is *mature*, and so is learned: once it has a label, and all earlier rows have had
their chance of one. Labels that come sooner for one class then cannot crowd out the others.

        tail              head                     frontier         n_events
    gone │  passed over    │  held, or waiting      │  waiting       │

A row is *overtaken* when a later row gets its label first. It is *passed over* once it has been so
for longer than the *patience*, which covers nearly all recent labels of each class, unless the
labels are unfair. If its own comes after all, it is learned then.
Rows whose time is up leave at the next *tick* of the clock.

Rows may be *taken over* from an earlier stream. If the new one begins long after them, and has
brought few of their labels, the others may have come in between. Such rows cannot be given the
default, so they are *abandoned*: none of them is learned.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...streams.rows import NO_INSTANT
from ...support import Array, record
from .fairness import RECENT, USUAL, Samples, are_unfair, count_label, n_classes_in

NEVER = np.iinfo(np.int64).max
WAITING, LABELLED, LEARNED_APART = range(3)  # The last is a row that came with its label.
EVENT, LABEL, EXPIRY, END = range(4)

_NONE = int(NO_INSTANT)
_TICK_EVENTS = 1024
_PATIENCE, _LEAST_WINDOW = 1.25, 1000
# The patience grows if more than this share of a class's last labels are overdue.
_LAG_LABELS, _MOST_OVERDUE = 100.0, 0.05
# The longest delay may yet grow until the stream is so many times as old, or more with few labels.
_SETTLED_AGE, _FEW_LABELS = 1.5, 10
_LEAST_LABELLED = 0.8  # Of the usual share, among the last rows with a numeric target.
_DAY = 86_400 * 10**6
_LONGEST_GAP = 32  # In ticks: a quarter of the ttl.
_LEAST_HEARD = 0.25
_FIRST_EVENTS = 20  # Of a new stream. By then the clock believes any jump that it began with.

ROW = record(deadline="i8", overtaken_at="i8", label="f8", status="i8")
# An EVENT has its deadline, the watermark, the clock's `n_redated`, and a `label` if it was learned
# apart. A LABEL has its row's number, and perhaps a time. EXPIRY ends the wait of the rows before
# `number`. At the END of the input, no event can pass a row over.
STEP = record(kind="i4", n_redated="i4", number="i8", time="i8", label="f8")
DUE = record(number="i8", label="f8", n_events="i8")  # It is learned after so many events.
COUNTS = ("pending", "held", "learned", "defaulted", "late", "expired", "withheld")
TOTALS = np.dtype(
    [
        *((name, "i8") for name in ("tail", "head", "frontier", "n_events", "n_forced")),
        *((name, "i8") for name in ("watermark", "last_tick", "last_learned_at")),
        *((name, "i8") for name in ("patience", "next_patience", "window_end")),
        *((name, "i8") for name in ("longest_delay", "last_label_at", "n_passed_over")),
        *((name, "i8") for name in ("has_gaps", "has_more")),
        *((name, "i8") for name in ("tick", "most_rows", "is_by_arrival")),
        *((name, "i8") for name in ("n_in_doubt", "n_heard_of", "n_abandoned")),  # Taken over.
        ("default", "f8"),
        ("share_of_others", "f8"),  # Of the classes besides the default, when that was set.
        *((name, "i8") for name in COUNTS),
    ]
)


class JoinState(NamedTuple):
    totals: Array  # TOTALS (1,)
    samples: Samples
    rows: Array  # ROW: a ring, whose size is a power of two


class Outcomes(NamedTuple):
    """DUE records. The last of each array holds their number."""

    due: Array
    arrived: Array  # Labels as they become known. A default does so when its row is due.


@inline
def _is_up(state: JoinState, number: int) -> bool:
    totals, deadline = state.totals[0], state.rows[number & (state.rows.size - 1)].deadline
    return bool(number < totals.n_forced or totals.last_tick > deadline)


@step
def _is_too_young(state: JoinState) -> bool:
    """Whether most of a new model's rows lack labels that may be slower than any so far."""
    totals, recent = state.totals[0], state.samples.sizes[RECENT]
    if totals.n_passed_over or state.samples.sizes[USUAL].n_labels >= _FEW_LABELS:
        return False
    age = (_SETTLED_AGE + _FEW_LABELS / max(recent.n_labels, 1.0)) * totals.longest_delay
    return bool(totals.n_events < age and 2 * recent.n_labels < recent.n_rows)


@inline
def _put(state: JoinState, number: int, label: float, records: Array, at: int) -> None:
    own: Any = records[at]
    own.number, own.label, own.n_events = number, label, state.totals[0].n_events


@inline
def _put_arrived(state: JoinState, number: int, label: float, arrived: Array) -> None:
    count: Any = arrived[arrived.size - 1]
    _put(state, number, label, arrived, count.number)
    count.number += 1


@inline
def _put_due(state: JoinState, number: int, label: float, out: Outcomes, n_due: int) -> int:
    totals: Any = state.totals[0]
    _put(state, number, label, out.due, n_due)
    if label == totals.default:
        _put_arrived(state, number, label, out.arrived)
    totals.learned += 1
    totals.last_learned_at = totals.n_events
    count_label(state.samples, USUAL, label)
    return n_due + 1


@step
def _release(state: JoinState, out: Outcomes, n_due: int, room: int) -> int:
    """Let rows leave, until `room` of them are due. Returns how many are."""
    totals, samples, mask = state.totals[0], state.samples, state.rows.size - 1
    has_default, is_judged, is_unfair = totals.default == totals.default, False, False
    totals.has_more = 1
    while n_due < room:
        last = state.rows[totals.tail & mask]
        if totals.tail < totals.head and (last.status != WAITING or _is_up(state, totals.tail)):
            if last.status == WAITING:
                gets_default = has_default and totals.tail >= totals.n_abandoned
                totals.pending -= 1
                totals.defaulted += gets_default
                totals.expired += not gets_default
                if gets_default:
                    n_due = _put_due(state, totals.tail, totals.default, out, n_due)
            totals.tail += 1
            continue
        if totals.head == totals.n_events:
            totals.has_more = 0
            break
        row = state.rows[totals.head & mask]
        if not is_judged and not has_default and not totals.is_by_arrival:
            is_judged, is_unfair = True, are_unfair(samples)
            totals.has_gaps &= is_unfair
        if row.status == LABELLED:
            is_held = is_unfair and (totals.has_gaps or n_classes_in(samples, USUAL) < 2)
            if is_held and not _is_up(state, totals.head):
                totals.has_more = 0
                break
            is_held |= totals.head < totals.n_abandoned
            totals.held -= 1
            totals.withheld += is_held
            if not is_held:
                samples.sizes[USUAL].n_rows += 1
                n_due = _put_due(state, totals.head, row.label, out, n_due)
        elif row.status == WAITING:
            is_overtaken = totals.head < totals.frontier and not (has_default or is_unfair)
            is_overdue = totals.n_events - row.overtaken_at >= totals.patience
            is_overdue = is_overdue and not _is_too_young(state)
            if not (
                totals.is_by_arrival or (is_overtaken and is_overdue) or _is_up(state, totals.head)
            ):
                totals.has_more = 0
                break
            totals.has_gaps |= is_unfair
            totals.n_passed_over += 1
            samples.sizes[USUAL].n_rows += not is_unfair
        totals.head += 1
    return n_due


@inline
def _set_deadline(state: JoinState, number: int, event: Any) -> None:
    """The rows that it redates get no later one. The clock has not counted those learned apart."""
    mask, n_left = state.rows.size - 1, event.n_redated
    state.rows[number & mask].deadline = event.number
    while n_left > 0 and number > state.totals[0].tail:
        number -= 1
        row = state.rows[number & mask]
        row.deadline = min(row.deadline, event.number)
        n_left -= row.status != LEARNED_APART


@inline
def _abandon(totals: Any) -> None:
    """Unless a fair part has come of the labels that those rows were still to get."""
    n_known = totals.held - totals.n_heard_of
    n_owed = totals.share_of_others * (totals.pending + totals.held) - n_known
    if totals.default == totals.default and totals.n_heard_of < max(_LEAST_HEARD * n_owed, 1):
        totals.n_abandoned = max(totals.n_abandoned, totals.n_in_doubt)


@inline
def _take_event(state: JoinState, given: Any) -> bool:
    """Returns whether the clock ticks."""
    totals: Any = state.totals[0]
    _set_deadline(state, totals.n_events, given)
    row = state.rows[totals.n_events & (state.rows.size - 1)]
    row.status = WAITING if given.label != given.label else LEARNED_APART
    totals.pending += row.status == WAITING
    totals.n_events += 1
    is_tick = totals.n_events % _TICK_EVENTS == 0
    if given.time != _NONE and totals.n_in_doubt:
        is_next_date = given.time % _DAY == 0 and given.time == totals.watermark + _DAY
        if given.time > totals.watermark + _LONGEST_GAP * totals.tick and not is_next_date:
            _abandon(totals)
        totals.n_in_doubt *= totals.n_events < totals.n_in_doubt + _FIRST_EVENTS
    if given.time != _NONE:
        totals.watermark = given.time
        is_tick |= totals.tick > 0 and given.time // totals.tick != totals.last_tick // totals.tick
    if is_tick:
        totals.last_tick = totals.watermark
        totals.n_forced = max(totals.n_forced, totals.n_events - totals.most_rows)
    if totals.n_events >= totals.window_end:
        totals.patience, totals.next_patience = totals.next_patience, 0
        totals.window_end = totals.n_events + max(2 * totals.patience, _LEAST_WINDOW)
    return bool(is_tick)


@inline
def _follow_lag(state: JoinState, label: float, lag: int) -> None:
    """Take in for how many events a label's row had been overtaken."""
    totals: Any = state.totals[0]
    own: Any = state.samples.lags[int(label) if state.samples.counts.shape[1] else 0]
    own.n_labels += 1
    own.overdue += ((lag > totals.patience) - own.overdue) / min(own.n_labels, _LAG_LABELS)
    own.overdue = own.overdue if own.overdue > 1e-9 else 0.0
    wait = int(np.ceil(_PATIENCE * lag))
    if lag > totals.patience and own.overdue > _MOST_OVERDUE:
        totals.patience, own.overdue = wait, 0.0
    if lag <= totals.patience:
        totals.next_patience = max(totals.next_patience, min(wait, totals.patience))


@inline
def _take_label(state: JoinState, given: Any, out: Outcomes, n_due: int) -> int:
    totals: Any = state.totals[0]
    number, mask = given.number, state.rows.size - 1
    row = state.rows[number & mask]
    totals.last_label_at = totals.n_events
    is_gone = number < totals.tail or row.status != WAITING
    if is_gone or max(totals.watermark, given.time) > row.deadline:
        totals.late += 1
        return n_due
    totals.n_heard_of += number < totals.n_in_doubt
    totals.longest_delay = max(totals.longest_delay, totals.n_events - 1 - number)
    is_overtaken = number < totals.frontier
    _follow_lag(state, given.label, totals.n_events - row.overtaken_at if is_overtaken else 0)
    for earlier in range(max(totals.frontier, totals.tail), number + 1):
        state.rows[earlier & mask].overtaken_at = totals.n_events
        state.samples.sizes[RECENT].n_rows += state.rows[earlier & mask].status == WAITING
    totals.frontier = max(totals.frontier, number + 1)
    count_label(state.samples, RECENT, given.label)
    row.status, row.label = LABELLED, given.label
    totals.pending -= 1
    if given.label != totals.default:
        _put_arrived(state, number, given.label, out.arrived)
    if number < totals.head:
        return _put_due(state, number, given.label, out, n_due)
    totals.held += 1
    return n_due


@step
def _judge_the_last_rows(state: JoinState) -> None:
    """At the end, the rows that are still held stand for the recent labels.

    Numbers have no test of fairness, so theirs stay held if unusually many rows lack one.
    """
    totals, samples = state.totals[0], state.samples
    recent, usual = samples.sizes[RECENT], samples.sizes[USUAL]
    if not totals.held:
        return
    recent.n_rows = recent.n_labels = 0
    for code in range(samples.counts.shape[1]):
        samples.counts[RECENT, code] = 0
    for number in range(totals.head, totals.frontier):
        row = state.rows[number & (state.rows.size - 1)]
        recent.n_rows += row.status != LEARNED_APART
        if row.status == LABELLED:
            count_label(samples, RECENT, row.label)
    has_enough = recent.n_labels * usual.n_rows >= _LEAST_LABELLED * usual.n_labels * recent.n_rows
    if samples.counts.shape[1] or has_enough:
        totals.patience = totals.next_patience = totals.longest_delay = 0


@kernel
def take_steps(state: JoinState, steps: Array, out: Outcomes, room: int, takes_all: bool) -> int:
    """Fill `out`, whose arrays have `room` places and one for each step.

    Returns the steps taken. Unless it `takes_all`, it stops early while more rows are due.
    """
    totals, n_due, n_taken = state.totals[0], 0, 0
    if totals.has_more:
        n_due = _release(state, out, n_due, room)
    while n_taken < steps.size and (takes_all or not totals.has_more):
        given, may_release = steps[n_taken], True
        if given.kind == EVENT:
            may_release = _take_event(state, given)
        elif given.kind == LABEL:
            n_due = _take_label(state, given, out, n_due)
        elif given.kind == EXPIRY:
            _abandon(totals)
            totals.n_forced = max(totals.n_forced, min(given.number, totals.n_events))
        else:
            totals.last_tick = max(totals.watermark, given.time)
            _judge_the_last_rows(state)
        if may_release:
            n_due = _release(state, out, n_due, room)
        n_taken += 1
    out.due[out.due.size - 1].number = n_due
    return n_taken


@kernel
def set_deadlines(state: JoinState, numbers: Array, events: Array) -> None:
    for at in range(numbers.size):
        _set_deadline(state, numbers[at], events[at])


@kernel
def is_unfair(samples: Samples) -> bool:
    return are_unfair(samples)


@kernel
def is_too_young(state: JoinState) -> bool:
    return _is_too_young(state)
