"""A client of the brokers, made from the user's properties. No message shows a secret."""

import importlib
import operator
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from ...errors import InputError, SourceLostError, explain
from ...support import refuse_url
from .address import Address

_PROPERTY = re.compile(r"([a-z][a-z0-9_.]*)\s*=\s*(.*)")
_SECRET = re.compile(r"password|secret|passphrase|token|jaas|oauthbearer|pem|key$")
_START_SECONDS, _NEW_TOPIC_SECONDS, _RETRY_SECONDS = 10.0, 4.0, 0.1
# Errors that pass, as when a leader or a coordinator changes. Kafka calls them retriable.
_PASSING = {
    *("UNKNOWN_TOPIC_OR_PART", "LEADER_NOT_AVAILABLE", "NOT_LEADER_FOR_PARTITION"),
    *("REQUEST_TIMED_OUT", "BROKER_NOT_AVAILABLE", "REPLICA_NOT_AVAILABLE", "NETWORK_EXCEPTION"),
    *("COORDINATOR_LOAD_IN_PROGRESS", "COORDINATOR_NOT_AVAILABLE", "NOT_COORDINATOR"),
    *("KAFKA_STORAGE_ERROR", "FENCED_LEADER_EPOCH", "UNKNOWN_LEADER_EPOCH", "OFFSET_NOT_AVAILABLE"),
    *("UNSTABLE_OFFSET_COMMIT", "UNKNOWN_TOPIC_ID", "INCONSISTENT_TOPIC_ID", "LISTENER_NOT_FOUND"),
    *("_TRANSPORT", "_TIMED_OUT", "_TIMED_OUT_QUEUE", "_ALL_BROKERS_DOWN", "_RESOLVE"),
    *("_UNKNOWN_TOPIC", "_UNKNOWN_PARTITION", "_WAIT_COORD", "_DESTROY_BROKER", "_OUTDATED"),
}

Answer = TypeVar("Answer")


def is_passing(error: Any) -> bool:
    return error.name() in _PASSING or bool(error.retriable())


def read_properties(path: str | None) -> dict[str, str]:
    """Lines of `name=value`, as Kafka's own tools take them."""
    if path is None:
        return {}
    refuse_url(path, "--kafka-config")
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file]
    except (OSError, UnicodeError) as error:
        cause = explain(error) if isinstance(error, OSError) else "it is not text in UTF-8"
        raise InputError(f"cannot read {path}: {cause}") from None
    properties = {}
    for number, line in enumerate(lines, 1):
        if match := _PROPERTY.fullmatch(line):
            properties[match[1]] = match[2]
        elif line and not line.startswith(("#", "!")):
            raise InputError(f"{path}, line {number}: write one property as name=value")
    return properties


class Client:
    """`kafka` is the library, and `handle` its consumer or producer."""

    def __init__(
        self, kind: str, address: Address, properties: dict[str, str], fixed: dict[str, Any]
    ) -> None:
        try:
            self.kafka: Any = importlib.import_module("confluent_kafka")
            importlib.import_module("confluent_kafka.admin")
        except ImportError:
            raise InputError("a topic needs confluent-kafka: install the `kafka` extra") from None
        self.address, self._last_error = address, ""
        self._secrets = [x for name, x in properties.items() if x and _SECRET.search(name)]
        own = {"bootstrap.servers": address.brokers, "error_cb": self._note}
        try:
            config = {"log_level": 0} | properties | fixed | own
            self.handle: Any = operator.attrgetter(kind)(self.kafka)(config)
        except (self.kafka.KafkaException, TypeError, ValueError) as error:
            raise InputError(f"--kafka-config: {self.words_of(error.args[0])}") from None
        # How long the brokers may stay silent. This is librdkafka's own default.
        self.patience = int(properties.get("socket.timeout.ms") or 60_000) / 1000

    def _note(self, error: Any) -> None:
        if error.code() != self.kafka.KafkaError._ALL_BROKERS_DOWN:  # That one names no cause.
            self._last_error = self.words_of(error)

    def words_of(self, error: Any) -> str:
        words = error.str() if isinstance(error, self.kafka.KafkaError) else str(error)
        for secret in sorted(self._secrets, key=len, reverse=True):
            words = words.replace(secret, "[hidden]")
        return str(words)

    def cause_of(self, error: Exception) -> str:
        """The cause that the client reported last, such as a refused login."""
        is_vague = error.args[0].name() in ("_TRANSPORT", "_TIMED_OUT", "_ALL_BROKERS_DOWN")
        return (is_vague and self._last_error) or self.words_of(error.args[0])

    def unreachable(self, error: Exception) -> SourceLostError:
        return SourceLostError(f"cannot reach {self.address}: {self.cause_of(error)}")

    def retried(
        self, ask: Callable[[], Answer], seconds: float, stop: Callable[[], bool]
    ) -> Answer:
        """Ask again after each error that passes, for so many seconds or until told to `stop`."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                return ask()
            except self.kafka.KafkaException as error:
                if not is_passing(error.args[0]) or time.monotonic() > deadline or stop():
                    raise
            time.sleep(_RETRY_SECONDS)

    def checked(self, places: list[Any]) -> list[Any]:
        """Raise the first partition's own error, which the library only attaches to it."""
        for place in places:
            if place.error:
                raise self.kafka.KafkaException(place.error)
        return places

    def first_metadata(self) -> Any:
        """A topic that has just been made, perhaps by this very request, is unknown for a while."""
        topic, deadline = (
            self.address.topic,
            time.monotonic() + min(self.patience, _NEW_TOPIC_SECONDS),
        )
        while True:
            try:
                metadata = self.handle.list_topics(topic, min(self.patience, _START_SECONDS))
            except self.kafka.KafkaException as error:
                self.handle.poll(0)  # It delivers the causes.
                if time.monotonic() > deadline or not is_passing(error.args[0]):
                    raise self.unreachable(error) from None
            else:
                fault = metadata.topics[topic].error
                if not fault or not is_passing(fault) or time.monotonic() > deadline:
                    return metadata
            time.sleep(_RETRY_SECONDS)
