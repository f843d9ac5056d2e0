"""Rows that waited for their labels in the model that a new service starts from.

Only the hashes of their ids are known. So the store has each under an *alias*, which is made from
that hash, and takes the place of the id in a request.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pydantic_core

from ..errors import InputError
from ..model import file, handover
from ..model.handover import Handover
from ..model.labels.ids import IdTable, keys_of
from ..model.labels.join import LabelJoin
from ..notices import Notices
from ..settings import Settings
from ..streams.columns import RawBatch, from_texts, kept_cells
from ..streams.columns.single_cells import id_of
from ..streams.columns.texts import read_ids
from ..streams.values import Notation
from ..support import Array, plural, require
from .learning.messages import Ready
from .learning.starting import digest_of
from .refusal import Refusal
from .requests.bodies import Body, Row
from .requests.reading import Reader
from .storage import changes, packing
from .storage.durable_join import first_record
from .storage.store import EventStore

_PREFIX = "taken over "
_AS_WRITTEN = Notation(())


class _Rows(NamedTuple):
    keys: Array
    cells: RawBatch
    contexts: list[bytes]


def _aliases(keys: Array) -> list[str]:
    return [f"{_PREFIX}{key:016x}" for key in keys.tolist()]


def take_over(
    path: str, store: EventStore, ready: Ready, most_waiting: int, notices: Notices
) -> None:
    """From the model at `path`, into a store that has had no row yet. It gets all or none."""
    if store.counts.last_event or store.counts.last_entry or digest_of(path) != ready.origin:
        return
    predictor, settings = ready.published.predictor, ready.published.predictor.settings
    join, body = LabelJoin(settings, may_use_disk=True), file.read(path)

    def store_rows(parts: Iterable[_Rows]) -> None:
        waiting = f"{plural(join.n_waiting, 'row')} that wait for labels"
        if join.n_waiting >= most_waiting:
            raise InputError(
                f"{path} comes with {waiting}, which leaves no room for more. Raise --max-pending"
            )
        _store(store, join, parts, settings)
        notices.inform(f"took over {waiting}")

    if "cells" in (own := body.get("waiting", {})):
        with file.blamed_on(path):
            join.take_over(own["join"])
            store_rows(_of_a_model(own, join))
    elif found := Handover.of(path, body):
        model = predictor.schema, predictor.voting.combiner, ready.tracker
        with found.opened(notices) as opened:
            if opened:
                join.take_over(opened.join)
                parts = (handover.as_waiting(part, *model) for part in opened.parts)
                rows = (_Rows(keys_of(x.ids), x.cells, x.contexts) for x in parts)
                store_rows(rows)


def _of_a_model(waiting: dict[str, Any], join: LabelJoin) -> Iterator[_Rows]:
    (ids := IdTable(may_use_disk=False)).restore(waiting["ids"], join.n_events, None)
    cells, contexts = kept_cells.unpacked(waiting["cells"]), list(map(bytes, waiting["contexts"]))
    keys = ids.keys_between(join.tail, join.n_events)
    for start in range(0, cells.n_rows, handover.ROWS_AT_ONCE):
        rows = slice(start, start + handover.ROWS_AT_ONCE)
        yield _Rows(keys[rows], kept_cells.rows_at(cells, rows), contexts[rows])


def _store(store: EventStore, join: LabelJoin, parts: Iterable[_Rows], settings: Settings) -> None:
    start, now = join.tail, store.clock.now()
    counts = store.counts._replace(last_event=join.n_events, last_indexed=join.n_events)
    with store.transaction(counts) as db:
        for keys, cells, contexts in parts:
            numbers = np.arange(start, start := start + keys.size)
            require(start <= join.n_events and cells.n_rows == len(contexts), "the waiting rows")
            held, rows = join.held_labels(numbers), kept_cells.as_dicts(cells)
            ids, is_held = _aliases(keys), ~np.isnan(held)
            events = [
                (int(numbers[at]) + 1, ids[at], pydantic_core.to_json(rows[at]), contexts[at])
                for at in np.flatnonzero(join.waits(numbers) | is_held).tolist()
            ]
            labels = numbers[is_held] + 1, held[is_held], join.deadlines(numbers[is_held])
            labelled = list(zip(*(each.tolist() for each in labels), strict=True))
            changes.insert_taken_over(db, now, events, labelled)
        require(start == join.n_events, "the waiting rows")
        changes.insert_join_record(db, first_record(join, settings))


class Aliases:
    """An id stands for a row that was taken over, unless it comes or came with another row."""

    def __init__(self, store: EventStore, reader: Reader) -> None:
        self._store, self._reader, self._lock = store, reader, threading.Lock()
        self._has_any = True
        self.note_expiry()

    def note_expiry(self) -> None:
        """Those rows are the first, and their time runs out at one moment."""
        if self._has_any:
            first = self._store.query("SELECT id FROM events ORDER BY number LIMIT 1")
            self._has_any = any((each or "").startswith(_PREFIX) for [each] in first)

    def applied_to(self, body: Body) -> Body:
        if not (self._has_any and body.ids):
            return body
        texts = list(map(str, body.ids))
        hashes = None if texts[1:] else id_of(texts[0], _AS_WRITTEN)
        hashes = read_ids(from_texts(texts), _AS_WRITTEN) if hashes is None else hashes
        aliases = _aliases(keys_of(hashes))
        if not self._store.has_any(aliases):
            return body
        found, own = self._store.known(aliases, reads_all=True), self._store.known(texts)
        places = np.flatnonzero(hashes).tolist()  # A blank id is none.
        places = [at for at in places if aliases[at] in found and texts[at] not in own]
        ids, rows = list(body.ids), body.rows and list(body.rows)
        if rows:
            stored = self._store.rows([found[aliases[at]][0] for at in places])
            earlier = {at: stored.get(found[aliases[at]][0], b"{}") for at in places}
            places = self._replace_repeats(rows, earlier)
        for at in places:
            ids[at] = aliases[at]
        return body._replace(ids=ids, rows=rows)

    def _replace_repeats(self, rows: list[Row], earlier: dict[int, bytes]) -> list[int]:
        """Where a row reads as the earlier one at its place, it gets that one's spelling."""
        stored, places = packing.unpack_rows(list(earlier.values())), list[int]()
        with self._lock, contextlib.suppress(InputError, Refusal):  # The route will say why.
            old, new = (
                self._reader.to_predict(each, Notices(), is_strict=False).values
                for each in (stored, [rows[at] for at in earlier])
            )
            are_same = ((old == new) | (np.isnan(old) & np.isnan(new))).all(axis=0)
            for at, row, is_same in zip(earlier, stored, are_same.tolist(), strict=True):
                if is_same:
                    label = {x: own for x, own in rows[at].items() if self._reader.is_target(x)}
                    rows[at] = row | label
                    places.append(at)
        return places
