"""A consumer or a producer, made from the user's properties. No message shows a secret."""

import importlib
import re
from typing import Any

from ...errors import InputError, SourceLostError, explain
from .address import Address

_PROPERTY = re.compile(r"([a-z][a-z0-9_.]*)\s*=\s*(.*)")
_SECRET = re.compile(r"password|secret|passphrase|token|jaas|oauthbearer|pem|key$")
_START_SECONDS = 10.0


def read_properties(path: str | None) -> dict[str, str]:
    """Lines of `name=value`, as Kafka's own tools take them."""
    if path is None:
        return {}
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
        except ImportError:
            raise InputError("a topic needs confluent-kafka: install the `kafka` extra") from None
        self.address, self._last_error = address, ""
        self._secrets = [x for name, x in properties.items() if x and _SECRET.search(name)]
        own = {"bootstrap.servers": address.brokers, "error_cb": self._note}
        try:
            config = {"log_level": 0} | properties | fixed | own
            self.handle: Any = getattr(self.kafka, kind)(config)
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

    def unreachable(self, error: Exception) -> SourceLostError:
        """An error with the cause that the client reported last, such as a refused login."""
        cause = self._last_error or self.words_of(error.args[0])
        return SourceLostError(f"cannot reach {self.address}: {cause}")

    def first_metadata(self) -> Any:
        try:
            return self.handle.list_topics(self.address.topic, min(self.patience, _START_SECONDS))
        except self.kafka.KafkaException as error:
            self.handle.poll(0)  # It delivers the causes.
            raise self.unreachable(error) from None
