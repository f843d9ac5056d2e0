"""Fetching a topic's messages: where each partition starts, and what can go wrong on the way.

The partitions are assigned, not shared out by a group, so only the `Offsets` says where to go on.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...support import plural, quoted
from .address import Address
from .client import Answer, Client, is_passing, read_properties
from .identity import TopicId, checksum_of, has_another_message
from .outages import Outages
from .position import GAP, ROW, TOMBSTONE, Message, Offsets

_AT_ONCE, _POLL_SECONDS = 2000, 0.05
_LOOK_SECONDS = 2.0  # For new partitions, and for whether the brokers are up.
_ASK_SECONDS = 5.0  # For one answer.
_FROM_THE_END = ("latest", "largest", "end")

Fetched = tuple[Message, bytes | None]  # With a row's value.


class Consumer:
    """One thread fetches, and another may commit and close.

    Only `close` calls the library from that one, since a busy fetcher would keep it out for ever.
    """

    def __init__(
        self, address: Address, settings: Settings, position: Offsets, notices: Notices
    ) -> None:
        properties = read_properties(settings.kafka_config)
        fixed: dict[str, Any] = {"enable.auto.commit": False, "enable.partition.eof": True}
        own = {"auto.offset.reset": "error", "group.id": properties.get("group.id") or "srmtds"}
        fixed |= {"on_commit": self._on_commit}
        self._client = Client("Consumer", address, properties, fixed | own)
        self._kafka, self._handle, self._address = self._client.kafka, self._client.handle, address
        self._reset, self.has_group = properties.get("auto.offset.reset"), "group.id" in properties
        self._position, self._notices, self._until_end = position, notices, settings.until_end
        is_finite = settings.until_end or settings.max_rows is not None
        self._outages = Outages(address, self._client.patience if is_finite else math.inf, notices)
        self._topic_id, self._has_controller = TopicId(address, properties), False
        self._next: dict[int, int] = {}  # The offset to fetch, by partition.
        self._ends: dict[int, int] = {}  # With --until-end, of the partitions that have more.
        self.first_ends: dict[int, int] | None = None  # Each partition's, once it has started.
        self._unbegun: set[int] = set()  # Those that have no place to keep yet.
        # At the last look: each partition's next offset, and those that seemed stalled.
        self._places_seen, self._suspects = dict[int, int](), set[int]()
        self._lock, self._is_closed = threading.Lock(), False
        self._answered: dict[int, int] = {}  # The offsets that the group is to have.
        # One commit at a time, since one that is retried could undo a later one.
        self._committed, self._is_committing = self._answered, False
        self._commit_error: Any = None
        self._looked_at, self._has_run_dry = time.monotonic(), False

    @property
    def is_done(self) -> bool:
        return self._is_closed or (self._until_end and not self._ends)

    def start(self, from_group: bool) -> None:
        with self._lock:
            if not self._is_closed:
                try:
                    self._start(from_group)
                except self._kafka.KafkaException as error:
                    raise self._client.unreachable(error) from None

    def _start(self, from_group: bool) -> None:
        metadata, position = self._client.first_metadata(), self._position
        if error := (topic := metadata.topics[self._address.topic]).error:
            raise InputError(f"cannot read {self._address}: {self._client.words_of(error)}")
        is_resumed = bool(position.offsets)
        if is_resumed and position.cluster != metadata.cluster_id:
            raise self._other_topic("it is on another cluster")
        if not position.offsets.keys() <= topic.partitions.keys():
            raise self._other_topic("it has fewer partitions")
        position.cluster = metadata.cluster_id
        self._has_controller = metadata.controller_id in metadata.brokers
        last_row = () if self._check_topic_id(waits=True) else position.last_row
        if last_row and has_another_message(self._client, *last_row):
            raise self._other_topic("it was deleted and made anew")
        partitions = sorted(topic.partitions)
        if from_group:
            committed = self._ask(self._handle.committed, partitions, self._kafka.OFFSET_INVALID)
            position.offsets |= {at: offset for at, offset in committed.items() if offset >= 0}
        # A partition that is newer than the other offsets has only messages that came after them.
        is_from_the_end = self._reset in _FROM_THE_END and not position.offsets
        lows, highs = self._bounds(partitions)
        for partition in partitions:
            low, high = lows[partition], highs[partition]
            if not is_resumed and partition not in position.offsets:
                position.offsets[partition] = high if is_from_the_end else low
                self._unbegun.add(partition)
            self._assign(partition, position.offsets.setdefault(partition, 0), low, high)
            if self._until_end and self._next[partition] < high:
                self._ends[partition] = high
        self.first_ends = {at: high for at, high in highs.items() if high > lows[at]}
        self._outages.note_none()
        if from_group:  # Or a run without messages would leave the next to start at a later end.
            self.commit()

    def _place(self, partition: int, *offset: int) -> Any:
        return self._kafka.TopicPartition(self._address.topic, partition, *offset)

    def _retried(self, ask: Callable[[], Answer], seconds: float = math.inf) -> Answer:
        seconds = min(seconds, self._client.patience)
        return self._client.retried(ask, seconds, lambda: self._is_closed)

    def _ask(self, method: Any, partitions: list[int], offset: int) -> dict[int, int]:
        """Each partition's offset, as a method of the library's consumer answers it."""

        def ask() -> list[Any]:
            places = [self._place(partition, offset) for partition in partitions]
            return self._client.checked(method(places, min(self._client.patience, _ASK_SECONDS)))

        return {each.partition: each.offset for each in self._retried(ask)}

    def _bounds(self, partitions: list[int]) -> tuple[dict[int, int], dict[int, int]]:
        """The first offset that each partition keeps, and the one after its last.

        `get_watermark_offsets` gives one bound for both if the other's request has failed.
        """

        def ask(end: int) -> dict[int, int]:
            found = self._ask(self._handle.offsets_for_times, partitions, end)
            if min(found.values(), default=0) < 0:
                unknown = self._kafka.KafkaError(self._kafka.KafkaError.OFFSET_NOT_AVAILABLE)
                raise self._kafka.KafkaException(unknown)
            return found

        lows = self._retried(lambda: ask(self._kafka.OFFSET_BEGINNING))
        return lows, self._retried(lambda: ask(self._kafka.OFFSET_END))

    def _check_topic_id(self, waits: bool) -> bool:
        """Returns whether there were two ids to compare."""
        position, found, seconds = self._position, None, _ASK_SECONDS if waits else 0
        with contextlib.suppress(self._kafka.KafkaException):
            if self._has_controller:
                found = self._retried(lambda: self._topic_id.latest(waits), seconds)
        has_begun = any(position.offsets.copy().values()) or any(self._next.values())
        if found and position.topic_id not in (None, found) and has_begun:
            raise self._other_topic("it was deleted and made anew")
        known, position.topic_id = position.topic_id, found or position.topic_id
        return bool(known and found)

    def _other_topic(self, how: str) -> InputError:
        return InputError(
            f"{self._address} is not the topic that was read before: {how}. To read it from its "
            "start, train further with --from-model, or predict with another group.id"
        )

    def _assign(self, partition: int, offset: int, low: int, high: int) -> None:
        if offset > high:
            raise self._other_topic(f"partition {partition} ends before offset {offset:,}")
        if offset < low and partition not in self._unbegun:
            lost = (
                f"{self._address}, partition {partition}: retention has deleted "
                f"{plural(low - offset, 'message')} before they were read (offsets {offset:,} to "
                f"{low - 1:,})"
            )
            if self._reset in (None, "error"):
                remedy = "To go on without them, put auto.offset.reset=earliest in --kafka-config"
                raise InputError(f"{lost}. {remedy}")
            self._notices.warn(lost)
        if offset < low and partition not in self._next:
            self._position.offsets[partition] = low
        if partition in self._next:
            self._handle.incremental_unassign([self._place(partition)])
        self._fetch_from(partition, max(offset, low))

    def _fetch_from(self, partition: int, offset: int) -> None:
        self._next[partition] = offset
        self._handle.incremental_assign([self._place(partition, offset)])

    def fetch(self) -> list[Fetched]:
        """The messages that come within a moment, in each partition's order."""
        with self._lock:
            if self._is_closed:
                return []
            try:
                if time.monotonic() > self._looked_at + _LOOK_SECONDS:
                    self._look()
                    self._looked_at = time.monotonic()
                self._send_commit()
                messages = self._handle.consume(_AT_ONCE, _POLL_SECONDS)
                fetched = list(filter(None, map(self._take, messages)))
            except self._kafka.KafkaException as error:
                raise self._client.unreachable(error) from None
            self._has_run_dry |= len(messages) < _AT_ONCE
            if fetched:
                self._outages.note_progress()
            return fetched

    def _take(self, message: Any) -> Fetched | None:
        partition, offset = message.partition(), message.offset()
        if message.error():
            return self._on_event(message.error(), partition, offset)
        if self._until_end:
            end = self._ends.get(partition, 0)
            if offset >= end:
                return self._reach_the_end(partition, end)
            if offset + 1 == end:
                self._finish(partition)
        self._next[partition], value = offset + 1, message.value()
        self._unbegun.discard(partition)
        if value is None:
            return (partition, offset, None, TOMBSTONE, 0), None
        return (partition, offset, message.key(), ROW, checksum_of(message, value)), value

    def _finish(self, partition: int) -> None:
        if self._ends.pop(partition, None) is not None:
            self._handle.pause([self._place(partition)])

    def _reach_the_end(self, partition: int, end: int) -> Fetched | None:
        """The last offsets before the end may be a transaction's markers, or aborted messages."""
        end = min(end, self._ends.get(partition, 0)) if self._until_end else end
        self._finish(partition)
        if end <= self._next[partition]:
            return None
        self._next[partition] = end
        return (partition, end - 1, None, GAP, 0), None

    def _on_event(self, error: Any, partition: int, offset: int) -> Fetched | None:
        codes = self._kafka.KafkaError
        if error.code() == codes._PARTITION_EOF:
            # A new leader may not know at once how far the partition goes.
            is_early = offset < self._ends.get(partition, 0)
            return None if is_early else self._reach_the_end(partition, offset)
        if error.code() == codes._AUTO_OFFSET_RESET:
            self._check_topic_id(waits=True)
            lows, highs = self._bounds([partition])
            self._assign(partition, self._next[partition], lows[partition], highs[partition])
        # The library always looks for a group, but reading needs none, and a commit says so itself.
        elif not is_passing(error) and error.code() != codes.GROUP_AUTHORIZATION_FAILED:
            raise InputError(f"cannot read {self._address}: {self._client.words_of(error)}")
        return None

    def _look(self) -> None:
        try:
            metadata = self._handle.list_topics(self._address.topic, _LOOK_SECONDS)
        except self._kafka.KafkaException as error:
            return self._outages.note("stopped answering", self._client.cause_of(error))
        topic = metadata.topics[self._address.topic]
        if topic.error:
            return self._outages.note("is gone", self._client.words_of(topic.error))
        self._has_controller = metadata.controller_id in metadata.brokers
        self._check_topic_id(waits=False)
        for partition in [] if self._until_end else sorted(topic.partitions.keys() - self._next):
            self._notices.inform(f"{quoted(self._address.topic)} has a new partition, {partition}")
            self._fetch_from(partition, 0)
        wanted = sorted(self._ends if self._until_end else self._next)
        leaders = {at: each.leader for at, each in topic.partitions.items()}
        if leaderless := [at for at in wanted if leaders.get(at) not in metadata.brokers]:
            return self._outages.note(f"has no leader for partition {leaderless[0]}")
        return self._look_for_stalls(wanted)

    def _look_for_stalls(self, partitions: list[int]) -> None:
        """A partition is stalled if it gives no messages, though it has some or cannot say."""
        places = {at: self._next[at] for at in partitions}
        silent = [at for at in partitions if self._places_seen.get(at) == places[at]]
        try:
            asked = [self._place(at, self._kafka.OFFSET_END) for at in silent]
            found = self._handle.offsets_for_times(asked, _LOOK_SECONDS) if asked else []
            suspects = {x.partition for x in found if x.error or x.offset > places[x.partition]}
        except self._kafka.KafkaException:
            suspects = set(silent)
        # While every fetch is full, a partition may only be waiting its turn.
        stalled = suspects & self._suspects if self._has_run_dry else set()
        self._places_seen, self._suspects, self._has_run_dry = places, suspects, False
        if stalled:
            which = " or ".join(map(str, sorted(stalled)[:9]))
            self._outages.note(f"gives no messages of partition {which}")
        elif not suspects:
            self._outages.note_none()

    def commit(self) -> None:
        """Make the position the group's. The next fetch sends it, or else `close` does."""
        if (offsets := self._position.offsets.copy()) != self._answered:
            self._answered = offsets

    def _places(self, offsets: dict[int, int]) -> list[Any]:
        return [self._place(*pair) for pair in offsets.items()]

    def _on_commit(self, error: Any, places: list[Any]) -> None:
        self._is_committing = False
        self._commit_error = error or next((each.error for each in places if each.error), None)
        if self._commit_error and not is_passing(self._commit_error):
            self._warn_of_commit(self._client.words_of(self._commit_error))
        elif self._commit_error:
            self._committed = {}  # It is sent again.

    def _warn_of_commit(self, cause: str) -> None:
        """A failure only makes a later run repeat some messages."""
        self._notices.warn(f"the group's offsets could not be committed: {cause}")

    def _send_commit(self) -> bool:
        """Returns whether a commit is under way."""
        if (
            (answered := self._answered)
            and answered is not self._committed
            and not self._is_committing
        ):
            self._committed, self._is_committing = answered, True
            self._handle.commit(offsets=self._places(answered), asynchronous=True)
        return self._is_committing

    def close(self) -> None:
        """The library would wait for an absent coordinator, so its own closing is left behind."""
        self._is_closed, seconds = True, min(self._client.patience, _ASK_SECONDS)
        with self._lock, contextlib.suppress(self._kafka.KafkaException):
            try:
                deadline = time.monotonic() + seconds
                while self._send_commit() and time.monotonic() < deadline:
                    self._handle.poll(_POLL_SECONDS / 5)
                if self._is_committing:
                    error = self._commit_error
                    self._warn_of_commit(
                        self._client.words_of(error) if error else "no answer came"
                    )
            finally:
                closing = threading.Thread(target=self._handle.close, daemon=True)
                closing.start()
                closing.join(_POLL_SECONDS if self._is_committing else seconds)
