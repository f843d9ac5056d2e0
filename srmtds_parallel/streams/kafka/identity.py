"""Telling a topic that was deleted and made anew from the first.

Its id tells. Brokers before Kafka 2.8 have none, and only a controller is asked for it. Failing
that, the last message that was used must still be at its offset.
"""

import time
import zlib
from concurrent.futures import Future
from typing import Any, cast

from .address import Address
from .client import Client

_SECONDS, _POLL_SECONDS = 5.0, 0.1


class TopicId:
    def __init__(self, address: Address, properties: dict[str, str]) -> None:
        self._client, self._topic = (
            Client("admin.AdminClient", address, properties, {}),
            address.topic,
        )
        self._asked: Future[Any] | None = None

    def latest(self, waits: bool = False) -> str | None:
        """The id, if an answer has come since the last call. Raises KafkaException."""
        asked, self._asked = self._asked or self._ask(), None
        if not waits and not asked.done():
            self._asked = asked
            return None
        found = asked.result().topic_id
        is_real = found.get_most_significant_bits() or found.get_least_significant_bits()
        return str(found) if is_real else None

    def _ask(self) -> Future[Any]:
        topics = self._client.kafka.TopicCollection([self._topic])
        futures = self._client.handle.describe_topics(topics, request_timeout=_SECONDS)
        return cast(Future[Any], futures[self._topic])


def checksum_of(message: Any, value: bytes) -> int:
    return zlib.crc32(value, message.timestamp()[1] & 0xFFFFFFFF)


def has_another_message(client: Client, partition: int, offset: int, checksum: int) -> bool:
    """Ask a consumer that has no partitions yet. Compaction may have deleted the message."""
    place = client.kafka.TopicPartition(client.address.topic, partition, offset)
    client.handle.incremental_assign([place])
    try:
        deadline = time.monotonic() + client.patience
        while time.monotonic() < deadline:
            if (message := client.handle.poll(_POLL_SECONDS)) is None:
                continue
            if not message.error():
                is_there = message.offset() == offset
                return is_there and checksum_of(message, message.value() or b"") != checksum
            if message.error().name() in ("_PARTITION_EOF", "_AUTO_OFFSET_RESET"):
                return False
        raise client.kafka.KafkaException(
            client.kafka.KafkaError(client.kafka.KafkaError._TIMED_OUT)
        )
    finally:
        client.handle.incremental_unassign([place])
