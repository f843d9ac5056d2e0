"""Fetching a topic's messages: where each partition starts, and what can go wrong on the way.

The partitions are assigned, not shared out by a group, so only the `Offsets` says where to go on.
"""

import contextlib
import threading
import time
from typing import Any

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...support import plural, quoted
from .address import Address
from .client import Client, read_properties
from .position import Offsets

_AT_ONCE, _POLL_SECONDS = 2000, 0.05
_LOOK_SECONDS = 2.0  # For new partitions, and for whether the brokers are up.
_FROM_THE_END = ("latest", "largest", "end")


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
        fixed |= {"on_commit": lambda error, _: self._warn_of_commit(error)}
        self._client = Client("Consumer", address, properties, fixed | own)
        self._kafka, self._handle, self._address = self._client.kafka, self._client.handle, address
        self._reset, self.has_group = properties.get("auto.offset.reset"), "group.id" in properties
        self._position, self._notices, self._until_end = position, notices, settings.until_end
        self._is_finite = settings.until_end or settings.max_rows is not None
        self._next: dict[int, int] = {}  # The offset to fetch, by partition.
        self._ends: dict[int, int] = {}  # With --until-end, of the partitions that have more.
        self._unbegun: set[int] = set()  # Those that have no place to keep yet.
        self._lock, self._is_closed, self._is_down = threading.Lock(), False, False
        self._answered: list[Any] = []  # The offsets that the group is to have.
        self._committed = self._answered
        self._looked_at = self._heard_at = time.monotonic()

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
        if from_group:
            asked = list(map(self._place, topic.partitions))
            committed = self._handle.committed(asked, self._client.patience)
            position.offsets |= {x.partition: x.offset for x in committed if x.offset >= 0}
        for partition in sorted(topic.partitions):
            low, high = self._bounds(partition)
            if not is_resumed and partition not in position.offsets:
                position.offsets[partition] = high if self._reset in _FROM_THE_END else low
                self._unbegun.add(partition)
            self._assign(partition, position.offsets.setdefault(partition, 0), low, high)
            if self._until_end and self._next[partition] < high:
                self._ends[partition] = high
        if from_group:  # Or a run without messages would leave the next to start at a later end.
            self.commit()

    def _place(self, partition: int, *offset: int) -> Any:
        return self._kafka.TopicPartition(self._address.topic, partition, *offset)

    def _bounds(self, partition: int) -> tuple[int, int]:
        """The first offset that is kept, and the one after the last."""
        place = self._place(partition)
        low, high = self._handle.get_watermark_offsets(place, self._client.patience)
        return low, high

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
        self._next[partition] = max(offset, low)
        self._handle.incremental_assign([self._place(partition, self._next[partition])])

    def fetch(self) -> list[Any]:
        """The messages that come within a moment, in each partition's order."""
        with self._lock:
            if self._is_closed:
                return []
            try:
                if time.monotonic() > self._looked_at + _LOOK_SECONDS:
                    self._look()
                if (answered := self._answered) is not self._committed:
                    self._committed = answered
                    self._handle.commit(offsets=answered, asynchronous=True)
                return list(filter(self._is_wanted, self._handle.consume(_AT_ONCE, _POLL_SECONDS)))
            except self._kafka.KafkaException as error:
                raise self._client.unreachable(error) from None

    def _is_wanted(self, message: Any) -> bool:
        partition, offset = message.partition(), message.offset()
        if message.error():
            self._on_event(message.error(), partition)
            return False
        if self._until_end:
            end = self._ends.get(partition, 0)
            if offset + 1 >= end:
                self._finish(partition)
            if offset >= end:
                return False
        self._next[partition] = offset + 1
        self._unbegun.discard(partition)
        return True

    def _finish(self, partition: int) -> None:
        if self._ends.pop(partition, None) is not None:
            self._handle.pause([self._place(partition)])

    def _on_event(self, error: Any, partition: int) -> None:
        codes = self._kafka.KafkaError
        if error.code() == codes._PARTITION_EOF:  # The last offsets may be a transaction's marks.
            self._finish(partition)
        elif error.code() == codes._AUTO_OFFSET_RESET:
            self._assign(partition, self._next[partition], *self._bounds(partition))
        else:
            raise InputError(f"cannot read {self._address}: {self._client.words_of(error)}")

    def _look(self) -> None:
        try:
            metadata = self._handle.list_topics(self._address.topic, _LOOK_SECONDS)
        except self._kafka.KafkaException as error:
            failure = self._client.unreachable(error)
            if self._is_finite and time.monotonic() - self._heard_at > self._client.patience:
                raise failure from None
            if not self._is_down:
                self._notices.warn(f"{self._address} stopped answering, and was waited for")
                self._notices.inform(str(failure))
            self._is_down = True
        else:
            if self._is_down:
                self._notices.inform(f"{self._address} answers again")
            self._is_down, self._heard_at = False, time.monotonic()
            partitions = metadata.topics[self._address.topic].partitions.keys() - self._next.keys()
            for partition in [] if self._until_end else sorted(partitions):
                topic = quoted(self._address.topic)
                self._notices.inform(f"{topic} has a new partition, {partition}")
                self._assign(partition, 0, *self._bounds(partition))
        self._looked_at = time.monotonic()

    def commit(self) -> None:
        """Make the position the group's. The next fetch sends it, or else `close` does."""
        self._answered = [self._place(*pair) for pair in self._position.offsets.copy().items()]

    def _warn_of_commit(self, error: Any) -> None:
        """A failure only makes a later run repeat some messages."""
        if error:
            cause = self._client.words_of(error)
            self._notices.warn(f"the group's offsets could not be committed: {cause}")

    def close(self) -> None:
        self._is_closed = True
        with self._lock, contextlib.suppress(self._kafka.KafkaException):
            try:
                if self._answered and not self._is_down:
                    self._handle.commit(offsets=self._answered, asynchronous=False)
            finally:
                self._handle.close()
